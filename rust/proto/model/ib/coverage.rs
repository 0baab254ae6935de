// SPDX-License-Identifier: GPL-2.0

//! The table of moves, and whether the searches between them have made every one.

use super::{
    consumer::Call,
    Cause,
    Sight, //
};
use crate::every;
use rdma_proto::{
    ib::{
        State,
        Trigger, //
    },
    wire::Kind,
};

/// Returns every move of the real table.
pub(crate) fn table() -> Vec<(State, Trigger, State)> {
    let states = every!(State: Idle Listen ReqSent ReqRcvd MraReqSent MraReqRcvd RepSent RepRcvd
        MraRepSent MraRepRcvd Established DreqSent DreqRcvd Timewait SidrReqSent SidrReqRcvd);
    let triggers = every!(Trigger: Listen SendReq SendRep SendRtu SendRej SendDreq SendDrep
        SendSidrReq SendSidrRep PrepareMra Establish RecvReq RecvMraOfReq RecvMraOfRep RecvRej
        RecvStaleRej RecvRep RecvRtu RecvDreq RecvDrep RecvSidrReq RecvSidrRep Timeout);
    let moves = |from: State| {
        (triggers.into_iter()).filter_map(move |by| Some((from, by, from.after(by)?)))
    };
    states.into_iter().flat_map(moves).collect()
}

/// Returns `None` for a trigger that sets an id up, and for a stale REJ, which looks like any other.
fn cause(trigger: Trigger) -> Option<Cause> {
    use Trigger::*;

    Some(match trigger {
        Listen | RecvReq | RecvSidrReq | RecvStaleRej => return None,
        SendReq => Cause::Call(Call::Connect),
        SendRep => Cause::Call(Call::Accept),
        SendRtu => Cause::Call(Call::Confirm),
        SendRej => Cause::Call(Call::Reject),
        SendDreq => Cause::Call(Call::Disconnect),
        SendDrep => Cause::Call(Call::ConfirmDisconnect),
        SendSidrReq => Cause::Call(Call::Resolve),
        SendSidrRep => Cause::Call(Call::AnswerResolve),
        PrepareMra => Cause::Call(Call::PrepareMra),
        Establish => Cause::Call(Call::Establish),
        RecvMraOfReq | RecvMraOfRep => Cause::Got(Kind::Mra),
        RecvRej => Cause::Got(Kind::Rej),
        RecvRep => Cause::Got(Kind::Rep),
        RecvRtu => Cause::Got(Kind::Rtu),
        RecvDreq => Cause::Got(Kind::Dreq),
        RecvDrep => Cause::Got(Kind::Drep),
        RecvSidrRep => Cause::Got(Kind::SidrRep),
        Timeout => Cause::Timer,
    })
}

/// Returns what ought to be among `sights` and is not.
pub(crate) fn gaps(sights: &[Sight]) -> Vec<String> {
    let moves = table().into_iter();
    let moves = moves.filter_map(|(from, by, to)| Some(Sight::Move(from, cause(by)?, to)));
    let others = [
        Sight::Move(State::ReqSent, Cause::Got(Kind::Rej), State::Timewait),
        Sight::Move(State::RepSent, Cause::Got(Kind::Rej), State::Timewait),
        Sight::Move(State::Established, Cause::Stale, State::DreqSent),
        Sight::Move(State::ReqSent, Cause::Postpone, State::ReqSent),
        Sight::Move(State::DreqSent, Cause::Slot, State::DreqSent),
        Sight::Move(State::Established, Cause::Lost, State::DreqRcvd),
        Sight::NoRoom(Cause::Call(Call::Load)),
    ];
    let missed = moves.chain(others).filter(|it| !sights.contains(it));
    let mut gaps: Vec<_> = missed.map(|it| format!("{it:?}")).collect();

    for (_, _, state) in table() {
        let destroys = |sight: &Sight| matches!(*sight, Sight::Move(from, Cause::Call(Call::Destroy), _) if from == state);
        if !sights.iter().any(destroys) {
            gaps.push(format!("a destroy in {state:?}"));
        }
    }
    gaps
}
