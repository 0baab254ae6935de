// SPDX-License-Identifier: GPL-2.0

//! The events of an id that wait for its handler. Each has its room from the start. Context: any.

use core::mem;
use kernel::prelude::*;
use rdma::proto::cma::{
    Address,
    Link, //
};

/// How the id's one query has ended.
pub(crate) enum Outcome {
    /// With the local address that the route starts at.
    Address(Result<(Address, Link)>),
    Service(Result),
    Route(Result),
}

pub(crate) enum Waiting {
    Outcome(Outcome),
    AddressChanged,
    PeerMoved,
}

#[derive(Default)]
pub(crate) struct Pending {
    outcome: Option<Outcome>,
    /// Whether the outcome is that of a search, which has its own work.
    searched: bool,
    address_changed: bool,
    peer_moved: bool,
    /// The lower manager has nothing more to say than that timewait is over, so it waits for that.
    pub(crate) unsent_dreq: Option<Error>,
}

impl Pending {
    pub(crate) fn add(&mut self, event: Waiting) {
        match event {
            Waiting::Outcome(outcome) => (self.outcome, self.searched) = (Some(outcome), false),
            Waiting::AddressChanged => self.address_changed = true,
            Waiting::PeerMoved => self.peer_moved = true,
        }
    }

    pub(crate) fn take(&mut self) -> Option<Waiting> {
        let outcome = self
            .outcome
            .take_if(|_| !self.searched)
            .map(Waiting::Outcome);
        outcome
            .or_else(|| mem::take(&mut self.address_changed).then_some(Waiting::AddressChanged))
            .or_else(|| mem::take(&mut self.peer_moved).then_some(Waiting::PeerMoved))
    }

    /// Returns whether [`Pending::take`] would find nothing.
    pub(crate) fn is_empty(&self) -> bool {
        (self.outcome.is_none() || self.searched) && !self.address_changed && !self.peer_moved
    }

    pub(crate) fn add_search(&mut self, found: Result<(Address, Link)>) {
        (self.outcome, self.searched) = (Some(Outcome::Address(found)), true);
    }

    pub(crate) fn take_search(&mut self) -> Option<Outcome> {
        self.outcome.take_if(|_| self.searched)
    }
}
