/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* What the Rust rdma_ucm offers beyond <rdma/rdma_user_cm.h>, through rdma_set_option(3). */
#ifndef RDMA_USER_CM_EXT_H
#define RDMA_USER_CM_EXT_H

#include <linux/types.h>

/*
 * The level of the options below: "RUST" in ASCII. With the C rdma_ucm they fail with
 * ENOSYS, and with the C rdma_cm beneath ours with EOPNOTSUPP.
 */
#define RDMA_OPTION_EXT			0x52555354

/*
 * How long a silent peer is waited for. The value is a struct rdma_ucm_cm_timeout.
 * It can be set in any state, and a listener passes it on to its requests. It does not
 * bear on iWARP.
 */
#define RDMA_OPTION_EXT_CM_TIMEOUT	0

struct rdma_ucm_cm_timeout {
	/* The wait for each answer: 4.096 us times two to this power, which is at most 31. */
	__u8 response_timeout;
	/* How many more such waits may follow; at most 15. */
	__u8 retries;
};

/*
 * A path to migrate to, on InfiniBand. The value is one struct ibv_path_data, whose
 * flags are ignored. Before rdma_connect(3) the path goes into the request. Afterwards
 * it is proposed to the peer, and one of the two events below follows.
 *
 * A value of length zero only asks for those events, which lets the peer load a path.
 * A listener passes that on to its requests.
 */
#define RDMA_OPTION_EXT_ALT_PATH	1

/*
 * After how many seconds of the peer's silence an established connection ends with
 * RDMA_CM_EVENT_DISCONNECTED and -ETIMEDOUT. The value is a __u32 of at most 43,200, and zero
 * means never. It can be set in any state, and a listener passes it on to its requests. It
 * does not bear on iWARP.
 */
#define RDMA_OPTION_EXT_PEER_TIMEOUT	2

/*
 * Whether rdma_bind_addr(3) takes an IP address that no device need have. The value is a __u32
 * of 1 or 0, and is set before binding. The id then has no device, as for the wildcard address,
 * and as a listener takes requests whenever some device has its address.
 */
#define RDMA_OPTION_EXT_FREEBIND	3

/*
 * Further values of enum rdma_cm_event_type, only for ids that have asked for them.
 * After the first, give the QP what rdma_init_qp_attr(3) returns for IBV_QPS_RTS. The
 * status of the second is the peer's positive reason, or a negative errno.
 */
#define RDMA_CM_EVENT_ALT_PATH_LOADED	0x100
#define RDMA_CM_EVENT_ALT_PATH_ERROR	0x101

#endif /* RDMA_USER_CM_EXT_H */
