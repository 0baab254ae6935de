/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The ioctl interface of /dev/infiniband/ucmN. See Documentation/ucm.rst.
 *
 * Zero a structure, set "size" to its sizeof, and fill in the inputs. The kernel
 * takes what a shorter structure lacks as zero, and accepts a longer one if all
 * that it does not know is zero. A command with outputs also sets "size" to the
 * number of bytes that it filled. Unknown flags and non-zero reserved fields are
 * refused. No structure holds a pointer or hidden padding.
 *
 * A "timeout" without a unit is an exponent t up to 31, for 4.096 us * 2^t.
 */
#ifndef IB_USER_CM_IOCTL_H
#define IB_USER_CM_IOCTL_H

#include <linux/ioctl.h>
#include <linux/types.h>
#include <rdma/ib_user_sa.h>
#include <rdma/ib_user_verbs.h>

#define IB_UCM_IOCTL_ABI_VERSION	1

/* The numbers have no size in them, so they stay as the structures grow. */
#define IB_UCM_IOCTL_MAGIC		0x1b
#define IB_UCM_IOCTL_CREATE_ID		_IO(IB_UCM_IOCTL_MAGIC, 0x40)
#define IB_UCM_IOCTL_DESTROY_ID		_IO(IB_UCM_IOCTL_MAGIC, 0x41)
#define IB_UCM_IOCTL_ATTR_ID		_IO(IB_UCM_IOCTL_MAGIC, 0x42)
#define IB_UCM_IOCTL_LISTEN		_IO(IB_UCM_IOCTL_MAGIC, 0x43)
#define IB_UCM_IOCTL_NOTIFY		_IO(IB_UCM_IOCTL_MAGIC, 0x44)
#define IB_UCM_IOCTL_SEND_REQ		_IO(IB_UCM_IOCTL_MAGIC, 0x45)
#define IB_UCM_IOCTL_SEND_REP		_IO(IB_UCM_IOCTL_MAGIC, 0x46)
#define IB_UCM_IOCTL_SEND_RTU		_IO(IB_UCM_IOCTL_MAGIC, 0x47)
#define IB_UCM_IOCTL_SEND_DREQ		_IO(IB_UCM_IOCTL_MAGIC, 0x48)
#define IB_UCM_IOCTL_SEND_DREP		_IO(IB_UCM_IOCTL_MAGIC, 0x49)
#define IB_UCM_IOCTL_SEND_REJ		_IO(IB_UCM_IOCTL_MAGIC, 0x4a)
#define IB_UCM_IOCTL_SEND_MRA		_IO(IB_UCM_IOCTL_MAGIC, 0x4b)
#define IB_UCM_IOCTL_SEND_LAP		_IO(IB_UCM_IOCTL_MAGIC, 0x4c)
#define IB_UCM_IOCTL_SEND_APR		_IO(IB_UCM_IOCTL_MAGIC, 0x4d)
#define IB_UCM_IOCTL_SEND_SIDR_REQ	_IO(IB_UCM_IOCTL_MAGIC, 0x4e)
#define IB_UCM_IOCTL_SEND_SIDR_REP	_IO(IB_UCM_IOCTL_MAGIC, 0x4f)
#define IB_UCM_IOCTL_EVENT		_IO(IB_UCM_IOCTL_MAGIC, 0x50)
#define IB_UCM_IOCTL_INIT_QP_ATTR	_IO(IB_UCM_IOCTL_MAGIC, 0x51)
#define IB_UCM_IOCTL_QUERY		_IO(IB_UCM_IOCTL_MAGIC, 0x52)

/* Without its bit, each of these fails with EOPNOTSUPP. */
#define IB_UCM_FEATURE_LISTEN_MASK	0x01	/* LISTEN on more than one id */
#define IB_UCM_FEATURE_PATH_MIG		0x02	/* NOTIFY of a migration */
#define IB_UCM_FEATURE_SEND_MRA		0x04
#define IB_UCM_FEATURE_SEND_LAP		0x08
#define IB_UCM_FEATURE_SEND_APR		0x10

/* It may end before max_handles. */
struct ib_ucm_ioctl_query {
	__u32 size;
	__u32 flags;
	__u32 abi_version;		/* out */
	__u32 reserved;
	__aligned_u64 features;		/* out: IB_UCM_FEATURE_* */
	__u32 max_handles;		/* out: for each open file */
	__u32 max_requests;		/* out: unfetched, for each listener */
};

struct ib_ucm_ioctl_create_id {
	__u32 size;
	__u32 flags;
	__aligned_u64 uid;		/* a cookie, which comes back in events */
	__u32 id;			/* out: the handle, never 0 */
	__u32 reserved;
};

