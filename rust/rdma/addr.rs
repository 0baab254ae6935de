// SPDX-License-Identifier: GPL-2.0

//! From IP addresses to links.
//!
//! C header: `include/rdma/ib_addr.h`

use crate::{
    bindings::{
        self,
        __kernel_sockaddr_storage as sockaddr_storage, //
    },
    os::{
        memcg,
        net::{
            Net,
            NetDevice, //
        },
    },
    proto::{
        cma::{
            Address,
            Ends,
            Link,
            Network, //
        },
        iw::address::{
            self,
            Storage, //
        },
    },
};
use core::{
    mem::transmute,
    net::{
        IpAddr,
        SocketAddr, //
    },
    ptr, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    },
    types::Opaque, //
};

/// Reads a C socket address.
///
/// Context: any.
///
/// # Safety
///
/// `raw` must point to a whole address of the family that it names.
pub unsafe fn read_address(raw: *const bindings::sockaddr) -> Address {
    let mut bytes = [0; Address::SIZE];
    // SAFETY: Every address starts with its family.
    let size = Address::size_of(unsafe { raw.cast::<u16>().read_unaligned() });
    // SAFETY: The address has all that its family has, and `bytes` is no shorter.
    unsafe { ptr::copy_nonoverlapping(raw.cast(), bytes.as_mut_ptr(), size) };
    Address::decode(&bytes)
}

/// A socket address for C to read.
#[repr(C, align(8))]
pub struct Sockaddr([u8; Address::SIZE]);

impl Sockaddr {
    /// Encodes `address`.
    ///
    /// Context: any.
    pub fn new(address: &Address) -> Self {
        Self(address.encode())
    }

    /// Returns the C address.
    ///
    /// Context: any.
    pub fn as_raw(&mut self) -> *mut bindings::sockaddr {
        self.0.as_mut_ptr().cast()
    }
}

/// Returns the link that a C structure describes.
///
/// Context: any.
#[inline]
pub fn link_from_raw(raw: &bindings::rdma_dev_addr) -> Link {
    Link {
        source: raw.src_dev_addr,
        destination: raw.dst_dev_addr,
        broadcast: raw.broadcast,
        hardware: raw.dev_type,
        interface: raw.bound_dev_if,
        network: match raw.network {
            bindings::RDMA_NETWORK_IPV4 => Network::Ipv4,
            bindings::RDMA_NETWORK_IPV6 => Network::Ipv6,
            _ => Network::Local,
        },
        hop_limit: raw.hoplimit,
    }
}

/// Describes a link in a C structure, which borrows `net`.
///
/// Context: any.
#[inline]
pub fn link_to_raw(link: &Link, net: &Net) -> bindings::rdma_dev_addr {
    bindings::rdma_dev_addr {
        src_dev_addr: link.source,
        dst_dev_addr: link.destination,
        broadcast: link.broadcast,
        dev_type: link.hardware,
        bound_dev_if: link.interface,
        net: net.as_raw(),
        network: match link.network {
            Network::Local => bindings::RDMA_NETWORK_IB,
            Network::Ipv4 => bindings::RDMA_NETWORK_IPV4,
            Network::Ipv6 => bindings::RDMA_NETWORK_IPV6,
        },
        hoplimit: link.hop_limit,
        ..Default::default()
    }
}

/// Returns the link that starts at `device`.
///
/// Context: any.
pub fn link_of_device(device: &NetDevice) -> Link {
    let mut raw = bindings::rdma_dev_addr::default();
    // SAFETY: Both are valid.
    unsafe { bindings::rdma_copy_src_l2_addr(&mut raw, device.as_raw()) };
    link_from_raw(&raw)
}

/// Returns the link that starts at a local address, on `interface` unless that is zero.
///
/// Context: atomic.
pub fn link_of_address(net: &Net, local: &Address, interface: i32) -> Result<Link> {
    let mut link = Link {
        interface,
        ..Link::default()
    };
    if let Address::Ib(native) = local {
        link.set_ib_source(native);
        return Ok(link);
    }
    let mut raw = link_to_raw(&link, net);
    // SAFETY: Both are valid, and so is the namespace.
    to_result(unsafe { bindings::rdma_translate_ip(Sockaddr::new(local).as_raw(), &mut raw) })?;
    Ok(link_from_raw(&raw))
}

/// Returns the local address and the link that a [`Resolution`] would find, if that is known
/// already.
///
/// Context: may sleep, but does not.
pub fn resolve_at_once(net: &Net, ends: &Ends, interface: i32) -> Option<(Address, Link)> {
    net.known_hop(interface, ends.local.ip()?, ends.remote.ip()?, |hop| {
        let (mut local, mut link) = (ends.local, link_of_device(hop.device));
        local.set_ip(hop.source);
        link.destination[..hop.mac.len()].copy_from_slice(&hop.mac);
        link.hop_limit = hop.hop_limit;
        link.network = match (hop.is_gateway, hop.source) {
            (false, _) => Network::Local,
            (true, IpAddr::V4(_)) => Network::Ipv4,
            (true, IpAddr::V6(_)) => Network::Ipv6,
        };
        Some((local, link))
    })
}

/// Who waits for a [`Resolution`].
pub trait Resolver: Send + Sync + 'static {
    /// Gives the local address that the route starts at, and the link to the next hop.
    ///
    /// Context: may sleep, but must not drop the resolution.
    fn address_resolved(self: &Arc<Self>, outcome: Result<(Address, Link)>);
}

