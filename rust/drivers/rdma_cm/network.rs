// SPDX-License-Identifier: GPL-2.0

//! Telling ids that the link addresses they resolved no longer hold.

use crate::{
    manager::Manager,
    neighbours::Neighbour,
    pending::Waiting, //
};
use core::net::IpAddr;
use kernel::prelude::*;
use rdma::{
    os::{
        net::{
            HardwareAddress,
            NetDevice, //
        },
        notifier::Watcher, //
    },
    proto::wire::Gid, //
};

impl Watcher for Manager {
    fn bond_failed_over(&self, bond: &NetDevice) {
        let (net, interface, address) = (bond.net_key(), bond.index(), bond.address());
        let mut affected = 0usize;
        for id in self.attached() {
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
        let neighbour = Neighbour {
            ip: Gid(match ip {
                IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
                IpAddr::V6(ip) => ip.octets(),
            }),
            interface: device.index(),
            net: device.net_key(),
        };
        self.neighbours.update(neighbour, address);
    }
}
