// SPDX-License-Identifier: GPL-2.0

//! The part of an id that only a listener uses. Context: any.

use crate::counters::Dropped;
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
};
use rdma::os::memcg::MemCgroup;

/// How many requests may wait for a listener's handler. Further ones are dropped, to be resent.
const MAX_REQUESTS: u32 = 1024;

/// The memory for one of them.
pub(crate) type RequestReservation<R> = RBTreeNodeReservation<u64, R>;

/// Its shares, and the requests that it has yet to announce.
pub(crate) struct Listener<R> {
    /// How many destroys it takes to stop it; zero if it is not listening.
    shares: u32,
    /// The oldest first. A `Fifo` would push the id into a slab of twice the size.
    requests: RBTree<u64, R>,
    waiting: u32,
    /// Who pays for its requests: nobody, once shares of two cgroups have met.
    payer: MemCgroup,
}

impl<R> Default for Listener<R> {
    fn default() -> Self {
        Self {
            shares: 0,
            requests: RBTree::new(),
            waiting: 0,
            payer: MemCgroup::default(),
        }
    }
}

impl<R> Listener<R> {
    pub(crate) fn is_listening(&self) -> bool {
        self.shares > 0
    }

    /// Adds a share for the caller.
    pub(crate) fn add_share(&mut self) {
        let payer = MemCgroup::paying();
        self.payer = if self.shares == 0 || self.payer == payer {
            payer
        } else {
            MemCgroup::default()
        };
        self.shares += 1;
    }

    pub(crate) fn payer(&self) -> MemCgroup {
        self.payer.clone()
    }

    /// Returns how many there were.
    pub(crate) fn give_up_share(&mut self) -> u32 {
        let shares = self.shares;
        self.shares = shares.saturating_sub(1);
        shares
    }

    /// Returns why a request cannot be queued, if there is a reason.
    pub(crate) fn check_room(&self) -> Result<(), Dropped> {
        if !self.is_listening() {
            Err(Dropped::NoListener)
        } else if self.waiting >= MAX_REQUESTS {
            Err(Dropped::Overrun)
        } else {
            Ok(())
        }
    }

    /// Queues a request that [`Listener::check_room`] has allowed.
    pub(crate) fn queue(&mut self, memory: RequestReservation<R>, request: R) {
        let place = self
            .requests
            .cursor_back()
            .map_or(0, |last| last.current().0 + 1);
        self.requests.insert(memory.into_node(place, request));
        self.waiting += 1;
    }

    pub(crate) fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    pub(crate) fn next_request(&mut self) -> Option<R> {
        let oldest = *self.requests.keys().next()?;
        self.waiting -= 1;
        self.requests.remove(&oldest)
    }
}
