// SPDX-License-Identifier: GPL-2.0

//! The requests that a listener has taken from the provider and not announced yet.

use crate::{
    abi::{
        Event,
        Provider, //
    },
    id::Id,
    manager::Lease,
};
use kernel::{
    alloc::flags::__GFP_NOWARN,
    prelude::*,
    sync::Arc, //
};
use rdma::proto::iw::Machine;

/// A ring whose memory is all there from the start. Dropping it may sleep.
pub(crate) struct Backlog {
    /// Grows within its capacity during the first round.
    slots: KVVec<Event>,
    limit: usize,
    oldest: usize,
    waiting: usize,
    pub(crate) stand_in: StandIn,
}

impl Backlog {
    /// Context: may sleep.
    pub(crate) fn new(limit: usize, manager: &Lease, provider: &Provider) -> Result<Self> {
        Ok(Self {
            slots: KVVec::with_capacity(limit, GFP_KERNEL | __GFP_NOWARN)?,
            limit,
            oldest: 0,
            waiting: 0,
            stand_in: StandIn(Id::unowned(manager.clone(), provider, Machine::idle())?),
        })
    }

    /// Context: any.
    pub(crate) fn is_empty(&self) -> bool {
        self.waiting == 0
    }

    /// Appends a request, or fails with `ENOMEM`, which is how providers know a full backlog.
    ///
    /// Context: any.
    pub(crate) fn push(&mut self, request: impl FnOnce() -> Event) -> Result {
        if self.waiting == self.limit {
            return Err(ENOMEM);
        }
        let index = self.after_oldest(self.waiting);
        match self.slots.get_mut(index) {
            Some(slot) => *slot = request(),
            None => self.slots.push_within_capacity(request()).or(Err(ENOMEM))?,
        }
        self.waiting += 1;
        Ok(())
    }

    /// Context: any.
    pub(crate) fn pop(&mut self) -> Option<Event> {
        self.waiting = self.waiting.checked_sub(1)?;
        let request = self.slots.get_mut(self.oldest).map(Event::take);
        self.oldest = self.after_oldest(1);
        request
    }

    fn after_oldest(&self, places: usize) -> usize {
        let index = self.oldest + places;
        index.checked_sub(self.limit).unwrap_or(index)
    }

    /// Refuses what is left, since a provider keeps a request until it is answered.
    ///
    /// Context: may sleep.
    pub(crate) fn refuse_all(mut self, provider: &Provider) {
        while let Some(request) = self.pop() {
            self.stand_in.refuse(request, provider);
        }
    }
}

/// A request can only be refused through an id. This one serves those that get none of their own.
///
/// It belongs to whoever holds the listener's gate, and to the destroyer once nobody does.
#[derive(Clone)]
pub(crate) struct StandIn(Arc<Id>);

impl StandIn {
    /// Context: may sleep.
    pub(crate) fn refuse(&self, mut request: Event, provider: &Provider) {
        let adopted = self.0.handle.adopt(&mut request);
        // This fails only if the peer has given up already.
        let _ = adopted.and_then(|()| provider.reject(&self.0, &[]));
    }
}
