// SPDX-License-Identifier: GPL-2.0

//! The states of an id.
//!
//! The work of a call sleeps, so it cannot be done under the lock that guards the state. A call
//! therefore takes its new state first, which keeps other calls out, and gives it back if it fails.

/// Where an id stands. User space sees these as numbers, in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// New.
    #[default]
    Idle,
    /// Looking for the peer's address.
    AddrQuery,
    /// Both addresses and the device are known.
    AddrResolved,
    /// Looking for a path.
    RouteQuery,
    /// Ready to connect.
    RouteResolved,
    /// Connecting or connected; also after a rejection, and on iWARP after the close.
    Connect,
    /// Disconnected.
    Disconnect,
    /// It has a local address and port.
    AddrBound,
    /// Listening.
    Listen,
    /// Its device is going, and it can only be destroyed.
    DeviceRemoval,
    /// Its handler will not be called again.
    Destroying,
    /// Looking for a service.
    AddrInfoQuery,
    /// The service has been found.
    AddrInfoResolved,
}

/// The calls that change the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// `rdma_bind_addr`.
    Bind,
    /// `rdma_resolve_addr`.
    ResolveAddr,
    /// `rdma_resolve_ib_service`.
    ResolveService,
    /// `rdma_resolve_route`.
    ResolveRoute,
    /// `rdma_set_ib_path`.
    SetPath,
    /// `rdma_listen`.
    Listen,
    /// `rdma_connect`.
    Connect,
    /// The id is made for a peer's request.
    TakeRequest,
}

/// What a consumer may have to be told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Happening {
    /// The peer's address was found, or not.
    AddrQueryEnded(bool),
    /// The service was found, or not.
    ServiceQueryEnded(bool),
    /// A path was found, or not.
    RouteQueryEnded(bool),
    /// The peer answered, or the connection is established.
    Progress,
    /// The connection failed, or was closed on a transport that has no timewait.
    Ended,
    /// The connection was closed, and timewait begins.
    Disconnected,
    /// The same, since the peer has been silent for too long.
    TimedOut,
    /// The consumer has [withdrawn](Machine::withdraw) its request.
    Withdrawal,
    /// Timewait is over.
    TimewaitExit,
    /// The peer's IP address belongs to another hardware address now.
    PeerMoved,
    /// News of the local address, or of a multicast group.
    Notice,
    /// The device is going.
    Removal,
}

/// A call that has taken its new state.
#[derive(Clone, Copy, Debug)]
pub struct Begun {
    from: State,
    to: State,
}

impl Begun {
    /// Returns whether the id had no address yet.
    pub fn was_idle(self) -> bool {
        self.from == State::Idle
    }
}

/// An id's part in its connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Role {
    #[default]
    None,
    Passive,
    /// It has sent a request, and is not established.
    Asking,
    /// The same, and its consumer has been told something on which it gives up.
    Warned,
    Withdrawn,
    Active,
}

/// The state of one id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    state: State,
    role: Role,
    ended: bool,
}

impl Machine {
    /// Returns the state.
    pub fn state(&self) -> State {
        self.state
    }

    /// Takes the state that `call` leads to, if the call is allowed now.
    #[inline]
    pub fn begin(&mut self, call: Call) -> Option<Begun> {
        use State::*;
        let (allowed, to): (&[State], _) = match call {
            Call::Bind => (&[Idle], AddrBound),
            Call::ResolveAddr => (&[Idle, AddrBound], AddrQuery),
            Call::ResolveService => (&[AddrBound], AddrInfoQuery),
            Call::ResolveRoute => (&[AddrResolved, AddrInfoResolved], RouteQuery),
            Call::SetPath => (&[AddrResolved], RouteResolved),
            Call::Listen => (&[Idle, AddrBound], Listen),
            Call::Connect => (&[RouteResolved], Connect),
            Call::TakeRequest => (&[Idle], Connect),
        };
        let from = self.state;
        allowed.contains(&from).then(|| {
            self.state = to;
            self.role = match call {
                Call::Connect => Role::Asking,
                Call::TakeRequest => Role::Passive,
                _ => self.role,
            };
            Begun { from, to }
        })
    }

