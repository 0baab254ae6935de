// SPDX-License-Identifier: GPL-2.0

//! Which ids rely on which hardware address of a neighbour. Context: any.

use crate::index::{
    Index,
    IndexReservation,
    Serial, //
};
use core::net::IpAddr;
use kernel::sync::Arc;
use rdma::os::net::{
    HardwareAddress,
    NetKey, //
};

/// Names an entry of the neighbour tables.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Neighbour {
    pub(crate) net: NetKey,
    pub(crate) interface: i32,
    pub(crate) ip: IpAddr,
}

/// A neighbour, and the hardware address that an id has found for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Peer {
    neighbour: Neighbour,
    address: [u8; 32],
}

/// A change of a neighbour's hardware address.
#[derive(Clone, Copy)]
pub(crate) struct Move {
    neighbour: Neighbour,
    /// Missing if it has moved on from there, so that no id's address has held throughout.
    to: Option<HardwareAddress>,
    when: u64,
}

/// An id's part in all this. Serials stand for the time here.
#[derive(Default)]
pub(crate) struct PeerWatch {
    /// Its entry in the table, and since when it has had that.
    entry: Option<(Peer, u64)>,
    /// What it is to pass on to all that have its peer.
    noticed: Option<Move>,
}

impl PeerWatch {
    /// Returns whether the id had found its peer's address before that moved.
    pub(crate) fn predates(&self, moved: &Move) -> bool {
        self.entry.is_some_and(|(_, since)| since < moved.when)
    }

    pub(crate) fn notice(&mut self, mut moved: Move) {
        if self.noticed.is_some_and(|earlier| earlier.to != moved.to) {
            moved.to = None;
        }
        self.noticed = Some(moved);
    }

    pub(crate) fn take_noticed(&mut self) -> Option<Move> {
        self.noticed.take()
    }

    pub(crate) fn is_entered(&self) -> bool {
        self.entry.is_some()
    }
}

impl Move {
    pub(crate) fn new(neighbour: Neighbour, to: HardwareAddress, when: u64) -> Self {
        Self {
            neighbour,
            to: Some(to),
            when,
        }
    }
}

/// The ids that have a RoCE route, by their peer.
pub(crate) struct Neighbours<T>(Index<Peer, T>);

impl<T: Serial> Neighbours<T> {
    pub(crate) fn new() -> Self {
        Self(Index::default())
    }

    pub(crate) fn enter(
        &mut self,
        memory: IndexReservation<Peer, T>,
        id: &Arc<T>,
        watch: &mut PeerWatch,
        (neighbour, address): (Neighbour, [u8; 32]),
        now: u64,
    ) {
        let peer = Peer { neighbour, address };
        self.0.insert(memory, peer, id);
        watch.entry = Some((peer, now));
    }

    pub(crate) fn remove(&mut self, id: &T, watch: &mut PeerWatch) {
        if let Some((peer, _)) = watch.entry.take() {
            self.0.remove(peer, id);
        }
    }

    /// Returns the first id after `previous` that has another address. Those that have the new one
    /// are passed over in one step.
    pub(crate) fn next_left_behind(
        &self,
        moved: &Move,
        previous: Option<&(Peer, Arc<T>)>,
    ) -> Option<(Peer, Arc<T>)> {
        let first = Peer {
            neighbour: moved.neighbour,
            address: [0; 32],
        };
        let (peer, from) = previous.map_or((first, 0), |(peer, id)| (*peer, id.serial() + 1));
        let mut entry = self.0.entry_from(peer, from)?;
        while entry.0.neighbour == moved.neighbour {
            if !moved.to.is_some_and(|to| to.matches(&entry.0.address)) {
                return Some(entry);
            }
            entry = self.0.entry_from(entry.0, u64::MAX)?;
        }
        None
    }
}
