// SPDX-License-Identifier: GPL-2.0

//! Which GID stands for a multicast address.
//!
//! A wildcard address maps to zeros, which ask the subnet administrator for a new group.

use super::{
    Address,
    Link,
    PortSpace, //
};
use crate::{
    ib::PathKind,
    wire::Gid, //
};

/// The join state of a member that sends and receives.
pub const FULL_MEMBER: u8 = 1;
/// The join state of a member that only sends.
pub const SEND_ONLY: u8 = 1 << 3;

/// Returns the group on InfiniBand. IP addresses map as for IPoIB, in RFC 4391.
pub fn ib_group(address: &Address, link: &Link, space: PortSpace) -> Gid {
    let mut gid = [0; 16];
    let ip_signature = match address {
        _ if address.is_wildcard() => return Gid(gid),
        Address::Other(_) => return Gid(gid),
        Address::Ib(ib) => return ib.gid,
        Address::V6(v6) => {
            gid = v6.ip().octets();
            // A group that the subnet administrator made, passed on as an address.
            if matches!(gid, [0xff, 0x10..=0x1f, 0xa0, 0x1b, ..]) {
                return Gid(gid);
            }
            0x60
        }
        Address::V4(v4) => {
            gid[12..].copy_from_slice(&(v4.ip().to_bits() & 0x0fff_ffff).to_be_bytes());
            0x40
        }
    };
    // The UDP space has its own Q_Key, so it must not land in IPoIB's groups.
    let user = if space == PortSpace::UDP { 0x01 } else { 0x1b };
    let [_, scope, _, _, pkey_high, pkey_low, ..] = link.broadcast_gid().0;
    let scope = 0x10 | (scope & 0x0f);
    gid[..6].copy_from_slice(&[0xff, scope, ip_signature, user, pkey_high, pkey_low]);
    Gid(gid)
}

/// Returns the group on RoCE.
pub fn roce_group(address: &Address, kind: PathKind) -> Gid {
    let ip_gid = address.roce_gid().filter(|_| !address.is_wildcard());
    let Some(Gid(mut gid)) = ip_gid else {
        return Gid::default();
    };
    // Without an IP header, only the first byte can mark a GID as a group.
    if matches!(address, Address::V4(_)) && kind != PathKind::RoceV2 {
        gid[..2].copy_from_slice(&[0xff, 0x0e]);
    }
    Gid(gid)
}
