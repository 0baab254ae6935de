// SPDX-License-Identifier: GPL-2.0

//! The datagrams of the InfiniBand connection protocol. Byte order ends here.

mod encapsulation;
mod field;
mod messages;
mod values;

pub use encapsulation::*;
pub use messages::*;
pub use values::*;

use field::{
    layout,
    Field, //
};

/// The size of a management datagram (MAD).
pub const MAD_SIZE: usize = 256;

/// A management datagram, as on the wire.
pub type Mad = [u8; MAD_SIZE];

/// The management class of connection messages.
pub const CLASS: u8 = 0x07;

/// The one version of the class that is spoken.
pub const CLASS_VERSION: u8 = 2;

/// The method of every connection message.
pub const METHOD_SEND: u8 = 0x03;

const BASE_VERSION: u8 = 1;

/// The bit at which a message starts, behind the header.
const BODY: usize = 24 * 8;

layout! {
    /// The header common to all management datagrams.
    Header {
        /// Version of the datagram format.
        base_version: u8 = 0[0]:8,
        /// Management class.
        class: u8 = 1[0]:8,
        /// Version of the class.
        class_version: u8 = 2[0]:8,
        /// Method.
        method: u8 = 3[0]:8,
        /// Unused by the connection protocol; see [`Packet::mark`].
        class_specific: u16 = 6[0]:16,
        /// Transaction id.
        tid: Tid = 8[0]:64,
        /// Which message follows.
        attribute: u16 = 16[0]:16,
        /// Attribute modifier.
        modifier: u32 = 20[0]:32,
    }
}

impl Header {
    /// Reads the header of any datagram.
    #[inline]
    pub fn parse(mad: &Mad) -> Self {
        Self::read(mad, 0, 0)
    }

    /// Returns the kind of message that follows, if it is a known one.
    #[inline]
    pub fn kind(&self) -> Option<Kind> {
        Kind::from_attribute(self.attribute)
    }
}

/// Why a datagram cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParseError {
    /// Its base or class version is not ours.
    Version,
    /// It is not a connection message.
    Attribute,
    /// A field holds a value that has no meaning.
    Malformed,
}

/// A message with its header, but without its private data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet {
    /// Transaction id: an answer repeats that of its request.
    pub tid: Tid,
    /// The vendor's ECE options in a REQ, REP or SIDR_REP; otherwise zero.
    pub modifier: u32,
    /// In a REQ or REP, how our stacks know each other; otherwise zero.
    pub mark: u16,
    /// The message.
    pub message: Message,
}

impl Packet {
    /// Creates a packet with no attribute modifier.
    #[inline(always)]
    pub fn new(tid: Tid, message: impl Into<Message>) -> Self {
        Self {
            tid,
            modifier: 0,
            mark: 0,
            message: message.into(),
        }
    }

    /// Decodes and checks a datagram.
    pub fn parse(mad: &Mad) -> Result<Self, ParseError> {
        let header = Header::parse(mad);
        if header.base_version != BASE_VERSION || header.class_version != CLASS_VERSION {
            return Err(ParseError::Version);
        }
        if header.class != CLASS || header.method != METHOD_SEND {
            return Err(ParseError::Attribute);
        }
        let kind = header.kind().ok_or(ParseError::Attribute)?;
        if !Message::read(kind, mad).is_well_formed() {
            return Err(ParseError::Malformed);
        }
        // Read anew, since a message that has been looked at would be copied into the result.
        Ok(Self {
            tid: header.tid,
            modifier: header.modifier,
            mark: header.class_specific,
            message: Message::read(kind, mad),
        })
    }

    /// Encodes the packet, with no private data.
    pub fn emit(&self) -> Mad {
        let mut mad = [0; MAD_SIZE];
        self.write_any(&[], &mut mad);
        mad
    }

    /// As [`Packet::write`], for a packet whose kind the caller does not know.
    #[inline(never)]
    pub fn write_any(&self, private_data: &[u8], mad: &mut Mad) {
        self.write(private_data, mad)
    }

    /// Encodes the packet into zeros. A value or `private_data` that does not fit is cut short.
    ///
    /// Inlined where the packet is made, each field goes straight to its place.
    #[inline(always)]
    pub fn write(&self, private_data: &[u8], mad: &mut Mad) {
        let kind = self.message.kind();
        let header = Header {
            base_version: BASE_VERSION,
            class: CLASS,
            class_version: CLASS_VERSION,
            method: METHOD_SEND,
            class_specific: self.mark,
            tid: self.tid,
            attribute: kind.attribute(),
            modifier: self.modifier,
        };
        header.write(mad, 0, 0);
        self.message.write(mad);
        let room = &mut mad[kind.private_data()];
        if let len @ 1.. = private_data.len().min(room.len()) {
            room[..len].copy_from_slice(&private_data[..len]);
        }
    }
}
