// SPDX-License-Identifier: GPL-2.0

//! `rdma_user_cm.h` of Linux 7.3, and `rdma_user_cm_ext.h`.

#![expect(missing_docs)]

use crate::uapi::{
    constants,
    layouts,
    shared::{
        AhAttr,
        PathRec, //
    },
    Be,
    Reserved, //
};

/// A `struct sockaddr_in6`, which may hold a shorter address.
pub type IpSockaddr = [u8; 28];
/// A `struct sockaddr_storage`.
pub type AnySockaddr = [u8; 128];
/// A `struct ib_user_service_rec`.
pub type ServiceRec = [u8; 176];

constants! {
    RDMA_USER_CM_: u32 {
        ABI_VERSION = 4,
        QUERY_ADDR = 0,
        QUERY_PATH = 1,
        QUERY_GID = 2,
        QUERY_IB_SERVICE = 3,
        IB_SERVICE_FLAG_ID = 1,
        IB_SERVICE_FLAG_NAME = 2,
    }
    RDMA_USER_CM_CMD_: u32 {
        CREATE_ID = 0,
        DESTROY_ID = 1,
        BIND_IP = 2,
        RESOLVE_IP = 3,
        RESOLVE_ROUTE = 4,
        QUERY_ROUTE = 5,
        CONNECT = 6,
        LISTEN = 7,
        ACCEPT = 8,
        REJECT = 9,
        DISCONNECT = 10,
        INIT_QP_ATTR = 11,
        GET_EVENT = 12,
        GET_OPTION = 13,
        SET_OPTION = 14,
        NOTIFY = 15,
        JOIN_IP_MCAST = 16,
        LEAVE_MCAST = 17,
        MIGRATE_ID = 18,
        QUERY = 19,
        BIND = 20,
        RESOLVE_ADDR = 21,
        JOIN_MCAST = 22,
        RESOLVE_IB_SERVICE = 23,
        WRITE_CM_EVENT = 24,
    }
    RDMA_: u32 {
        OPTION_ID = 0,
        OPTION_ID_TOS = 0,
        OPTION_ID_REUSEADDR = 1,
        OPTION_ID_AFONLY = 2,
        OPTION_ID_ACK_TIMEOUT = 3,
        OPTION_IB = 1,
        OPTION_IB_PATH = 1,
        OPTION_EXT = 0x5255_5354,
        OPTION_EXT_CM_TIMEOUT = 0,
        OPTION_EXT_ALT_PATH = 1,
        OPTION_EXT_PEER_TIMEOUT = 2,
        OPTION_EXT_FREEBIND = 3,
    }
    RDMA_MC_JOIN_FLAG_: u16 { FULLMEMBER = 0, SENDONLY_FULLMEMBER = 1 }
}

