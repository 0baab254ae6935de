// SPDX-License-Identifier: GPL-2.0
/* The functions are defined in functions.rs and accessors.rs. */

#include <linux/export.h>
#include <rdma/rdma_cm.h>
#include <rdma/rdma_cm_ext.h>
#include <rdma/rdma_cm_ib.h>

EXPORT_SYMBOL(__rdma_create_kernel_id);
EXPORT_SYMBOL(rdma_accept);
EXPORT_SYMBOL(rdma_accept_ece);
EXPORT_SYMBOL(rdma_bind_addr);
EXPORT_SYMBOL(rdma_connect);
EXPORT_SYMBOL(rdma_connect_ece);
EXPORT_SYMBOL(rdma_connect_locked);
EXPORT_SYMBOL(rdma_consumer_reject_data);
EXPORT_SYMBOL(rdma_create_qp);
EXPORT_SYMBOL(rdma_create_user_id);
EXPORT_SYMBOL(rdma_destroy_id);
EXPORT_SYMBOL(rdma_destroy_qp);
EXPORT_SYMBOL(rdma_disconnect);
EXPORT_SYMBOL(rdma_event_msg);
EXPORT_SYMBOL(rdma_get_service_id);
EXPORT_SYMBOL(rdma_init_qp_attr);
EXPORT_SYMBOL(rdma_iw_cm_id);
EXPORT_SYMBOL(rdma_join_multicast);
EXPORT_SYMBOL(rdma_leave_multicast);
EXPORT_SYMBOL(rdma_listen);
EXPORT_SYMBOL(rdma_lock_handler);
EXPORT_SYMBOL(rdma_notify);
EXPORT_SYMBOL(rdma_read_gids);
EXPORT_SYMBOL(rdma_reject);
EXPORT_SYMBOL(rdma_reject_msg);
EXPORT_SYMBOL(rdma_resolve_addr);
EXPORT_SYMBOL(rdma_resolve_ib_service);
EXPORT_SYMBOL(rdma_resolve_route);
EXPORT_SYMBOL(rdma_restrict_node_type);
EXPORT_SYMBOL(rdma_set_ack_timeout);
EXPORT_SYMBOL(rdma_set_afonly);
EXPORT_SYMBOL(rdma_set_ib_path);
EXPORT_SYMBOL(rdma_set_min_rnr_timer);
EXPORT_SYMBOL(rdma_set_reuseaddr);
EXPORT_SYMBOL(rdma_set_service_type);
EXPORT_SYMBOL(rdma_unlock_handler);

EXPORT_SYMBOL_GPL(rdma_establish);
EXPORT_SYMBOL_GPL(rdma_get_read_depths);
EXPORT_SYMBOL_GPL(rdma_set_alt_path);
EXPORT_SYMBOL_GPL(rdma_set_cm_timeout);
EXPORT_SYMBOL_GPL(rdma_set_freebind);
EXPORT_SYMBOL_GPL(rdma_set_nowait);
EXPORT_SYMBOL_GPL(rdma_set_peer_timeout);
EXPORT_SYMBOL_GPL(rdma_set_qp_init_time);
