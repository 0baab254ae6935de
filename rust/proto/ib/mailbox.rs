// SPDX-License-Identifier: GPL-2.0

//! An id's events on their way to the consumer, and the right to deliver them.

use super::Loss;
use crate::wire::Kind;

/// Room for the events of one connection's life, and for three left over from the last.
const CAPACITY: usize = 8;

/// An event that no message carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Notice {
    /// The REQ went unanswered.
    ReqTimedOut,
    /// The REP went unanswered.
    RepTimedOut,
    /// The DREQ went unanswered.
    DreqTimedOut,
    /// The SIDR_REQ went unanswered.
    SidrReqTimedOut,
    /// The LAP went unanswered.
    LapTimedOut,
    /// The consumer's own notification established the connection.
    UserEstablished,
    /// Timewait is over.
    TimewaitExit,
}

/// Something to tell the consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    /// A message came. The host keeps the datagrams of such events, in the same order.
    Received(Kind),
    /// The connection is over as if by a DREQ, though none came.
    Lost(Loss),
    /// Anything else.
    Notice(Notice),
}

/// Names a thread of execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Task(pub i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Gate {
    /// A request made the id, and its listener has yet to hand it over.
    Unannounced,
    Free,
    /// The consumer's handler is running.
    Held(Task),
}

/// A queue of events with fixed room, and a gate that lets one handler run at a time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mailbox {
    /// Oldest first, with no gaps. The last place is for one that is put back.
    events: [Option<Event>; CAPACITY + 1],
    gate: Gate,
    closed: bool,
}

impl Mailbox {
    pub(super) fn new(announced: bool) -> Self {
        Self {
            events: [None; CAPACITY + 1],
            gate: if announced {
                Gate::Free
            } else {
                Gate::Unannounced
            },
            closed: false,
        }
    }

    pub(super) fn room(&self) -> usize {
        CAPACITY.saturating_sub(self.events.iter().flatten().count())
    }

    /// Returns whether no event waits.
    pub fn is_empty(&self) -> bool {
        self.events[0].is_none()
    }

    /// Planning has made sure of the room.
    pub(super) fn push(&mut self, event: Event) {
        if let Some(slot) = self.events.iter_mut().find(|slot| slot.is_none()) {
            *slot = Some(event);
        }
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
        self.events = [None; CAPACITY + 1];
    }

    /// Returns whether the id has been destroyed, so that no handler will start again.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Returns whether [`Mailbox::enter_with_event`] would succeed.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.gate == Gate::Free && self.events[0].is_some()
    }

    /// Returns whether the oldest event says that a message went unanswered.
    #[inline]
    pub fn next_is_timeout(&self) -> bool {
        use Notice::*;
        matches!(
            self.events[0],
            Some(Event::Notice(
                ReqTimedOut | RepTimedOut | DreqTimedOut | SidrReqTimedOut | LapTimedOut
            ))
        )
    }

    /// Returns whether the handler is running or about to, on an id that has been handed over.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.is_ready() || self.running().is_some()
    }

    /// Takes the oldest event, and the gate with it.
    #[inline]
    pub fn enter_with_event(&mut self, task: Task) -> Option<Event> {
        if !self.is_ready() {
            return None;
        }
        self.gate = Gate::Held(task);
        let [event, later @ ..] = self.events;
        self.events[..CAPACITY].copy_from_slice(&later);
        self.events[CAPACITY] = None;
        event
    }

    /// Takes back the event that the handler could not deal with yet, and returns true, unless the
    /// id has been destroyed meanwhile. The gate stays held.
    pub fn put_back(&mut self, event: Event) -> bool {
        if !self.closed {
            self.events.copy_within(..CAPACITY, 1);
            self.events[0] = Some(event);
        }
        !self.closed
    }

    /// Takes the gate to announce a request: a listener's own, and then the new id's.
    #[inline]
    pub fn enter_to_announce(&mut self, task: Task) -> bool {
        let free = !self.closed && self.running().is_none();
        if free {
            self.gate = Gate::Held(task);
        }
        free
    }

    /// Gives the gate of a new id back, since its request is to be announced anew.
    pub fn leave_unannounced(&mut self) {
        self.gate = Gate::Unannounced;
    }

    /// Gives the gate back after the handler has returned.
    pub fn leave(&mut self) {
        self.gate = Gate::Free;
    }

    /// Returns the task in which the handler is running.
    #[inline]
    pub fn running(&self) -> Option<Task> {
        match self.gate {
            Gate::Held(task) => Some(task),
            Gate::Unannounced | Gate::Free => None,
        }
    }
}
