// SPDX-License-Identifier: GPL-2.0

//! The life of an id.
//!
//! The state moves when the provider raises an event, not when the consumer hears of it, so nothing
//! that waits for the provider depends on a handler. No state is entered twice with an event, which
//! leaves two events to make room for: how the connection began, and that it ended.

use crate::ib::Task;

/// Where an id stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// Not used yet.
    Idle,
    /// Takes requests.
    Listening,
    /// A peer's request awaits the consumer's answer.
    Requested,
    /// Accepted; the provider has yet to say that the connection stands.
    Accepting,
    /// The provider has yet to bring the peer's reply.
    Connecting,
    /// Connected.
    Established,
    /// One side has begun to close.
    Closing,
    /// Over, for good.
    Closed,
}

/// A consumer's call that is passed on to the provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    /// Take requests.
    Listen,
    /// Make a request.
    Connect,
    /// Grant a request.
    Accept,
    /// Refuse a request.
    Reject,
}

/// A provider's event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Upcall {
    /// A peer asks a listener for a connection.
    Request,
    /// The peer has granted our request.
    Granted,
    /// Our request has failed.
    Failed,
    /// The connection that we accepted stands.
    Established,
    /// The peer has begun to close.
    Disconnect,
    /// The connection is gone.
    Close,
}

/// What became of an [`Upcall`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intake {
    /// It is dealt with.
    Taken,
    /// It is a request, and belongs in the listener's backlog.
    Backlog,
    /// It does not fit the state, and changed nothing.
    Unexpected,
}

/// How long to wait for the provider before a connection can be ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Patience {
    /// Not at all.
    None,
    /// For a while: a peer can withhold its first message for ever, and providers let it.
    Limited,
    /// Until the provider is done, which its own timers see to.
    Unlimited,
}

/// What the provider must be told to end an id's business.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    /// Nothing.
    Nothing,
    /// To take no more requests.
    StopListening,
    /// To refuse the request.
    Reject,
    /// To close the connection in good order.
    Drain,
    /// To reset the connection.
    Abort,
}

/// The call does not fit the state, and changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WrongState;

/// An id's state, its undelivered events of type `E`, and the gate to its handler.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine<E> {
    state: State,
    /// The call that the provider is busy with. Events wait for it, since it may yet fail.
    calling: Option<Call>,
    opening: Option<E>,
    closing: Option<E>,
    running: Option<Task>,
    abandoned: bool,
}

impl<E> Machine<E> {
    /// Creates the machine of a consumer's new id.
    pub fn idle() -> Self {
        Self {
            state: State::Idle,
            calling: None,
            opening: None,
            closing: None,
            running: None,
            abandoned: false,
        }
    }

    /// Creates the machine of a peer's request, with the gate held by the task that announces it.
    pub fn requested(task: Task) -> Self {
        Self {
            state: State::Requested,
            running: Some(task),
            ..Self::idle()
        }
    }

    /// Returns where the id stands.
    pub fn state(&self) -> State {
        self.state
    }

    /// Returns whether a QP may still be made ready for this id.
    pub fn admits_qp(&self) -> bool {
        !matches!(self.state, State::Listening | State::Closing)
    }

    /// Starts a call. The provider may raise events from now on; [`Self::finish`] must follow.
    pub fn begin(&mut self, call: Call) -> Result<(), WrongState> {
        let (from, to) = match call {
            Call::Listen => (State::Idle, State::Listening),
            Call::Connect => (State::Idle, State::Connecting),
            Call::Accept => (State::Requested, State::Accepting),
            Call::Reject => (State::Requested, State::Closed),
        };
        if self.state != from || self.abandoned {
            return Err(WrongState);
        }
        (self.state, self.calling) = (to, Some(call));
        Ok(())
    }

    /// Ends the call. One that failed has no events, whatever the provider raised meanwhile.
    pub fn finish(&mut self, succeeded: bool) {
        let Some(call) = self.calling.take().filter(|_| !succeeded) else {
            return;
        };
        (self.opening, self.closing) = (None, None);
        self.state = match call {
            Call::Listen | Call::Connect => State::Idle,
            // The provider has let go of the request either way.
            Call::Accept | Call::Reject => State::Closed,
        };
    }