    /// Gives back the state of a failed call, unless removal or destruction has come since.
    pub fn undo(&mut self, begun: Begun) -> bool {
        self.shift(begun.to, begun.from)
    }

    /// Returns whether the consumer is to be told, and if so moves on.
    #[inline]
    pub fn admit(&mut self, happening: Happening) -> bool {
        use State::*;
        let either = |found, yes, no| if found { yes } else { no };
        let alive = !matches!(self.state, DeviceRemoval | Destroying);
        let admitted = match happening {
            Happening::Withdrawal => self.state == Connect && !self.ended,
            Happening::Progress
            | Happening::Ended
            | Happening::Disconnected
            | Happening::TimedOut
            | Happening::PeerMoved
                if self.is_withdrawn() =>
            {
                false
            }
            Happening::AddrQueryEnded(found) => {
                self.shift(AddrQuery, either(found, AddrResolved, AddrBound))
            }
            Happening::ServiceQueryEnded(found) => {
                self.shift(AddrInfoQuery, either(found, AddrInfoResolved, AddrBound))
            }
            Happening::RouteQueryEnded(found) => {
                self.shift(RouteQuery, either(found, RouteResolved, AddrResolved))
            }
            Happening::Progress | Happening::Ended => self.state == Connect,
            Happening::Disconnected | Happening::TimedOut => self.shift(Connect, Disconnect),
            Happening::TimewaitExit => self.state == Disconnect,
            Happening::PeerMoved => alive && !self.ended,
            Happening::Notice => alive,
            Happening::Removal => alive && self.shift(self.state, DeviceRemoval),
        };
        self.ended |= admitted
            && matches!(
                happening,
                Happening::Ended
                    | Happening::Disconnected
                    | Happening::TimedOut
                    | Happening::Withdrawal
            );
        if admitted && matches!(happening, Happening::PeerMoved) {
            self.warn();
        }
        admitted
    }

    /// Takes back a request that has had no final event, and returns whether there is one.
    ///
    /// [`Happening::Withdrawal`] is then the only event of the connection that is admitted.
    #[inline]
    pub fn withdraw(&mut self) -> bool {
        let can = self.state == State::Connect && self.is_asking() && !self.ended;
        if can {
            (self.ended, self.role) = (self.role == Role::Warned, Role::Withdrawn);
        }
        can
    }

    /// Returns whether it waits for an answer, and its consumer has had no reason to give up.
    #[inline]
    pub fn is_waiting(&self) -> bool {
        match self.state {
            State::AddrQuery | State::RouteQuery => true,
            State::Connect => self.role == Role::Asking && !self.ended,
            _ => false,
        }
    }

    fn is_asking(&self) -> bool {
        matches!(self.role, Role::Asking | Role::Warned)
    }

    /// Notes an event that the consumer takes for its request's last. A withdrawal then has none:
    /// NFS frees what its handler uses before it destroys the id.
    pub fn warn(&mut self) {
        if self.role == Role::Asking {
            self.role = Role::Warned;
        }
    }

    /// Notes that it has rejected the reply, so that there is nothing to withdraw.
    pub fn abandon(&mut self) {
        if self.is_asking() {
            self.role = Role::None;
        }
    }

    /// Notes that the connection is established, and returns true, unless it has been withdrawn.
    #[inline]
    pub fn confirm(&mut self) -> bool {
        if self.is_asking() {
            self.role = Role::Active;
        }
        !self.is_withdrawn()
    }

    /// Returns whether its request has been taken back.
    #[inline]
    pub fn is_withdrawn(&self) -> bool {
        self.role == Role::Withdrawn
    }

    /// Returns whether a peer's request has made it.
    #[inline]
    pub fn is_passive(&self) -> bool {
        self.role == Role::Passive
    }

    /// Starts the destruction. Returns whether this call was the first to.
    pub fn begin_destroy(&mut self) -> bool {
        core::mem::replace(&mut self.state, State::Destroying) != State::Destroying
    }

    fn shift(&mut self, from: State, to: State) -> bool {
        let fits = self.state == from;
        if fits {
            self.state = to;
        }
        fits
    }
}
