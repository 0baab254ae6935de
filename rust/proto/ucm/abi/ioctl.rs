// SPDX-License-Identifier: GPL-2.0

//! `ib_user_cm_ioctl.h`: the ioctl interface.

use crate::uapi::{
    constants,
    layouts,
    shared::{
        self,
        PathRec, //
    },
    Be,
    Reserved, //
};

/// `_IO()` is not the same on all architectures, so commands go by the number within it.
pub const FIRST_NUMBER: u32 = 0x40;

/// The command after those that both interfaces have, and number alike.
pub const QUERY: u32 = 18;

constants! {
    IB_UCM_IOCTL_: u32 { ABI_VERSION = 1, MAGIC = 0x1b }
    IB_UCM_: u64 {
        FEATURE_LISTEN_MASK = 1,
        FEATURE_PATH_MIG = 2,
        FEATURE_SEND_MRA = 4,
        FEATURE_SEND_LAP = 8,
        FEATURE_SEND_APR = 16,
    }
    IB_UCM_: u8 { QPT_RC = 2, QPT_UC = 3, QPT_XRC_INI = 9 }
    IB_UCM_: u32 {
        NOTIFY_COMM_EST = 4,
        NOTIFY_PATH_MIG = 6,
        REQ_ALTERNATE_PATH = 1,
        MRA_DELAY = 1,
        EVENT_HAS_PRIMARY = 4,
        EVENT_HAS_ALTERNATE = 8,
        EVENT_REQ_ERROR = 0,
        EVENT_REQ_RECEIVED = 1,
        EVENT_REP_ERROR = 2,
        EVENT_REP_RECEIVED = 3,
        EVENT_RTU_RECEIVED = 4,
        EVENT_USER_ESTABLISHED = 5,
        EVENT_DREQ_ERROR = 6,
        EVENT_DREQ_RECEIVED = 7,
        EVENT_DREP_RECEIVED = 8,
        EVENT_TIMEWAIT_EXIT = 9,
        EVENT_MRA_RECEIVED = 10,
        EVENT_REJ_RECEIVED = 11,
        EVENT_LAP_ERROR = 12,
        EVENT_LAP_RECEIVED = 13,
        EVENT_APR_RECEIVED = 14,
        EVENT_SIDR_REQ_ERROR = 15,
        EVENT_SIDR_REQ_RECEIVED = 16,
        EVENT_SIDR_REP_RECEIVED = 17,
    }
}

layouts! {
    Query = ib_ucm_ioctl_query {
        size: u32,
        flags: u32,
        abi_version: u32,
        reserved: Reserved<4>,
        features: u64,
        max_handles: u32,
        max_requests: u32,
    }

    CreateId = ib_ucm_ioctl_create_id {
        size: u32,
        flags: u32,
        uid: u64,
        id: u32,
        reserved: Reserved<4>,
    }

    DestroyId = ib_ucm_ioctl_destroy_id {
        size: u32,
        flags: u32,
        id: u32,
        events_reported: u32,
    }

    AttrId = ib_ucm_ioctl_attr_id {
        size: u32,
        flags: u32,
        id: u32,
        reserved: Reserved<4>,
        service_id: Be<u64>,
        service_mask: Be<u64>,
        local_id: Be<u32>,
        remote_id: Be<u32>,
    }

    Listen = ib_ucm_ioctl_listen {
        size: u32,
        flags: u32,
        id: u32,
        reserved: Reserved<4>,
        service_id: Be<u64>,
        service_mask: Be<u64>,
    }

    Notify = ib_ucm_ioctl_notify {
        size: u32,
        flags: u32,
        id: u32,
        event: u32,
    }

    Req = ib_ucm_ioctl_req {
        size: u32,
        flags: u32,
        id: u32,
        qpn: u32,
        service_id: Be<u64>,
        psn: u32,
        qp_type: u8,
        responder_resources: u8,
        initiator_depth: u8,
        remote_cm_response_timeout: u8,
        local_cm_response_timeout: u8,
        retry_count: u8,
        rnr_retry_count: u8,
        max_cm_retries: u8,
        flow_control: u8,
        srq: u8,
        reserved: Reserved<1>,
        data_len: u8,
        primary_path: PathRec,
        data: [u8; 92],
        reserved2: Reserved<4>,
        alternate_path: PathRec,
    }

    Rep = ib_ucm_ioctl_rep {
        size: u32,
        flags: u32,
        id: u32,
        qpn: u32,
        psn: u32,
        responder_resources: u8,
        initiator_depth: u8,
        failover_accepted: u8,
        flow_control: u8,
        rnr_retry_count: u8,
        srq: u8,
        reserved: Reserved<1>,
        data_len: u8,
        data: [u8; 196],
    }

    Data = ib_ucm_ioctl_data {
        size: u32,
        flags: u32,
        id: u32,
        reserved: Reserved<3>,
        data_len: u8,
        data: [u8; 224],
    }

    Info = ib_ucm_ioctl_info {
        size: u32,
        flags: u32,
        id: u32,
        status: u32,
        reserved: Reserved<2>,
        info_len: u8,
        data_len: u8,
        data: [u8; 148],
        info: [u8; 72],
    }

    Mra = ib_ucm_ioctl_mra {
        size: u32,
        flags: u32,
        id: u32,
        service_timeout: u8,
        reserved: Reserved<2>,
        data_len: u8,
        data: [u8; 222],
        reserved2: Reserved<2>,
    }

    Lap = ib_ucm_ioctl_lap {
        size: u32,
        flags: u32,
        id: u32,
        reserved: Reserved<3>,
        data_len: u8,
        path: PathRec,
        data: [u8; 168],
    }

    SidrReq = ib_ucm_ioctl_sidr_req {
        size: u32,
        flags: u32,
        id: u32,
        timeout_ms: u32,
        service_id: Be<u64>,
        max_cm_retries: u8,
        reserved: Reserved<6>,
        data_len: u8,
        path: PathRec,
        data: [u8; 216],
    }

    SidrRep = ib_ucm_ioctl_sidr_rep {
        size: u32,
        flags: u32,
        id: u32,
        status: u32,
        qpn: u32,
        qkey: u32,
        reserved: Reserved<6>,
        info_len: u8,
        data_len: u8,
        data: [u8; 136],
        info: [u8; 72],
    }

    Event = ib_ucm_ioctl_event {
        size: u32,
        flags: u32,
        new_uid: u64,
        uid: u64,
        id: u32,
        listen_id: u32,
        event: u32,
        present: u32,
        service_id: Be<u64>,
        remote_ca_guid: Be<u64>,
        status: u32,
        remote_qkey: u32,
        remote_qpn: u32,
        starting_psn: u32,
        pkey: u16,
        port: u8,
        qp_type: u8,
        responder_resources: u8,
        initiator_depth: u8,
        local_cm_response_timeout: u8,
        remote_cm_response_timeout: u8,
        retry_count: u8,
        rnr_retry_count: u8,
        flow_control: u8,
        srq: u8,
        target_ack_delay: u8,
        failover_accepted: u8,
        service_timeout: u8,
        reserved: Reserved<7>,
        info_len: u8,
        data_len: u8,
        data: [u8; 224],
        info: [u8; 72],
        primary_path: PathRec,
        alternate_path: PathRec,
    }

    QpAttr = ib_ucm_ioctl_qp_attr {
        size: u32,
        flags: u32,
        id: u32,
        qp_state: u32,
        attr: shared::QpAttr,
    }
}
