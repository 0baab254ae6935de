// SPDX-License-Identifier: GPL-2.0

//! Taking back a request that is under way. Context: may sleep.

use crate::{
    failures,
    id::Id,
    lower::{
        self,
        Lower, //
    },
    pending::Waiting, //
};
use kernel::sync::Arc;
use rdma::{
    ib_cm,
    proto::{
        ib::State,
        wire::RejectReason, //
    }, //
};

/// Withdraws the request of `id`, and returns true, if that has had no final event.
pub(crate) fn withdraw(id: &Arc<Id>, lower: &Lower<Id>) -> bool {
    let (was, is_withdrawn) = id.step(|machine| (*machine, machine.withdraw()));
    if !is_withdrawn {
        // A second call would wait for an iWARP provider's reply.
        return id.step(|it| it.is_withdrawn());
    }
    if was.is_waiting() {
        failures::note_given_up(id, was.state());
    }
    if let Some(ib) = lower.as_ib().filter(|_| !id.is_for_datagrams()) {
        let _may_be_unusable = id.qp().flush();
        tell_peer(id, ib);
    }
    id.post(Waiting::Withdrawal);
    true
}

fn tell_peer(id: &Id, ib: &ib_cm::Id<Id>) {
    let rejected = match ib.state() {
        // The C manager would go on resending, and hold up the destroy. Its reply is rejected
        // instead.
        State::ReqSent | State::MraReqRcvd if !ib_cm::EXTENSIONS.exist() => return,
        // We do not know the peer's id, so it must find its end by our adapter.
        State::ReqSent | State::MraReqRcvd => ib.send_rej(
            RejectReason::TIMEOUT,
            &ib.device().guid().0.to_be_bytes(),
            &[],
        ),
        _ => ib.send_rej(RejectReason::CONSUMER_DEFINED, &[], &[]),
    };
    if rejected.is_err() {
        // The RTU may have gone just now.
        let _peer_may_be_gone = lower::disconnect(ib, &id.handle);
    }
}
