// SPDX-License-Identifier: GPL-2.0
/* The functions are defined in functions.rs and accessors.rs. */

#include <linux/export.h>
#include <rdma/rdma_cm.h>
#include <rdma/rdma_cm_ext.h>
#include <rdma/rdma_cm_ib.h>

EXPORT_SYMBOL(rdma_accept);
EXPORT_SYMBOL(rdma_accept_ece);
EXPORT_SYMBOL(rdma_bind_addr);
EXPORT_SYMBOL(rdma_connect);
EXPORT_SYMBOL(rdma_connect_ece);
EXPORT_SYMBOL(rdma_connect_locked);
EXPORT_SYMBOL(rdma_consumer_reject_data);
EXPORT_SYMBOL(rdma_create_qp);
EXPORT_SYMBOL(rdma_destroy_id);
EXPORT_SYMBOL(rdma_destroy_qp);
EXPORT_SYMBOL(rdma_disconnect);
EXPORT_SYMBOL(rdma_get_service_id);
EXPORT_SYMBOL(rdma_init_qp_attr);
EXPORT_SYMBOL(rdma_iw_cm_id);
EXPORT_SYMBOL(rdma_join_multicast);
EXPORT_SYMBOL(rdma_leave_multicast);
EXPORT_SYMBOL(rdma_listen);
EXPORT_SYMBOL(rdma_lock_handler);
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

/* Only C can give these the types that CONFIG_CFI checks for; see c_functions!. */
typeof(__rdma_create_kernel_id) rust___rdma_create_kernel_id;
typeof(rdma_create_user_id) rust_rdma_create_user_id;
typeof(rdma_notify) rust_rdma_notify;
typeof(rdma_set_qp_init_time) rust_rdma_set_qp_init_time;
typeof(rdma_event_msg) rust_rdma_event_msg;

struct rdma_cm_id *__rdma_create_kernel_id(struct net *net, rdma_cm_event_handler handler,
					   void *context, enum rdma_ucm_port_space ps,
					   enum ib_qp_type qp_type, const char *caller)
{
	return rust___rdma_create_kernel_id(net, handler, context, ps, qp_type, caller);
}
EXPORT_SYMBOL(__rdma_create_kernel_id);

struct rdma_cm_id *rdma_create_user_id(rdma_cm_event_handler handler, void *context,
				       enum rdma_ucm_port_space ps, enum ib_qp_type qp_type)
{
	return rust_rdma_create_user_id(handler, context, ps, qp_type);
}
EXPORT_SYMBOL(rdma_create_user_id);

int rdma_notify(struct rdma_cm_id *id, enum ib_event_type event)
{
	return rust_rdma_notify(id, event);
}
EXPORT_SYMBOL(rdma_notify);

int rdma_set_qp_init_time(struct rdma_cm_id *id, enum rdma_qp_init_time time)
{
	return rust_rdma_set_qp_init_time(id, time);
}
EXPORT_SYMBOL_GPL(rdma_set_qp_init_time);

const char *rdma_event_msg(enum rdma_cm_event_type event)
{
	return rust_rdma_event_msg(event);
}
EXPORT_SYMBOL(rdma_event_msg);
