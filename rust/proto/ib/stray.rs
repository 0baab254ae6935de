// SPDX-License-Identifier: GPL-2.0

//! Answers that need no id, so that a peer is not left to time out.

use crate::{
    ib::{
        RejParam,
        SidrRepParam, //
    },
    wire::*, //
};

/// Returns the answer to a message that no id or listener takes, if its sender expects one.
pub fn answer(packet: &Packet) -> Option<Packet> {
    match &packet.message {
        Message::Req(_) => reject(
            packet,
            &RejParam::new(RejectReason::INVALID_SERVICE_ID, &[]),
        ),
        Message::Rep(_) => reject(packet, &RejParam::new(RejectReason::INVALID_COMM_ID, &[])),
        Message::Dreq(dreq) => Some(drep(packet.tid, dreq)),
        Message::SidrReq(req) => Some(unresolved(packet.tid, req, SidrStatus::UNSUPPORTED)),
        Message::Lap(lap) => Some(apr(packet.tid, lap, AprStatus::INVALID_COMM_ID)),
        Message::Mra(_)
        | Message::Rej(_)
        | Message::Rtu(_)
        | Message::Drep(_)
        | Message::SidrRep(_)
        | Message::Apr(_) => None,
    }
}

/// Returns the REJ for `packet`, if that is a REQ or a REP.
pub fn reject(packet: &Packet, why: &RejParam<&[u8]>) -> Option<Packet> {
    let rej = match &packet.message {
        Message::Req(req) => why.message(Subject::REQ, CommId(0), req.local_id),
        Message::Rep(rep) => why.message(Subject::REP, rep.remote_id, rep.local_id),
        _ => return None,
    };
    Some(Packet::new(packet.tid, rej))
}

/// Returns the answer to a datagram of another class version, if it is a request.
///
/// Only the sender's id is trusted to be where our version has it.
pub fn answer_other_version(mad: &Mad) -> Option<Packet> {
    let mut ours = *mad;
    ours[2] = CLASS_VERSION;
    let packet = Packet::parse(&ours).ok()?;
    match &packet.message {
        Message::Req(_) => {
            let why = RejParam::new(RejectReason::INVALID_CLASS_VERSION, &[CLASS_VERSION]);
            reject(&packet, &why)
        }
        Message::SidrReq(req) => Some(unresolved(packet.tid, req, SidrStatus::UNSUPPORTED_VERSION)),
        _ => None,
    }
}

/// Returns the APR that says only `status`.
pub fn apr(tid: Tid, lap: &Lap, status: AprStatus) -> Packet {
    let apr = Apr {
        local_id: lap.remote_id,
        remote_id: lap.local_id,
        status,
        ..Apr::default()
    };
    Packet::new(tid, apr)
}

pub(super) fn drep(tid: Tid, dreq: &Dreq) -> Packet {
    let drep = Drep {
        local_id: dreq.remote_id,
        remote_id: dreq.local_id,
    };
    Packet::new(tid, drep)
}

fn unresolved(tid: Tid, req: &SidrReq, status: SidrStatus) -> Packet {
    SidrRepParam::failure(status).packet(tid, req.request_id, req.service_id)
}
