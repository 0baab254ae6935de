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
        let kind = match question {
            Question::Register { .. } => REGISTER,
            Question::Map { remote: None, .. } => ADD,
            Question::Map { .. } => QUERY,
        };
        let mut request = Self::new(kind, NLM_F_REQUEST, stamp.sequence);
        request.word(stamp.echo);
        match question {
            Question::Register { device, interface } => {
                request
                    .attribute(&interface.0)
                    .attribute(&device.0)
                    .attribute(&DAEMON_NAME.0);
            }
            Question::Map {
                local,
                remote,
                keep_port,
            } => {
                request.address(*local);
                if let Some(remote) = remote {
                    request.address(*remote);
                }
                request.flags(*keep_port, version);
            }
        }
        request
    }

    /// Gives up the mapping of `local`.
    pub fn remove(local: SocketAddr, stamp: Stamp) -> Self {
        let mut request = Self::new(REMOVE, NLM_F_REQUEST, stamp.sequence);
        request.word(stamp.echo).address(local);
        request
    }

    /// Answers [`Notice::Hello`].
    pub fn hello(version: Version, stamp: Stamp) -> Self {
        let mut request = Self::new(HELLO, NLM_F_REQUEST, stamp.sequence);
        request.attribute(&(version as u16).to_ne_bytes());
        request
    }

    /// Gives `append` the messages of one datagram that answers [`Notice::WantsMappings`], taking
    /// as many of `records` as fit.
    pub fn batch<E>(
        records: &mut impl Iterator<Item = Record>,
        version: Version,
        mut append: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        for record in records.take(RECORDS_PER_BATCH) {
            let mut request = Self::new(MAPPINGS, NLM_F_MULTI, 0);
            request
                .address(record.local.named)
                .address(record.local.mapped)
                .flags(record.keep_port, version);
            append(request.as_bytes())?;
        }
        append(Self::new(NLMSG_DONE, NLM_F_MULTI, 0).as_bytes())
    }

    /// Says how many records all batches held.
    pub fn count(records: u32, stamp: Stamp) -> Self {
        let mut request = Self::new(MAPPING_COUNT, NLM_F_REQUEST, stamp.sequence);
        request.word(0).word(records);
        request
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
        request.grow(HEADER_SIZE);
        request
    }

    fn grow(&mut self, by: usize) -> &mut Self {
        self.length += by.next_multiple_of(4);
        self.bytes[..4].copy_from_slice(&(self.length as u32).to_ne_bytes());
        self
    }

    fn attribute(&mut self, value: &[u8]) -> &mut Self {
        self.attributes += 1;
        let length = ATTRIBUTE_HEADER_SIZE + value.len();
        let room = &mut self.bytes[self.length..][..length];
        room[..2].copy_from_slice(&(length as u16).to_ne_bytes());
        room[2..4].copy_from_slice(&self.attributes.to_ne_bytes());
        room[4..].copy_from_slice(value);
        self.grow(length)
    }

    fn word(&mut self, value: u32) -> &mut Self {
        self.attribute(&value.to_ne_bytes())
    }

    fn address(&mut self, value: SocketAddr) -> &mut Self {
        self.attribute(&address::emit(value))
    }

    fn flags(&mut self, keep_port: bool, version: Version) -> &mut Self {
        match version {
            Version::V3 => self,
            Version::V4 => self.word(keep_port.into()),
        }
    }
}
