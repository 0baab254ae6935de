// SPDX-License-Identifier: GPL-2.0

//! Telling ids that the link addresses they resolved no longer hold.
//!
//! A neighbour is updated in soft irq, and may be the peer of any number of ids. So the notifier only
//! looks for one id that has another address, and the work of that one tells the rest.

use crate::{
    id::{
        Id,
        MOVE, //
    },
    manager::Manager,
    neighbours::{
        Move,
        Neighbour,
        Peer,
        PeerWatch, //
    },
    pending::Waiting, //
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
        NetDevice, //
    },
    notifier::Watcher, //
};

impl WorkItem<MOVE> for Id {
    type Pointer = Arc<Self>;

    fn run(first: Arc<Self>) {
        let Some(moved) = first.with_peer_watch(PeerWatch::take_noticed) else {
            return;
        };
        let next = |previous: Option<&(Peer, Arc<Id>)>| {
            first
                .manager()
                .neighbours
                .lock()
                .next_left_behind(&moved, previous)
        };
        for (_, id) in iter::successors(next(None), |entry| next(Some(entry))) {
            if id.with_peer_watch(|it| it.predates(&moved)) {
                id.post(Waiting::PeerMoved);
            }
            might_sleep();
        }
    }
}

impl Watcher for Manager {
    fn bond_failed_over(&self, bond: &NetDevice) {
        let (net, interface, address) = (bond.net_key(), bond.index(), bond.address());
        let mut affected = 0usize;
        for id in self.registry.lock().attached().all() {
            let link = id.addressing().link;
            if (id.handle.net().key(), link.interface) == (net, interface)
                && !address.matches(&link.source)
            {
                id.post(Waiting::AddressChanged);
                affected += 1;
            }
        }
        if affected != 0 {
            pr_info!("interface {interface} has changed its address under {affected} ids\n");
        }
    }

    fn neighbour_updated(&self, device: &NetDevice, ip: IpAddr, address: &HardwareAddress) {
        let neighbours = self.neighbours.lock();
        let neighbour = Neighbour {
            net: device.net_key(),
            interface: device.index(),
            ip,
        };
        let moved = Move::new(neighbour, *address, self.next_serial());
        if let Some((_, id)) = neighbours.next_left_behind(&moved, None) {
            // It is passed on even if the id is destroyed first, or its handler is stuck.
            id.with_peer_watch(|it| it.notice(moved));
            self.events.enqueue::<_, MOVE>(&id);
        }
    }
}
