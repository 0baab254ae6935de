/* SPDX-License-Identifier: GPL-2.0 */
/* What the Rust rdma_cm offers beyond <rdma/rdma_cm.h>. */
#ifndef RDMA_CM_EXT_H
#define RDMA_CM_EXT_H

#include <rdma/rdma_cm.h>

/**
 * rdma_establish() - Establish an accepted connection whose RTU has not come.
 * @id: An id that has not been destroyed.
 *
 * For a consumer that has received data. After 0 or -EISCONN it may post sends,
 * and gets RDMA_CM_EVENT_ESTABLISHED exactly once, before any DISCONNECTED,
 * unless it destroys @id or the device is removed first.
 *
 * Context: Any, hard irq included. Nothing is allocated.
 * Return: 0 if this call established the connection, or on iWARP, where it does
 * nothing; -EISCONN if it was established already; -ENODEV if the device is
 * gone; otherwise -EINVAL, as before the accept or after a DREQ or REJ.
 */
int rdma_establish(struct rdma_cm_id *id);

/**
 * rdma_get_read_depths() - Get the RDMA READ depths that a connection agreed on.
 * @id: An id that has not been destroyed.
 * @initiator_depth: How many READs this end may have outstanding (its ORD).
 * @responder_resources: How many of the peer's READs this end serves (its IRD).
 *
 * The sense is the same at both ends and on every transport. The depths are known
 * from RDMA_CM_EVENT_ESTABLISHED or RDMA_CM_EVENT_CONNECT_RESPONSE at the latest.
 *
 * Context: Any.
 * Return: 0, or -ENOTCONN if they are not known.
 */
int rdma_get_read_depths(struct rdma_cm_id *id, u8 *initiator_depth, u8 *responder_resources);

/**
 * enum rdma_qp_init_time - When a connected QP moves from RESET to INIT.
 * @RDMA_QP_INIT_ON_CREATE: In rdma_create_qp(), so that receives can be posted
 *	before connecting. The default.
 * @RDMA_QP_INIT_ON_CONNECT: In rdma_connect() or rdma_accept(), as the InfiniBand
 *	specification has it. Receives can be posted once that call has returned.
 */
enum rdma_qp_init_time {
	RDMA_QP_INIT_ON_CREATE,
	RDMA_QP_INIT_ON_CONNECT,
};

/**
 * rdma_set_qp_init_time() - Choose when the QP of rdma_create_qp() enters INIT.
 * @id: An id that has no QP yet. A listener passes the choice on to its requests.
 * @time: The choice. It does not bear on UD QPs.
 *
 * Context: May sleep.
 * Return: 0, or -EINVAL if @id has a QP or @time is unknown.
 */
int rdma_set_qp_init_time(struct rdma_cm_id *id, enum rdma_qp_init_time time);

#endif /* RDMA_CM_EXT_H */
