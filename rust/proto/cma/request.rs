// SPDX-License-Identifier: GPL-2.0

//! The header that carries IP addresses in a request's private data, and whom a request is for.
//!
//! | Byte | Contents                                |
//! |------|-----------------------------------------|
//! | 0    | Version of the header, zero             |
//! | 1    | IP version, in the high half            |
//! | 2    | The sender's port                       |
//! | 4    | Its address; IPv4 takes the last 4 of 16 |
//! | 20   | The receiver's address, likewise        |

use super::{
    address::field,
    Address,
    Claim, //
};
use core::net::{
    Ipv4Addr,
    SocketAddrV4,
    SocketAddrV6, //
};

const HEADER_SIZE: usize = 36;
const VERSION: u8 = 0;

/// The two addresses of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ends {
    /// This end's.
    pub local: Address,
    /// The peer's.
    pub remote: Address,
}

impl Default for Ends {
    fn default() -> Self {
        Self {
            local: Address::NONE,
            remote: Address::NONE,
        }
    }
}

impl Ends {
    /// Returns whether a request from another host could truly have these addresses.
    pub fn are_plausible(&self) -> bool {
        let is_host =
            |ip: &Ipv4Addr| !(ip.is_unspecified() || ip.is_loopback() || ip.is_broadcast());
        match (&self.local, &self.remote) {
            (Address::V4(local), Address::V4(remote)) => {
                is_host(local.ip()) && is_host(remote.ip()) && !local.ip().is_multicast()
            }
            (Address::V6(_), Address::V6(_)) => true,
            _ => false,
        }
    }
}

/// The private data of a request that we send.
pub struct RequestData {
    bytes: [u8; u8::MAX as usize],
    len: usize,
}

impl RequestData {
    /// Puts the header in front of the consumer's `data`, unless the sum overflows a length byte.
    ///
    /// A native InfiniBand consumer writes its own header, but for the version.
    pub fn new(ends: &Ends, data: &[u8]) -> Option<Self> {
        let mut bytes = [0; u8::MAX as usize];
        let start = Self::header_size(&ends.local);
        let len = start.checked_add(data.len())?;
        bytes.get_mut(start..len)?.copy_from_slice(data);
        bytes[0] = VERSION;
        let (ip_version, from, to) = match (&ends.local, &ends.remote) {
            (Address::V4(from), Address::V4(to)) => (
                4,
                from.ip().to_ipv6_compatible(),
                to.ip().to_ipv6_compatible(),
            ),
            (Address::V6(from), Address::V6(to)) => (6, *from.ip(), *to.ip()),
            _ => return Some(Self { bytes, len }),
        };
        bytes[1] = ip_version << 4;
        bytes[2..4].copy_from_slice(&ends.local.port().to_be_bytes());
        bytes[4..20].copy_from_slice(&from.octets());
        bytes[20..HEADER_SIZE].copy_from_slice(&to.octets());
        Some(Self { bytes, len })
    }

    /// Returns how much of the private data an id bound to `local` does not see.
    pub fn header_size(local: &Address) -> usize {
        match local {
            Address::Ib(_) => 0,
            _ => HEADER_SIZE,
        }
    }

    /// Returns what to send.
    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or_default()
    }
}

/// Whom a received request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// An IP address.
    Ip(Ends),
    /// Whoever listens on a native InfiniBand address.
    Native,
}

impl Target {
    /// Reads the private data of a request for `port`, unless its version is unknown.
    pub fn parse(data: &[u8], port: u16) -> Option<Self> {
        let header: &[u8; HEADER_SIZE] = data.first_chunk()?;
        if header[0] != VERSION {
            return None;
        }
        let address = |at: usize, port| match header[1] >> 4 {
            4 => {
                let ip = field::<4>(header, at + 12).into();
                Some(Address::V4(SocketAddrV4::new(ip, port)))
            }
            6 => {
                let ip = field::<16>(header, at).into();
                Some(Address::V6(SocketAddrV6::new(ip, port, 0, 0)))
            }
            _ => None,
        };
        let remote_port = u16::from_be_bytes(field(header, 2));
        Some(match (address(20, port), address(4, remote_port)) {
            (Some(local), Some(remote)) => Self::Ip(Ends { local, remote }),
            _ => Self::Native,
        })
    }

    /// Returns whether a listener takes the request, which came in on the interface `ingress`.
    ///
    /// `interface` is the one that the listener is bound to, or zero.
    pub fn suits(&self, listener: &Claim, interface: i32, ingress: i32) -> bool {
        let is_native = matches!(listener.local, Address::Ib(_));
        let Self::Ip(Ends { local: wanted, .. }) = self else {
            return is_native;
        };
        let address_fits = if listener.local.is_wildcard() {
            !listener.family_only || listener.local.family() == wanted.family()
        } else {
            listener.local.ip() == wanted.ip()
        };
        // Only a link-local address can mean different things on two interfaces.
        let interface_fits = wanted.link_scope().is_none() || [0, ingress].contains(&interface);
        (is_native || address_fits) && interface_fits
    }
}
