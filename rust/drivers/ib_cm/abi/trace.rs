// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of the system `ib_cma`, fired where they mean what they do in the C module.
//!
//! Context: any.

use super::Handle;
use crate::counters::Dropped;
use rdma::{
    bindings,
    proto::{
        ib::{
            Command,
            Input,
            Notice,
            Outgoing,
            Purpose, //
        },
        wire::{
            Kind,
            Mad,
            Message,
            Packet,
            Subject, //
        },
    },
    verbs::QpState, //
};

fn fire(tracepoint: unsafe extern "C" fn(*const bindings::ib_cm_id), id: &Handle) {
    // SAFETY: Every caller passes a tracepoint, which only reads the id.
    unsafe { tracepoint(id.as_raw()) }
}

/// The id sends a datagram.
pub(crate) fn sending(id: &Handle, outgoing: Outgoing, mad: &Mad) {
    let tracepoint = match Some(outgoing.kind).filter(|_| outgoing.purpose != Purpose::Resend) {
        Some(Kind::Req) => bindings::call_icm_send_req,
        Some(Kind::Mra) => bindings::call_icm_send_mra,
        Some(Kind::Rej) => return sending_rej(id, mad),
        Some(Kind::Rep) => bindings::call_icm_send_rep,
        Some(Kind::Rtu) => bindings::call_icm_send_rtu,
        Some(Kind::Dreq) => bindings::call_icm_send_dreq,
        Some(Kind::Drep) => bindings::call_icm_send_drep,
        Some(Kind::SidrReq) => bindings::call_icm_send_sidr_req,
        Some(Kind::SidrRep) => bindings::call_icm_send_sidr_rep,
        Some(Kind::Lap | Kind::Apr) | None => return,
    };
    fire(tracepoint, id)
}

/// Keeps the parsed message off the stack of every other step.
#[inline(never)]
fn sending_rej(id: &Handle, mad: &Mad) {
    if let Ok(Message::Rej(rej)) = Packet::parse(mad).map(|it| it.message) {
        // SAFETY: The id is valid.
        unsafe { bindings::call_icm_send_rej(id.as_raw(), rej.reason.0.into()) }
    }
}

/// The id answers a message that the peer has repeated.
pub(crate) fn echoed(id: &Handle, repeated: Kind) {
    match repeated {
        Kind::Req => fire(bindings::call_icm_send_dup_req, id),
        Kind::Rep => fire(bindings::call_icm_send_dup_rep, id),
        _ => (),
    }
}

/// The id's state has no place for an input.
#[cold]
pub(crate) fn out_of_turn(id: &Handle, input: &Input<'_>) {
    let tracepoint = match input {
        Input::Command(Command::SendRep(_)) => bindings::call_icm_send_rep_err,
        Input::Command(Command::SendRtu(_)) => bindings::call_icm_send_cm_rtu_err,
        Input::Command(Command::SendRej(_)) => bindings::call_icm_send_unknown_rej_err,
        Input::Command(Command::SendDreq(_)) => bindings::call_icm_dreq_skipped,
        Input::Command(Command::SendDrep(_)) => bindings::call_icm_send_drep_err,
        Input::Command(Command::PrepareMra) => bindings::call_icm_prepare_mra_unknown_err,
        Input::Command(Command::Establish) => bindings::call_icm_establish_err,
        Input::Received(packet) => match &packet.message {
            Message::Mra(_) => bindings::call_icm_mra_unknown_err,
            Message::Rej(_) => bindings::call_icm_rej_unknown_err,
            Message::Dreq(_) => bindings::call_icm_dreq_unknown_err,
            Message::Rep(rep) => {
                // SAFETY: The id is valid.
                return unsafe { bindings::call_icm_rep_unknown_err(id.as_raw(), rep.local_id.0) };
            }
            _ => return,
        },
        _ => return,
    };
    fire(tracepoint, id)
}

/// The id has no attributes for this state of a QP.
pub(super) fn no_qp_attrs(id: &Handle, stage: QpState) {
    match stage {
        QpState::Init => fire(bindings::call_icm_qp_init_err, id),
        QpState::Rtr => fire(bindings::call_icm_qp_rtr_err, id),
        QpState::Rts => fire(bindings::call_icm_qp_rts_err, id),
        _ => (),
    }
}

/// The consumer is told of something that no message has brought.
pub(super) fn noticed(notice: Notice) {
    let state = match notice {
        Notice::ReqTimedOut => bindings::IB_CM_REQ_SENT,
        Notice::RepTimedOut => bindings::IB_CM_REP_SENT,
        Notice::DreqTimedOut => bindings::IB_CM_DREQ_SENT,
        Notice::SidrReqTimedOut => bindings::IB_CM_SIDR_REQ_SENT,
        _ => return,
    };
    // SAFETY: There are no requirements.
    unsafe { bindings::call_icm_mad_send_err(state, bindings::IB_WC_RESP_TIMEOUT_ERR) }
}

/// A message that no id takes gets `answer`. The numbers are given as that message had them.
pub(crate) fn answered_without_id(answer: &Packet, reason: Dropped) {
    let fire = |tracepoint: unsafe extern "C" fn(u32, u32), sender, addressee| {
        // SAFETY: It is a tracepoint, which has no requirements.
        unsafe { tracepoint(sender, addressee) }
    };
    match &answer.message {
        Message::Drep(drep) => {
            fire(
                bindings::call_icm_issue_drep,
                drep.remote_id.0,
                drep.local_id.0,
            );
            fire(
                bindings::call_icm_no_priv_err,
                drep.remote_id.0,
                drep.local_id.0,
            );
        }
        Message::Rej(rej) => {
            let (sender, addressee) = (rej.remote_id.0, rej.local_id.0);
            fire(bindings::call_icm_issue_rej, sender, addressee);
            match reason {
                _ if rej.subject != Subject::REP => (),
                Dropped::Stale => fire(bindings::call_icm_staleconn_err, sender, addressee),
                // SAFETY: There are no requirements.
                _ => unsafe { bindings::call_icm_remote_no_priv_err(addressee) },
            }
        }
        _ => (),
    }
}
