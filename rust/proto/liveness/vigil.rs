// SPDX-License-Identifier: GPL-2.0

//! When to probe one roll's peer, and what its silence comes to.
//!
//! A round compares the sums. If they differ twice in the same buckets, which connections that come
//! and go seldom do, it audits the connections in those.

use super::{
    scramble,
    Buckets,
    Finding, //
};
use crate::time::{
    Instant,
    Millis, //
};

/// The longest between two rounds. With the time that a round takes, that makes less than a minute.
const REST: Millis = Millis(30_000);
/// How long an answer is waited for, and later how long if so many have not come.
const RETRY: Millis = Millis(1000);
const SLOW_RETRY: Millis = Millis(10_000);
const QUICK_TRIES: u8 = 10;
/// A peer gets this many probes within a time that is set, so that loss does not pass for silence.
const TRIES_PER_LIMIT: u32 = 32;
/// The wait after a probe that could not be sent, and between rounds while there is doubt.
const PAUSE: Millis = Millis(5000);
/// For how long another adapter must answer at the peer's address before it is believed.
const DOUBT: Millis = Millis(15_000);
/// How many probes of an audit may follow the last answer.
const AUDIT_WINDOW: u8 = 32;
/// How often in a round an audit is repeated because a part of it was lost.
const MAX_REPEATS: u8 = 8;

/// What a roll's members call for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Duty {
    /// Whether any is compared with the peer's.
    pub compares: bool,
    /// The shortest time for which any lets the peer be silent.
    pub limit: Option<Millis>,
}

/// What to ask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Whether anybody is there.
    Presence,
    /// Whether the sums differ.
    Compare,
    /// For the members in these buckets, from this key on. [`Vigil::audited`] must follow.
    Audit(Buckets, u64),
}

/// A probe to send now.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    /// What it asks.
    pub task: Task,
    /// What its answer must repeat.
    pub nonce: u32,
    /// Goes up with each that is unanswered, so that they can take the members' paths in turn.
    pub attempt: u8,
    /// Whether the lack of an answer can end a connection.
    pub is_timed: bool,
}

#[derive(Clone, Copy, Debug, Default)]
enum Phase {
    #[default]
    Rest,
    /// With the buckets that differed at the first look, if this is the second.
    Compare(Option<Buckets>),
    Audit {
        suspects: Buckets,
        /// `None` once all have been asked for.
        from: Option<u64>,
        unanswered: u32,
        is_doubted: bool,
    },
}

/// The probes that have gone unanswered since the peer's last sign of life.
#[derive(Clone, Copy, Debug)]
struct Silence {
    since: Instant,
    probes: u8,
    /// For how long they were waited for. Time in which this host did not run is left out.
    counted: Millis,
    /// When the latest went, and how much of its wait may count.
    awaited: Option<(Instant, Millis)>,
}

/// The probing of one roll.
#[derive(Clone, Debug)]
pub struct Vigil {
    duty: Duty,
    due: Instant,
    phase: Phase,
    nonce: u32,
    /// The probes since the last answer, and the audits of this round that were incomplete.
    tries: u8,
    repeats: u8,
    /// Whether `due` is a turn that has been reserved.
    has_turn: bool,
    silence: Option<Silence>,
    doubted_since: Option<Instant>,
    seed: u64,
}

impl Vigil {
    /// Creates one that has nothing to do. Its jitter and its nonces come from `seed`.
    pub fn new(seed: u64) -> Self {
        Self {
            duty: Duty::default(),
            due: Instant::NEVER,
            phase: Phase::Rest,
            nonce: 0,
            tries: 0,
            repeats: 0,
            has_turn: false,
            silence: None,
            doubted_since: None,
            seed,
        }
    }

    /// Returns when [`Vigil::poll`] is to be called.
    #[inline]
    pub fn due(&self) -> Instant {
        self.due
    }

    /// Follows a change among the members, or of a setting.
    #[inline]
    pub fn set_duty(&mut self, duty: Duty, now: Instant) {
        if duty != self.duty {
            self.take_on(duty, now);
        }
    }

