// SPDX-License-Identifier: GPL-2.0

//! What a consumer is told.

use crate::abi::Cookie;
use kernel::prelude::*;
use rdma::{
    ah::AhAttr,
    rdma_cm::{
        ConnParam,
        EventType, //
    },
};

/// Where to send datagrams.
pub(crate) struct Destination {
    pub(crate) way: AhAttr,
    pub(crate) qpn: u32,
    pub(crate) qkey: u32,
}

pub(crate) enum Detail<'a> {
    None,
    Connection(ConnParam<'a>),
    /// With the private data.
    Datagram(&'a [u8], Option<&'a Destination>),
    /// With what the consumer gave when it joined.
    Group(Cookie, Option<&'a Destination>),
}

pub(crate) struct Event<'a> {
    pub(crate) kind: EventType,
    /// Zero, a negative errno, or the peer's positive reason.
    pub(crate) status: c_int,
    pub(crate) detail: Detail<'a>,
}

impl<'a> Event<'a> {
    pub(crate) fn new(kind: EventType, status: c_int, detail: Detail<'a>) -> Self {
        Self {
            kind,
            status,
            detail,
        }
    }

    pub(crate) fn plain(kind: EventType) -> Self {
        Self::new(kind, 0, Detail::None)
    }

    pub(crate) fn failure(kind: EventType, error: Error) -> Self {
        Self::new(kind, error.to_errno(), Detail::None)
    }
}
