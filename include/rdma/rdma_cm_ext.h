/* SPDX-License-Identifier: GPL-2.0 */
/* What the Rust rdma_cm offers beyond <rdma/rdma_cm.h>. */
#ifndef RDMA_CM_EXT_H
#define RDMA_CM_EXT_H

#include <rdma/rdma_cm.h>
#include <uapi/rdma/rdma_user_cm_ext.h>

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

/**
 * rdma_set_cm_timeout() - Choose how long a silent peer is waited for.
 * @id: An id in any state. A listener passes the choice on to its requests.
 * @response_timeout: The wait for each answer: 4.096 us times two to this power, which
 *	is at most 31.
 * @retries: How many more such waits may follow; at most 15.
 *
 * This takes the place of the module's parameters, from the id's next message on. It
 * does not bear on iWARP.
 *
 * Context: Any.
 * Return: 0 or -EINVAL.
 */
int rdma_set_cm_timeout(struct rdma_cm_id *id, u8 response_timeout, u8 retries);

/**
 * rdma_set_peer_timeout() - Choose when a silent peer ends an established connection.
 * @id: An id in any state. A listener passes the choice on to its requests.
 * @seconds: How long probes may go unanswered; at most 43,200. Zero means for ever.
 *
 * This takes the place of ib_cm's peer_timeout. The connection ends with
 * RDMA_CM_EVENT_DISCONNECTED and -ETIMEDOUT. It does not bear on iWARP.
 *
 * Context: Any.
 * Return: 0; -EINVAL; -EOPNOTSUPP over the C ib_cm.
 */
int rdma_set_peer_timeout(struct rdma_cm_id *id, u32 seconds);

/**
 * rdma_set_freebind() - Bind to an IP address alone, whether or not a device has it.
 * @id: An idle id.
 * @on: 1 or 0.
 *
 * rdma_bind_addr() then gives the id no device, as for the wildcard address. As a listener it
 * takes the requests for its address on whichever device has that, and gets no
 * RDMA_CM_EVENT_DEVICE_REMOVAL. To resolve from it, the address must be there.
 *
 * Context: Any.
 * Return: 0 or -EINVAL.
 */
int rdma_set_freebind(struct rdma_cm_id *id, u32 on);

/**
 * rdma_set_nowait() - Promise that the id's handler never blocks, and makes no call on any id.
 * @id: An idle id. A listener passes this on to the ids of its requests.
 *
 * Events may then come without a trip through a work queue: from whoever has received a message,
 * or from within rdma_resolve_addr() and rdma_resolve_route(). They keep their order. So the
 * handler must take no lock that is held around those calls, or across any wait. Only for
 * RDMA_CM_EVENT_CONNECT_REQUEST may it allocate with flags that sleep.
 *
 * Context: Any.
 */
void rdma_set_nowait(struct rdma_cm_id *id);

/**
 * rdma_set_alt_path() - Give a connection a path to migrate to.
 * @id: An id on InfiniBand whose route is resolved, or that is established.
 * @path: A path from the id's device, with the P_Key and MTU of the first one. NULL
 *	only asks for the events below, in any state; a listener passes that on.
 *
 * Before rdma_connect() the path goes into the REQ. Afterwards it is proposed to the
 * peer, and one of two events follows, unless the connection ends first.
 *
 * RDMA_CM_EVENT_ALT_PATH_LOADED also comes when the peer has loaded a path. A QP of
 * rdma_create_qp() has been re-armed by then. For any other, the consumer applies
 * what rdma_init_qp_attr() gives for IB_QPS_RTS.
 *
 * The status of RDMA_CM_EVENT_ALT_PATH_ERROR is the peer's enum ib_cm_apr_status,
 * -ETIMEDOUT, or why the QP could not be re-armed.
 *
 * Pass a QP's IB_EVENT_PATH_MIG on to rdma_notify().
 *
 * Context: May sleep.
 * Return: 0; -EOPNOTSUPP on RoCE and iWARP, or to propose a path over the C ib_cm;
 * -EINVAL for a bad path or state; otherwise as ib_send_cm_lap().
 */
int rdma_set_alt_path(struct rdma_cm_id *id, struct sa_path_rec *path);

#endif /* RDMA_CM_EXT_H */
