// SPDX-License-Identifier: GPL-2.0

//! Socket addresses.

use crate::wire::Gid;
use core::net::{
    IpAddr,
    Ipv4Addr,
    Ipv6Addr,
    SocketAddr,
    SocketAddrV4,
    SocketAddrV6, //
};

const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;
const AF_IB: u16 = 27;

/// A native InfiniBand address.
///
/// # Examples
///
/// ```
/// use rdma_proto::{cma::IbAddress, wire::Gid};
///
/// fn service_at(gid: Gid, service_id: u64) -> IbAddress {
///     IbAddress { pkey: 0xffff, gid, service_id, service_mask: u64::MAX, ..Default::default() }
/// }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IbAddress {
    /// Partition key.
    pub pkey: u16,
    /// Traffic class and flow label.
    pub flow_info: u32,
    /// The port's address.
    pub gid: Gid,
    /// The service, whose low 16 bits stand for a port number.
    pub service_id: u64,
    /// Which bits of the service id are given.
    pub service_mask: u64,
    /// Carried along, but unused.
    pub scope_id: u64,
}

/// A `struct sockaddr`, in host byte order.
///
/// # Examples
///
/// ```
/// use core::net::SocketAddr;
/// use rdma_proto::cma::Address;
///
/// let address = Address::from(SocketAddr::from(([10, 0, 0, 1], 4420)));
/// assert_eq!(address.port(), 4420);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    /// `AF_INET`.
    V4(SocketAddrV4),
    /// `AF_INET6`.
    V6(SocketAddrV6),
    /// `AF_IB`.
    Ib(IbAddress),
    /// A family that cannot be used, with its number.
    Other(u16),
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        match address {
            SocketAddr::V4(address) => Self::V4(address),
            SocketAddr::V6(address) => Self::V6(address),
        }
    }
}

