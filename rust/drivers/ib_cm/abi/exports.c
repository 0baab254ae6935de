// SPDX-License-Identifier: GPL-2.0
/* The functions are defined in functions.rs. */

#include <linux/export.h>
#include <rdma/ib_cm_ext.h>

EXPORT_SYMBOL(ib_cm_init_qp_attr);
EXPORT_SYMBOL(ib_cm_insert_listen);
EXPORT_SYMBOL(ib_cm_listen);
EXPORT_SYMBOL(ib_cm_notify);
EXPORT_SYMBOL(ib_create_cm_id);
EXPORT_SYMBOL(ib_destroy_cm_id);
EXPORT_SYMBOL(ib_prepare_cm_mra);
EXPORT_SYMBOL(ib_send_cm_drep);
EXPORT_SYMBOL(ib_send_cm_dreq);
EXPORT_SYMBOL(ib_send_cm_rej);
EXPORT_SYMBOL(ib_send_cm_rep);
EXPORT_SYMBOL(ib_send_cm_req);
EXPORT_SYMBOL(ib_send_cm_rtu);
EXPORT_SYMBOL(ib_send_cm_sidr_rep);
EXPORT_SYMBOL(ib_send_cm_sidr_req);
EXPORT_SYMBOL(ibcm_reject_msg);

EXPORT_SYMBOL_GPL(ib_cm_allow_lower_mtu);
EXPORT_SYMBOL_GPL(ib_cm_drop_request);
EXPORT_SYMBOL_GPL(ib_cm_get_info);
EXPORT_SYMBOL_GPL(ib_cm_is_nowait_call);
EXPORT_SYMBOL_GPL(ib_cm_listen_mask);
EXPORT_SYMBOL_GPL(ib_cm_lower_mtu);
EXPORT_SYMBOL_GPL(ib_cm_set_listing);
EXPORT_SYMBOL_GPL(ib_cm_set_nowait);
EXPORT_SYMBOL_GPL(ib_cm_set_peer_timeout);
EXPORT_SYMBOL_GPL(ib_cm_set_timeout);
EXPORT_SYMBOL_GPL(ib_send_cm_apr);
EXPORT_SYMBOL_GPL(ib_send_cm_lap);
EXPORT_SYMBOL_GPL(ib_send_cm_mra);
