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

/// The longest that a message counts against its peer's window, however patient its sender is.
const MAX_FRESH: Millis = Millis(5000);

/// When to resend a message, and when to give up on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Schedule {
    left: Timing,
    due: Instant,
    fresh_until: Option<Instant>,
}

impl Schedule {
    /// Starts the schedule of a message first sent at `now`.
    pub fn start(timing: Timing, now: Instant) -> Self {
        Self {
            left: timing,
            due: now + timing.interval,
            fresh_until: Some(now + timing.interval.min(MAX_FRESH)),
        }
    }

    /// Returns when [`Schedule::aged`] or else [`Schedule::expired`] applies.
    pub fn due(&self) -> Instant {
        self.fresh_until.unwrap_or(self.due)
    }

    /// Returns the schedule of a message that is no longer fresh, unless it is time to resend it.
    pub fn aged(self, now: Instant) -> Option<Self> {
        (now < self.due).then_some(Self {
            fresh_until: None,
            ..self
        })
    }

    /// Returns whether the message is recent, and has had neither a timeout nor an MRA.
    ///
    /// Only such a message can still be sitting in the peer's receive queue, so only it counts
    /// against the peer's window.
    pub fn is_fresh(&self) -> bool {
        self.fresh_until.is_some()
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
            fresh_until: None,
            ..Self::start(left, now)
        }
    }
}
