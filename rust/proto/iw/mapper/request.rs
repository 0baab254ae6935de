// SPDX-License-Identifier: GPL-2.0

//! Messages to the daemon. Attributes are numbered from 1, in the order in which they are written.

use super::*;
use crate::iw::address::{
    self,
    Storage, //
};
use core::net::SocketAddr;

const NLMSG_DONE: u16 = 3;
const NLM_F_REQUEST: u16 = 1;
const NLM_F_MULTI: u16 = 2;

/// The longest message has two addresses and two words.
const CAPACITY: usize = HEADER_SIZE + 4 * ATTRIBUTE_HEADER_SIZE + 2 * (size_of::<Storage>() + 4);

/// The daemon reads 4,096 bytes at a time.
const RECORDS_PER_BATCH: usize = 12;

/// The numbers that each request carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// Its own.
    pub sequence: u32,
    /// That of the daemon's latest message.
    pub echo: u32,
}

/// A mapping that is in use, of which a daemon that starts must be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// Our end.
    pub local: Pair,
    /// As in [`Question::Map`].
    pub keep_port: bool,
}

/// One netlink message.
pub struct Request {
    bytes: [u8; CAPACITY],
    length: usize,
    attributes: u16,
}

impl Request {
    /// Asks a question.
    pub fn question(question: &Question, version: Version, stamp: Stamp) -> Self {
        let start = |kind| Self::new(kind, NLM_F_REQUEST, stamp.sequence).word(stamp.echo);
        match *question {
            Question::Register { device, interface } => start(REGISTER)
                .attribute(&interface.0)
                .attribute(&device.0)
                .attribute(&DAEMON_NAME.0),
            Question::Map {
                local,
                remote,
                keep_port,
            } => match remote {
                None => start(ADD).address(local),
                Some(remote) => start(QUERY).address(local).address(remote),
            }
            .flags(keep_port, version),
        }
    }

    /// Gives up the mapping of `local`.
    pub fn remove(local: SocketAddr, stamp: Stamp) -> Self {
        Self::new(REMOVE, NLM_F_REQUEST, stamp.sequence)
            .word(stamp.echo)
            .address(local)
    }

    /// Answers [`Notice::Hello`].
    pub fn hello(version: Version, stamp: Stamp) -> Self {
        Self::new(HELLO, NLM_F_REQUEST, stamp.sequence).attribute(&(version as u16).to_ne_bytes())
    }

    /// Returns the messages of one datagram that answers [`Notice::WantsMappings`], taking as many
    /// of `records` as fit.
    pub fn batch<'a>(
        records: &'a mut impl Iterator<Item = Record>,
        version: Version,
    ) -> impl Iterator<Item = Self> + 'a {
        let message = move |record: Record| {
            Self::new(MAPPINGS, NLM_F_MULTI, 0)
                .address(record.local.named)
                .address(record.local.mapped)
                .flags(record.keep_port, version)
        };
        let end = core::iter::once_with(|| Self::new(NLMSG_DONE, NLM_F_MULTI, 0));
        records.take(RECORDS_PER_BATCH).map(message).chain(end)
    }

    /// Says how many records all batches held.
    pub fn count(records: u32, stamp: Stamp) -> Self {
        Self::new(MAPPING_COUNT, NLM_F_REQUEST, stamp.sequence)
            .word(0)
            .word(records)
    }

    /// Returns the message.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    fn new(kind: u16, flags: u16, sequence: u32) -> Self {
        let mut request = Self {
            bytes: [0; CAPACITY],
            length: 0,
            attributes: 0,
        };
        request.bytes[4..6].copy_from_slice(&kind.to_ne_bytes());
        request.bytes[6..8].copy_from_slice(&flags.to_ne_bytes());
        request.bytes[8..12].copy_from_slice(&sequence.to_ne_bytes());
        request.grown(HEADER_SIZE)
    }

    fn grown(mut self, by: usize) -> Self {
        self.length += by.next_multiple_of(4);
        self.bytes[..4].copy_from_slice(&(self.length as u32).to_ne_bytes());
        self
    }

    fn attribute(mut self, value: &[u8]) -> Self {
        self.attributes += 1;
        let length = ATTRIBUTE_HEADER_SIZE + value.len();
        let room = &mut self.bytes[self.length..][..length];
        room[..2].copy_from_slice(&(length as u16).to_ne_bytes());
        room[2..4].copy_from_slice(&self.attributes.to_ne_bytes());
        room[4..].copy_from_slice(value);
        self.grown(length)
    }

    fn word(self, value: u32) -> Self {
        self.attribute(&value.to_ne_bytes())
    }

    fn address(self, value: SocketAddr) -> Self {
        self.attribute(&address::emit(value))
    }

    fn flags(self, keep_port: bool, version: Version) -> Self {
        match version {
            Version::V3 => self,
            Version::V4 => self.word(keep_port.into()),
        }
    }
}
