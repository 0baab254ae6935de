// SPDX-License-Identifier: GPL-2.0

//! The addresses that a subnet manager would have handed out.

use kernel::prelude::*;

pub(crate) const DEVICES: u8 = 2;
pub(crate) const PORTS: u8 = 2;
pub(crate) const PKEYS: usize = 2;
pub(crate) const DEFAULT_PKEY: u16 = 0xffff;
/// The subnet administrator sits in the switch, so no cable leads to it.
pub(crate) const SM_LID: u16 = 0x100;
pub(crate) const SUBNET_PREFIX: u64 = 0xfe80 << 48;

pub(crate) type Gid = [u8; 16];

pub(crate) fn node_guid(device: u8) -> u64 {
    (0x02 << 56) | ((u64::from(device) + 1) << 4)
}

pub(crate) fn is_omni_path() -> bool {
    crate::module_parameters::omni_path.value()
}

/// Returns the whole LID that ends in `lid`.
pub(crate) fn whole_lid(lid: u16) -> u32 {
    (u32::from(is_omni_path()) << 16) | u32::from(lid)
}

/// Returns the GID that stands for an Omni-Path LID.
pub(crate) fn carrier_of(lid: u16) -> Gid {
    let id = (0x00_066a << 40) | u128::from(whole_lid(lid));
    ((u128::from(SUBNET_PREFIX) << 64) | id).to_be_bytes()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Port {
    pub(crate) device: u8,
    pub(crate) number: u8,
}

impl Port {
    fn all() -> impl Iterator<Item = Self> {
        (0..DEVICES).flat_map(|device| (1..=PORTS).map(move |number| Self { device, number }))
    }

    pub(crate) fn new(device: u8, number: u32) -> Result<Self> {
        Self::all()
            .find(|port| port.device == device && u32::from(port.number) == number)
            .ok_or(EINVAL)
    }

    pub(crate) fn with_lid(lid: u16) -> Option<Self> {
        Self::all().find(|port| port.lid() == lid)
    }

    pub(crate) fn with_gid(gid: &[u8]) -> Option<Self> {
        Self::all().find(|port| port.gid() == gid)
    }

    pub(crate) fn index(self) -> usize {
        usize::from(self.device * PORTS + self.number - 1)
    }

    pub(crate) fn lid(self) -> u16 {
        u16::from(((self.device + 1) << 4) | self.number)
    }

    pub(crate) fn gid(self) -> Gid {
        let guid = node_guid(self.device) | u64::from(self.number);
        ((u128::from(SUBNET_PREFIX) << 64) | u128::from(guid)).to_be_bytes()
    }

    /// The ports' tables differ, so that an index that is used on the wrong port shows.
    fn pkeys(self) -> [u16; PKEYS] {
        match self.number {
            1 => [DEFAULT_PKEY, 0x8001],
            _ => [0x8001, DEFAULT_PKEY],
        }
    }

    pub(crate) fn pkey(self, index: u16) -> Result<u16> {
        self.pkeys().get(usize::from(index)).copied().ok_or(EINVAL)
    }

    pub(crate) fn pkey_index(self, pkey: u16) -> Option<u16> {
        let mut table = (0..).zip(self.pkeys());
        table.find_map(|(index, entry)| (entry == pkey).then_some(index))
    }
}