    fn take_on(&mut self, duty: Duty, now: Instant) {
        if duty == Duty::default() {
            *self = Self::new(self.seed);
            return;
        }
        // A peer that is short of room need not have answered the probes that had no time.
        if let Some(silence) = self.silence.as_mut().filter(|_| self.duty.limit.is_none()) {
            (silence.counted, silence.awaited) = (Millis(0), None);
        }
        self.duty = duty;
        let wait = match self.phase {
            _ if self.has_turn => return,
            Phase::Rest => self.rest_time(),
            Phase::Compare(_) | Phase::Audit { .. } => self.retry_time(),
        };
        self.due = self.due.min(now + wait);
    }

    fn random(&mut self) -> u32 {
        self.seed = self.seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
        scramble(self.seed) as u32
    }

    /// Returns up to a quarter less than `usual`, or than this share of the limit if that is
    /// shorter.
    fn jittered(&mut self, usual: Millis, share: u32) -> Millis {
        let most = (self.duty.limit).map_or(usual.0, |it| usual.0.min(it.0 / share));
        Millis(most - self.random() % (most / 4 + 1))
    }

    fn rest_time(&mut self) -> Millis {
        self.jittered(self.doubted_since.map_or(REST, |_| PAUSE), 4)
    }

    fn retry_time(&mut self) -> Millis {
        let usual = if self.tries <= QUICK_TRIES {
            RETRY
        } else {
            SLOW_RETRY
        };
        self.jittered(usual, TRIES_PER_LIMIT)
    }

    /// Each phase has a nonce of its own, so that no late or repeated answer counts for the next.
    fn begin(&mut self, phase: Phase, due: Instant) {
        (self.phase, self.due, self.nonce) = (phase, due, self.random());
        (self.tries, self.has_turn) = (0, false);
    }

    fn rest(&mut self, now: Instant) {
        let until = now + self.rest_time();
        self.begin(Phase::Rest, until);
        self.repeats = 0;
    }

    /// Returns the probe that is due, if any. `reserve` returns its turn among those of the host.
    pub fn poll(&mut self, now: Instant, reserve: impl FnOnce() -> Instant) -> Option<Order> {
        if now < self.due {
            return None;
        }
        if let Some(silence) = &mut self.silence {
            let waited = silence
                .awaited
                .take()
                .map(|(at, most)| at.until(now).min(most));
            silence.counted = silence.counted + waited.unwrap_or_default();
        }
        self.move_on(now)?;
        if !core::mem::take(&mut self.has_turn) {
            self.due = reserve();
            self.has_turn = now < self.due;
            (!self.has_turn).then_some(())?;
        }
        let attempt = self.tries.wrapping_add(self.repeats);
        let (task, attempt) = match self.phase {
            Phase::Audit { suspects, from, .. } => (Task::Audit(suspects, from?), self.repeats),
            _ if self.duty.compares => (Task::Compare, attempt),
            _ => (Task::Presence, attempt),
        };
        if !matches!(task, Task::Audit(..)) {
            self.await_answer(now);
        }
        Some(Order {
            task,
            nonce: self.nonce,
            attempt,
            is_timed: self.duty.limit.is_some(),
        })
    }

    /// Ends a phase whose time is over. Returns `None` if the round is.
    fn move_on(&mut self, now: Instant) -> Option<()> {
        match self.phase {
            Phase::Rest => self.begin(Phase::Compare(None), now),
            Phase::Compare(_) => (),
            Phase::Audit { from: Some(_), .. } if self.tries < AUDIT_WINDOW => (),
            Phase::Audit {
                from,
                unanswered,
                is_doubted,
                ..
            } => {
                let is_whole = from.is_none() && unanswered == 0;
                self.doubted_since.take_if(|_| is_whole && !is_doubted);
                if is_whole || self.repeats == MAX_REPEATS {
                    self.rest(now);
                    return None;
                }
                self.repeats += 1;
                self.begin(Phase::Compare(Some(Buckets::ALL)), now);
            }
        }
        Some(())
    }

