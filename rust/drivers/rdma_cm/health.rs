// SPDX-License-Identifier: GPL-2.0

//! What operators are shown of the ports. Context: may sleep.

use crate::{
    manager::MANAGER,
    port::Port, //
};
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    }, //
};
use rdma::{
    device,
    diagnosis::{
        qp1,
        Attr,
        Listing,
        Message,
        Table, //
    },
    os::net::{
        Net,
        NetDevice, //
    }, //
};

fn oldest_from(serial: u64) -> Option<Arc<Port>> {
    MANAGER.get().ok()?.ports().find(|it| it.serial >= serial)
}

/// Returns the link of each RoCE GID in `net`, and whether that GID is link-local.
fn links_in<'a>(
    port: &'a device::Port,
    net: &'a Net,
) -> impl Iterator<Item = (ARef<NetDevice>, bool)> + 'a {
    let links = port
        .gid_entries()
        .filter_map(|it| Some((it.net_device()?, it.gid().0.starts_with(&[0xfe, 0x80]))));
    links.filter(|it| port.is_roce() && it.0.net_key() == net.key())
}

impl Table for Port {
    fn first_from(from: u64) -> Option<u64> {
        oldest_from(from).map(|it| it.serial)
    }

    fn show(key: u64, listing: &mut Listing<'_>) -> Result {
        let port = oldest_from(key).filter(|it| it.serial == key);
        let Some((port, net)) = port.zip(listing.viewer().net()) else {
            return Ok(());
        };
        let port = &port.hardware;
        // A container may have only a VLAN or a macvlan on the port's own link.
        let own = port.net_device().filter(|it| it.net_key() == net.key());
        let link = own.or_else(|| Some(links_in(port, &net).next()?.0));
        if !port.device().is_visible_in(&net) || link.is_none() && !port.is_infiniband() {
            return Ok(());
        }
        listing.add_plain(None, |row| {
            describe(port, row);
            if port.is_roce() {
                row.number(
                    Attr::Gids,
                    links_in(port, &net).filter(|it| !it.1).count() as u64,
                );
            }
            if let Some(link) = link {
                row.text(Attr::Link, &link.name());
                row.flag(Attr::LinkUp, link.is_up());
                row.flag(Attr::LinkCarrier, link.has_carrier());
                row.flag(Attr::LinkIpv4, link.has_ipv4_subnet(None));
                row.number(Attr::LinkMtu, link.mtu());
            }
        })
    }
}

fn describe(port: &device::Port, row: &Message) {
    row.text(Attr::Device, &port.device().name());
    row.number(Attr::Port, port.number());
    row.number(
        Attr::Transport,
        u8::from(port.is_roce()) + 2 * u8::from(port.cap_iw_cm()),
    );
    row.flag(Attr::Active, port.is_active());
    row.flag(Attr::Qp1Failed, qp1::has_failed(port));
    if let Ok(code @ 1..=5) = port.active_mtu() {
        row.number(Attr::Mtu, 128u32 << code);
    }
}
