// SPDX-License-Identifier: GPL-2.0

//! Telling ids that the link addresses they resolved no longer hold.

use crate::{
    id::{
        Addressing,
        Id, //
    },
    index::Room,
    manager::Manager, //
};
use core::net::IpAddr;
use kernel::{
    prelude::*,
    sync::Arc, //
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
pub(crate) struct Neighbour {
    net: NetKey,
    interface: i32,
    ip: IpAddr,
}

/// Context: any.
impl Id {
    pub(crate) fn watch_peer(self: &Arc<Self>, room: Room<Neighbour>, addressing: &Addressing) {
        let mut neighbours = self.manager.neighbours.lock();
        let (Some(ip), Ok(mut inner)) = (addressing.ends.remote.ip(), self.lock_unless_destroyed())
        else {
            return;
        };
        let neighbour = Neighbour {
            net: self.handle.net().key(),
            interface: addressing.link.interface,
            ip,
        };
        neighbours.insert(room, neighbour, self);
        inner.neighbour = Some(neighbour);
    }

    pub(crate) fn stop_watching_peer(&self) {
        let neighbour = self.inner.lock().neighbour.take();
        if let Some(neighbour) = neighbour {
            self.manager.neighbours.lock().remove(neighbour, self);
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
        let neighbour = Neighbour {
            net: device.net_key(),
            interface: device.index(),
            ip,
        };
        for id in self.neighbours.lock().ids(neighbour) {
            if !address.matches(&id.addressing().link.destination) {
                id.inner.lock().pending.peer_moved = true;
                id.wake();
            }
        }
    }
}
