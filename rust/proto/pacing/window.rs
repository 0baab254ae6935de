// SPDX-License-Identifier: GPL-2.0

//! The window of unanswered requests to one peer.

/// How many requests may be unanswered at one peer.
///
/// A Linux peer has 512 receive buffers and silently loses what does not fit. Each REQ is followed
/// by an RTU, which the window does not see, so this fills at most half of them.
pub const WINDOW_SIZE: usize = 128;

/// Counts the requests (REQ, DREQ, SIDR_REQ) in flight to one peer.
///
/// Answers are never held back: two nodes whose windows are full of requests to each other must
/// still be able to empty them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Window {
    in_flight: usize,
}

impl Window {
    /// Takes a slot if one is free.
    pub fn try_acquire(&mut self) -> bool {
        let free = self.in_flight < WINDOW_SIZE;
        self.in_flight += usize::from(free);
        free
    }

    /// Gives a slot back.
    pub fn release(&mut self) {
        self.in_flight = self.in_flight.saturating_sub(1);
    }

    /// Returns whether nothing about the peer needs remembering.
    pub fn is_idle(&self) -> bool {
        self.in_flight == 0
    }
}
