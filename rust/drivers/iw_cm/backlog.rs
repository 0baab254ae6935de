// SPDX-License-Identifier: GPL-2.0

//! The requests that a listener has taken from the provider and not announced yet.

use crate::{
    abi::{
        Claim,
        Event,
        Handle,
        Raised, //
    },
    id::Id,
    manager::Lease,
    order::{
        host,
        Matter,
        Ticket,
        TurnReservation, //
    },
};
use kernel::{
    alloc::flags::__GFP_NOWARN,
    prelude::*,
    sync::Arc, //
};
use rdma::{
    iw_cm::Provider,
    os::memcg::{
        self,
        MemCgroup, //
    },
    proto::iw::Upcall, //
};

/// How many requests beyond a backlog can await their rejection, which waits for no handler.
const MAX_EXCESS: usize = 1024;

/// Its memory is all there from the start. Dropping it may sleep.
pub(crate) struct Backlog {
    /// Grows within its capacity. Requests leave in the order of their turns.
    slots: KVVec<Option<(Ticket, Event)>>,
    limit: usize,
    vacant: KVVec<usize>,
    /// One for each slot, and one for the request that is being announced.
    rooms: KVVec<TurnReservation>,
    /// Belongs to whoever holds the listener's gate, and to the destroyer once nobody does.
    stand_in: StandIn,
    /// Only with a provider that may keep a request which the upcall refuses.
    excess: Option<Excess>,
    payer: MemCgroup,
}

struct Excess {
    requests: KVVec<Claim>,
    /// Belongs to the listener's chores.
    stand_in: StandIn,
}

fn reserved<T>(capacity: usize) -> Result<KVVec<T>> {
    Ok(KVVec::with_capacity(
        capacity,
        memcg::flags() | __GFP_NOWARN,
    )?)
}

impl Backlog {
    /// Context: may sleep.
    pub(crate) fn new(limit: usize, manager: &Lease, provider: &Provider) -> Result<Self> {
        let stand_in = || Id::unowned(manager.clone(), provider, None).map(StandIn);
        let mut backlog = Self {
            slots: reserved(limit)?,
            limit,
            vacant: reserved(limit)?,
            rooms: reserved(limit.saturating_add(1))?,
            stand_in: stand_in()?,
            excess: None,
            payer: MemCgroup::paying(),
        };
        for _ in 0..=limit {
            backlog.give_back(TurnReservation::new(memcg::flags())?);
        }
        if !provider.drops_refused_requests() {
            backlog.excess = Some(Excess {
                requests: reserved(MAX_EXCESS)?,
                stand_in: stand_in()?,
            });
        }
        Ok(backlog)
    }

    /// Puts a request to `listener` in line, or fails with `ENOMEM` if the backlog is full.
    ///
    /// Context: any.
    pub(crate) fn push(
        &mut self,
        manager: &Lease,
        listener: &Arc<Id>,
        request: &Raised<'_>,
    ) -> Result {
        let Some(index) = self.find_slot() else {
            if let Some(Excess { requests, .. }) = &mut self.excess {
                let claim = (requests.len() < MAX_EXCESS).then(|| request.claim());
                let _fits = claim.flatten().map(|it| requests.push_within_capacity(it));
            }
            return Err(ENOMEM);
        };
        let (slot, room) = (self.slots.get_mut(index).zip(self.rooms.pop())).ok_or(ENOMEM)?;
        let (peer, matter) = (host(&request.remote()), Matter::Request(index));
        let ticket = manager.line_up(room, peer, listener, matter);
        *slot = Some((ticket, request.keep_as(Upcall::Request)));
        Ok(())
    }

    /// Context: any.
    pub(crate) fn stand_in(&self) -> StandIn {
        self.stand_in.clone()
    }

    /// Returns who pays for the ids of the requests.
    ///
    /// Context: any.
    pub(crate) fn payer(&self) -> MemCgroup {
        self.payer.clone()
    }

    fn find_slot(&mut self) -> Option<usize> {
        self.vacant.pop().or_else(|| {
            let index = self.slots.len();
            (index < self.limit && self.slots.push_within_capacity(None).is_ok()).then_some(index)
        })
    }

    /// Takes out the request whose turn it is, unless that was in the backlog of a failed listen.
    ///
    /// Context: any.
    pub(crate) fn take(&mut self, index: usize, ticket: Ticket) -> Option<(Ticket, Event)> {
        let slot = self.slots.get_mut(index)?;
        slot.as_ref().filter(|it| it.0 == ticket)?;
        let _fits = self.vacant.push_within_capacity(index);
        slot.take()
    }

    /// Takes back the room of a request whose turn has ended.
    ///
    /// Context: any.
    pub(crate) fn give_back(&mut self, room: TurnReservation) {
        let _fits = self.rooms.push_within_capacity(room);
    }

    /// Context: any.
    pub(crate) fn has_excess(&self) -> bool {
        (self.excess.as_ref()).is_some_and(|it| !it.requests.is_empty())
    }

    /// Returns a request that found the backlog full, and the id to refuse it by.
    ///
    /// Context: any.
    pub(crate) fn take_excess(&mut self) -> Option<(Claim, StandIn)> {
        let excess = self.excess.as_mut()?;
        Some((excess.requests.pop()?, excess.stand_in.clone()))
    }

    /// Refuses what is left, since a provider keeps a request until it is answered.
    ///
    /// Context: may sleep.
    pub(crate) fn refuse_all(mut self, provider: &Provider) {
        for (_, request) in self.slots.iter_mut().flatten() {
            self.stand_in.refuse(request.claim(), provider);
        }
        while let Some((request, _)) = self.take_excess() {
            self.stand_in.refuse(Some(request), provider);
        }
    }
}

/// A request can only be refused through an id. This one serves those that get none of their own.
#[derive(Clone)]
pub(crate) struct StandIn(Arc<Id>);

impl StandIn {
    /// Context: may sleep; one task at a time.
    pub(crate) fn refuse(&self, request: Option<Claim>, provider: &Provider) {
        let adopted = self.0.handle.adopt(request);
        // This fails only if the peer has given up already.
        let _ = adopted.and_then(|()| Handle::reject(&self.0, provider, &[]));
    }
}
