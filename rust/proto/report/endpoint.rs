// SPDX-License-Identifier: GPL-2.0

//! One end of a connection, on any transport.

use super::{
    number,
    Part, //
};
use crate::{
    cma::{
        Address,
        PortSpace, //
    },
    ib::PeerAddress,
    wire::{
        Gid,
        ServiceId, //
    },
};
use core::{
    fmt::{
        self,
        Display,
        Formatter, //
    },
    net::{
        IpAddr,
        Ipv6Addr, //
    }, //
};

/// Where an end is.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Host {
    /// Anywhere, or not known.
    #[default]
    Any,
    /// An IP address, or a GID, which is written alike.
    Ip(IpAddr),
    /// An InfiniBand port of this subnet.
    Lid(u32),
}

impl From<Gid> for Host {
    fn from(gid: Gid) -> Self {
        match Ipv6Addr::from(gid.0) {
            Ipv6Addr::UNSPECIFIED => Self::Any,
            ip => Self::Ip(ip.to_canonical()),
        }
    }
}

impl From<PeerAddress> for Host {
    fn from(peer: PeerAddress) -> Self {
        match peer.lid {
            0 => peer.gid.into(),
            lid => Self::Lid(lid),
        }
    }
}

impl Display for Host {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("*"),
            Self::Ip(ip) => write!(f, "{ip}"),
            Self::Lid(lid) => write!(f, "lid{lid}"),
        }
    }
}

/// What is listened on or asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    /// A port number of `rdma_cm`.
    Port(u16),
    /// Any other service.
    Id(ServiceId),
}

impl From<ServiceId> for Service {
    fn from(id: ServiceId) -> Self {
        let (space, port) = PortSpace::of_service(id);
        match id.0 >> 32 == 0 && space.for_address(&Address::ANY_V4).is_some() {
            true => Self::Port(port),
            false => Self::Id(id),
        }
    }
}

impl Display for Service {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(port) => write!(f, "port {port}"),
            Self::Id(id) => write!(f, "service {:#x}", id.0),
        }
    }
}

/// A host, and the service there if that is known.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Endpoint(pub Host, pub Option<Service>);

impl Endpoint {
    /// Reads one from its nest, in which `get` finds an attribute.
    pub fn read<'a>(get: impl Fn(Part) -> Option<&'a [u8]>) -> Self {
        let four = get(Part::Ip4).and_then(|it| <[u8; 4]>::try_from(it).ok());
        let six = get(Part::Ip6).and_then(|it| <[u8; 16]>::try_from(it).ok());
        let ip = four.map(IpAddr::from).or(six.map(IpAddr::from));
        let number = |part| get(part).and_then(number);
        let lid = number(Part::Lid).map(|it| Host::Lid(it as u32));
        let port = number(Part::Port).map(|it| Service::Port(it as u16));
        Self(
            ip.map(Host::Ip).or(lid).unwrap_or_default(),
            port.or(number(Part::Service).map(|it| Service::Id(ServiceId(it)))),
        )
    }

    /// Gives `put` each attribute of its nest.
    pub fn write(&self, mut put: impl FnMut(Part, &[u8])) {
        match self.0 {
            Host::Any => (),
            Host::Ip(IpAddr::V4(ip)) => put(Part::Ip4, &ip.octets()),
            Host::Ip(IpAddr::V6(ip)) => put(Part::Ip6, &ip.octets()),
            Host::Lid(lid) => put(Part::Lid, &lid.to_ne_bytes()),
        }
        match self.1 {
            None => (),
            Some(Service::Port(port)) => put(Part::Port, &port.to_ne_bytes()),
            Some(Service::Id(id)) => put(Part::Service, &id.0.to_ne_bytes()),
        }
    }
}

impl From<Address> for Endpoint {
    fn from(address: Address) -> Self {
        let port = Some(address.port()).filter(|&port| port != 0);
        match (address, address.ip()) {
            (Address::Ib(ib), _) => Self(
                ib.gid.into(),
                port.and(Some(ServiceId(ib.service_id).into())),
            ),
            (_, Some(ip)) => Self(Host::Ip(ip), port.map(Service::Port)),
            (_, None) => Self::default(),
        }
    }
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let (Host::Ip(IpAddr::V6(ip)), Some(Service::Port(port))) = (self.0, self.1) {
            return write!(f, "[{ip}]:{port}");
        }
        self.0.fmt(f)?;
        match self.1 {
            None => Ok(()),
            Some(Service::Port(port)) => write!(f, ":{port}"),
            Some(Service::Id(id)) => write!(f, "/{:#x}", id.0),
        }
    }
}
