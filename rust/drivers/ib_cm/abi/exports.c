// SPDX-License-Identifier: GPL-2.0
/* The functions are defined in functions.rs. */

#include <linux/export.h>
#include <rdma/ib_cm_ext.h>

EXPORT_SYMBOL(ib_cm_init_qp_attr);
EXPORT_SYMBOL(ib_cm_listen);
EXPORT_SYMBOL(ib_destroy_cm_id);
EXPORT_SYMBOL(ib_prepare_cm_mra);
EXPORT_SYMBOL(ib_send_cm_drep);
EXPORT_SYMBOL(ib_send_cm_dreq);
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
EXPORT_SYMBOL_GPL(ib_cm_set_nowait);
EXPORT_SYMBOL_GPL(ib_cm_set_peer_timeout);
EXPORT_SYMBOL_GPL(ib_cm_set_timeout);
EXPORT_SYMBOL_GPL(ib_send_cm_lap);
EXPORT_SYMBOL_GPL(ib_send_cm_mra);

/* Only C can give these the types that CONFIG_CFI checks for; see c_functions!. */
typeof(ib_create_cm_id) rust_ib_create_cm_id;
typeof(ib_cm_insert_listen) rust_ib_cm_insert_listen;
typeof(ib_cm_notify) rust_ib_cm_notify;
typeof(ib_cm_set_listing) rust_ib_cm_set_listing;
typeof(ib_send_cm_rej) rust_ib_send_cm_rej;
typeof(ib_send_cm_apr) rust_ib_send_cm_apr;

struct ib_cm_id *ib_create_cm_id(struct ib_device *device, ib_cm_handler handler, void *context)
{
	return rust_ib_create_cm_id(device, handler, context);
}
EXPORT_SYMBOL(ib_create_cm_id);

struct ib_cm_id *ib_cm_insert_listen(struct ib_device *device, ib_cm_handler handler,
				     __be64 service_id)
{
	return rust_ib_cm_insert_listen(device, handler, service_id);
}
EXPORT_SYMBOL(ib_cm_insert_listen);

int ib_cm_notify(struct ib_cm_id *id, enum ib_event_type event)
{
	return rust_ib_cm_notify(id, event);
}
EXPORT_SYMBOL(ib_cm_notify);

int ib_cm_set_listing(struct ib_cm_id *id, enum ib_cm_listing listing)
{
	return rust_ib_cm_set_listing(id, listing);
}
EXPORT_SYMBOL_GPL(ib_cm_set_listing);

int ib_send_cm_rej(struct ib_cm_id *id, enum ib_cm_rej_reason reason, void *ari, u8 ari_len,
		   const void *data, u8 len)
{
	return rust_ib_send_cm_rej(id, reason, ari, ari_len, data, len);
}
EXPORT_SYMBOL(ib_send_cm_rej);

int ib_send_cm_apr(struct ib_cm_id *id, enum ib_cm_apr_status status, void *info, u8 info_len,
		   const void *data, u8 len)
{
	return rust_ib_send_cm_apr(id, status, info, info_len, data, len);
}
EXPORT_SYMBOL_GPL(ib_send_cm_apr);
