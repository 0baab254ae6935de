// SPDX-License-Identifier: GPL-2.0

//! Socket addresses, as a `struct sockaddr_storage` holds them.

use core::net::{
    IpAddr,
    SocketAddr,
    SocketAddrV6, //
};

/// The bytes of a `struct sockaddr_storage`.
pub type Storage = [u8; 128];

const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

/// What tells two ends of a TCP connection apart for the port mapper, which knows of no scopes.
pub type Endpoint = (IpAddr, u16);

/// Returns the host and the port.
pub fn endpoint(address: SocketAddr) -> Endpoint {
    (address.ip(), address.port())
}

/// Reads an address, unless it is of neither IP family.
pub fn parse(storage: &Storage) -> Option<SocketAddr> {
    let (family, rest) = storage.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let (word, rest) = rest.split_first_chunk::<4>()?;
    let (host, rest) = rest.split_first_chunk::<16>()?;
    let port = u16::from_be_bytes(*port);
    match u16::from_ne_bytes(*family) {
        AF_INET => Some((*word, port).into()),
        AF_INET6 => {
            let flow = u32::from_be_bytes(*word);
            let scope = u32::from_ne_bytes(*rest.first_chunk()?);
            Some(SocketAddrV6::new((*host).into(), port, flow, scope).into())
        }
        _ => None,
    }
}

/// Writes an address.
pub fn emit(address: SocketAddr) -> Storage {
    let mut storage = [0; size_of::<Storage>()];
    storage[2..4].copy_from_slice(&address.port().to_be_bytes());
    match address {
        SocketAddr::V4(address) => {
            storage[..2].copy_from_slice(&AF_INET.to_ne_bytes());
            storage[4..8].copy_from_slice(&address.ip().octets());
        }
        SocketAddr::V6(address) => {
            storage[..2].copy_from_slice(&AF_INET6.to_ne_bytes());
            storage[4..8].copy_from_slice(&address.flowinfo().to_be_bytes());
            storage[8..24].copy_from_slice(&address.ip().octets());
            storage[24..28].copy_from_slice(&address.scope_id().to_ne_bytes());
        }
    }
    storage
}

/// Gives a wildcard `address` the host of `actual`. Any other is returned as it is.
pub fn narrow(mut address: SocketAddr, actual: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(actual.ip());
    }
    address
}
