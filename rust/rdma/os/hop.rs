// SPDX-License-Identifier: GPL-2.0

//! What the network stack would do with a UDP packet, asked without sending one.
//!
//! C headers: `include/net/dst.h`, `include/net/neighbour.h`

use super::net::NetDevice;
use crate::bindings;
use core::{
    net::{
        IpAddr,
        Ipv6Addr, //
    },
    ptr::NonNull, //
};

/// Where a packet goes first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hop {
    /// There is no route, or its link is down.
    Nowhere,
    /// The neighbour is being looked for, and the packet would wait for that.
    Unresolved,
    /// To its destination, which is this host or a known neighbour.
    Direct,
    /// To a known gateway.
    Gateway,
}

/// # Invariants
///
/// It owns a reference to a route.
struct Route(NonNull<bindings::dst_entry>);

impl Route {
    fn find(device: &NetDevice, from: IpAddr, to: IpAddr) -> Option<Self> {
        let (net, index) = (device.net_while_up()?, device.index());
        let route = match (from, to) {
            (IpAddr::V4(from), IpAddr::V4(to)) => {
                let [from, to] = [from, to].map(|ip| ip.to_bits().to_be());
                // SAFETY: The namespace is valid.
                unsafe { bindings::udp4_route(net.as_raw(), index, from, to) }
            }
            (IpAddr::V6(from), IpAddr::V6(to)) => {
                let [from, to] = [from, to].map(|ip| ip.octets());
                // SAFETY: The namespace is valid, and both addresses are 16 bytes long.
                unsafe { bindings::udp6_route(net.as_raw(), index, from.as_ptr(), to.as_ptr()) }
            }
            _ => return None,
        };
        // INVARIANT: A lookup that succeeds takes a reference.
        NonNull::new(route).map(Self)
    }

    /// `to` is the address that the route was found for.
    fn hop(&self, to: Ipv6Addr) -> Hop {
        let route = self.0.as_ptr();
        // SAFETY: The route is valid by the invariant.
        if unsafe { bindings::dst_is_local(route) } {
            return Hop::Direct;
        }
        // SAFETY: The route is valid, and holds its device.
        if !unsafe { bindings::dst_has_carrier(route) } {
            return Hop::Nowhere;
        }
        // Aligned, because the lookup reads it by words. An IPv4 address is moved to the front.
        let (key, len) = match to.to_ipv4_mapped() {
            Some(ip) => ((u128::from(ip.to_bits()) << 96).to_be(), 4),
            None => (to.to_bits().to_be(), 16),
        };
        let key = (&raw const key).cast();
        // SAFETY: The route is valid, and the key is as long as an address of either family.
        let neighbour = unsafe { bindings::dst_neigh_lookup(route, key) };
        if neighbour.is_null() {
            return Hop::Unresolved;
        }
        // SAFETY: The lookup has taken a reference.
        let known = unsafe { bindings::neigh_use(neighbour) };
        // SAFETY: We hold a reference to the neighbour, and the key has `len` bytes.
        let direct = unsafe { bindings::neigh_is_for(neighbour, key, len) };
        // SAFETY: This puts that reference.
        unsafe { bindings::neigh_release(neighbour) };
        match (known, direct) {
            (false, _) => Hop::Unresolved,
            (true, true) => Hop::Direct,
            (true, false) => Hop::Gateway,
        }
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        // SAFETY: This puts the reference of the invariant.
        unsafe { bindings::dst_release(self.0.as_ptr()) }
    }
}

impl NetDevice {
    /// Returns where a packet through this device would go. IPv4 addresses are given mapped.
    ///
    /// A neighbour that is not known is looked for, as it would be for the packet.
    ///
    /// Context: atomic. The routes cannot be read with interrupts off, so every hop is then
    /// [`Hop::Unresolved`].
    pub fn first_hop(&self, from: Ipv6Addr, to: Ipv6Addr) -> Hop {
        // SAFETY: There are no requirements.
        if unsafe { bindings::irqs_disabled() } {
            return Hop::Unresolved;
        }
        Route::find(self, from.to_canonical(), to.to_canonical())
            .map_or(Hop::Nowhere, |route| route.hop(to))
    }
}
