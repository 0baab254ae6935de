// SPDX-License-Identifier: GPL-2.0
/* The functions are defined in functions.rs. */

#include <linux/export.h>
#include <rdma/iw_cm_ext.h>

EXPORT_SYMBOL(iw_cm_accept);
EXPORT_SYMBOL(iw_cm_connect);
EXPORT_SYMBOL(iw_cm_disconnect);
EXPORT_SYMBOL(iw_cm_init_qp_attr);
EXPORT_SYMBOL(iw_cm_listen);
EXPORT_SYMBOL(iw_cm_reject);
EXPORT_SYMBOL(iw_destroy_cm_id);
EXPORT_SYMBOL(iwcm_reject_msg);

EXPORT_SYMBOL_GPL(iw_cm_state_name);

/* Only C can give these the types that CONFIG_CFI checks for; see c_functions!. */
typeof(iw_create_cm_id) rust_iw_create_cm_id;

struct iw_cm_id *iw_create_cm_id(struct ib_device *device, iw_cm_handler handler, void *context)
{
	return rust_iw_create_cm_id(device, handler, context);
}
EXPORT_SYMBOL(iw_create_cm_id);