struct ib_ucm_ioctl_destroy_id {
	__u32 size;
	__u32 flags;
	__u32 id;
	__u32 events_reported;		/* out */
};

struct ib_ucm_ioctl_attr_id {
	__u32 size;
	__u32 flags;
	__u32 id;
	__u32 reserved;
	__aligned_be64 service_id;	/* out, as are the rest */
	__aligned_be64 service_mask;
	__be32 local_id;
	__be32 remote_id;
};

/* As a service_id, in big-endian order, this asks the kernel to pick one. */
#define IB_UCM_ASSIGN_SERVICE_ID	0x0200000000000000ULL

struct ib_ucm_ioctl_listen {
	__u32 size;
	__u32 flags;
	__u32 id;
	__u32 reserved;
	__aligned_be64 service_id;
	__aligned_be64 service_mask;	/* 0 means all ones */
};

/* As in enum ibv_event_type. */
enum ib_ucm_notify_event {
	IB_UCM_NOTIFY_COMM_EST = 4,
	IB_UCM_NOTIFY_PATH_MIG = 6,
};

struct ib_ucm_ioctl_notify {
	__u32 size;
	__u32 flags;
	__u32 id;
	__u32 event;
};

/* As in enum ibv_qp_type. */
enum ib_ucm_qp_type {
	IB_UCM_QPT_RC = 2,
	IB_UCM_QPT_UC = 3,
	IB_UCM_QPT_XRC_INI = 9,
	IB_UCM_QPT_XRC_TGT = 10,	/* only in events */
};

#define IB_UCM_REQ_ALTERNATE_PATH	0x01

/* This and each further structure of a SEND command may end before "data". */
struct ib_ucm_ioctl_req {
	__u32 size;
	__u32 flags;			/* IB_UCM_REQ_* */
	__u32 id;
	__u32 qpn;			/* 24 bits */
	__aligned_be64 service_id;
	__u32 psn;			/* 24 bits */
	__u8 qp_type;
	__u8 responder_resources;
	__u8 initiator_depth;
	__u8 remote_cm_response_timeout;
	__u8 local_cm_response_timeout;
	__u8 retry_count;		/* 3 bits */
	__u8 rnr_retry_count;		/* 3 bits */
	__u8 max_cm_retries;		/* 4 bits */
	__u8 flow_control;		/* 1 bit */
	__u8 srq;			/* 1 bit */
	__u8 reserved;
	__u8 data_len;
	struct ib_user_path_rec primary_path;
	__u8 data[92];
	__u32 reserved2;
	struct ib_user_path_rec alternate_path;
};

struct ib_ucm_ioctl_rep {
	__u32 size;
	__u32 flags;
	__u32 id;
	__u32 qpn;			/* 24 bits */
	__u32 psn;			/* 24 bits */
	__u8 responder_resources;
	__u8 initiator_depth;
	__u8 failover_accepted;		/* 2 bits */
	__u8 flow_control;		/* 1 bit */
	__u8 rnr_retry_count;		/* 3 bits */
	__u8 srq;			/* 1 bit */
	__u8 reserved;
	__u8 data_len;
	__u8 data[196];
};

/* SEND_RTU, SEND_DREP and, with at most 220 bytes, SEND_DREQ. */
struct ib_ucm_ioctl_data {
	__u32 size;
	__u32 flags;
	__u32 id;
	__u8 reserved[3];
	__u8 data_len;
	__u8 data[224];
};

/* SEND_REJ and SEND_APR. */
struct ib_ucm_ioctl_info {
	__u32 size;
	__u32 flags;
	__u32 id;
	__u32 status;			/* a 16-bit reject reason, or 0 to 13 */
	__u8 reserved[2];
	__u8 info_len;
	__u8 data_len;
	__u8 data[148];
	__u8 info[72];
};

/* Send nothing now; only answer a repeat of the message. */
#define IB_UCM_MRA_DELAY		0x01

struct ib_ucm_ioctl_mra {
	__u32 size;
	__u32 flags;			/* IB_UCM_MRA_* */
	__u32 id;
	__u8 service_timeout;
	__u8 reserved[2];
	__u8 data_len;
	__u8 data[222];
	__u8 reserved2[2];
};

struct ib_ucm_ioctl_lap {
	__u32 size;
	__u32 flags;
	__u32 id;
	__u8 reserved[3];
	__u8 data_len;
	struct ib_user_path_rec path;
	__u8 data[168];
};

