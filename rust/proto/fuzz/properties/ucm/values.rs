// SPDX-License-Identifier: GPL-2.0

//! Which parameters an ioctl may have, and that an action has exactly those.

use super::{
    is_zero,
    record::*, //
};
use rdma_proto::{
    ib::{
        Ece,
        Info,
        Offer,
        Path,
        ReqParam,
        Transport, //
    },
    ucm::{
        abi::v5::*, //
        Action,
        QpState,
    },
    wire::Bytes, //
};

/// Returns the values that a field of a command, or of its path, may take.
pub(super) fn range(number: u32, field: &str) -> (u64, u64) {
    match (field, number) {
        ("qpn" | "psn", _) => (0, 0xff_ffff),
        ("flow_control" | "srq", _) => (0, 1),
        ("failover_accepted", _) => (0, 3),
        ("retry_count" | "rnr_retry_count", _) => (0, 7),
        ("max_cm_retries", SEND_REQ) | ("sl", _) => (0, 15),
        ("remote_cm_response_timeout" | "local_cm_response_timeout", _) => (0, 31),
        ("service_timeout", _) => (0, 31),
        ("rate" | "packet_life_time", _) => (0, 63),
        ("mtu", SEND_REQ | SEND_LAP) => (1, 7),
        ("qp_state", _) => (1, 3),
        ("status", SEND_REJ) => (0, 0xffff),
        ("status", SEND_APR) => (0, 13),
        ("status", SEND_SIDR_REP) => (0, 5),
        ("info_len", _) => (0, 72),
        ("data_len", _) => (0, COMMANDS[number as usize].data),
        _ => (0, u64::MAX),
    }
}

fn is_in_range(number: u32, record: &Record) -> bool {
    record
        .fields
        .iter()
        .all(|(name, _)| match (*name, range(number, name)) {
            ("alternate_path", _) if record.get("flags") == 0 => true,
            ("path" | "primary_path" | "alternate_path", _) => {
                is_in_range(number, &Record::new(PATH, record.raw(name)))
            }
            (_, (0, u64::MAX)) => true,
            (_, (least, most)) => (least..=most).contains(&record.get(name)),
        })
}

/// Returns what a LISTEN takes, unless that reaches into services that it may not have.
fn services(command: &Record) -> Option<(u64, u64)> {
    const ASSIGN: u64 = 2 << 56;
    let mask = Some(command.get("service_mask"))
        .filter(|&mask| mask != 0)
        .unwrap_or(u64::MAX);
    let id = command.get("service_id") & mask;
    let reaches = |(first, free_bits): (u64, u32)| ((first & mask) ^ id) >> free_bits == 0;
    let barred = [
        (ASSIGN, 56),
        (0x1_0000, 16),
        (0x2_0000, 16),
        (0x100_0000, 24),
    ];
    match id {
        ASSIGN => Some((id, u64::MAX)),
        _ => (!barred.into_iter().any(reaches)).then_some((id, mask)),
    }
}

pub(super) fn are_valid(number: u32, command: &Record) -> bool {
    is_in_range(number, command)
        && match number {
            LISTEN => services(command).is_some(),
            NOTIFY => [4, 6].contains(&command.get("event")),
            SEND_REQ => {
                let [primary, alternate] = ["primary_path", "alternate_path"].map(|name| {
                    let path = Record::new(PATH, command.raw(name));
                    (path.get("pkey"), path.get("mtu"))
                });
                let paths_agree = command.get("flags") == 0 || primary == alternate;
                paths_agree && [2, 3, 9].contains(&command.get("qp_type"))
            }
            _ => true,
        }
}

/// Asserts that the named fields of a record have these values.
macro_rules! has {
    ($record:expr, $($field:ident: $value:expr),* $(,)?) => {{
        $(assert_eq!($record.get(stringify!($field)), u64::from($value), stringify!($field));)*
    }};
}

fn has_path(command: &Record, name: &str, path: &Path) {
    let given = Record::new(PATH, command.raw(name));
    assert_eq!(
        [given.raw("sgid"), given.raw("dgid")],
        [path.sgid.0, path.dgid.0]
    );
    has!(given, slid: path.slid, dlid: path.dlid, pkey: path.pkey, hop_limit: path.hop_limit,
        traffic_class: path.traffic_class, sl: path.sl, rate: path.rate);
    assert_eq!(given.get("flow_label") & 0xf_ffff, path.flow_label.into());
    assert_eq!(
        given.get("packet_life_time").min(31),
        path.packet_life.get().into()
    );
    if command.place("timeout_ms").is_none() {
        has!(given, mtu: path.mtu);
    }
}

