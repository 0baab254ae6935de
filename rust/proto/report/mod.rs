// SPDX-License-Identifier: GPL-2.0

//! The netlink family `rdma-cm-diag`, as both the modules and the `rdma-cm` tool know it.
//!
//! Its specification is `rdma-cm-diag.yaml`. The `report` test holds these lists to that.

mod endpoint;

pub use endpoint::{
    Endpoint,
    Host,
    Service, //
};

/// The name of the family.
pub const FAMILY: &str = "rdma-cm-diag";

/// The operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Command {
    ListenerGet = 1,
    ConnectionGet,
    PeerGet,
    FailureGet,
    PortGet,
    StatsGet,
    Kill,
    Watch,
    OfferedGet,
    EventNtf,
}

/// The managers that list ids.
pub const LAYERS: [&str; 2] = ["rdma_cm", "ib_cm"];

/// What a port speaks.
pub const TRANSPORTS: [&str; 3] = ["infiniband", "roce", "iwarp"];

/// The states of all managers.
pub const STATES: [&str; 33] = [
    "IDLE",
    "LISTEN",
    "REQ_SENT",
    "REQ_RCVD",
    "MRA_REQ_SENT",
    "MRA_REQ_RCVD",
    "REP_SENT",
    "REP_RCVD",
    "MRA_REP_SENT",
    "MRA_REP_RCVD",
    "ESTABLISHED",
    "DREQ_SENT",
    "DREQ_RCVD",
    "TIMEWAIT",
    "SIDR_REQ_SENT",
    "SIDR_REQ_RCVD",
    "ADDR_QUERY",
    "ADDR_RESOLVED",
    "ROUTE_QUERY",
    "ROUTE_RESOLVED",
    "CONNECT",
    "DISCONNECT",
    "ADDR_BOUND",
    "DEVICE_REMOVAL",
    "DESTROYING",
    "ADDRINFO_QUERY",
    "ADDRINFO_RESOLVED",
    "LISTENING",
    "REQUESTED",
    "ACCEPTING",
    "CONNECTING",
    "CLOSING",
    "CLOSED",
];

/// Returns the number of a state, whose name may be in any case.
pub fn state_number(name: &[u8]) -> Option<u32> {
    let is_named = |it: &&str| it.as_bytes().eq_ignore_ascii_case(name);
    STATES.iter().position(is_named).map(|it| it as u32)
}

/// The attributes within an [`Endpoint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Part {
    Ip4 = 1,
    Ip6,
    Lid,
    Port,
    Service,
    PrefixLen,
    Via,
}

impl From<Part> for u16 {
    fn from(part: Part) -> Self {
        part as Self
    }
}

/// How an attribute is read and shown.
#[derive(Clone, Copy)]
#[expect(missing_docs)]
pub enum Form {
    Number,
    Signed,
    Hex,
    /// An index into these names.
    Named(&'static [&'static str]),
    Text,
    Flag,
    Endpoint,
}

macro_rules! attributes {
    ($($attr:ident $name:ident: $form:expr,)*) => {
        /// The attributes of a message.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(missing_docs)]
        pub enum Attr {
            Unspecified,
            $($attr,)*
        }

        /// The name and the form of each [`Attr`], from number 1 on.
        pub const ATTRIBUTES: &[(&str, Form)] = {
            use Form::*;
            &[$((stringify!($name), $form),)*]
        };
    };
}

attributes! {
    Netns netns: Number,
    Module module: Text,
    Process process: Text,
    Uid uid: Number,
    Pid pid: Number,
    Local local: Endpoint,
    Remote remote: Endpoint,
    AgeMs age_ms: Number,
    Layer layer: Named(&LAYERS),
    Id id: Number,
    Cookie cookie: Number,
    State state: Named(&STATES),
    CmState cm_state: Named(&STATES),
    LapState lap_state: Text,
    Device device: Text,
    Port port: Number,
    Backlog backlog: Number,
    Service service: Hex,
    Qpn qpn: Number,
    RemoteQpn remote_qpn: Number,
    InitiatorDepth initiator_depth: Number,
    ResponderResources responder_resources: Number,
    Resends resends: Number,
    Path path: Endpoint,
    AlternatePath alternate_path: Endpoint,
    SilentMs silent_ms: Number,
    Peer peer: Endpoint,
    RoundTripMs round_trip_ms: Number,
    TimeoutMs timeout_ms: Number,
    Window window: Number,
    InFlight in_flight: Number,
    Waiting waiting: Number,
    Count count: Number,
    Cause cause: Text,
    Kind kind: Text,
    Event event: Text,
    Status status: Signed,
    Transport transport: Named(&TRANSPORTS),
    Active active: Flag,
    Qp1Failed qp1_failed: Flag,
    Mtu mtu: Number,
    Link link: Text,
    LinkUp link_up: Flag,
    LinkCarrier link_carrier: Flag,
    LinkIpv4 link_ipv4: Flag,
    LinkMtu link_mtu: Number,
    Gids gids: Number,
    Connects connects: Number,
    Accepts accepts: Number,
    ConnectUs connect_us: Number,
    Unkept unkept: Number,
    LimitUs limit_us: Number,
    Either either: Endpoint,
    EitherPort either_port: Number,
    States states: Number,
    Ifindex ifindex: Number,
    Owner owner: Text,
    Brief brief: Flag,
}

impl From<Attr> for u16 {
    fn from(attr: Attr) -> Self {
        attr as Self
    }
}

/// Reads an attribute that is an unsigned number.
pub fn number(bytes: &[u8]) -> Option<u64> {
    match *bytes {
        [a, b] => Some(u16::from_ne_bytes([a, b]).into()),
        [a, b, c, d] => Some(u32::from_ne_bytes([a, b, c, d]).into()),
        _ => bytes.try_into().map(u64::from_ne_bytes).ok(),
    }
}
