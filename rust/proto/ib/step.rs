// SPDX-License-Identifier: GPL-2.0

//! A planned move: what to send, what to report, and what to become.

use super::{
    connection::{
        Last,
        Wait, //
    },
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
        Kind, //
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

/// A datagram to send. [`Machine::compose`](super::Machine::compose) gives its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outgoing {
    /// Its message.
    pub kind: Kind,
    /// Why it goes out.
    pub purpose: Purpose,
    pub(super) content: Content,
}

/// Where the bytes of a datagram come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    /// From the input and the connection.
    New,
    /// From the connection alone.
    Plain,
    /// From the host, which has kept them.
    Kept,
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

/// The outcome of planning, which changes a step in place. After a refusal that is of no use.
pub(super) type Plan = Result<(), Refusal>;

/// A move that has been planned but not made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "nothing happens until a step is committed"]
pub struct Step {
    pub(super) next: Connection,
    pub(super) outgoing: Option<Outgoing>,
    pub(super) if_unsent: IfUnsent,
    pub(super) report: Option<Event>,
    pub(super) closes: bool,
    /// The datagram is only to be sent later.
    pub(super) withheld: bool,
    pub(super) adopts_proposal: bool,
    pub(super) starts_schedule: bool,
    /// A request's time in its slot is over.
    pub(super) renews_slot: bool,
    pub(super) answers: Option<Flight>,
    pub(super) refuses: Option<AprStatus>,
}

impl Step {
    /// Returns the step that leaves `connection` as it is.
    #[inline(always)]
    pub fn staying(connection: &Connection) -> Self {
        Self {
            next: *connection,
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

    pub(super) fn send(&mut self, kind: Kind, content: Content, purpose: Purpose) {
        self.outgoing = Some(Outgoing {
            kind,
            purpose,
            content,
        });
        if purpose != Purpose::Echo {
            let kept = content != Content::Plain;
            self.next.last = Some(Last { kind, kept });
        }
    }

    /// Sends the last message once more.
    pub(super) fn repeat(&mut self, purpose: Purpose) {
        match self.next.last {
            Some(Last { kind, kept: true }) => self.send(kind, Content::Kept, purpose),
            Some(Last { kind, kept: false }) => self.send(kind, Content::Plain, purpose),
            None => (),
        }
    }

    /// Repeats the last message, if it is of the kind that the peer has missed.
    pub(super) fn echo(&mut self, kind: Kind) -> Plan {
        (self.next.has_last_sent(kind))
            .then(|| self.repeat(Purpose::Echo))
            .ok_or(Refusal::Duplicate)
    }

    pub(super) fn await_answer(&mut self, now: Instant) {
        self.next.wait = Wait::Answer(Schedule::start(self.next.timing, now));
        self.starts_schedule = true;
    }

    pub(super) fn notice(&mut self, notice: Notice) {
        self.report = Some(Event::Notice(notice));
    }

    /// Returns what the connection will be.
    #[inline]
    pub fn next(&self) -> &Connection {
        &self.next
    }

    /// Returns the datagram to send before committing.
    #[inline]
    pub fn outgoing(&self) -> Option<Outgoing> {
        self.outgoing.filter(|_| !self.withheld)
    }

    /// Returns whether the host is to keep the step's datagram, be that sent now or later, in
    /// place of the one that it has. Most messages of a connection's end need no keeping.
    #[inline]
    pub fn keeps(&self) -> bool {
        (self.outgoing).is_some_and(|it| it.content == Content::New && it.purpose != Purpose::Echo)
    }

    /// Does without that, and returns true, if the datagram is an answer that goes out now.
    pub fn forgo_keeping(&mut self) -> bool {
        let can = !self.starts_schedule && !self.withheld;
        if can {
            self.next.last = None;
        }
        can
    }

    /// Returns whether the consumer is to hear of the message behind the step.
    #[inline]
    pub fn reports_message(&self) -> bool {
        matches!(self.report, Some(Event::Received(_)))
    }

    /// Returns the input's refusal, if all that the step does is to remember it.
    #[inline]
    pub fn refusal(&self) -> Option<Refusal> {
        self.refuses.map(Refusal::Path)
    }

    /// Returns the message of ours that this step takes the answer to.
    #[inline]
    pub fn answers(&self) -> Option<Flight> {
        self.answers
    }

    /// Returns whether the step starts to wait for an answer.
    #[inline]
    pub fn starts_schedule(&self) -> bool {
        self.starts_schedule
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
    #[inline]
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

    /// Makes this the step to commit when its send has failed, and returns whether there is one.
    pub fn go_on_unsent(&mut self, now: Instant) -> bool {
        match self.if_unsent {
            IfUnsent::Cancel => false,
            IfUnsent::Proceed => true,
            IfUnsent::GiveUp => {
                (self.outgoing, self.next.last, self.starts_schedule) = (None, None, false);
                self.next.advance(Trigger::Timeout, now).is_ok()
            }
        }
    }

    /// Adapts the step to a destroyed id, which lives on only to see its DREQ answered.
    pub(super) fn orphan(&mut self) {
        self.report = None;
        self.closes = true;
        self.if_unsent = IfUnsent::Proceed;
        if self.next.state != State::DreqSent {
            self.next.abandon();
        }
        if let Wait::Answer(schedule) = &mut self.next.wait {
            *schedule = schedule.orphaned(self.starts_schedule);
        }
    }
}