    /// Takes a provider's event. `event` makes what the consumer gets, as the given kind.
    pub fn upcall(&mut self, upcall: Upcall, event: impl FnOnce(Upcall) -> E) -> Intake {
        use State::*;

        let (next, reported) = match (upcall, self.state) {
            // Some providers keep a request until it is answered, whatever the upcall returns.
            (Upcall::Request, _) if self.abandoned => return Intake::Backlog,
            (Upcall::Request, Listening) => return Intake::Backlog,
            (Upcall::Granted, Connecting) | (Upcall::Established, Accepting) => {
                (Established, Some(upcall))
            }
            // Whoever connects is waiting for a reply, so a close must come as one.
            (Upcall::Failed | Upcall::Close, Connecting) => (Closed, Some(Upcall::Failed)),
            (Upcall::Close, Accepting | Established | Closing) => (Closed, Some(upcall)),
            (Upcall::Disconnect, Established) => (Closing, None),
            // An establishment can cross the abort of an accept that took too long.
            (Upcall::Disconnect, _) | (Upcall::Established, Closing) => return Intake::Taken,
            _ if self.abandoned => return Intake::Taken,
            _ => return Intake::Unexpected,
        };
        self.state = next;
        match reported.filter(|_| !self.abandoned) {
            Some(Upcall::Close) => self.closing = Some(event(Upcall::Close)),
            Some(kind) => self.opening = Some(event(kind)),
            None => {}
        }
        Intake::Taken
    }

    /// Returns how long to wait before [`Self::disconnect`] or [`Self::tear_down`].
    pub fn patience(&self) -> Patience {
        match self.state {
            _ if self.calling.is_some() => Patience::Unlimited,
            State::Connecting => Patience::Unlimited,
            State::Accepting => Patience::Limited,
            State::Idle
            | State::Listening
            | State::Requested
            | State::Established
            | State::Closing
            | State::Closed => Patience::None,
        }
    }

    /// Begins to close the connection, if there is one.
    pub fn disconnect(&mut self, abrupt: bool) -> Result<Ending, WrongState> {
        let ending = match self.state {
            State::Listening | State::Connecting => return Err(WrongState),
            State::Idle | State::Requested | State::Closing | State::Closed => {
                return Ok(Ending::Nothing)
            }
            State::Established if !abrupt => Ending::Drain,
            State::Established | State::Accepting => Ending::Abort,
        };
        self.state = State::Closing;
        Ok(ending)
    }

    /// Shuts the gate for good, and returns whether it was open. The state still follows events.
    pub fn abandon(&mut self) -> bool {
        (self.opening, self.closing) = (None, None);
        !core::mem::replace(&mut self.abandoned, true)
    }

    /// Ends whatever an abandoned id was doing.
    pub fn tear_down(&mut self) -> Ending {
        match core::mem::replace(&mut self.state, State::Closed) {
            State::Listening => Ending::StopListening,
            State::Requested => Ending::Reject,
            State::Connecting | State::Accepting | State::Established => Ending::Abort,
            State::Idle | State::Closing | State::Closed => Ending::Nothing,
        }
    }

    /// Returns whether the handler could be called now.
    pub fn gate_is_free(&self) -> bool {
        self.running.is_none() && self.calling.is_none() && !self.abandoned
    }

    /// Returns whether an event awaits delivery.
    pub fn has_event(&self) -> bool {
        self.events().next().is_some()
    }

    /// Returns the events that await delivery, the oldest first.
    pub fn events(&self) -> impl Iterator<Item = &E> {
        self.opening.iter().chain(&self.closing)
    }

    /// Returns whether the gate is shut for good.
    pub fn is_abandoned(&self) -> bool {
        self.abandoned
    }

    /// Returns whether the provider has no more use for the id's QP.
    pub fn is_over(&self) -> bool {
        self.state == State::Closed && self.calling.is_none()
    }

    /// Takes the gate, if it is free, and returns whether it was.
    pub fn enter(&mut self, task: Task) -> bool {
        let free = self.gate_is_free();
        if free {
            self.running = Some(task);
        }
        free
    }

    /// Hands the oldest event to the holder of the gate.
    pub fn next_event(&mut self) -> Option<E> {
        match self.opening {
            Some(_) => self.opening.take(),
            None => self.closing.take(),
        }
    }

    /// Gives the gate back.
    pub fn leave(&mut self) {
        self.running = None;
    }

    /// Returns the holder of the gate.
    pub fn running(&self) -> Option<Task> {
        self.running
    }
}
