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
    /// The route to the peer is of this type, which drops packets.
    RouteRefuses(&'static str),
    /// The link that leads to the peer has been set down.
    LinkDown(Name<16>),
    /// There is no route, and this link of an RDMA port, which may have had one, is down.
    SpareLinkDown(Name<16>),
    /// The link that leads to the peer has no carrier.
    NoCarrier(Name<16>),
    /// The port with this number is not active.
    PortInactive(u32),
    /// The QP that carries the port's CM messages is in the error state.
    Qp1Failed,
    /// The peer's address is a loopback address, and the device is for RoCE.
    Loopback,
    /// The subnet administrator has not answered.
    SaSilent,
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
    /// The peer has sent an MRA, and nothing since.
    Acknowledged,
    /// An iWARP provider has had no reply. It does not say how far it has come.
    Unanswered,
    /// The DREQ of a destroyed id has had no answer for a whole timeout.
    FarewellUnanswered,
    /// The client has withdrawn a request that was still to be accepted.
    ClientGaveUp,
    /// The peer has stopped waiting for another answer of ours.
    PeerGaveUp,
    /// An established connection has ended with no DREQ from the peer.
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

macro_rules! kinds {
    ($($label:ident: $cause:pat,)*) => {
        /// The labels by which causes are counted, and listed in the manual.
        pub(super) const KINDS: &[&str] = &[$(stringify!($label),)*];

        /// Returns the index of its label.
        pub(super) fn kind(&self) -> usize {
            #[expect(non_camel_case_types)]
            enum Kind { $($label,)* }
            use Cause::*;

            match self {
                $($cause => Kind::$label as usize,)*
            }
        }
    };
}

impl Cause {
    kinds! {
        no_such_address: NoSuchAddress,
        no_gid: NoGid(_),
        port_unavailable: PortInUse(_) | PortPrivileged(_) | NoFreePort,
        link_down: LinkDown(_) | SpareLinkDown(_),
        no_carrier: NoCarrier(_),
        port_inactive: PortInactive(_),
        qp1_error: Qp1Failed,
        no_route: NoRoute | RouteRefuses(_),
        loopback: Loopback,
        no_neighbour: NoNeighbour,
        sa_silent: SaSilent,
        peer_silent: Silent(_),
        unanswered: Acknowledged | Unanswered | FarewellUnanswered,
        no_listener: NoListener(_),
        rejected: Rejected(_),
        backlog_full: BacklogFull,
        peer_gave_up: ClientGaveUp | PeerGaveUp,
        no_way_back: WrongInterface | NoWayBack,
        stale: Stale,
        mtu_mismatch: MtuMismatch(..),
        path_refused: PathRefused(_),
        peer_moved: PeerMoved,
        forgotten: Lost(Loss::Forgotten),
        peer_timeout: Lost(Loss::Silence),
        killed: Lost(Loss::Killed),
        device_removed: DeviceRemoved,
        other: Failed(..),
    }

    /// The number of tries differs with the pace of the resends.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self == other || matches!((self, other), (Self::Silent(_), Self::Silent(_)))
    }

    /// Returns whether it is how `rdma-cm check` is answered, and so no failure.
    pub(super) fn answers_check(&self) -> bool {
        *self == Self::NoListener(Service::Port(0))
    }

    /// Explains the peer's REJ of a request for `service`.
    pub fn of_rej(reason: RejectReason, service: Service) -> Self {
        match reason {
            RejectReason::INVALID_SERVICE_ID => Self::NoListener(service),
            RejectReason::TIMEOUT => Self::PeerGaveUp,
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
            Self::RouteRefuses(kind) => say!("our route to the peer is of type {}", kind),
            Self::LinkDown(link) => say!("our link {} is down", link),
            Self::SpareLinkDown(link) => {
                say!("our link {} is down, and no other leads to the peer", link)
            }
            Self::NoCarrier(link) => say!("our link {} has no carrier", link),
            Self::PortInactive(port) => say!("our port {} is not active", port),
            Self::Qp1Failed => say!("our QP1 is in error"),
            Self::Loopback => say!("a loopback address has no GID"),
            Self::SaSilent => say!("the subnet administrator has not answered"),
            Self::Acknowledged => {
                say!("the peer acknowledges, but its application has not answered")
            }
            Self::Unanswered => say!("the peer has not answered the request"),
            Self::FarewellUnanswered => say!("we hung up, and the peer has not answered"),
            Self::ClientGaveUp => say!("the client gave up before our application accepted"),
            Self::PeerGaveUp => say!("the peer gave up waiting for our answer"),
            Self::Lost(Loss::Killed) => say!("ended by our administrator"),
            Self::NoListener(service) => write!(f, "no listener on {service}"),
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