    fn await_answer(&mut self, now: Instant) {
        // At its top the count goes round, so that the paths still take turns.
        self.tries = self.tries.checked_add(1).unwrap_or(QUICK_TRIES + 2);
        let wait = self.retry_time();
        let silence = self.silence.get_or_insert(Silence {
            since: now,
            probes: 0,
            counted: Millis(0),
            awaited: None,
        });
        silence.probes = silence.probes.saturating_add(1);
        silence.awaited = Some((now, wait + Millis(wait.0 / 4)));
        self.doubted_since
            .take_if(|_| silence.probes > QUICK_TRIES / 2);
        self.due = now + wait;
    }

    /// Notes that the probe of the last order could not be sent, for a reason that says nothing of
    /// the peer or the way there.
    pub fn unasked(&mut self, now: Instant) {
        if let Some(silence) = self.silence.as_mut().filter(|it| it.awaited.is_some()) {
            (silence.awaited, silence.probes) = (None, silence.probes.saturating_sub(1));
        }
        self.silence.take_if(|it| it.probes == 0);
        if !matches!(self.phase, Phase::Rest) {
            self.due = now + self.jittered(PAUSE, 4);
        }
    }

    /// Notes how far an audit has come: `next` is the key to go on from, if there are more members.
    /// Unless none was found, a probe is about to be sent.
    pub fn audited(&mut self, now: Instant, next: Option<u64>, asks: bool) {
        if let Phase::Audit {
            from, unanswered, ..
        } = &mut self.phase
        {
            (*from, *unanswered) = (next, unanswered.saturating_add(asks.into()));
            self.tries += u8::from(asks);
            let goes_on = next.is_some() && self.tries < AUDIT_WINDOW;
            self.due = if goes_on { now } else { now + RETRY };
        }
    }

    /// Takes an answer. Returns false, and changes nothing, unless it is for the present phase.
    pub fn answered(&mut self, nonce: u32, finding: Finding, now: Instant) -> bool {
        match (&mut self.phase, finding) {
            _ if nonce != self.nonce => return false,
            (Phase::Rest, _) | (Phase::Compare(_), Finding::Audited) => return false,
            (
                Phase::Audit {
                    from, unanswered, ..
                },
                _,
            ) => {
                *unanswered = unanswered.saturating_sub(1);
                if core::mem::take(&mut self.tries) >= AUDIT_WINDOW && from.is_some() {
                    self.due = now;
                }
            }
            (&mut Phase::Compare(earlier), Finding::Differences(Buckets(differ)))
                if differ & earlier.unwrap_or(Buckets::ALL).0 != 0 =>
            {
                self.suspect(earlier, differ, now)
            }
            (Phase::Compare(_), _) => {
                self.doubted_since = None;
                self.rest(now);
            }
        }
        self.heard();
        true
    }

    fn suspect(&mut self, earlier: Option<Buckets>, differ: u32, now: Instant) {
        let Some(Buckets(earlier)) = earlier else {
            return self.begin(Phase::Compare(Some(Buckets(differ))), now + RETRY);
        };
        let audit = Phase::Audit {
            suspects: Buckets(differ & earlier),
            from: Some(0),
            unanswered: 0,
            is_doubted: false,
        };
        self.begin(audit, now);
    }

    /// Notes any sign of life. That does not put off a comparison.
    #[inline]
    pub fn heard(&mut self) {
        self.silence = None;
    }

    /// Notes that an adapter other than the peer's lacks a connection, and returns whether to
    /// believe it.
    ///
    /// It may have the peer's address by mistake, and only for a moment.
    pub fn doubt(&mut self, now: Instant) -> bool {
        if let Phase::Audit { is_doubted, .. } = &mut self.phase {
            *is_doubted = true;
        }
        self.doubted_since.get_or_insert(now).until(now) >= DOUBT
    }

    /// Returns whether the peer has been asked in vain for so long.
    pub fn has_outlasted(&self, limit: Option<Millis>) -> bool {
        (self.silence.zip(limit)).is_some_and(|(silence, limit)| silence.counted >= limit)
    }

    /// Returns whether that may be so for any member.
    pub fn is_overdue(&self) -> bool {
        self.has_outlasted(self.duty.limit)
    }

    /// Returns for how long the peer has been silent, once that is more than bad luck.
    pub fn silent_for(&self, now: Instant) -> Option<Millis> {
        let silence = self.silence.filter(|it| it.probes > QUICK_TRIES)?;
        Some(silence.since.until(now))
    }
}
