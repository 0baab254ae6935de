// SPDX-License-Identifier: GPL-2.0

//! The link-layer side of an address.

use super::{
    address::field,
    IbAddress, //
};
use crate::wire::Gid;

/// What lies between the two ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Network {
    /// No IP router.
    #[default]
    Local,
    /// An IPv4 router.
    Ipv4,
    /// An IPv6 router.
    Ipv6,
}

/// The link that an id uses, and both ends' addresses on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link {
    /// The local hardware address.
    pub source: [u8; 32],
    /// That of the next hop.
    pub destination: [u8; 32],
    /// The broadcast address. On InfiniBand it holds a group's GID, and in that the partition key.
    pub broadcast: [u8; 32],
    /// The kind of hardware, an `ARPHRD_*` number.
    pub hardware: u16,
    /// The index of the net device, or zero.
    pub interface: i32,
    /// What lies between the ends.
    pub network: Network,
    /// The route's hop limit.
    pub hop_limit: i32,
}

impl Link {
    /// `ARPHRD_ETHER`.
    pub const ETHERNET: u16 = 1;
    /// `ARPHRD_INFINIBAND`.
    pub const INFINIBAND: u16 = 32;
    /// `ARPHRD_NONE`, as on a TUN device.
    pub const BARE_IP: u16 = 0xfffe;

    /// Returns whether the hardware is InfiniBand.
    pub fn is_infiniband(&self) -> bool {
        self.hardware == Self::INFINIBAND
    }

    /// An IPoIB address starts with a QP number.
    fn gid_at(&self) -> usize {
        if self.is_infiniband() {
            4
        } else {
            0
        }
    }

    /// Returns the local address as a GID.
    pub fn source_gid(&self) -> Gid {
        Gid(field(&self.source, self.gid_at()))
    }

    /// Returns the peer's address as a GID.
    pub fn destination_gid(&self) -> Gid {
        Gid(field(&self.destination, self.gid_at()))
    }

    /// Returns the next hop's address on Ethernet.
    pub fn destination_mac(&self) -> [u8; 6] {
        field(&self.destination, 0)
    }

    /// Returns the GID of the IPoIB broadcast group.
    pub fn broadcast_gid(&self) -> Gid {
        Gid(field(&self.broadcast, 4))
    }

    /// Returns the partition key.
    pub fn pkey(&self) -> u16 {
        u16::from_be_bytes(field(&self.broadcast, 8))
    }

    /// Sets the partition key.
    pub fn set_pkey(&mut self, pkey: u16) {
        self.broadcast[8..10].copy_from_slice(&pkey.to_be_bytes());
    }

    /// Makes the link start at a port that no net device stands for.
    pub fn set_source(&mut self, hardware: u16, gid: Gid, pkey: u16) {
        self.hardware = hardware;
        let at = self.gid_at();
        self.source[at..][..16].copy_from_slice(&gid.0);
        self.set_pkey(pkey);
    }

    /// Makes the link start at a native InfiniBand address.
    pub fn set_ib_source(&mut self, address: &IbAddress) {
        self.set_source(Self::INFINIBAND, address.gid, address.pkey);
    }

    /// Sets the peer's address. The kind of hardware must be set first.
    pub fn set_destination_gid(&mut self, gid: Gid) {
        let at = self.gid_at();
        self.destination[at..][..16].copy_from_slice(&gid.0);
    }
}
