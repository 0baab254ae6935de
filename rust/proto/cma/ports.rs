// SPDX-License-Identifier: GPL-2.0

//! Port spaces, and who may share a port.

use super::Address;
use crate::wire::ServiceId;
use core::ops::RangeInclusive;

/// A set of port numbers. On the wire it is the part of a service id above the port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PortSpace(pub u32);

impl PortSpace {
    /// Datagrams that share IPoIB's Q_Key.
    pub const IPOIB: Self = Self(0x0002);
    /// Connections.
    pub const TCP: Self = Self(0x0106);
    /// Datagrams.
    pub const UDP: Self = Self(0x0111);
    /// Any kind of QP.
    pub const IB: Self = Self(0x013f);

    /// Returns the space and the port that a request is for.
    pub fn of_service(service_id: ServiceId) -> (Self, u16) {
        let space = (service_id.0 >> 16) as u16;
        (Self(space.into()), service_id.0 as u16)
    }

    fn prefix(self) -> u64 {
        u64::from(self.0) << 16
    }

    /// Returns the service id that stands for `address`.
    pub fn service_id(self, address: &Address) -> ServiceId {
        ServiceId(match address {
            Address::Ib(ib) => ib.service_id,
            _ => self.prefix() | u64::from(address.port()),
        })
    }

    /// Returns the space in which an id of this space binds to `address`, if it can.
    ///
    /// A native address can name a space in its service id.
    pub fn for_address(self, address: &Address) -> Option<Self> {
        let Address::Ib(ib) = address else {
            let known = [Self::IPOIB, Self::TCP, Self::UDP, Self::IB].contains(&self);
            return known.then_some(self);
        };
        let given = ib.service_mask & !0xffff;
        [Self::IB, Self::TCP, Self::UDP]
            .into_iter()
            .filter(|&space| self == space || self == Self::IB)
            .find(|space| (space.prefix() ^ ib.service_id) & given == 0)
    }

    /// Makes `address` name a port of this space.
    pub fn set_port(self, address: &mut Address, port: u16) {
        match address {
            Address::V4(v4) => v4.set_port(port),
            Address::V6(v6) => v6.set_port(port),
            Address::Ib(ib) => {
                ib.service_id = self.prefix() | u64::from(port);
                ib.service_mask = u64::MAX;
            }
            Address::Other(_) => (),
        }
    }
}

/// Why a port cannot be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflict {
    /// One of the two wants it on every address.
    Wildcard,
    /// Both want it on the same address.
    SameAddress,
}

/// An id's hold on a port.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// Its address.
    pub local: Address,
    /// Its peer's, as far as that is known.
    pub remote: Address,
    /// Whether it shares the port with others that say so too.
    pub reusable: bool,
    /// Whether it leaves the port to other address families.
    pub family_only: bool,
}

impl Claim {
    /// Says why a port that was asked for by number cannot be shared with `other`.
    pub fn conflict(&self, other: &Self) -> Option<Conflict> {
        let families_differ = self.local.family() != other.local.family();
        if (self.reusable && other.reusable)
            || (self.family_only && other.family_only && families_differ)
        {
            None
        } else if self.local.is_wildcard() || other.local.is_wildcard() {
            Some(Conflict::Wildcard)
        } else {
            let same = self.local.is_same_host(&other.local);
            same.then_some(Conflict::SameAddress)
        }
    }

    /// Returns whether the two connections could be told apart if they had the same local port.
    pub fn is_distinct_from(&self, other: &Self) -> bool {
        let hosts_differ =
            |a: &Address, b: &Address| !(a.is_wildcard() || b.is_wildcard() || a.is_same_host(b));
        let (ours, theirs) = (self.remote.port(), other.remote.port());
        (ours != 0 && theirs != 0 && ours != theirs)
            || hosts_differ(&self.local, &other.local)
            || hosts_differ(&self.remote, &other.remote)
    }
}

/// Returns the ports to try for an id that takes any: all of `range`, from a random one on.
///
/// The one given out `last` is left out, since its peer may still know it.
pub fn ephemeral_ports(
    range: RangeInclusive<u16>,
    random: u32,
    last: u16,
) -> impl Iterator<Item = u16> {
    let skip = (random as usize).checked_rem(range.len()).unwrap_or(0);
    let ports = range.clone().skip(skip).chain(range.take(skip));
    ports.filter(move |&port| port != last)
}
