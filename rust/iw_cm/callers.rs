// SPDX-License-Identifier: GPL-2.0

//! The peers that have looked up one of our listeners, and have yet to connect. Context: any.

use core::net::SocketAddr;
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
};
use rdma::{
    os::fifo::{
        self,
        Fifo,
        Ticket, //
    },
    proto::iw::address::{
        endpoint,
        Endpoint, //
    },
};

/// Any host can make the daemon report a caller, and need never connect. So the oldest give way.
const MAX_CALLERS: usize = 4096;

/// The listener and the peer, both as they are on the wire.
type Key = (Endpoint, Endpoint);

/// The memory for one caller.
pub(crate) struct Room(
    RBTreeNodeReservation<Key, (SocketAddr, Ticket)>,
    fifo::Room<Key>,
);

impl Room {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Self> {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        Ok(Self(node, fifo::Room::new(GFP_KERNEL)?))
    }
}

#[derive(Default)]
pub(crate) struct Callers {
    named: RBTree<Key, (SocketAddr, Ticket)>,
    by_age: Fifo<Key>,
}

impl Callers {
    /// Notes that whoever comes to `listener` from `peer` calls itself `named`.
    pub(crate) fn add(
        &mut self,
        room: Room,
        listener: SocketAddr,
        peer: SocketAddr,
        named: SocketAddr,
    ) {
        self.take(listener, peer);
        if self.by_age.len() == MAX_CALLERS {
            self.by_age.pop().and_then(|key| self.named.remove(&key));
        }
        let key = (endpoint(listener), endpoint(peer));
        let ticket = self.by_age.push(room.1, key);
        self.named.insert(room.0.into_node(key, (named, ticket)));
    }

    /// Returns what the peer calls itself, and forgets it.
    pub(crate) fn take(&mut self, listener: SocketAddr, peer: SocketAddr) -> Option<SocketAddr> {
        let (named, ticket) = self.named.remove(&(endpoint(listener), endpoint(peer)))?;
        self.by_age.remove(ticket);
        Some(named)
    }
}
