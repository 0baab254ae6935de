// SPDX-License-Identifier: GPL-2.0

//! Telling a lost message from a slow peer.
//!
//! If a later message has been answered, this one was probably lost. If none has, the peer may only
//! be busy, and a resend would add to its queue: then just a few go, as probes.
//!
//! A request that a full backlog has dropped looks lost too, and so does a DREQ that the peer's
//! application is slow to answer. So each early resend is paid for from a [`Credit`].

use super::{
    credit::Credit,
    round_trip::{
        RoundTrip,
        FIRST_TIMEOUT,
        MAX_TIMEOUT, //
    },
    Flight,
    WINDOW_SIZE, //
};
use crate::time::{
    Instant,
    Millis, //
};

/// The most early resends to one peer in a round.
const MAX_RESENDS: usize = WINDOW_SIZE / 2;

/// How many of them need no sign of loss.
const PROBES: usize = 4;

/// How many probes a port may send to all its peers together, in each first timeout.
const PORT_PROBES: usize = 32;

/// Limits the probes of one port. When every host connects to every other, all are slow at once,
/// and no single peer shows that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ProbeBudget {
    renewal: Instant,
    left: usize,
}

impl ProbeBudget {
    fn spend(&mut self, now: Instant) -> bool {
        if now >= self.renewal {
            (self.renewal, self.left) = (now + FIRST_TIMEOUT, PORT_PROBES);
        }
        let allowed = self.left > 0;
        self.left -= usize::from(allowed);
        allowed
    }
}

/// What is known of one peer's answers. The default suits a peer that was never heard from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pace {
    round_trip: RoundTrip,
    last_answer: Option<Instant>,
    /// When the latest message that has been answered was first sent.
    answered_up_to: Instant,
    /// A round lasts one timeout, and longer the more resends go unanswered.
    round_ends: Instant,
    resent_in_round: usize,
    resent_since_answer: usize,
    /// Answered resends allow further probes, so that a long run of losses is mended quickly.
    earned_probes: usize,
    credit: Credit,
}

impl Pace {
    /// Returns how long a message must have gone unanswered to be thought lost.
    pub fn timeout(&self) -> Millis {
        self.round_trip.timeout()
    }

    /// Returns the smoothed round trip, once the peer has answered.
    pub fn round_trip(&self) -> Option<Millis> {
        self.round_trip.mean()
    }

    /// Notes the answer to a message. An MRA is none.
    pub fn answered(&mut self, flight: Flight, now: Instant) {
        let time = flight.last_sent.until(now);
        if flight.first_sent == flight.last_sent {
            self.round_trip.sample(time);
            self.earned_probes = 0;
            self.credit.earn();
        } else {
            let silence = flight.first_sent.until(flight.last_sent);
            if time < self.timeout() && time.0 <= silence.0 / 2 {
                self.credit.refund();
            }
            // Which of the copies was answered is unknown.
            self.round_trip.sample_at_least(time);
            self.earned_probes = (self.earned_probes + 1).min(MAX_RESENDS - PROBES);
        }
        self.answered_up_to = self.answered_up_to.max(flight.first_sent);
        self.last_answer = Some(now);
        self.resent_since_answer = 0;
    }

    /// Returns whether a message is to be resent ahead of the fixed timing, and if so counts that.
    pub fn resends_early(&mut self, flight: Flight, port: &mut ProbeBudget, now: Instant) -> bool {
        let timeout = flight.timeout(self.timeout());
        let overtaken = flight.last_sent < self.answered_up_to;
        let still_answering = (self.last_answer).is_some_and(|it| it.until(now).0 < timeout.0 / 2);
        if flight.last_sent.until(now) < timeout || (still_answering && !overtaken) {
            return false;
        }
        if now >= self.round_ends {
            let doublings = (self.resent_since_answer / PROBES).min(5);
            self.round_ends = now + Millis(timeout.0 << doublings).min(MAX_TIMEOUT);
            self.resent_in_round = 0;
            if self.resent_since_answer > 0 {
                self.earned_probes /= 2;
            }
        }
        let allowed = match overtaken {
            true => MAX_RESENDS,
            false => PROBES + self.earned_probes,
        };
        let affordable = self.resent_in_round < allowed && self.credit.covers_resend(now);
        if !affordable || (!overtaken && !port.spend(now)) {
            return false;
        }
        self.credit.spend();
        self.resent_in_round += 1;
        self.resent_since_answer = self.resent_since_answer.saturating_add(1);
        true
    }
}
