/* SPDX-License-Identifier: GPL-2.0 */
/* What the Rust iw_cm offers beyond <rdma/iw_cm.h>. */
#ifndef IW_CM_EXT_H
#define IW_CM_EXT_H

#include <rdma/iw_cm.h>

/**
 * iw_cm_state_name() - Name the state of an id, for an operator.
 * @cm_id: An id that has not been destroyed.
 *
 * Context: Any.
 * Return: A constant string, such as "CONNECTING".
 */
const char *iw_cm_state_name(struct iw_cm_id *cm_id);

#endif /* IW_CM_EXT_H */
