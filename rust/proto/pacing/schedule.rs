// SPDX-License-Identifier: GPL-2.0

//! The resend schedule of a message that awaits its answer.

use super::round_trip::FIRST_TIMEOUT;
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
    /// Whether its id is destroyed.
    pub(super) orphan: bool,
}

/// How long the DREQ of a destroyed id counts against the window.
///
/// Its answer is up to the peer's application, which need never give one.
pub const ORPHAN_SLOT: Millis = Millis(32);

/// Where a message stands with its peer's window, if it is a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Standing {
    /// It has a slot.
    Sent,
    /// Its resend waits for a slot, and its clock stands still.
    Queued,
    /// Its id is destroyed, and it has a slot for a moment.
    NewOrphan,
    /// Its id is destroyed.
    Orphan,
}

/// When to resend a message, and when to give up on it.
///
/// With fixed timing it is resent at each interval until its retries are used up. An eager one is
/// also resent at doubling gaps within its first interval, and gives up after the same time.
///
/// An eager orphan has no regular resends: all of them are early, and so can be put off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Schedule {
    /// Moved on by the time spent waiting for a slot.
    first_sent: Instant,
    /// This and all other moments count from `first_sent`.
    last_sent: Millis,
    due: Millis,
    left: Timing,
    standing: Standing,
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
            standing: Standing::Sent,
            acknowledged: false,
            eager: None,
        }
    }

    /// Makes a schedule eager that has just started, unless it allows no resend at all.
    pub fn hastened(mut self, eagerness: Eagerness, seed: u32) -> Self {
        let gap = self.flight().timeout(eagerness.timeout);
        self.eager = (self.left.retries > 0).then_some(Eager {
            gap,
            give_up: self.left.patience(),
            mra_limit: eagerness.mra_limit,
            noise: seed,
        });
        self.waiting(Millis(0), gap)
    }

    /// Returns the schedule for an id that is destroyed. `new` says that it has just started.
    pub fn orphaned(mut self, new: bool) -> Self {
        if !self.is_orphan() {
            self.standing = match new {
                true => Standing::NewOrphan,
                false => Standing::Orphan,
            };
        }
        self
    }

    fn is_orphan(&self) -> bool {
        matches!(self.standing, Standing::NewOrphan | Standing::Orphan)
    }

    /// Has an eager message looked at again about `gap` after the moment `from`.
    fn waiting(mut self, from: Millis, gap: Millis) -> Self {
        let (interval, orphan) = (self.left.interval, self.is_orphan());
        if let Some(eager) = &mut self.eager {
            let mut early = || from + gap + Millis(eager.jitter(gap));
            let due = match (orphan, self.acknowledged) {
                (true, _) => early(),
                (_, true) => self.last_sent + interval,
                _ => early().min(self.last_sent + Millis(interval.0 - eager.jitter(interval))),
            };
            self.due = due.min(eager.give_up);
        }
        self
    }

    /// Returns when [`Schedule::aged`] or else [`Schedule::expired`] applies.
    #[inline]
    pub fn due(&self) -> Option<Instant> {
        match self.standing {
            Standing::Queued => None,
            Standing::NewOrphan => Some(self.first_sent + self.due.min(ORPHAN_SLOT)),
            Standing::Sent | Standing::Orphan => Some(self.first_sent + self.due),
        }
    }

    /// Returns the story of the message.
    pub fn flight(&self) -> Flight {
        Flight {
            first_sent: self.first_sent,
            last_sent: self.first_sent + self.last_sent,
            orphan: self.is_orphan(),
        }
    }

    /// Returns whether a request needs a slot in its peer's window, or its place in the queue.
    pub fn needs_slot(&self) -> bool {
        self.standing != Standing::Orphan
    }

    /// Returns whether the resend waits for a slot.
    pub fn is_queued(&self) -> bool {
        self.standing == Standing::Queued
    }

    /// Stops the clock at the resend that [`Schedule::expired`] has just allowed.
    pub fn queued(mut self) -> Self {
        self.standing = Standing::Queued;
        self
    }

    /// Starts the clock again, with that resend made at `now`.
    pub fn resumed(mut self, now: Instant) -> Self {
        self.first_sent = Instant(now.0.saturating_sub(self.last_sent.0.into()));
        self.standing = Standing::Sent;
        self
    }

    fn older(mut self) -> Self {
        if self.standing == Standing::NewOrphan {
            self.standing = Standing::Orphan;
        }
        self
    }

    /// Returns the schedule of an orphan that gives up its slot, unless it is time to resend it.
    pub fn aged(self, now: Instant) -> Option<Self> {
        (self.first_sent.until(now) < self.due).then(|| self.older())
    }

    /// Returns whether a whole interval has passed since the message was first sent.
    pub fn is_overdue(&self, now: Instant) -> bool {
        self.first_sent + self.left.interval <= now
    }

    /// Returns whether a resend at `now` is one that the fixed timing has too.
    pub fn is_regular(&self, now: Instant) -> bool {
        let interval = self.left.interval.0;
        let waited = (self.first_sent + self.last_sent).until(now).0;
        self.eager.is_none() || !self.is_orphan() && waited >= interval - interval / 4
    }

    /// Returns the schedule without the resend that is due at `now`, if that is an early one.
    pub fn postponed(self, now: Instant) -> Option<Self> {
        let regular = self.is_regular(now);
        let now = self.first_sent.until(now);
        let waited = now.0.saturating_sub(self.last_sent.0);
        let gap = Millis(waited / 2 + 1).min(self.left.interval);
        let early = !regular && (self.due..self.eager?.give_up).contains(&now);
        (early && !self.is_queued()).then(|| self.older().waiting(now, gap))
    }

    /// Returns the schedule after a resend at `now`, or `None` to give up.
    pub fn expired(mut self, now: Instant) -> Option<Self> {
        let regular = self.is_regular(now);
        let now = self.first_sent.until(now);
        self = self.older();
        self.last_sent = now;
        let Some(eager) = &mut self.eager else {
            self.left.retries = self.left.retries.checked_sub(1)?;
            self.due = now + self.left.interval;
            return Some(self);
        };
        // After a whole interval of silence, one lost packet is no longer the likely cause.
        eager.gap = match regular {
            true => self.left.interval,
            false => (eager.gap + eager.gap).min(self.left.interval),
        };
        let gap = eager.gap;
        (now < eager.give_up).then(|| self.waiting(now, gap))
    }

    /// Returns the schedule after the peer asked, at `now`, for `service_time` to answer in.
    ///
    /// That becomes the interval, and no resend is early any more. With fixed timing a repeat of
    /// the MRA changes nothing; otherwise each renews the patience, up to the limit.
    pub fn extended(mut self, service_time: Millis, now: Instant) -> Self {
        if self.eager.is_none() && self.acknowledged {
            return self;
        }
        if !self.is_queued() {
            self.last_sent = self.first_sent.until(now);
        }
        self.acknowledged = true;
        // Or MRAs that ask for next to no time would draw a flood, for as long as the limit.
        let floor = self.eager.map_or(Millis(0), |_| self.left.interval);
        self.left.interval = service_time.max(floor);
        self.due = self.last_sent + self.left.interval;
        if let Some(eager) = &mut self.eager {
            let asked_for = self.last_sent + self.left.patience();
            eager.give_up = eager.give_up.max(asked_for.min(eager.mra_limit));
            self.due = self.due.min(eager.give_up);
        }
        self
    }
}

impl Flight {
    /// Returns how long the message must have gone unanswered to be thought lost.
    ///
    /// An orphan does not go by a slow `usual`, which tells only how long accepting takes.
    pub(super) fn timeout(&self, usual: Millis) -> Millis {
        match self.orphan {
            true => usual.min(FIRST_TIMEOUT),
            false => usual,
        }
    }
}
