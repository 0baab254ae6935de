// SPDX-License-Identifier: GPL-2.0

//! Who counts as the peer, on fabrics that the guests do not have too.

use rdma_proto::{
    ib::{
        PeerAddress,
        Sender, //
    },
    wire::Gid,
};

fn gid(subnet: u8, host: u8) -> Gid {
    Gid(core::array::from_fn(
        |at| if at < 8 { subnet } else { host },
    ))
}

#[test]
fn on_roce_only_the_gid_counts() {
    let peer = PeerAddress {
        lid: 0,
        gid: gid(1, 2),
    };
    assert!(Sender::on_ethernet(Some(gid(1, 2))).is(&peer));
    assert!(!Sender::on_ethernet(Some(gid(1, 3))).is(&peer));
    assert!(!Sender::on_ethernet(None).is(&peer));
}

#[test]
fn any_lid_of_the_peers_port_will_do() {
    let peer = PeerAddress {
        lid: 0x15,
        gid: Gid::default(),
    };
    let taken = |lmc| (0..0x40).filter(move |&lid| Sender::on_infiniband(lid, lmc, None).is(&peer));
    assert!(taken(0).eq([0x15]));
    assert!(taken(2).eq(0x14..0x18));
    let no_gid = Some((Gid::default(), Gid::default()));
    assert!(!Sender::on_infiniband(7, 0, no_gid).is(&peer));
}

#[test]
fn behind_a_router_the_lid_says_nothing() {
    let (router, other_router, here) = (9, 10, gid(1, 1));
    let peer = PeerAddress {
        lid: router,
        gid: gid(2, 2),
    };
    assert!(Sender::on_infiniband(other_router, 0, Some((gid(2, 2), here))).is(&peer));
    assert!(!Sender::on_infiniband(router, 0, Some((gid(2, 3), here))).is(&peer));
}
