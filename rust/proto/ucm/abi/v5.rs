// SPDX-License-Identifier: GPL-2.0

//! `ib_user_cm.h`: the write interface.

use crate::uapi::{
    constants,
    layouts,
    shared::PathRec,
    Be,
    Reserved, //
};

constants! {
    IB_USER_CM_: u32 { ABI_VERSION = 5 }
    IB_USER_CM_CMD_: u32 {
        CREATE_ID = 0,
        DESTROY_ID = 1,
        ATTR_ID = 2,
        LISTEN = 3,
        NOTIFY = 4,
        SEND_REQ = 5,
        SEND_REP = 6,
        SEND_RTU = 7,
        SEND_DREQ = 8,
        SEND_DREP = 9,
        SEND_REJ = 10,
        SEND_MRA = 11,
        SEND_LAP = 12,
        SEND_APR = 13,
        SEND_SIDR_REQ = 14,
        SEND_SIDR_REP = 15,
        EVENT = 16,
        INIT_QP_ATTR = 17,
    }
    IB_UCM_: u32 { PRES_DATA = 1, PRES_INFO = 2, PRES_PRIMARY = 4, PRES_ALTERNATE = 8 }
}

layouts! {
    CmdHdr = ib_ucm_cmd_hdr {
        cmd: u32,
        in_: u16,
        out: u16,
    }

    CreateId = ib_ucm_create_id {
        uid: u64,
        response: u64,
    }

    CreateIdResp = ib_ucm_create_id_resp {
        id: u32,
    }

    DestroyId = ib_ucm_destroy_id {
        response: u64,
        id: u32,
        reserved: Reserved<4>,
    }

    DestroyIdResp = ib_ucm_destroy_id_resp {
        events_reported: u32,
    }

    AttrId = ib_ucm_attr_id {
        response: u64,
        id: u32,
        reserved: Reserved<4>,
    }

    AttrIdResp = ib_ucm_attr_id_resp {
        service_id: Be<u64>,
        service_mask: Be<u64>,
        local_id: Be<u32>,
        remote_id: Be<u32>,
    }

    InitQpAttr = ib_ucm_init_qp_attr {
        response: u64,
        id: u32,
        qp_state: u32,
    }

    Listen = ib_ucm_listen {
        service_id: Be<u64>,
        service_mask: Be<u64>,
        id: u32,
        reserved: Reserved<4>,
    }

    Notify = ib_ucm_notify {
        id: u32,
        event: u32,
    }

    PrivateData = ib_ucm_private_data {
        data: u64,
        id: u32,
        len: u8,
        reserved: Reserved<3>,
    }

    Req = ib_ucm_req {
        id: u32,
        qpn: u32,
        qp_type: u32,
        psn: u32,
        sid: Be<u64>,
        data: u64,
        primary_path: u64,
        alternate_path: u64,
        len: u8,
        peer_to_peer: u8,
        responder_resources: u8,
        initiator_depth: u8,
        remote_cm_response_timeout: u8,
        flow_control: u8,
        local_cm_response_timeout: u8,
        retry_count: u8,
        rnr_retry_count: u8,
        max_cm_retries: u8,
        srq: u8,
        reserved: Reserved<5>,
    }

    Rep = ib_ucm_rep {
        uid: u64,
        data: u64,
        id: u32,
        qpn: u32,
        psn: u32,
        len: u8,
        responder_resources: u8,
        initiator_depth: u8,
        target_ack_delay: u8,
        failover_accepted: u8,
        flow_control: u8,
        rnr_retry_count: u8,
        srq: u8,
        reserved: Reserved<4>,
    }

    Info = ib_ucm_info {
        id: u32,
        status: u32,
        info: u64,
        data: u64,
        info_len: u8,
        data_len: u8,
        reserved: Reserved<6>,
    }

    Mra = ib_ucm_mra {
        data: u64,
        id: u32,
        len: u8,
        timeout: u8,
        reserved: Reserved<2>,
    }

    Lap = ib_ucm_lap {
        path: u64,
        data: u64,
        id: u32,
        len: u8,
        reserved: Reserved<3>,
    }

    SidrReq = ib_ucm_sidr_req {
        id: u32,
        timeout: u32,
        sid: Be<u64>,
        data: u64,
        path: u64,
        reserved_pkey: Reserved<2>,
        len: u8,
        max_cm_retries: u8,
        reserved: Reserved<4>,
    }

    SidrRep = ib_ucm_sidr_rep {
        id: u32,
        qpn: u32,
        qkey: u32,
        status: u32,
        info: u64,
        data: u64,
        info_len: u8,
        data_len: u8,
        reserved: Reserved<6>,
    }

    EventGet = ib_ucm_event_get {
        response: u64,
        data: u64,
        info: u64,
        data_len: u8,
        info_len: u8,
        reserved: Reserved<6>,
    }

    ReqEventResp = ib_ucm_req_event_resp {
        primary_path: PathRec,
        alternate_path: PathRec,
        remote_ca_guid: Be<u64>,
        remote_qkey: u32,
        remote_qpn: u32,
        qp_type: u32,
        starting_psn: u32,
        responder_resources: u8,
        initiator_depth: u8,
        local_cm_response_timeout: u8,
        flow_control: u8,
        remote_cm_response_timeout: u8,
        retry_count: u8,
        rnr_retry_count: u8,
        srq: u8,
        port: u8,
        reserved: Reserved<7>,
    }

    RepEventResp = ib_ucm_rep_event_resp {
        remote_ca_guid: Be<u64>,
        remote_qkey: u32,
        remote_qpn: u32,
        starting_psn: u32,
        responder_resources: u8,
        initiator_depth: u8,
        target_ack_delay: u8,
        failover_accepted: u8,
        flow_control: u8,
        rnr_retry_count: u8,
        srq: u8,
        reserved: Reserved<5>,
    }

    RejEventResp = ib_ucm_rej_event_resp {
        reason: u32,
    }

    MraEventResp = ib_ucm_mra_event_resp {
        timeout: u8,
        reserved: Reserved<3>,
    }

    LapEventResp = ib_ucm_lap_event_resp {
        path: PathRec,
    }

    AprEventResp = ib_ucm_apr_event_resp {
        status: u32,
    }

    SidrReqEventResp = ib_ucm_sidr_req_event_resp {
        pkey: u16,
        port: u8,
        reserved: Reserved<1>,
    }

    SidrRepEventResp = ib_ucm_sidr_rep_event_resp {
        status: u32,
        qkey: u32,
        qpn: u32,
    }

    EventResp = ib_ucm_event_resp {
        uid: u64,
        id: u32,
        event: u32,
        present: u32,
        reserved: Reserved<4>,
        u: [u8; 168],
    }
}
