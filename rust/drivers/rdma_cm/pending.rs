// SPDX-License-Identifier: GPL-2.0

//! The events of an id that wait for its handler. Each has its room from the start. Context: any.

use core::mem;
use kernel::prelude::*;

/// What an id has asked for.
#[derive(Clone, Copy)]
pub(crate) enum Question {
    Address,
    Service,
    Route,
}

pub(crate) enum Waiting {
    /// How the id's one query has ended.
    Outcome(Question, Result),
    AddressChanged,
    PeerMoved,
    Withdrawal,
    Killed,
    /// Its handler has had it destroyed in a call that could not wait for that.
    Destruction,
}

#[derive(Default)]
pub(crate) struct Pending {
    asked: Option<Question>,
    failure: Option<Error>,
    address_changed: bool,
    peer_moved: bool,
    withdrawal: bool,
    killed: bool,
    destruction: bool,
    /// The lower manager has nothing more to say than that timewait is over, so it waits for that.
    pub(crate) unsent_dreq: Option<Error>,
}

impl Pending {
    pub(crate) fn add(&mut self, event: Waiting) {
        match event {
            Waiting::Outcome(asked, result) => {
                (self.asked, self.failure) = (Some(asked), result.err())
            }
            Waiting::AddressChanged => self.address_changed = true,
            Waiting::PeerMoved => self.peer_moved = true,
            Waiting::Withdrawal => self.withdrawal = true,
            Waiting::Killed => self.killed = true,
            Waiting::Destruction => self.destruction = true,
        }
    }

    /// Takes the end of the connection, if that is yet to be reported when timewait is over.
    pub(crate) fn take_end(&mut self) -> Option<Result> {
        let killed = mem::take(&mut self.killed).then_some(Ok(()));
        killed.or(self.unsent_dreq.take().map(Err))
    }

    pub(crate) fn take(&mut self) -> Option<Waiting> {
        let outcome = self
            .asked
            .take()
            .map(|it| Waiting::Outcome(it, self.failure.map_or(Ok(()), Err)));
        outcome
            .or_else(|| mem::take(&mut self.address_changed).then_some(Waiting::AddressChanged))
            .or_else(|| mem::take(&mut self.peer_moved).then_some(Waiting::PeerMoved))
            .or_else(|| mem::take(&mut self.withdrawal).then_some(Waiting::Withdrawal))
            .or_else(|| mem::take(&mut self.killed).then_some(Waiting::Killed))
            .or_else(|| mem::take(&mut self.destruction).then_some(Waiting::Destruction))
    }

    /// Returns whether [`Pending::take`] would find nothing.
    pub(crate) fn is_empty(&self) -> bool {
        self.asked.is_none()
            && !self.address_changed
            && !self.peer_moved
            && !self.withdrawal
            && !self.killed
            && !self.destruction
    }
}
