// SPDX-License-Identifier: GPL-2.0

//! The netlink protocol of `iwpmd`.
//!
//! An iWARP adapter has a TCP stack of its own, but shares the host's addresses. The daemon keeps
//! the two apart: it takes a port from the host for the adapter to use in place of the one that the
//! consumer named, and tells its peers on other hosts.
//!
//! C header: `include/uapi/rdma/rdma_netlink.h`

mod notice;
mod question;
mod request;

pub use notice::{
    Malformed,
    Notice,
    Pair,
    Reply, //
};
pub use question::{
    Answer,
    Question, //
};
pub use request::{
    Record,
    Request,
    Stamp, //
};

const HEADER_SIZE: usize = 16;
const ATTRIBUTE_HEADER_SIZE: usize = 4;

/// The bits of a message's type that say which part of the RDMA core it is for.
const CLIENT: u16 = 2 << 10;

const REGISTER: u16 = CLIENT;
const ADD: u16 = CLIENT | 1;
const QUERY: u16 = CLIENT | 2;
const REMOVE: u16 = CLIENT | 3;
const REMOTE_INFO: u16 = CLIENT | 4;
const ERROR: u16 = CLIENT | 5;
const MAPPINGS: u16 = CLIENT | 6;
const MAPPING_COUNT: u16 = CLIENT | 7;
const HELLO: u16 = CLIENT | 8;

/// What the daemon calls itself.
const DAEMON_NAME: Name<32> = Name::literal(b"iWarpPortMapperUser");

/// A string that is padded with at least one NUL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name<const SIZE: usize>([u8; SIZE]);

impl<const SIZE: usize> Name<SIZE> {
    /// Takes what comes before the first NUL, if there is one and that fits.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let length = bytes.iter().take(SIZE).position(|&byte| byte == 0)?;
        Some(Self::literal(bytes.get(..length)?))
    }

    const fn literal(text: &[u8]) -> Self {
        let mut padded = [0; SIZE];
        let mut index = 0;
        while index < text.len() {
            padded[index] = text[index];
            index += 1;
        }
        Self(padded)
    }
}

/// A version of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// The oldest in use.
    V3 = 3,
    /// Can announce a port without mapping it.
    V4 = 4,
}

/// A running daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Daemon {
    /// The address of its netlink socket.
    pub port: u32,
    /// The newest version that both sides speak.
    pub version: Version,
}

/// What is known of the daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// Nothing; it has to be asked for.
    Unknown,
    /// Nobody heard us ask. One that starts will say so.
    Absent,
    /// It has started, but serves only those who register.
    Started(Daemon),
    /// It serves us.
    Serving(Daemon),
}

impl Presence {
    /// Returns the daemon, if there is one.
    pub fn daemon(self) -> Option<Daemon> {
        match self {
            Self::Unknown | Self::Absent => None,
            Self::Started(daemon) | Self::Serving(daemon) => Some(daemon),
        }
    }
}
