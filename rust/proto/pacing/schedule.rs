// SPDX-License-Identifier: GPL-2.0

//! The resend schedule of a message that awaits its answer.

use crate::time::{
    Instant,
    Millis, //
};

/// What the consumer, or the peer's REQ, asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Timing {
    /// How long to wait for an answer to each transmission.
    pub interval: Millis,
    /// How many transmissions may follow the first.
    pub retries: u8,
}

/// When to resend a message, and when to give up on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Schedule {
    left: Timing,
    due: Instant,
    fresh: bool,
}

impl Schedule {
    /// Starts the schedule of a message first sent at `now`.
    pub fn start(timing: Timing, now: Instant) -> Self {
        Self {
            left: timing,
            due: now + timing.interval,
            fresh: true,
        }
    }

    /// Returns when [`Schedule::expired`] is to be called.
    pub fn due(&self) -> Instant {
        self.due
    }

    /// Returns whether the message has neither timed out once nor been acknowledged by an MRA.
    ///
    /// Only such a message can still be sitting in the peer's receive queue, so only it counts
    /// against the peer's window.
    pub fn is_fresh(&self) -> bool {
        self.fresh
    }

    /// Returns the schedule after a resend at `now`, or `None` to give up.
    pub fn expired(self, now: Instant) -> Option<Self> {
        let retries = self.left.retries.checked_sub(1)?;
        Some(Self::restart(
            Timing {
                retries,
                ..self.left
            },
            now,
        ))
    }

    /// Returns the schedule after the peer asked, at `now`, for `service_time` to answer in.
    pub fn extended(self, service_time: Millis, now: Instant) -> Self {
        Self::restart(
            Timing {
                interval: service_time,
                ..self.left
            },
            now,
        )
    }

    fn restart(left: Timing, now: Instant) -> Self {
        Self {
            fresh: false,
            ..Self::start(left, now)
        }
    }
}
