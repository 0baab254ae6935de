// SPDX-License-Identifier: GPL-2.0

//! Telling ids that the link addresses they resolved no longer hold.
//!
//! A neighbour is updated in soft irq, and may be the peer of any number of ids. So the notifier only
//! looks for one id that has another address, and the work of that one tells the rest.

use crate::{
    id::{
        Addressing,
        Id,
        MOVE, //
    },
    index::{
        Index,
        Room, //
    },
    manager::Manager, //
};
use core::{
    iter,
    net::IpAddr, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    task::might_sleep,
    workqueue::WorkItem, //
};
use rdma::os::{
    net::{
        HardwareAddress,
        NetDevice,
        NetKey, //
    },
    notifier::Watcher,
};

/// Names an entry of the neighbour tables.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Neighbour {
    net: NetKey,
    interface: i32,
    ip: IpAddr,
}

/// A neighbour, and the hardware address that an id has found for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Peer {
    neighbour: Neighbour,
    address: [u8; 32],
}

/// An id's entry in the table of neighbours. Serials stand for the time here.
#[derive(Clone, Copy)]
pub(crate) struct Watched {
    peer: Peer,
    since: u64,
}

/// A change of a neighbour's hardware address.
#[derive(Clone, Copy)]
pub(crate) struct Move {
    neighbour: Neighbour,
    /// Missing if it has moved on from there, so that no id's address has held throughout.
    to: Option<HardwareAddress>,
    when: u64,
}

impl Move {
    /// Returns the first id after `previous` that has another address. Those that have the new one
    /// are passed over in one step.
    fn next_left_behind(
        &self,
        table: &Index<Peer>,
        previous: Option<&(Peer, Arc<Id>)>,
    ) -> Option<(Peer, Arc<Id>)> {
        let first = Peer {
            neighbour: self.neighbour,
            address: [0; 32],
        };
        let (peer, from) = previous.map_or((first, 0), |(peer, id)| (*peer, id.serial + 1));
        let mut entry = table.entry_from(peer, from)?;
        while entry.0.neighbour == self.neighbour {
            if !self.to.is_some_and(|to| to.matches(&entry.0.address)) {
                return Some(entry);
            }
            entry = table.entry_from(entry.0, u64::MAX)?;
        }
        None
    }
}

/// Context: any.
impl Id {
    pub(crate) fn watch_peer(self: &Arc<Self>, room: Room<Peer>, addressing: &Addressing) {
        let mut neighbours = self.manager.neighbours.lock();
        let (Some(ip), Ok(mut inner)) = (addressing.ends.remote.ip(), self.lock_unless_destroyed())
        else {
            return;
        };
        let peer = Peer {
            neighbour: Neighbour {
                net: self.handle.net().key(),
                interface: addressing.link.interface,
                ip,
            },
            address: addressing.link.destination,
        };
        neighbours.insert(room, peer, self);
        let since = self.manager.next_serial();
        inner.watched = Some(Watched { peer, since });
    }

    pub(crate) fn stop_watching_peer(&self) {
        let watched = self.inner.lock().watched.take();
        if let Some(watched) = watched {
            self.manager.neighbours.lock().remove(watched.peer, self);
        }
    }

    /// Has the move passed on, even if the id is destroyed first or its handler is stuck.
    fn notice(self: &Arc<Self>, mut moved: Move) {
        let mut inner = self.inner.lock();
        if inner.noticed.is_some_and(|earlier| earlier.to != moved.to) {
            moved.to = None;
        }
        inner.noticed = Some(moved);
        drop(inner);
        self.manager.events.enqueue::<_, MOVE>(self);
    }
}

impl WorkItem<MOVE> for Id {
    type Pointer = Arc<Self>;

    fn run(first: Arc<Self>) {
        let Some(moved) = first.inner.lock().noticed.take() else {
            return;
        };
        let next = |previous: Option<&(Peer, Arc<Id>)>| {
            moved.next_left_behind(&first.manager.neighbours.lock(), previous)
        };
        for (_, id) in iter::successors(next(None), |entry| next(Some(entry))) {
            let mut inner = id.inner.lock();
            if inner.watched.is_some_and(|it| it.since < moved.when) {
                inner.pending.peer_moved = true;
                id.wake();
            }
            drop(inner);
            might_sleep();
        }
    }
}

impl Watcher for Manager {
    fn bond_failed_over(&self, bond: &NetDevice) {
        let (net, interface, address) = (bond.net_key(), bond.index(), bond.address());
        let mut affected = 0usize;
        for id in self.registry.lock().seated.all() {
            let link = id.addressing().link;
            if (id.handle.net().key(), link.interface) == (net, interface)
                && !address.matches(&link.source)
            {
                id.inner.lock().pending.address_changed = true;
                id.wake();
                affected += 1;
            }
        }
        if affected != 0 {
            pr_info!("interface {interface} has changed its address under {affected} ids\n");
        }
    }

    fn neighbour_updated(&self, device: &NetDevice, ip: IpAddr, address: &HardwareAddress) {
        let neighbours = self.neighbours.lock();
        let moved = Move {
            neighbour: Neighbour {
                net: device.net_key(),
                interface: device.index(),
                ip,
            },
            to: Some(*address),
            when: self.next_serial(),
        };
        if let Some((_, id)) = moved.next_left_behind(&neighbours, None) {
            id.notice(moved);
        }
    }
}
