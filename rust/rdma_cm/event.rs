// SPDX-License-Identifier: GPL-2.0

//! What a consumer is told.

use crate::abi::Cookie;
use kernel::prelude::*;
use rdma::{
    ah::AhAttr,
    proto::{
        cma::Depths,
        ib::Ece, //
    },
};

/// What one end says of itself in a request or a reply.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms<'a> {
    pub(crate) private_data: &'a [u8],
    pub(crate) depths: Depths,
    pub(crate) flow_control: u8,
    pub(crate) retry_count: u8,
    pub(crate) rnr_retry_count: u8,
    pub(crate) srq: u8,
    pub(crate) qpn: u32,
    pub(crate) qkey: u32,
    pub(crate) ece: Ece,
}

/// Where to send datagrams.
pub(crate) struct Destination {
    pub(crate) way: AhAttr,
    pub(crate) qpn: u32,
    pub(crate) qkey: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    AddrResolved,
    AddrError,
    RouteResolved,
    RouteError,
    ConnectRequest,
    ConnectResponse,
    ConnectError,
    Unreachable,
    Rejected,
    Established,
    Disconnected,
    DeviceRemoval,
    MulticastJoin,
    MulticastError,
    AddrChange,
    TimewaitExit,
    AddrInfoResolved,
    AddrInfoError,
    AltPathLoaded,
    AltPathError,
}

pub(crate) enum Detail<'a> {
    None,
    Connection(Terms<'a>),
    /// With the private data.
    Datagram(&'a [u8], Option<Destination>),
    /// With what the consumer gave when it joined.
    Group(Cookie, Option<Destination>),
}

pub(crate) struct Event<'a> {
    pub(crate) kind: Kind,
    /// Zero, a negative errno, or the peer's positive reason.
    pub(crate) status: c_int,
    pub(crate) detail: Detail<'a>,
}

impl<'a> Event<'a> {
    pub(crate) fn new(kind: Kind, status: c_int, detail: Detail<'a>) -> Self {
        Self {
            kind,
            status,
            detail,
        }
    }

    pub(crate) fn plain(kind: Kind) -> Self {
        Self::new(kind, 0, Detail::None)
    }

    pub(crate) fn failure(kind: Kind, error: Error) -> Self {
        Self::new(kind, error.to_errno(), Detail::None)
    }
}
