// SPDX-License-Identifier: GPL-2.0

//! The bound on all probes of a host.

use crate::time::{
    Instant,
    Millis, //
};

/// Gives out turns, in the order in which they are asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProbeRate {
    next: Instant,
}

impl ProbeRate {
    /// How many probes may go in a second.
    pub const PER_SECOND: u32 = 500;
    /// How many more may go at once, since timers are coarse.
    pub const BURST: u32 = 16;

    const GAP: Millis = Millis(1000 / Self::PER_SECOND);

    /// Returns when the caller may send one probe. That can be in the past.
    pub fn reserve(&mut self, now: Instant) -> Instant {
        let earliest = now.0.saturating_sub((Self::BURST * Self::GAP.0).into());
        let turn = self.next.max(Instant(earliest));
        self.next = turn + Self::GAP;
        turn
    }
}