layouts! {
    CmdHdr = rdma_ucm_cmd_hdr {
        cmd: u32,
        in_: u16,
        out: u16,
    }

    CreateId = rdma_ucm_create_id {
        uid: u64,
        response: u64,
        ps: u16,
        qp_type: u8,
        reserved: Reserved<5>,
    }

    DestroyId = rdma_ucm_destroy_id {
        response: u64,
        id: u32,
        reserved: Reserved<4>,
    }

    BindIp = rdma_ucm_bind_ip {
        response: u64,
        addr: IpSockaddr,
        id: u32,
    }

    Bind = rdma_ucm_bind {
        id: u32,
        addr_size: u16,
        reserved: Reserved<2>,
        addr: AnySockaddr,
    }

    ResolveIp = rdma_ucm_resolve_ip {
        src_addr: IpSockaddr,
        dst_addr: IpSockaddr,
        id: u32,
        timeout_ms: u32,
    }

    ResolveAddr = rdma_ucm_resolve_addr {
        id: u32,
        timeout_ms: u32,
        src_size: u16,
        dst_size: u16,
        reserved: Reserved<4>,
        src_addr: AnySockaddr,
        dst_addr: AnySockaddr,
    }

    ResolveRoute = rdma_ucm_resolve_route {
        id: u32,
        timeout_ms: u32,
    }

    Query = rdma_ucm_query {
        response: u64,
        id: u32,
        option: u32,
    }

    QueryRouteResp = rdma_ucm_query_route_resp {
        node_guid: Be<u64>,
        ib_route: [PathRec; 2],
        src_addr: IpSockaddr,
        dst_addr: IpSockaddr,
        num_paths: u32,
        port_num: u8,
        reserved: Reserved<3>,
        ibdev_index: u32,
        reserved1: Reserved<4>,
    }

    QueryAddrResp = rdma_ucm_query_addr_resp {
        node_guid: Be<u64>,
        port_num: u8,
        reserved: Reserved<1>,
        pkey: Be<u16>,
        src_size: u16,
        dst_size: u16,
        src_addr: AnySockaddr,
        dst_addr: AnySockaddr,
        ibdev_index: u32,
        reserved1: Reserved<4>,
    }

    ListResp = rdma_ucm_query_path_resp {
        num_paths: u32,
        reserved: Reserved<4>,
    }

    ConnParam = rdma_ucm_conn_param {
        qp_num: u32,
        qkey: u32,
        private_data: [u8; 256],
        private_data_len: u8,
        srq: u8,
        responder_resources: u8,
        initiator_depth: u8,
        flow_control: u8,
        retry_count: u8,
        rnr_retry_count: u8,
        valid: u8,
    }

    UdParam = rdma_ucm_ud_param {
        qp_num: u32,
        qkey: u32,
        ah_attr: AhAttr,
        private_data: [u8; 256],
        private_data_len: u8,
        reserved: Reserved<7>,
    }

    Ece = rdma_ucm_ece {
        vendor_id: u32,
        attr_mod: u32,
    }

    Connect = rdma_ucm_connect {
        conn_param: ConnParam,
        id: u32,
        reserved: Reserved<4>,
        ece: Ece,
    }

    Listen = rdma_ucm_listen {
        id: u32,
        backlog: u32,
    }

    Accept = rdma_ucm_accept {
        uid: u64,
        conn_param: ConnParam,
        id: u32,
        reserved: Reserved<4>,
        ece: Ece,
    }

    Reject = rdma_ucm_reject {
        id: u32,
        private_data_len: u8,
        reason: u8,
        reserved: Reserved<2>,
        private_data: [u8; 256],
    }

    Disconnect = rdma_ucm_disconnect {
        id: u32,
    }

    InitQpAttr = rdma_ucm_init_qp_attr {
        response: u64,
        id: u32,
        qp_state: u32,
    }

    Notify = rdma_ucm_notify {
        id: u32,
        event: u32,
    }

    JoinIpMcast = rdma_ucm_join_ip_mcast {
        response: u64,
        uid: u64,
        addr: IpSockaddr,
        id: u32,
    }

    JoinMcast = rdma_ucm_join_mcast {
        response: u64,
        uid: u64,
        id: u32,
        addr_size: u16,
        join_flags: u16,
        addr: AnySockaddr,
    }

    GetEvent = rdma_ucm_get_event {
        response: u64,
    }

    EventResp = rdma_ucm_event_resp {
        uid: u64,
        id: u32,
        event: u32,
        status: u32,
        param: [u8; 304],
        reserved: Reserved<4>,
        ece: Ece,
    }

    SetOption = rdma_ucm_set_option {
        optval: u64,
        id: u32,
        level: u32,
        optname: u32,
        optlen: u32,
    }

    CmTimeout = rdma_ucm_cm_timeout {
        response_timeout: u8,
        retries: u8,
    }

    MigrateId = rdma_ucm_migrate_id {
        response: u64,
        id: u32,
        fd: u32,
    }

    IbService = rdma_ucm_ib_service {
        service_id: u64,
        service_name: [u8; 64],
        flags: u32,
        reserved: Reserved<4>,
    }

    ResolveIbService = rdma_ucm_resolve_ib_service {
        id: u32,
        reserved: Reserved<4>,
        ibs: IbService,
    }

    WriteCmEvent = rdma_ucm_write_cm_event {
        id: u32,
        reserved: Reserved<4>,
        event: u32,
        status: u32,
        param: [u8; 304],
    }
}
