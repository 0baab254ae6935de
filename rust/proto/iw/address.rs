// SPDX-License-Identifier: GPL-2.0

//! Socket addresses, as a `struct sockaddr_storage` holds them.

use crate::cma::Address;
use core::net::{
    IpAddr,
    SocketAddr, //
};

/// The bytes of a `struct sockaddr_storage`.
pub type Storage = [u8; 128];

/// What tells two ends of a TCP connection apart for the port mapper, which knows of no scopes.
pub type Endpoint = (IpAddr, u16);

/// Returns the host and the port.
pub fn endpoint(address: SocketAddr) -> Endpoint {
    (address.ip(), address.port())
}

/// Reads an address, unless it is of neither IP family.
pub fn parse(storage: &Storage) -> Option<SocketAddr> {
    match Address::decode(storage.first_chunk()?) {
        Address::V4(address) => Some(address.into()),
        Address::V6(address) => Some(address.into()),
        Address::Ib(_) | Address::Other(_) => None,
    }
}

/// Writes an address.
pub fn emit(address: SocketAddr) -> Storage {
    let mut storage = [0; size_of::<Storage>()];
    storage[..Address::SIZE].copy_from_slice(&Address::from(address).encode());
    storage
}

/// Gives a wildcard `address` the host of `actual`. Any other is returned as it is.
pub fn narrow(mut address: SocketAddr, actual: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(actual.ip());
    }
    address
}
