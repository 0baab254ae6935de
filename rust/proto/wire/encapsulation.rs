// SPDX-License-Identifier: GPL-2.0

//! What the header before a received datagram says: its addresses, and whether all of it came.

use super::{
    Gid,
    MAD_SIZE, //
};
use core::net::Ipv4Addr;

/// The room for a global header, which comes before each datagram in a receive buffer.
pub const GRH_SIZE: usize = 40;

/// The base and datagram transport headers, and the checksum.
const TRANSPORT: usize = 12 + 8 + 4;
const UDP: usize = 8;
const IPV4: usize = 20;

/// What is in the room for the global header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encapsulation {
    /// A global route header, as on RoCE v1.
    Grh,
    /// An IPv4 header, in the second half.
    Ipv4,
    /// An IPv6 header.
    Ipv6,
}

impl Encapsulation {
    /// Returns the source and the destination in `header`.
    #[inline]
    pub fn addresses(self, header: &[u8; GRH_SIZE]) -> (Gid, Gid) {
        let gid = |at: usize| Gid(core::array::from_fn(|index| header[at + index]));
        let mapped = |at: usize| {
            let ip = Ipv4Addr::new(header[at], header[at + 1], header[at + 2], header[at + 3]);
            Gid(ip.to_ipv6_mapped().octets())
        };
        match self {
            Self::Ipv4 => (mapped(32), mapped(36)),
            Self::Grh | Self::Ipv6 => (gid(8), gid(24)),
        }
    }

    /// Returns the length that `header` gives to the datagram and its padding.
    fn payload(self, header: &[u8; GRH_SIZE]) -> Option<usize> {
        let field = |at: usize| usize::from(u16::from_be_bytes([header[at], header[at + 1]]));
        match self {
            Self::Grh => field(4).checked_sub(TRANSPORT),
            Self::Ipv4 => field(22).checked_sub(IPV4 + UDP + TRANSPORT),
            Self::Ipv6 => field(4).checked_sub(UDP + TRANSPORT),
        }
    }
}

/// Returns whether a datagram is short, given the length in its completion and, on RoCE, its
/// header.
///
/// That length should include the header's room, but qedr, for one, leaves it out. The header tells
/// which is meant. It is not trusted alone, since some adapters make it up.
#[inline]
pub fn is_truncated(length: usize, roce: Option<(Encapsulation, &[u8; GRH_SIZE])>) -> bool {
    if !(MAD_SIZE..GRH_SIZE + MAD_SIZE).contains(&length) {
        return length < MAD_SIZE;
    }
    let padded = (length - GRH_SIZE).next_multiple_of(4);
    roce.is_none_or(|(kind, header)| kind.payload(header) == Some(padded))
}
