// SPDX-License-Identifier: GPL-2.0

//! What a program is told of an id's addresses.

use super::{
    abi::{
        QueryAddrResp,
        QueryRouteResp, //
    },
    command::usable_size, //
};
use crate::{
    cma::{
        Address,
        Ends,
        IbAddress,
        Link,
        PortSpace, //
    },
    uapi::{
        shared::PathRec,
        Be,
        Plain, //
    },
    wire::{
        Gid,
        Guid, //
    },
};

const ROCE_PKEY: u16 = 0xffff;

/// What kind of network a port is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fabric {
    /// InfiniBand or Omni-Path, with a subnet administrator.
    InfiniBand,
    /// RoCE of either version.
    Roce,
    /// iWARP.
    Iwarp,
}

/// The port that an id is on.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// The device's node GUID.
    pub guid: Guid,
    /// The device's index, by which netlink knows it.
    pub index: u32,
    /// The port's number.
    pub port: u32,
    /// Missing for a port that is of none of those kinds.
    pub fabric: Option<Fabric>,
}

/// Where an id and its peer are, as far as that is known.
#[derive(Clone, Copy, Debug)]
pub struct Whereabouts {
    /// The id's port space.
    pub space: PortSpace,
    /// The addresses.
    pub ends: Ends,
    /// The link, which counts only once there is a port.
    pub link: Link,
    /// The port.
    pub placement: Option<Placement>,
}

impl Whereabouts {
    /// Returns the local GID and the peer's.
    fn gids(&self) -> [Gid; 2] {
        match self.placement.map(|it| it.fabric) {
            None => [Gid::default(); 2],
            Some(Some(Fabric::Roce)) => {
                [self.ends.local, self.ends.remote].map(|it| it.roce_gid().unwrap_or_default())
            }
            Some(_) => [self.link.source_gid(), self.link.destination_gid()],
        }
    }

    fn pkey(&self) -> u16 {
        self.placement.map_or(0, |_| self.link.pkey())
    }

    /// Without a path, the first record has what is known of the ends.
    pub(super) fn route(&self, paths: &[PathRec]) -> QueryRouteResp {
        let mut it = QueryRouteResp {
            src_addr: Plain::get(&self.ends.local.encode()),
            dst_addr: Plain::get(&self.ends.remote.encode()),
            ..Plain::ZERO
        };
        let Some(placement) = self.placement else {
            return it;
        };
        (it.node_guid, it.ibdev_index, it.port_num) =
            (Be(placement.guid.0), placement.index, placement.port as u8);
        let pkey = match placement.fabric {
            None => return it,
            Some(Fabric::Iwarp) => 0,
            Some(_) if !paths.is_empty() => {
                for (to, path) in it.ib_route.iter_mut().zip(paths) {
                    (*to, it.num_paths) = (*path, it.num_paths + 1);
                }
                return it;
            }
            Some(Fabric::InfiniBand) => self.pkey(),
            Some(Fabric::Roce) => ROCE_PKEY,
        };
        let [sgid, dgid] = self.gids().map(|gid| gid.0);
        it.ib_route[0] = PathRec {
            sgid,
            dgid,
            pkey: Be(pkey),
            ..Plain::ZERO
        };
        it
    }

    /// Returns the two addresses as they would be in `AF_IB`.
    pub(super) fn native_ends(&self) -> Ends {
        let native = |address: Address, gid| match address {
            Address::Ib(_) => address,
            _ => Address::Ib(IbAddress {
                pkey: self.pkey(),
                gid,
                service_id: self.space.service_id(&address).0,
                ..IbAddress::default()
            }),
        };
        let [local, remote] = self.gids();
        Ends {
            local: native(self.ends.local, local),
            remote: native(self.ends.remote, remote),
        }
    }

    #[inline]
    pub(super) fn addresses(&self, ends: &Ends) -> QueryAddrResp {
        let mut it = QueryAddrResp {
            pkey: Be(self.pkey()),
            ..Plain::ZERO
        };
        for (address, size, to) in [
            (&ends.local, &mut it.src_size, &mut it.src_addr),
            (&ends.remote, &mut it.dst_size, &mut it.dst_addr),
        ] {
            *size = usable_size(address) as u16;
            if *size != 0 {
                address.encode().put(to);
            }
        }
        if let Some(placement) = self.placement {
            (it.node_guid, it.ibdev_index, it.port_num) =
                (Be(placement.guid.0), placement.index, placement.port as u8);
        }
        it
    }
}
