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

impl Timing {
    /// Returns how long a silent peer is waited for.
    pub fn patience(self) -> Millis {
        Millis(self.interval.0.saturating_mul(u32::from(self.retries) + 1))
    }
}

/// What it takes to resend a message ahead of its [`Timing`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Eagerness {
    /// The wait before the first resend; see [`Pace::timeout`](super::Pace::timeout).
    pub timeout: Millis,
    /// How long after the first transmission MRAs can put off giving up.
    pub mra_limit: Millis,
}

/// The story of a message so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flight {
    pub(super) first_sent: Instant,
    pub(super) last_sent: Instant,
    /// Whether an MRA has shown that it arrived.
    pub(super) acknowledged: bool,
}

/// The longest that a message counts against its peer's window, however patient its sender is.
const MAX_FRESH: Millis = Millis(5000);

/// An MRA stretches a shorter interval to this, or the wait that it asks for would be a flood.
const CALM_INTERVAL: Millis = Millis(4096);

/// When to resend a message, and when to give up on it.
///
/// With fixed timing it is resent at each interval until its retries are used up. An eager one is
/// resent at doubling gaps, of at most the interval, and gives up after the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Schedule {
    first_sent: Instant,
    /// This and all other moments count from `first_sent`.
    last_sent: Millis,
    due: Millis,
    left: Timing,
    fresh: bool,
    acknowledged: bool,
    eager: Option<Eager>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Eager {
    gap: Millis,
    give_up: Millis,
    mra_limit: Millis,
    /// The state of the jitter, which keeps messages that were lost together from staying together.
    noise: u32,
}

impl Eager {
    /// Returns up to a quarter of `time`.
    fn jitter(&mut self, time: Millis) -> u32 {
        self.noise = (self.noise ^ (self.noise >> 15) ^ 1).wrapping_mul(0x9e37_79b9);
        ((u64::from(time.0) * u64::from(self.noise)) >> 34) as u32
    }
}

impl Schedule {
    /// Starts the fixed schedule of a message first sent at `now`.
    pub fn start(timing: Timing, now: Instant) -> Self {
        Self {
            first_sent: now,
            last_sent: Millis(0),
            due: timing.interval,
            left: timing,
            fresh: true,
            acknowledged: false,
            eager: None,
        }
    }

    /// Makes a schedule eager that has just started, unless it allows no resend at all.
    pub fn hastened(mut self, eagerness: Eagerness, seed: u32) -> Self {
        self.eager = (self.left.retries > 0).then_some(Eager {
            gap: eagerness.timeout,
            give_up: self.left.patience(),
            mra_limit: eagerness.mra_limit,
            noise: seed,
        });
        self.waiting(Millis(0), eagerness.timeout)
    }

    /// Has an eager message looked at again about `gap` after the moment `from`.
    fn waiting(mut self, from: Millis, gap: Millis) -> Self {
        if let Some(eager) = &mut self.eager {
            let interval = self.left.interval;
            let early = from + gap + Millis(eager.jitter(gap));
            let regular = self.last_sent + Millis(interval.0 - eager.jitter(interval));
            self.due = early.min(regular).min(eager.give_up);
        }
        self
    }

    /// Returns when [`Schedule::aged`] or else [`Schedule::expired`] applies.
    pub fn due(&self) -> Instant {
        self.first_sent
            + match self.fresh {
                true => self.due.min(MAX_FRESH),
                false => self.due,
            }
    }

    /// Returns the story of the message.
    pub fn flight(&self) -> Flight {
        Flight {
            first_sent: self.first_sent,
            last_sent: self.first_sent + self.last_sent,
            acknowledged: self.acknowledged,
        }
    }

    /// Returns whether the message is recent, and has had neither a resend nor an MRA.
    ///
    /// Only such a message is thought to sit in the peer's receive queue, so only it counts against
    /// the peer's window.
    pub fn is_fresh(&self) -> bool {
        self.fresh
    }

    /// Returns the schedule of a message that is no longer fresh, unless it is time to resend it.
    pub fn aged(self, now: Instant) -> Option<Self> {
        (self.first_sent.until(now) < self.due).then_some(Self {
            fresh: false,
            ..self
        })
    }

    /// Returns the schedule without the resend that is due at `now`, if that is an early one.
    pub fn postponed(self, now: Instant) -> Option<Self> {
        let now = self.first_sent.until(now);
        let waited = now.0.saturating_sub(self.last_sent.0);
        let interval = self.left.interval.0;
        let early = now < self.eager?.give_up && waited < interval - interval / 4;
        (now >= self.due && early).then(|| Self {
            fresh: self.fresh && now < MAX_FRESH,
            ..self.waiting(now, Millis(waited / 2 + 1))
        })
    }

    /// Returns the schedule after a resend at `now`, or `None` to give up.
    pub fn expired(mut self, now: Instant) -> Option<Self> {
        let now = self.first_sent.until(now);
        (self.last_sent, self.fresh) = (now, false);
        let Some(eager) = &mut self.eager else {
            self.left.retries = self.left.retries.checked_sub(1)?;
            self.due = now + self.left.interval;
            return Some(self);
        };
        eager.gap = (eager.gap + eager.gap).min(self.left.interval);
        let gap = eager.gap;
        (now < eager.give_up).then(|| self.waiting(now, gap))
    }

    /// Returns the schedule after the peer asked, at `now`, for `service_time` to answer in.
    ///
    /// With fixed timing that becomes the interval, and a repeat of the MRA changes nothing.
    pub fn extended(mut self, service_time: Millis, now: Instant) -> Self {
        let until = self.first_sent.until(now) + service_time;
        match &mut self.eager {
            Some(eager) => {
                eager.give_up = eager.give_up.max(until.min(eager.mra_limit));
                self.left.interval = (self.left.interval).max(service_time.min(CALM_INTERVAL));
            }
            None if self.acknowledged => (),
            None => (self.left.interval, self.due) = (service_time, until),
        }
        (self.fresh, self.acknowledged) = (false, true);
        self
    }
}
