// SPDX-License-Identifier: GPL-2.0

//! The peers that have looked up one of our listeners, and have yet to connect. Context: any.

use core::net::SocketAddr;
use kernel::prelude::*;
use rdma::{
    os::aging::Aging,
    proto::{
        iw::address::{
            endpoint,
            Endpoint, //
        },
        time::{
            Instant,
            Millis, //
        },
    },
};

/// Any host can make the daemon report a caller, and need never connect. So the oldest give way.
const MAX_CALLERS: usize = 4096;

/// By the listener and the peer, both as they are on the wire. None expires by time.
pub(super) struct Callers(Aging<(Endpoint, Endpoint), SocketAddr>);

impl Callers {
    pub(super) fn new() -> Self {
        Self(Aging::new(MAX_CALLERS, Millis(0)))
    }

    /// Notes that whoever comes to `listener` from `peer` calls itself `named`.
    pub(super) fn add(
        &mut self,
        listener: SocketAddr,
        peer: SocketAddr,
        named: SocketAddr,
    ) -> Result {
        let key = (endpoint(listener), endpoint(peer));
        self.0.insert(key, Instant(0), named)
    }

    /// Returns what the peer calls itself, and forgets it.
    pub(super) fn take(&mut self, listener: SocketAddr, peer: SocketAddr) -> Option<SocketAddr> {
        self.0.remove(&(endpoint(listener), endpoint(peer)))
    }
}
