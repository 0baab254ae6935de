/* SPDX-License-Identifier: GPL-2.0 */
/* What the Rust ib_cm offers beyond <rdma/ib_cm.h>. */
#ifndef IB_CM_EXT_H
#define IB_CM_EXT_H

#include <rdma/ib_cm.h>

/**
 * ib_cm_listen_mask() - Listen on every service id that agrees with one under a mask.
 * @cm_id: An idle id.
 * @service_id: The service. Bits outside @service_mask are ignored.
 * @service_mask: The bits that a request must match. With all of them set, or if
 *	the masked id is IB_CM_ASSIGN_SERVICE_ID, this is ib_cm_listen().
 *
 * No service has two listeners, so while this one lasts it also makes later
 * listens on any of its services fail. The id of each request has the service id
 * that was asked for.
 *
 * Context: Process context, also under a spinlock.
 * Return: 0; -EINVAL if @cm_id is not idle, or the mask takes in ids that the CM
 * assigns; -EBUSY if one of the services has a listener; -ENOSPC if the device has
 * 1,024 masked listeners, or more than 4,096 others lie in the gaps of this mask.
 */
int ib_cm_listen_mask(struct ib_cm_id *cm_id, __be64 service_id, __be64 service_mask);

/**
 * ib_cm_drop_request() - Treat a new REQ or SIDR_REQ as lost.
 * @cm_id: The id of the request, within the handler call that announces it.
 *
 * The handler must then return an error. The peer gets no answer, and sends the
 * request again. Returning -ENOMEM does as much for a REQ, but rejects a SIDR_REQ.
 *
 * Context: The handler.
 */
void ib_cm_drop_request(struct ib_cm_id *cm_id);

#endif /* IB_CM_EXT_H */
