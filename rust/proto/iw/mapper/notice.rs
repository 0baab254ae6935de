// SPDX-License-Identifier: GPL-2.0

//! Messages from the daemon. Attributes are numbered from 1, in the order in which they are read.

use super::*;
use crate::iw::address;
use core::net::SocketAddr;

/// The bits of an attribute's type that are not flags.
const ATTRIBUTE_TYPE: u16 = 0x3fff;

/// The message is cut short, lacks an attribute, or has one that makes no sense.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

/// An address as the consumer knows it, and as it is on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair {
    /// What the consumer knows.
    pub named: SocketAddr,
    /// What the provider uses.
    pub mapped: SocketAddr,
}

impl Pair {
    pub(super) fn is_of_one_family(&self) -> bool {
        self.named.is_ipv4() == self.mapped.is_ipv4()
    }
}

/// The daemon's reply to a [`Question`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// It will serve us.
    Registered {
        /// The device that we named.
        device: Name<32>,
        /// `None` if it is not a daemon that we can talk to.
        version: Option<Version>,
    },
    /// A listener's address is mapped.
    Added(Pair),
    /// Both ends of a connection are mapped.
    Queried {
        /// Our end.
        local: Pair,
        /// The peer's end.
        remote: Pair,
    },
    /// It could not do what was asked.
    Failed,
}

/// A message from the daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// It has started, and asks which version to speak.
    Hello(Version),
    /// It has started, and asks which mappings are in use.
    WantsMappings(Version),
    /// It has counted the mappings that we sent.
    Counted {
        /// How many we said there were.
        sent: u32,
        /// How many it took over.
        taken: u32,
    },
    /// A peer has looked up one of our listeners, and is about to connect.
    Caller {
        /// The listener.
        local: Pair,
        /// The peer.
        remote: Pair,
    },
    /// It replies to the request with this sequence number.
    Reply(u32, Reply),
}

impl Notice {
    /// Reads one netlink message, header included. Also returns its sequence number.
    pub fn parse(message: &[u8]) -> Result<(Self, u32), Malformed> {
        let read = || {
            let (length, rest) = message.split_first_chunk()?;
            let (kind, rest) = rest.split_first_chunk()?;
            let (_flags, rest) = rest.split_first_chunk::<2>()?;
            let sequence = u32::from_ne_bytes(*rest.first_chunk()?);
            let length = usize::try_from(u32::from_ne_bytes(*length)).ok()?;
            let attributes = Attributes {
                bytes: message.get(HEADER_SIZE..length)?,
                last: 0,
            };
            Some((attributes.notice(u16::from_ne_bytes(*kind))?, sequence))
        };
        read().ok_or(Malformed)
    }
}

struct Attributes<'a> {
    bytes: &'a [u8],
    last: u16,
}

impl<'a> Attributes<'a> {
    fn notice(mut self, kind: u16) -> Option<Notice> {
        Some(match kind {
            HELLO => Notice::Hello(self.version()??),
            MAPPINGS => Notice::WantsMappings(self.identity()??),
            MAPPING_COUNT => {
                let (_sequence, sent, taken) = (self.u32()?, self.u32()?, self.u32()?);
                Notice::Counted { sent, taken }
            }
            REMOTE_INFO => {
                let (_sequence, (local, remote), _error) = (self.u32()?, self.ends()?, self.u16()?);
                let sound = local.is_of_one_family() && remote.is_of_one_family();
                sound.then_some(Notice::Caller { local, remote })?
            }
            _ => Notice::Reply(self.u32()?, self.reply(kind)?),
        })
    }

    fn reply(&mut self, kind: u16) -> Option<Reply> {
        let reply = match kind {
            REGISTER => Reply::Registered {
                device: self.name()?,
                version: self.identity()?,
            },
            ADD => Reply::Added(Pair {
                named: self.address()?,
                mapped: self.address()?,
            }),
            QUERY => {
                let (local, remote) = self.ends()?;
                Reply::Queried { local, remote }
            }
            ERROR => Reply::Failed,
            _ => return None,
        };
        let error = self.u16()?;
        Some(if error == 0 { reply } else { Reply::Failed })
    }

    /// Finds the attribute with the next number. As everywhere in netlink, they come in any order,
    /// the last of a kind counts, and unknown ones are passed over.
    fn next(&mut self) -> Option<&'a [u8]> {
        self.last += 1;
        let (mut rest, mut found) = (self.bytes, None);
        while let Some(&[a, b, c, d]) = rest.first_chunk() {
            let length = usize::from(u16::from_ne_bytes([a, b]));
            let Some(value) = rest.get(ATTRIBUTE_HEADER_SIZE..length) else {
                break;
            };
            if u16::from_ne_bytes([c, d]) & ATTRIBUTE_TYPE == self.last {
                found = Some(value);
            }
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
        found
    }

    fn u16(&mut self) -> Option<u16> {
        Some(u16::from_ne_bytes(*self.next()?.first_chunk()?))
    }

    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_ne_bytes(*self.next()?.first_chunk()?))
    }

    fn name(&mut self) -> Option<Name<32>> {
        Name::new(self.next()?)
    }

    fn address(&mut self) -> Option<SocketAddr> {
        address::parse(self.next()?.first_chunk()?)
    }

    /// The inner value is `None` if the daemon is too old.
    fn version(&mut self) -> Option<Option<Version>> {
        Some(match self.u16()? {
            0..3 => None,
            3 => Some(Version::V3),
            4.. => Some(Version::V4),
        })
    }

    /// The inner value is `None` if the daemon is too old, or is some other program.
    fn identity(&mut self) -> Option<Option<Version>> {
        let (name, version) = (self.name()?, self.version()?);
        Some(version.filter(|_| name == DAEMON_NAME))
    }

    fn ends(&mut self) -> Option<(Pair, Pair)> {
        let (local, remote) = (self.address()?, self.address()?);
        let mut pair = |named| self.address().map(|mapped| Pair { named, mapped });
        Some((pair(local)?, pair(remote)?))
    }
}
