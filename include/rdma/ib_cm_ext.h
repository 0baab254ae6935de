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
 * After this call, -ENOMEM is counted as a full backlog and -ENOBUFS as a lack of memory.
 *
 * Context: The handler.
 */
void ib_cm_drop_request(struct ib_cm_id *cm_id);

/**
 * ib_cm_set_nowait() - Let events reach the handler without a trip through a work queue.
 * @cm_id: Any id. The ids of a listener's requests do not inherit this.
 *
 * The handler may then be called by whoever has received the message, and finds that out with
 * ib_cm_is_nowait_call(). In such a call it must only try its locks, and must not destroy the id.
 * If it cannot go on, it changes nothing and returns -EAGAIN: the event is then reported from
 * the work queue, before any later one. For a new request it holds up only that
 * sender, and so may also allocate, wait for a lookup, and refuse.
 *
 * Context: Any.
 */
void ib_cm_set_nowait(struct ib_cm_id *cm_id);

/**
 * ib_cm_is_nowait_call() - Tell whether the running handler must not wait.
 * @cm_id: The id that the handler was given.
 *
 * Context: The handler.
 * Return: Whether this is a call that ib_cm_set_nowait() has allowed.
 */
bool ib_cm_is_nowait_call(struct ib_cm_id *cm_id);

/**
 * ib_cm_set_timeout() - Choose how long a silent peer is waited for.
 * @cm_id: The id of a connection whose REQ or REP has been received.
 * @response_timeout: The wait for each answer: 4.096 us times two to this power, which
 *	is at most 31. The path's round trip is added.
 * @retries: How many more such waits may follow; at most 15.
 *
 * This replaces what the REQ said, from the next REP, LAP or DREQ on. The peer is not
 * told.
 *
 * Context: Any.
 * Return: 0 or -EINVAL.
 */
int ib_cm_set_timeout(struct ib_cm_id *cm_id, u8 response_timeout, u8 retries);

/**
 * ib_cm_set_peer_timeout() - Choose when a silent peer ends an established connection.
 * @cm_id: An id in any state. The ids of a listener's requests do not inherit this.
 * @seconds: How long probes may go unanswered; at most 43,200. Zero means for ever.
 *
 * This takes the place of the module's peer_timeout. The connection ends with
 * IB_CM_DREQ_RECEIVED, whose private data is zeros and whose param.send_status is
 * IB_WC_RESP_TIMEOUT_ERR. With or without a time, a peer that has forgotten the connection
 * gives the same event with IB_WC_REM_ABORT_ERR. After a real DREQ the status is zero.
 *
 * Context: Any.
 * Return: 0 or -EINVAL.
 */
int ib_cm_set_peer_timeout(struct ib_cm_id *cm_id, u32 seconds);

/**
 * ib_cm_allow_lower_mtu() - Let the peer lower the MTU of the id's requests.
 * @cm_id: An idle id.
 *
 * Only a peer that runs this manager does, by ib_cm_lower_mtu(). Once the REP has come,
 * ib_cm_init_qp_attr() gives the result.
 *
 * Context: Any.
 */
void ib_cm_allow_lower_mtu(struct ib_cm_id *cm_id);

/**
 * ib_cm_lower_mtu() - Lower the MTU of a request, if its sender allows that.
 * @cm_id: The id of a connection. It changes only until its REQ has been answered.
 * @most: The largest enum ib_mtu that this end can take, or zero to change nothing.
 *
 * Context: Any.
 * Return: The connection's MTU.
 */
u8 ib_cm_lower_mtu(struct ib_cm_id *cm_id, u8 most);

/* In the service timeout of ib_send_cm_mra(). */
#define IB_CM_MRA_FLAG_DELAY 0x80

/**
 * ib_send_cm_mra() - Ask for more time to answer a REQ, REP or LAP.
 * @cm_id: An id that owes such an answer, and has not asked yet.
 * @service_timeout: In its low five bits, the time: 4.096 us times two to that power.
 *	With IB_CM_MRA_FLAG_DELAY nothing is sent until the peer repeats itself.
 * @private_data: For the peer's consumer, or NULL.
 * @private_data_len: At most IB_CM_MRA_PRIVATE_DATA_SIZE.
 *
 * Every repeat of the message gets the same MRA.
 *
 * Context: Process context, also under a spinlock.
 * Return: 0, -EINVAL or -ENOMEM.
 */