struct ib_ucm_ioctl_sidr_req {
	__u32 size;
	__u32 flags;
	__u32 id;
	__u32 timeout_ms;		/* for each try; 0 sends once and waits for ever */
	__aligned_be64 service_id;
	__u8 max_cm_retries;
	__u8 reserved[6];
	__u8 data_len;
	struct ib_user_path_rec path;
	__u8 data[216];
};

struct ib_ucm_ioctl_sidr_rep {
	__u32 size;
	__u32 flags;
	__u32 id;
	__u32 status;			/* 0 to 5 */
	__u32 qpn;			/* 24 bits */
	__u32 qkey;
	__u8 reserved[6];
	__u8 info_len;
	__u8 data_len;
	__u8 data[136];
	__u8 info[72];
};

enum ib_ucm_event_type {
	IB_UCM_EVENT_REQ_ERROR,
	IB_UCM_EVENT_REQ_RECEIVED,
	IB_UCM_EVENT_REP_ERROR,
	IB_UCM_EVENT_REP_RECEIVED,
	IB_UCM_EVENT_RTU_RECEIVED,
	IB_UCM_EVENT_USER_ESTABLISHED,
	IB_UCM_EVENT_DREQ_ERROR,
	IB_UCM_EVENT_DREQ_RECEIVED,
	IB_UCM_EVENT_DREP_RECEIVED,
	IB_UCM_EVENT_TIMEWAIT_EXIT,
	IB_UCM_EVENT_MRA_RECEIVED,
	IB_UCM_EVENT_REJ_RECEIVED,
	IB_UCM_EVENT_LAP_ERROR,
	IB_UCM_EVENT_LAP_RECEIVED,
	IB_UCM_EVENT_APR_RECEIVED,
	IB_UCM_EVENT_SIDR_REQ_ERROR,
	IB_UCM_EVENT_SIDR_REQ_RECEIVED,
	IB_UCM_EVENT_SIDR_REP_RECEIVED,
};

#define IB_UCM_EVENT_HAS_PRIMARY	0x04
#define IB_UCM_EVENT_HAS_ALTERNATE	0x08

/*
 * All after new_uid is output, and zero unless the event is one of those named.
 * Depths, timeouts and paths are as this end sees them. It may end before
 * alternate_path.
 */
struct ib_ucm_ioctl_event {
	__u32 size;
	__u32 flags;
	__aligned_u64 new_uid;		/* the cookie for a request's new handle */
	__aligned_u64 uid;		/* of "id"; REQ, SIDR_REQ: of the listener */
	__u32 id;			/* REQ, SIDR_REQ: a new handle */
	__u32 listen_id;		/* REQ, SIDR_REQ */
	__u32 event;			/* enum ib_ucm_event_type */
	__u32 present;			/* IB_UCM_EVENT_HAS_* */
	__aligned_be64 service_id;	/* REQ, SIDR_REQ */
	__aligned_be64 remote_ca_guid;	/* REQ, REP */
	__u32 status;			/* REJ, APR, SIDR_REP; errors: enum ibv_wc_status */
	__u32 remote_qkey;		/* REQ, REP, SIDR_REP */
	__u32 remote_qpn;		/* REQ, REP, SIDR_REP */
	__u32 starting_psn;		/* REQ, REP */
	__u16 pkey;			/* REQ, SIDR_REQ */
	__u8 port;			/* REQ, SIDR_REQ */
	__u8 qp_type;			/* REQ */
	__u8 responder_resources;	/* REQ, REP */
	__u8 initiator_depth;		/* REQ, REP */
	__u8 local_cm_response_timeout;	/* REQ */
	__u8 remote_cm_response_timeout; /* REQ */
	__u8 retry_count;		/* REQ */
	__u8 rnr_retry_count;		/* REQ, REP */
	__u8 flow_control;		/* REQ, REP */
	__u8 srq;			/* REQ, REP */
	__u8 target_ack_delay;		/* REP */
	__u8 failover_accepted;		/* REP */
	__u8 service_timeout;		/* MRA */
	__u8 reserved[7];
	__u8 info_len;			/* REJ, APR, SIDR_REP */
	__u8 data_len;			/* any message: the size of its field */
	__u8 data[224];
	__u8 info[72];
	struct ib_user_path_rec primary_path;	/* REQ */
	struct ib_user_path_rec alternate_path;	/* REQ, LAP */
};

struct ib_ucm_ioctl_qp_attr {
	__u32 size;
	__u32 flags;
	__u32 id;
	__u32 qp_state;			/* enum ibv_qp_state: INIT, RTR or RTS */
	struct ib_uverbs_qp_attr attr;	/* out */
};

#endif /* IB_USER_CM_IOCTL_H */