/// One search for the way to a peer. Dropping it cancels the search, and may sleep.
///
/// # Invariants
///
/// Once `started` is set, only the RDMA core touches `raw`, and it may call back until `drop`.
pub struct Resolution<T> {
    raw: Opaque<bindings::rdma_dev_addr>,
    started: Atomic<bool>,
    resolver: Arc<T>,
    _net: ARef<Net>,
}

// SAFETY: Any thread may cancel a search, and the resolver is `Send`.
unsafe impl<T: Resolver> Send for Resolution<T> {}
// SAFETY: `raw` is handed to the RDMA core once, and not touched otherwise.
unsafe impl<T: Resolver> Sync for Resolution<T> {}

impl<T: Resolver> Resolution<T> {
    /// Prepares a search that keeps to the interface of `link`, if it has one.
    ///
    /// Context: may sleep.
    pub fn new(resolver: Arc<T>, net: &Net, link: &Link) -> Result<Arc<Self>> {
        let resolution = Self {
            raw: Opaque::new(link_to_raw(link, net)),
            started: Atomic::new(false),
            resolver,
            _net: net.into(),
        };
        Ok(Arc::new(resolution, memcg::flags())?)
    }

    /// Returns who waits for it.
    ///
    /// Context: any.
    pub fn resolver(&self) -> &Arc<T> {
        &self.resolver
    }

    /// Starts the search. The resolver may hear of its end before this returns.
    ///
    /// Context: may sleep.
    pub fn start(self: &Arc<Self>, ends: &Ends, timeout_ms: c_ulong) -> Result {
        if ends.remote.ip().is_none() || self.started.xchg(true, Relaxed) {
            return Err(EINVAL);
        }
        // SAFETY: The addresses are copied. `raw` and the context stay where they are in the `Arc`
        // until `drop` has cancelled the request.
        to_result(unsafe {
            bindings::rdma_resolve_ip(
                Sockaddr::new(&ends.local).as_raw(),
                Sockaddr::new(&ends.remote).as_raw(),
                self.raw.get(),
                timeout_ms,
                Some(resolved::<T>),
                false,
                (&raw const self.resolver).cast_mut().cast(),
            )
        })
    }
}

impl<T> Drop for Resolution<T> {
    fn drop(&mut self) {
        // SAFETY: The pointer only names the request. This waits for its callback.
        unsafe { bindings::rdma_addr_cancel(self.raw.get()) }
    }
}

/// # Safety
///
/// Only for the RDMA core to call, for the request of a `Resolution<T>`.
unsafe extern "C" fn resolved<T: Resolver>(
    status: c_int,
    local: *mut bindings::sockaddr,
    link: *mut bindings::rdma_dev_addr,
    resolver: *mut c_void,
) {
    let outcome = to_result(status).map(|()| {
        // SAFETY: The core passes a whole address.
        let local = unsafe { read_address(local) };
        // SAFETY: This is the resolution's `raw`, which the core has finished with.
        (local, link_from_raw(unsafe { &*link }))
    });
    // SAFETY: The resolution's `drop` waits for this call before its fields go.
    unsafe { &*resolver.cast::<Arc<T>>() }.address_resolved(outcome);
}

/// A `struct sockaddr_storage` of any family, which is passed on byte for byte.
#[derive(Clone, Copy)]
pub struct SockaddrStorage(Storage);

/// Context: any.
impl SockaddrStorage {
    /// Copies the C structure.
    pub fn from_raw(raw: sockaddr_storage) -> Self {
        // SAFETY: The structure is plain bytes, without padding.
        Self(unsafe { transmute::<sockaddr_storage, Storage>(raw) })
    }

    /// Returns the C structure.
    pub fn to_raw(self) -> sockaddr_storage {
        // SAFETY: Any bytes make a valid structure.
        unsafe { transmute::<Storage, sockaddr_storage>(self.0) }
    }

    /// Returns the address.
    pub fn decode(&self) -> Address {
        self.0.first_chunk().map_or(Address::NONE, Address::decode)
    }

    /// Returns the IP address and port, if that is what it is.
    pub fn parse(&self) -> Option<SocketAddr> {
        address::parse(&self.0)
    }
}

impl From<&Address> for SockaddrStorage {
    fn from(address: &Address) -> Self {
        let mut storage = [0; size_of::<Storage>()];
        storage[..Address::SIZE].copy_from_slice(&address.encode());
        Self(storage)
    }
}

impl From<SocketAddr> for SockaddrStorage {
    fn from(address: SocketAddr) -> Self {
        Self(address::emit(address))
    }
}

/// Stores `link` in a C structure that others may be reading, and leaves its other fields alone.
///
/// Context: any.
///
/// # Safety
///
/// `to` must be valid for writes.
#[inline]
pub unsafe fn store_link(to: *mut bindings::rdma_dev_addr, link: &Link) {
    let from = link_to_raw(link, Net::initial());
    macro_rules! copy {
        ($($field:ident),+) => {$(
            // SAFETY: The structure is valid for writes, and so is each field.
            unsafe { (&raw mut (*to).$field).write_volatile(from.$field) };
        )+};
    }
    copy!(
        src_dev_addr,
        dst_dev_addr,
        broadcast,
        dev_type,
        bound_dev_if,
        network,
        hoplimit
    );
}