impl Address {
    /// The size of the largest C structure.
    pub const SIZE: usize = 48;
    /// No address: `AF_UNSPEC`.
    pub const NONE: Self = Self::Other(0);
    /// Every IPv4 address and any port.
    pub const ANY_V4: Self = Self::V4(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0));

    /// Returns the size of the C structure of a family.
    #[inline]
    pub fn size_of(family: u16) -> usize {
        match family {
            AF_INET => 16,
            AF_INET6 => 28,
            AF_IB => Self::SIZE,
            _ => 2,
        }
    }

    /// Reads a C structure that is padded to [`Address::SIZE`].
    #[inline]
    pub fn decode(bytes: &[u8; Self::SIZE]) -> Self {
        let port = u16::from_be_bytes(field(bytes, 2));
        let flow_info = u32::from_be_bytes(field(bytes, 4));
        match u16::from_ne_bytes(field(bytes, 0)) {
            AF_INET => Self::V4(SocketAddrV4::new(field::<4>(bytes, 4).into(), port)),
            AF_INET6 => {
                let (ip, scope) = (field::<16>(bytes, 8), u32::from_ne_bytes(field(bytes, 24)));
                Self::V6(SocketAddrV6::new(ip.into(), port, flow_info, scope))
            }
            AF_IB => Self::Ib(IbAddress {
                pkey: port,
                flow_info,
                gid: Gid(field(bytes, 8)),
                service_id: u64::from_be_bytes(field(bytes, 24)),
                service_mask: u64::from_be_bytes(field(bytes, 32)),
                scope_id: u64::from_ne_bytes(field(bytes, 40)),
            }),
            family => Self::Other(family),
        }
    }

    /// Writes the C structure, padded with zeros.
    #[inline]
    pub fn encode(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        bytes[..2].copy_from_slice(&self.family().to_ne_bytes());
        match self {
            Self::V4(v4) => {
                bytes[2..4].copy_from_slice(&v4.port().to_be_bytes());
                bytes[4..8].copy_from_slice(&v4.ip().octets());
            }
            Self::V6(v6) => {
                bytes[2..4].copy_from_slice(&v6.port().to_be_bytes());
                bytes[4..8].copy_from_slice(&v6.flowinfo().to_be_bytes());
                bytes[8..24].copy_from_slice(&v6.ip().octets());
                bytes[24..28].copy_from_slice(&v6.scope_id().to_ne_bytes());
            }
            Self::Ib(ib) => {
                bytes[2..4].copy_from_slice(&ib.pkey.to_be_bytes());
                bytes[4..8].copy_from_slice(&ib.flow_info.to_be_bytes());
                bytes[8..24].copy_from_slice(&ib.gid.0);
                bytes[24..32].copy_from_slice(&ib.service_id.to_be_bytes());
                bytes[32..40].copy_from_slice(&ib.service_mask.to_be_bytes());
                bytes[40..].copy_from_slice(&ib.scope_id.to_ne_bytes());
            }
            Self::Other(_) => (),
        }
        bytes
    }

    /// Returns the number of the address family.
    #[inline]
    pub fn family(&self) -> u16 {
        match self {
            Self::V4(_) => AF_INET,
            Self::V6(_) => AF_INET6,
            Self::Ib(_) => AF_IB,
            Self::Other(family) => *family,
        }
    }

    /// Returns an address of the same family that is all zeros.
    pub fn blank(&self) -> Self {
        Self::decode(&Self::Other(self.family()).encode())
    }

    /// Returns what to bind to in order to reach this address from wherever suits.
    pub fn implied_source(&self) -> Self {
        let mut source = self.blank();
        match (&mut source, self) {
            (Self::V6(source), Self::V6(target)) => source.set_scope_id(target.scope_id()),
            (Self::Ib(source), Self::Ib(target)) => source.pkey = target.pkey,
            _ => (),
        }
        source
    }

    /// Returns the port number; zero stands for any.
    #[inline]
    pub fn port(&self) -> u16 {
        match self {
            Self::V4(v4) => v4.port(),
            Self::V6(v6) => v6.port(),
            Self::Ib(ib) => (ib.service_id & ib.service_mask) as u16,
            Self::Other(_) => 0,
        }
    }

    /// Returns the IP address, if this is one.
    #[inline]
    pub fn ip(&self) -> Option<IpAddr> {
        match self {
            Self::V4(v4) => Some((*v4.ip()).into()),
            Self::V6(v6) => Some((*v6.ip()).into()),
            Self::Ib(_) | Self::Other(_) => None,
        }
    }

    /// Returns the GID that stands for this IP address on RoCE.
    #[inline]
    pub fn roce_gid(&self) -> Option<Gid> {
        self.ip().map(|ip| match ip {
            IpAddr::V4(ip) => Gid(ip.to_ipv6_mapped().octets()),
            IpAddr::V6(ip) => Gid(ip.octets()),
        })
    }

    /// A GID spells "any" and "loopback" as IPv6 does.
    fn host(&self) -> Option<IpAddr> {
        match self {
            Self::Ib(ib) => Some(ib.gid.0.into()),
            _ => self.ip(),
        }
    }

    /// Returns whether the host part is all zeros.
    pub fn is_unspecified(&self) -> bool {
        self.host().is_some_and(|host| host.is_unspecified())
    }

    /// Returns whether the address names no device, which is true of loopback addresses too.
    pub fn is_wildcard(&self) -> bool {
        self.is_unspecified() || self.host().is_some_and(|host| host.is_loopback())
    }

    /// Replaces the IP address, if `ip` is of its family.
    pub fn set_ip(&mut self, ip: IpAddr) {
        match (self, ip) {
            (Self::V4(v4), IpAddr::V4(ip)) => v4.set_ip(ip),
            (Self::V6(v6), IpAddr::V6(ip)) => v6.set_ip(ip),
            _ => (),
        }
    }

    /// Replaces the host part with the loopback address.
    pub fn set_loopback(&mut self) {
        match self {
            Self::V4(v4) => v4.set_ip(Ipv4Addr::LOCALHOST),
            Self::V6(v6) => v6.set_ip(Ipv6Addr::LOCALHOST),
            Self::Ib(ib) => ib.gid = Gid(Ipv6Addr::LOCALHOST.octets()),
            Self::Other(_) => (),
        }
    }

    /// Returns the interface index of a link-local IPv6 address, which is zero if it has none.
    pub fn link_scope(&self) -> Option<i32> {
        let Self::V6(v6) = self else { return None };
        let [first, ..] = v6.ip().segments();
        (first & 0xffc0 == 0xfe80 || first & 0xff0f == 0xff02).then_some(v6.scope_id() as i32)
    }

    /// Returns whether the two differ in their ports at most.
    pub fn is_same_host(&self, other: &Self) -> bool {
        self.family() == other.family()
            && self.host() == other.host()
            && self.link_scope() == other.link_scope()
    }
}

/// Returns the `N` bytes at `at`, or zeros if `bytes` is too short.
pub(super) fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let chunk = bytes.get(at..).and_then(<[u8]>::first_chunk);
    chunk.copied().unwrap_or([0; N])
}