fn has_offer(command: &Record, offer: &Offer) {
    has!(command, qpn: offer.qpn.get(), psn: offer.starting_psn.get(), srq: offer.srq,
        responder_resources: offer.responder_resources, initiator_depth: offer.initiator_depth,
        flow_control: offer.flow_control, rnr_retry_count: offer.rnr_retry_count);
    assert_eq!(offer.ece, Ece::default());
}

fn has_request(command: &Record, it: &ReqParam<Bytes<92>>) {
    let qp_type: u8 = match it.transport {
        Transport::Rc => 2,
        Transport::Uc => 3,
        Transport::XrcInitiator => 9,
        Transport::XrcTarget => 10,
    };
    has_offer(command, &it.offer);
    has!(command, service_id: it.service_id.0, qp_type: qp_type, flags: it.alternate.is_some(),
        remote_cm_response_timeout: it.remote_response_timeout.get(), retry_count: it.retry_count,
        local_cm_response_timeout: it.local_response_timeout.get(),
        max_cm_retries: it.max_cm_retries);
    has_path(command, "primary_path", &it.primary);
    if let Some(path) = &it.alternate {
        has_path(command, "alternate_path", path);
    }
}

fn has_info(command: &Record, status: impl Into<u64>, info: &Info) {
    has!(command, status: status.into());
    assert_eq!(
        info.as_slice(),
        &command.raw("info")[..command.get("info_len") as usize]
    );
}

/// Nothing is lost, cut or mixed up, and no byte beyond `data_len` goes out.
pub(super) fn are_kept(number: u32, command: &Record, action: &Action) {
    let data: &[u8] = match (number, action) {
        (ATTR_ID, Action::Describe) => return,
        (INIT_QP_ATTR, Action::DescribeQp(state)) => {
            let states = [QpState::Init, QpState::Rtr, QpState::Rts];
            return assert_eq!(*state, states[command.get("qp_state") as usize - 1]);
        }
        (LISTEN, Action::Listen(it)) => {
            return assert_eq!(Some((it.first().0, it.mask())), services(command));
        }
        (NOTIFY, Action::Establish) => return has!(command, event: 4u8),
        (NOTIFY, Action::Migrate) => return has!(command, event: 6u8),
        (SEND_REQ, Action::SendReq(it)) => {
            has_request(command, it);
            &it.private_data.0
        }
        (SEND_REP, Action::SendRep(it, None)) => {
            has_offer(command, &it.offer);
            has!(command, failover_accepted: it.failover_accepted);
            &it.private_data.0
        }
        (SEND_RTU, Action::SendRtu(it)) | (SEND_DREP, Action::SendDrep(it)) => &it.0,
        (SEND_DREQ, Action::SendDreq(it)) => &it.0,
        (SEND_REJ, Action::SendRej(it)) => {
            has_info(command, it.reason.0, &it.info);
            &it.private_data.0
        }
        (SEND_MRA, Action::SendMra(it)) => {
            has!(command, service_timeout: it.service_timeout.get(), flags: it.on_repeat_only);
            &it.private_data.0
        }
        (SEND_LAP, Action::SendLap(it)) => {
            has_path(command, "path", &it.path);
            &it.private_data.0
        }
        (SEND_APR, Action::SendApr(it)) => {
            has_info(command, it.status.0, &it.info);
            &it.private_data.0
        }
        (SEND_SIDR_REQ, Action::SendSidrReq(it, path)) => {
            has_path(command, "path", path);
            has!(command, service_id: it.service_id.0, timeout_ms: it.timing.interval.0,
                max_cm_retries: it.timing.retries);
            assert_eq!(it.pkey, path.pkey);
            &it.private_data.0
        }
        (SEND_SIDR_REP, Action::SendSidrRep(it)) => {
            has_info(command, it.status.0, &it.info);
            has!(command, qpn: it.qpn.get(), qkey: it.qkey);
            &it.private_data.0
        }
        _ => panic!("command {number} became {action:?}"),
    };
    let (given, padding) = data.split_at(command.get("data_len") as usize);
    assert_eq!(given, &command.raw("data")[..given.len()]);
    assert!(is_zero(padding));
}
