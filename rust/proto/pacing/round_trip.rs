// SPDX-License-Identifier: GPL-2.0

//! How long a peer takes to answer, its consumer's time included.

use crate::time::Millis;

/// The wait for a peer that has not answered yet.
pub(super) const FIRST_TIMEOUT: Millis = Millis(128);

/// Leaves a consumer time to make a QP, and a worker time to be scheduled.
const MIN_TIMEOUT: Millis = Millis(32);

/// An answer that takes longer says more about one consumer than about its host.
pub(super) const MAX_TIMEOUT: Millis = Millis(1000);

/// Times are kept in this many parts of a millisecond, so that small changes add up.
const SCALE: u32 = 16;

/// A smoothed mean and deviation, with the gains of RFC 6298.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct RoundTrip {
    /// Zero before the first sample.
    mean: u32,
    deviation: u32,
}

impl RoundTrip {
    pub(super) fn sample(&mut self, time: Millis) {
        let time = Self::scaled(time);
        if self.mean == 0 {
            (self.mean, self.deviation) = (time, time / 4);
        } else if time < self.mean / 4 {
            // The storm or the loss that raised the estimate is over, and samples may be few.
            (self.mean, self.deviation) = (self.mean / 2, self.deviation / 2);
        } else {
            self.deviation = (3 * self.deviation + time.abs_diff(self.mean)) / 4;
            self.mean = (7 * self.mean + time) / 8;
        }
    }

    /// Takes a time that the round trip is known to have lasted at least.
    pub(super) fn sample_at_least(&mut self, time: Millis) {
        if Self::scaled(time) > self.mean {
            self.sample(time);
        }
    }

    pub(super) fn mean(&self) -> Option<Millis> {
        (self.mean != 0).then_some(Millis(self.mean.div_ceil(SCALE)))
    }

    fn scaled(time: Millis) -> u32 {
        time.0.clamp(1, MAX_TIMEOUT.0) * SCALE
    }

    /// Returns how long a message must have gone unanswered to be thought lost.
    pub(super) fn timeout(&self) -> Millis {
        if self.mean == 0 {
            return FIRST_TIMEOUT;
        }
        let margin = self.mean.max(4 * self.deviation);
        Millis((self.mean + margin) / SCALE).clamp(MIN_TIMEOUT, MAX_TIMEOUT)
    }
}
