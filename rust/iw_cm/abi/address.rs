// SPDX-License-Identifier: GPL-2.0

//! `struct sockaddr_storage`. Context: any.

use crate::order::NO_HOST;
use core::{
    mem::transmute,
    net::{
        IpAddr,
        SocketAddr, //
    }, //
};
use kernel::fmt;
use rdma::{
    bindings::__kernel_sockaddr_storage as sockaddr_storage,
    diagnosis::Endpoint,
    proto::{
        cma,
        iw::address::{
            self,
            Storage, //
        }, //
    }, //
};

/// An address of any family, which is passed on byte for byte.
#[derive(Clone, Copy)]
pub(crate) struct Address(Storage);

impl Address {
    pub(super) fn from_raw(raw: sockaddr_storage) -> Self {
        // SAFETY: The structure is plain bytes, without padding.
        Self(unsafe { transmute::<sockaddr_storage, Storage>(raw) })
    }

    pub(super) fn to_raw(self) -> sockaddr_storage {
        // SAFETY: Any bytes make a valid structure.
        unsafe { transmute::<Storage, sockaddr_storage>(self.0) }
    }

    /// Returns the IP address and port, if that is what it is.
    pub(crate) fn parse(&self) -> Option<SocketAddr> {
        address::parse(&self.0)
    }

    /// Returns the host, in the one form that it has for sockets of either family.
    pub(crate) fn host(&self) -> IpAddr {
        self.parse().map_or(NO_HOST, |it| it.ip().to_canonical())
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self(address::emit(address))
    }
}

impl From<Address> for Endpoint {
    fn from(address: Address) -> Self {
        let known = address.parse().map(cma::Address::from);
        known.map(Self::from).unwrap_or_default()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parse() {
            Some(address) => core::fmt::Display::fmt(&address, f),
            None => f.write_str("an unknown address"),
        }
    }
}
