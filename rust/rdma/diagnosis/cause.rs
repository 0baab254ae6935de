// SPDX-License-Identifier: GPL-2.0

//! Why something failed, in words. Context: any.

use super::{
    Name,
    Service, //
};
use kernel::{
    fmt::{
        self,
        Formatter, //
    },
    prelude::*, //
};
use rdma_proto::{
    ib::Loss,
    wire::{
        AprStatus,
        RejectReason,
        SidrStatus, //
    }, //
};

/// What was being done.
#[derive(Clone, Copy, PartialEq)]
#[expect(missing_docs)]
pub enum Step {
    Bind,
    ResolveAddress,
    ResolveService,
    ResolveRoute,
    Listen,
    Connect,
    TakeRequest,
    Accept,
    Disconnect,
    LoadPath,
}

impl Step {
    fn words(self) -> &'static str {
        match self {
            Self::Bind => "bind",
            Self::ResolveAddress => "resolve the peer's address",
            Self::ResolveService => "find the service",
            Self::ResolveRoute => "find a path",
            Self::Listen => "listen",
            Self::Connect => "connect",
            Self::TakeRequest => "take the request",
            Self::Accept => "accept",
            Self::Disconnect => "tell the peer of the disconnect",
            Self::LoadPath => "load the alternate path",
        }
    }
}

/// Why something failed. `Documentation/troubleshooting.rst` says what to do about each.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// The local address is not the namespace's.
    NoSuchAddress,
    /// No RDMA device has the local address, which is on this interface.
    NoGid(Option<Name<16>>),
    /// Another id has the port.
    PortInUse(u16),
    /// The port is for privileged processes.
    PortPrivileged(u16),
    /// All ephemeral ports are taken.
    NoFreePort,
    /// The routing table has no way to the peer.
    NoRoute,
    /// The next hop does not answer ARP or neighbour discovery.
    NoNeighbour,
    /// Nobody listens there.
    NoListener(Service),
    /// The listener has too many requests waiting.
    BacklogFull,
    /// A request's addresses do not fit the interface that it came by.
    WrongInterface,
    /// A request's sender or path cannot be reached.
    NoWayBack,
    /// A request names a QP that is still connected.
    Stale,
    /// The peer did not answer a message that was sent this often, or zero if that is not known.
    Silent(u32),
    /// Probes have shown that an established connection is over.
    Lost(Loss),
    /// A request's path has this MTU, which is above that of this end and cannot be lowered.
    MtuMismatch(u8, u8),
    /// The peer refused, with this reason if the transport has any.
    Rejected(Option<RejectReason>),
    /// The peer refused an alternate path.
    PathRefused(AprStatus),
    /// The peer's IP address has another hardware address now.
    PeerMoved,
    /// The device went away under the id.
    DeviceRemoved,
    /// Anything else.
    Failed(Step, Error),
}

impl Cause {
    /// Explains the peer's REJ of a request for `service`.
    pub fn of_rej(reason: RejectReason, service: Service) -> Self {
        match reason {
            RejectReason::INVALID_SERVICE_ID => Self::NoListener(service),
            _ => Self::Rejected(Some(reason)),
        }
    }

    /// Explains the peer's SIDR_REP for `service`, unless it says success.
    pub fn of_sidr_rep(status: SidrStatus, service: Service) -> Option<Self> {
        match status {
            SidrStatus::SUCCESS => None,
            SidrStatus::UNSUPPORTED => Some(Self::NoListener(service)),
            _ => Some(Self::Rejected(None)),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        macro_rules! say {
            ($($words:tt)*) => { f.write_fmt(fmt!($($words)*)) };
        }
        match *self {
            Self::NoSuchAddress => say!("no interface has this address in this namespace"),
            Self::NoGid(Some(on)) => say!("no GID for this address on {} in this namespace", on),
            Self::NoGid(None) => say!("no GID for this address in this namespace"),
            Self::PortInUse(port) => say!("port {} is in use", port),
            Self::PortPrivileged(port) => say!("port {} needs CAP_NET_BIND_SERVICE", port),
            Self::NoFreePort => say!("no ephemeral port is free"),
            Self::NoRoute => say!("no route to the peer"),
            Self::NoNeighbour => say!("the next hop does not answer ARP or ND"),
            Self::NoListener(service) => say!("no listener on {}", service),
            Self::BacklogFull => say!("backlog full"),
            Self::WrongInterface => {
                say!("the route to the sender is not by the request's interface")
            }
            Self::NoWayBack => say!("no way back to the sender"),
            Self::Stale => say!("the sender's QP is still in an older connection"),
            Self::Silent(0) => say!("peer silent"),
            Self::Silent(1) => say!("peer silent after 1 try"),
            Self::Silent(tries) => say!("peer silent after {} tries", tries),
            Self::Lost(Loss::Forgotten) => say!("the peer has forgotten the connection"),
            Self::Lost(Loss::Silence) => say!("peer silent for the time that is set"),
            Self::MtuMismatch(theirs, ours) => {
                let [theirs, ours] = [theirs, ours].map(|code| 128u32 << code.min(7));
                say!("the client's MTU of {} is above ours of {}", theirs, ours)
            }
            Self::Rejected(None) => say!("rejected by the peer"),
            Self::Rejected(Some(reason)) => match reason.text() {
                Some(text) => say!("rejected by the peer: {}", text),
                None => say!("rejected by the peer: reason {}", reason.0),
            },
            Self::PathRefused(status) => say!("alternate path refused with status {}", status.0),
            Self::PeerMoved => say!("the peer's address has moved to another adapter"),
            Self::DeviceRemoved => say!("the device was removed"),
            Self::Failed(step, error) => say!("cannot {}: {:?}", step.words(), error),
        }
    }
}