int ib_send_cm_mra(struct ib_cm_id *cm_id, u8 service_timeout, const void *private_data,
		   u8 private_data_len);

/**
 * ib_send_cm_lap() - Propose a new alternate path.
 * @cm_id: An established id with no LAP under way.
 * @alternate_path: A path with the connection's P_Key and at least its MTU. Its
 *	source GID picks a port of the id's device.
 * @private_data: For the peer's consumer, or NULL.
 * @private_data_len: At most IB_CM_LAP_PRIVATE_DATA_SIZE.
 *
 * IB_CM_APR_RECEIVED or IB_CM_LAP_ERROR follows, unless the connection ends first.
 * Only an APR that says success replaces the alternate path.
 *
 * Context: May sleep.
 * Return: 0; -EINVAL; -ENOENT if the port lacks the path's P_Key; -EBUSY if more than
 * three events are undelivered; -ENOMEM.
 */
int ib_send_cm_lap(struct ib_cm_id *cm_id, struct sa_path_rec *alternate_path,
		   const void *private_data, u8 private_data_len);

/**
 * ib_send_cm_apr() - Answer IB_CM_LAP_RECEIVED.
 * @cm_id: The id.
 * @status: IB_CM_APR_SUCCESS to take the path, or why not.
 * @info: Detail that depends on @status, or NULL.
 * @info_length: At most IB_CM_APR_INFO_LENGTH.
 * @private_data: For the peer's consumer, or NULL.
 * @private_data_len: At most IB_CM_APR_PRIVATE_DATA_SIZE.
 *
 * A repeat of the LAP gets the same answer, and raises no event.
 *
 * Context: Process context, also under a spinlock.
 * Return: 0 or -EINVAL. An APR that cannot be sent counts as lost on the way.
 */
int ib_send_cm_apr(struct ib_cm_id *cm_id, enum ib_cm_apr_status status, void *info,
		   u8 info_length, const void *private_data, u8 private_data_len);

/**
 * struct ib_cm_path_info - The ends of a path.
 * @dgid: The far end's GID, or zeros if the path has no global header.
 * @dlid: The far end's LID, or zero on RoCE.
 * @port: The number of the local port.
 * @exists: Whether there is such a path.
 */
struct ib_cm_path_info {
	union ib_gid dgid;
	u32 dlid;
	u32 port;
	bool exists;
};

/**
 * struct ib_cm_info - What is known of an id, for an operator.
 * @primary: The path in use.
 * @alternate: The path to migrate to.
 * @remote_qpn: The peer's QP, or zero.
 * @resends: How many of the id's messages were repeats. It stops at 65,535.
 * @tries: How often its latest message has been sent. It stops at 255.
 * @silent_ms: For how long its peer has answered no probe, or zero if it is not silent.
 */
struct ib_cm_info {
	struct ib_cm_path_info primary;
	struct ib_cm_path_info alternate;
	u32 remote_qpn;
	u32 resends;
	u32 tries;
	u32 silent_ms;
};

/**
 * ib_cm_get_info() - Describe an id.
 * @cm_id: An id in any state.
 * @info: Is filled in.
 *
 * Context: Any.
 */
void ib_cm_get_info(struct ib_cm_id *cm_id, struct ib_cm_info *info);

/**
 * enum ib_cm_listing - How the rdma-cm tool shows an id and its failures.
 * @IB_CM_LIST_AS_MODULE: As those of the module that has the handler. The default.
 * @IB_CM_LIST_AS_PROCESS: As those of the calling process.
 * @IB_CM_UNLISTED: Not at all, because the consumer shows them itself.
 */
enum ib_cm_listing {
	IB_CM_LIST_AS_MODULE,
	IB_CM_LIST_AS_PROCESS,
	IB_CM_UNLISTED,
};

/**
 * ib_cm_set_listing() - Choose how an id is shown to operators.
 * @cm_id: An id in any state. A listener passes the choice on to its requests.
 * @listing: The choice.
 *
 * Context: May sleep.
 * Return: 0, -EINVAL or -ENOMEM.
 */
int ib_cm_set_listing(struct ib_cm_id *cm_id, enum ib_cm_listing listing);

#endif /* IB_CM_EXT_H */
