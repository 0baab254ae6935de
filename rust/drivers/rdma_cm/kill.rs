// SPDX-License-Identifier: GPL-2.0

//! Ending a connection for an administrator. Context: may sleep.

use crate::{
    failures,
    id::Id,
    lower::Lower,
    pending::Waiting,
    story, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    diagnosis::{
        Cause,
        Refusal, //
    },
    proto::{
        cma::State,
        ib::Loss, //
    }, //
};

/// The QP is left to the consumer, as it is when the peer disconnects.
pub(crate) fn kill(id: &Arc<Id>) -> Result<(), Refusal> {
    // The consumer must have heard of the start before it hears of the end.
    let is_told = id.state() == State::Connect && story::is_connected(id);
    let lower = id
        .lower()
        .filter(|it| is_told && it.state_name() == Some(c"ESTABLISHED"));
    match &*lower.ok_or(Refusal::NotEstablished)? {
        Lower::Ib(ib) => {
            // As in a disconnect, timewait can be over before the event has been posted.
            let _held = id.qp();
            // A DREQ that cannot be sent ends the connection too.
            if ib.send_dreq(&[]) == Err(EINVAL) {
                return Err(Refusal::NotEstablished);
            }
            // The peer may be dead, so its DREP is not waited for.
            id.post(Waiting::Killed);
        }
        // A close in good order would wait for a peer that may be dead.
        Lower::Iw(iw) => iw.abort().map_err(Refusal::Failed)?,
    }
    failures::note(id, Cause::Lost(Loss::Killed));
    Ok(())
}

/// Answers a DREQ that comes after the consumer was told of a kill, as that is not told again.
#[cold]
pub(crate) fn answer_crossing_dreq(id: &Id) -> Option<()> {
    let lower = id.lower().filter(|_| id.state() == State::Disconnect)?;
    lower.as_ib()?.send_drep(&[]).ok()
}
