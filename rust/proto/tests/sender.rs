// SPDX-License-Identifier: GPL-2.0

//! Who counts as the peer, on fabrics that the guests do not have too.

use rdma_proto::{
    ib::{
        Excuse,
        Finding,
        Inquiry,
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

#[test]
fn an_omni_path_lid_is_taken_whole_where_it_is_known() {
    let peer = PeerAddress {
        lid: 0x1_0015,
        gid: Gid::default(),
    };
    let carrier = |lid: u32| {
        let mut it = gid(1, 0);
        it.0[9..11].copy_from_slice(&[0x06, 0x6a]);
        it.0[12..].copy_from_slice(&lid.to_be_bytes());
        it
    };
    let from = |source| Sender::on_omni_path(0x15, 0, Some((source, gid(1, 1)))).is(&peer);
    assert!(from(carrier(0x1_0015)));
    assert!(!from(carrier(0x2_0015)));
    assert!(from(gid(1, 2)));
    assert!(!Sender::on_omni_path(0x15, 0, None).is(&peer));
}

#[test]
fn a_peer_is_gone_after_five_probes_in_a_row_and_a_neighbour_gets_them_late() {
    let rounds = |excuse, applies: fn(usize) -> bool| {
        let mut inquiry = Inquiry::default();
        let mut findings = (1..).map(|n| (n, inquiry.round(applies(n).then_some(excuse))));
        findings.find(|it| matches!(it.1, Finding::Present | Finding::Gone))
    };
    let (neighbour, mute) = (Excuse::Neighbour, Excuse::CannotAsk);
    assert_eq!(rounds(neighbour, |_| false), Some((6, Finding::Gone)));
    assert_eq!(rounds(neighbour, |n| n < 40), Some((45, Finding::Gone)));
    assert_eq!(rounds(neighbour, |_| true), Some((61, Finding::Gone)));
    assert_eq!(rounds(mute, |n| n % 5 == 0), Some((60, Finding::Present)));
    assert_eq!(Inquiry::default().round(Some(neighbour)), Finding::Wait);
}
