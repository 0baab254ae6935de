// SPDX-License-Identifier: GPL-2.0

//! A planned move: what to send, what to report, and what to become.

use super::{
    connection::Wait,
    Connection,
    Event,
    Notice,
    State,
    Trigger, //
};
use crate::{
    pacing::{
        Eagerness,
        Errand,
        Flight,
        Schedule, //
    },
    time::Instant,
    wire::{
        AprStatus,
        Mad,
        Packet, //
    },
};

/// Why an input has no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Refusal {
    /// It makes no sense in this state.
    WrongState,
    /// The consumer's parameters contradict each other.
    Invalid,
    /// The connection is established already.
    AlreadyEstablished,
    /// Undelivered events leave no room for those of a new exchange.
    NoRoom,
    /// The message repeats one that was dealt with.
    Duplicate,
    /// The message is for another connection, or for one that is over.
    Stray,
    /// The message does not come from the connection's peer.
    Stranger,
    /// The message names a QP that another connection still has.
    Stale,
    /// The message proposes a path that is not taken, and its sender is to be told why.
    Path(AprStatus),
}

/// Why a datagram goes out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A request that needs a slot in the peer's window; see [`Step::errand`].
    Request,
    /// Any other first transmission.
    First,
    /// A further try at an unanswered message.
    Resend,
    /// An answer to a repeated message. It goes to where that came from, not along the path.
    Echo,
}

/// A datagram to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outgoing {
    /// The datagram.
    pub mad: Mad,
    /// Why it goes out.
    pub purpose: Purpose,
}

/// What becomes of a step whose send fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum IfUnsent {
    /// Nothing changes; the consumer may try again.
    Cancel,
    /// It counts as a lost packet.
    Proceed,
    /// The disconnect counts as timed out, with no event but timewait's.
    GiveUp,
}

/// A move that has been planned but not made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "nothing happens until a step is committed"]
pub struct Step {
    pub(super) next: Connection,
    pub(super) outgoing: Option<Outgoing>,
    pub(super) if_unsent: IfUnsent,
    pub(super) report: Option<Report>,
    pub(super) closes: bool,
    /// The datagram is only kept, to be sent later.
    pub(super) withheld: bool,
    pub(super) adopts_proposal: bool,
    pub(super) starts_schedule: bool,
    /// A request's time in its slot is over.
    pub(super) renews_slot: bool,
    pub(super) answers: Option<Flight>,
    pub(super) refuses: Option<AprStatus>,
}

/// An [`Event`] that does not own its datagram yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Report {
    Message,
    Notice(Notice),
}

impl Report {
    pub(super) fn into_event<M>(self, received: &mut Option<M>) -> Option<Event<M>> {
        match self {
            Self::Message => received.take().map(Event::Received),
            Self::Notice(notice) => Some(Event::Notice(notice)),
        }
    }
}

impl Step {
    pub(super) fn to(next: Connection) -> Self {
        Self {
            next,
            outgoing: None,
            if_unsent: IfUnsent::Proceed,
            report: None,
            closes: false,
            withheld: false,
            adopts_proposal: false,
            starts_schedule: false,
            renews_slot: false,
            answers: None,
            refuses: None,
        }
    }

    pub(super) fn sending_mad(mut self, mad: Mad, purpose: Purpose) -> Self {
        self.outgoing = Some(Outgoing { mad, purpose });
        self
    }

    pub(super) fn sending(self, packet: &Packet, purpose: Purpose) -> Self {
        self.sending_mad(packet.emit(), purpose)
    }

    pub(super) fn awaiting_answer(mut self, now: Instant) -> Self {
        self.next.wait = Wait::Answer(Schedule::start(self.next.timing, now));
        self.starts_schedule = true;
        self
    }

    pub(super) fn or_else(mut self, if_unsent: IfUnsent) -> Self {
        self.if_unsent = if_unsent;
        self
    }

    pub(super) fn reporting(mut self, report: Report) -> Self {
        self.report = Some(report);
        self
    }

    /// Returns what the connection will be.
    pub fn next(&self) -> &Connection {
        &self.next
    }

    /// Returns the datagram to send before committing.
    pub fn outgoing(&self) -> Option<&Outgoing> {
        self.outgoing.as_ref().filter(|_| !self.withheld)
    }

    /// Returns the input's refusal, if all that the step does is to remember it.
    pub fn refusal(&self) -> Option<Refusal> {
        self.refuses.map(Refusal::Path)
    }

    /// Returns the message of ours that this step takes the answer to.
    pub fn answers(&self) -> Option<Flight> {
        self.answers
    }

    /// Has a REQ, REP or DREQ that this step sends resent early, as `eagerness` says if asked.
    ///
    /// A SIDR_REQ or LAP is not: peers forget those once answered, and take a copy as new.
    pub fn hasten(&mut self, eagerness: impl FnOnce() -> Eagerness) {
        let eager = matches!(
            self.next.state,
            State::ReqSent | State::RepSent | State::DreqSent
        );
        match &mut self.next.wait {
            Wait::Answer(schedule) if eager && self.starts_schedule => {
                *schedule = schedule.hastened(eagerness(), self.next.local_id.0);
            }
            _ => (),
        }
    }

    /// Returns what the datagram is about, if it needs a new slot in the peer's window.
    pub fn errand(&self) -> Option<Errand> {
        match (self.outgoing()?.purpose, self.closes) {
            (Purpose::Request, true) => Some(Errand::Farewell),
            (Purpose::Request, false) => Some(Errand::Service(self.next.service_id)),
            (_, false) if self.renews_slot => Some(Errand::Service(self.next.service_id)),
            _ => None,
        }
    }

    /// Makes this the step to commit when its [`Step::errand`] gets no slot. It sends nothing.
    pub fn hold(&mut self) {
        self.next.wait = match self.next.wait {
            Wait::Answer(schedule) if self.renews_slot => Wait::Answer(schedule.queued()),
            _ => Wait::Slot,
        };
        self.withheld = true;
    }

    /// Leaves out the step's datagram if it is a resend, because the last copy has yet to leave.
    pub fn skip_resend(&mut self) {
        self.withheld |= self
            .outgoing()
            .is_some_and(|it| it.purpose == Purpose::Resend);
    }

    /// Returns whether a send that fails only for now is better taken for a lost packet.
    ///
    /// To give up on a DREQ would leave the peer connected, and the caller cannot try again.
    pub fn is_worth_resending(&self) -> bool {
        self.if_unsent == IfUnsent::GiveUp
    }

    /// Returns the step to commit instead when the send failed, if any.
    pub fn unsent(self, now: Instant) -> Option<Self> {
        match self.if_unsent {
            IfUnsent::Cancel => None,
            IfUnsent::Proceed => Some(self),
            IfUnsent::GiveUp => self.next.after(Trigger::Timeout, now).ok().map(Self::to),
        }
    }

    /// Adapts the step to a destroyed id, which lives on only to see its DREQ answered.
    pub(super) fn orphan(&mut self) {
        self.report = None;
        self.closes = true;
        self.if_unsent = IfUnsent::Proceed;
        if self.next.state != State::DreqSent {
            self.next = self.next.abandoned();
        }
        if let Wait::Answer(schedule) = &mut self.next.wait {
            *schedule = schedule.orphaned(self.starts_schedule);
        }
    }
}
