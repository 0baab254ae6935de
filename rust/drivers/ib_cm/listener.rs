// SPDX-License-Identifier: GPL-2.0

//! The part of an id that only a listener uses. Context: any.

use crate::counters::Dropped;
use rdma::os::fifo::{
    Fifo,
    FifoReservation, //
};

/// How many requests may wait for a listener's handler. Further ones are dropped, to be resent.
const MAX_REQUESTS: usize = 1024;

/// Its shares, and the requests that it has yet to announce.
pub(crate) struct Listener<R> {
    /// How many destroys it takes to stop it; zero if it is not listening.
    shares: usize,
    requests: Fifo<R>,
}

impl<R> Default for Listener<R> {
    fn default() -> Self {
        Self {
            shares: 0,
            requests: Fifo::default(),
        }
    }
}

impl<R> Listener<R> {
    pub(crate) fn is_listening(&self) -> bool {
        self.shares > 0
    }

    pub(crate) fn add_share(&mut self) {
        self.shares += 1;
    }

    /// Returns how many there were.
    pub(crate) fn give_up_share(&mut self) -> usize {
        let shares = self.shares;
        self.shares = shares.saturating_sub(1);
        shares
    }

    /// Returns why a request cannot be queued, if there is a reason.
    pub(crate) fn check_room(&self) -> Result<(), Dropped> {
        if !self.is_listening() {
            Err(Dropped::NoListener)
        } else if self.requests.len() >= MAX_REQUESTS {
            Err(Dropped::Overrun)
        } else {
            Ok(())
        }
    }

    /// Queues a request that [`Listener::check_room`] has allowed.
    pub(crate) fn queue(&mut self, memory: FifoReservation<R>, request: R) {
        self.requests.push(memory, request);
    }

    pub(crate) fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    pub(crate) fn next_request(&mut self) -> Option<R> {
        self.requests.pop()
    }
}
