// SPDX-License-Identifier: GPL-2.0

//! The identifiers and codes that messages carry.

use super::field::{
    field_via,
    Field, //
};
use crate::time::TimeCode;
use core::{
    cmp::Ordering,
    ffi::CStr, //
};

macro_rules! newtypes {
    ($($(#[$doc:meta])* $name:ident($raw:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $raw);

        field_via!($name, $raw, Self, |value| value.0);
    )*};
}

newtypes! {
    /// One end's name for a connection.
    CommId(u32);
    /// A transaction id.
    Tid(u64);
    /// What a listener listens on.
    ServiceId(u64);
    /// An adapter's unique id.
    Guid(u64);
    /// Which message an MRA or a REJ is about.
    Subject(u8);
    /// Why a connection is rejected.
    RejectReason(u16);
    /// The outcome of a service id resolution.
    SidrStatus(u8);
    /// The answer to a proposed path.
    AprStatus(u8);
}

/// A port's global address; on RoCE v2, its IP address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Gid(pub [u8; 16]);

field_via!(Gid, [u8; 16], Self, |value| value.0);

/// The order of the bytes, without a call of `memcmp`.
impl Ord for Gid {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        u128::from_be_bytes(self.0).cmp(&u128::from_be_bytes(other.0))
    }
}

impl PartialOrd for Gid {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

macro_rules! newtypes_24 {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            /// Keeps the low 24 bits of `value`.
            pub const fn new(value: u32) -> Self {
                Self(value & 0xff_ffff)
            }

            /// Returns the number.
            pub const fn get(self) -> u32 {
                self.0
            }
        }

        field_via!($name, u32, Self::new, Self::get);
    )*};
}

newtypes_24! {
    /// A queue pair number.
    Qpn;
    /// A packet sequence number.
    Psn;
}

field_via!(TimeCode, u8, Self::new, Self::get);

/// Opaque bytes, padded with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes<const N: usize>(pub [u8; N]);

impl<const N: usize> Bytes<N> {
    /// Pads `data`, unless it is too long.
    pub fn padded(data: &[u8]) -> Option<Self> {
        let mut bytes = [0; N];
        bytes.get_mut(..data.len())?.copy_from_slice(data);
        Some(Self(bytes))
    }
}

impl<const N: usize> Default for Bytes<N> {
    fn default() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> Field for Bytes<N> {
    #[inline]
    fn read(mad: &super::Mad, at: usize, width: usize) -> Self {
        Self(Field::read(mad, at, width))
    }

    #[inline]
    fn write(&self, mad: &mut super::Mad, at: usize, width: usize) {
        self.0.write(mad, at, width)
    }
}

impl Subject {
    /// A REQ.
    pub const REQ: Self = Self(0);
    /// A REP.
    pub const REP: Self = Self(1);
    /// A LAP in an MRA; no message in particular in a REJ.
    pub const OTHER: Self = Self(2);
}

impl SidrStatus {
    /// The service is there.
    pub const SUCCESS: Self = Self(0);
    /// Nothing listens on the service id.
    pub const UNSUPPORTED: Self = Self(1);
    /// The service refuses.
    pub const REJECT: Self = Self(2);
    /// The request's class version is not spoken.
    pub const UNSUPPORTED_VERSION: Self = Self(5);
}

impl AprStatus {
    /// The path is loaded.
    pub const SUCCESS: Self = Self(0);
    /// There is no such connection.
    pub const INVALID_COMM_ID: Self = Self(1);
    /// The receiver cannot migrate.
    pub const UNSUPPORTED: Self = Self(2);
    /// The receiver refuses.
    pub const REJECT: Self = Self(3);
    /// The path is the one in use.
    pub const IS_CURRENT: Self = Self(5);
    /// The connection has another QP.
    pub const INVALID_QPN: Self = Self(6);
    /// A LID is no unicast LID, or not that of the port.
    pub const INVALID_LID: Self = Self(7);
    /// No port of the QP's device has the GID in the connection's partition.
    pub const INVALID_GID: Self = Self(8);
}

macro_rules! reject_reasons {
    ($($code:literal $name:ident $text:literal)*) => {
        impl RejectReason {
            $(
                #[doc = concat!("Reason ", $code, ".")]
                pub const $name: Self = Self($code);
            )*

            /// Returns the reason in words. Log scrapers match these, so they are ABI.
            pub fn text(self) -> Option<&'static CStr> {
                match self {
                    $(Self::$name => Some($text),)*
                    _ => None,
                }
            }
        }
    };
}

reject_reasons! {
    1 NO_QP c"no QP"
    2 NO_EEC c"no EEC"
    3 NO_RESOURCES c"no resources"
    4 TIMEOUT c"timeout"
    5 UNSUPPORTED c"unsupported"
    6 INVALID_COMM_ID c"invalid comm ID"
    7 INVALID_COMM_INSTANCE c"invalid comm instance"
    8 INVALID_SERVICE_ID c"invalid service ID"
    9 INVALID_TRANSPORT_TYPE c"invalid transport type"
    10 STALE_CONN c"stale conn"
    11 RDC_NOT_EXIST c"RDC not exist"
    12 INVALID_GID c"invalid GID"
    13 INVALID_LID c"invalid LID"
    14 INVALID_SL c"invalid SL"
    15 INVALID_TRAFFIC_CLASS c"invalid traffic class"
    16 INVALID_HOP_LIMIT c"invalid hop limit"
    17 INVALID_PACKET_RATE c"invalid packet rate"
    18 INVALID_ALT_GID c"invalid alt GID"
    19 INVALID_ALT_LID c"invalid alt LID"
    20 INVALID_ALT_SL c"invalid alt SL"
    21 INVALID_ALT_TRAFFIC_CLASS c"invalid alt traffic class"
    22 INVALID_ALT_HOP_LIMIT c"invalid alt hop limit"
    23 INVALID_ALT_PACKET_RATE c"invalid alt packet rate"
    24 PORT_CM_REDIRECT c"port CM redirect"
    25 PORT_REDIRECT c"port redirect"
    26 INVALID_MTU c"invalid MTU"
    27 INSUFFICIENT_RESP_RESOURCES c"insufficient resp resources"
    28 CONSUMER_DEFINED c"consumer defined"
    29 INVALID_RNR_RETRY c"invalid RNR retry"
    30 DUPLICATE_LOCAL_COMM_ID c"duplicate local comm ID"
    31 INVALID_CLASS_VERSION c"invalid class version"
    32 INVALID_FLOW_LABEL c"invalid flow label"
    33 INVALID_ALT_FLOW_LABEL c"invalid alt flow label"
    35 VENDOR_OPTION_NOT_SUPPORTED c"vendor option is not supported"
}
