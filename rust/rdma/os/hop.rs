// SPDX-License-Identifier: GPL-2.0

//! What the network stack would do with a packet, asked without sending one.
//!
//! C headers: `include/net/dst.h`, `include/net/neighbour.h`

use super::net::{
    Net,
    NetDevice, //
};
use crate::bindings;
use core::{
    net::{
        IpAddr,
        Ipv4Addr, //
    },
    ptr::NonNull, //
};
use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            Atomic,
            Relaxed, //
        },
        rcu, //
    }, //
};

const ANY_PROTOCOL: u8 = 0;
const UDP: u8 = 17;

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
/// It owns a reference to a route, which was found for `to`.
struct Route {
    raw: NonNull<bindings::dst_entry>,
    from: IpAddr,
    to: IpAddr,
}

/// # Invariants
///
/// It owns a reference to a neighbour.
struct Neighbour(NonNull<bindings::neighbour>);

/// An address as the key of a neighbour. It is aligned, because the lookup reads it by words.
#[repr(C, align(8))]
struct Key([u8; 16], usize);

impl Key {
    fn of(ip: IpAddr) -> Self {
        match ip {
            IpAddr::V4(ip) => Self((u128::from(ip.to_bits()) << 96).to_be_bytes(), 4),
            IpAddr::V6(ip) => Self(ip.octets(), 16),
        }
    }
}

impl Route {
    #[inline]
    fn find(net: &Net, interface: i32, protocol: u8, from: IpAddr, to: IpAddr) -> Result<Self> {
        let (raw, from) = match (from, to) {
            (IpAddr::V4(from), IpAddr::V4(to)) => {
                let [mut from, to] = [from, to].map(|ip| ip.to_bits().to_be());
                // SAFETY: The namespace is valid, and the source is writable.
                let raw =
                    unsafe { bindings::route4(net.as_raw(), interface, protocol, &mut from, to) };
                (raw, Ipv4Addr::from_bits(u32::from_be(from)).into())
            }
            (IpAddr::V6(from), IpAddr::V6(to)) => {
                let [mut from, to] = [from, to].map(|ip| ip.octets());
                // SAFETY: The namespace is valid, both addresses have 16 bytes, and the source is
                // writable.
                let raw = unsafe {
                    bindings::route6(
                        net.as_raw(),
                        interface,
                        protocol,
                        from.as_mut_ptr(),
                        to.as_ptr(),
                    )
                };
                (raw, from.into())
            }
            _ => return Err(EAFNOSUPPORT),
        };
        // INVARIANT: A lookup that succeeds takes a reference.
        let raw = NonNull::new(from_err_ptr(raw)?).ok_or(ENETUNREACH)?;
        Ok(Self { raw, from, to })
    }

    #[inline]
    fn facts(&self, _rcu: &rcu::Guard) -> bindings::dst_facts {
        let mut facts = bindings::dst_facts::default();
        // SAFETY: The route is valid, RCU is held, and the facts are writable.
        unsafe { bindings::dst_facts_rcu(self.raw.as_ptr(), &mut facts) };
        facts
    }

    fn neighbour(&self) -> Option<Neighbour> {
        let key = Key::of(self.to);
        // SAFETY: The route is valid, and the key is as long as an address of either family.
        // INVARIANT: A lookup that succeeds takes a reference.
        NonNull::new(unsafe {
            bindings::dst_neigh_lookup(self.raw.as_ptr(), key.0.as_ptr().cast())
        })
        .map(Neighbour)
    }

    fn hop(&self) -> Hop {
        let route = self.raw.as_ptr();
        // SAFETY: The route is valid by the invariant.
        if unsafe { bindings::dst_is_local(route) } {
            return Hop::Direct;
        }
        // SAFETY: The route is valid, and holds its device.
        if !unsafe { bindings::dst_has_carrier(route) } {
            return Hop::Nowhere;
        }
        // SAFETY: The neighbour is valid by its invariant.
        let is_known = |it: &Neighbour| unsafe { bindings::neigh_use(it.0.as_ptr()) };
        let (Some(neighbour), key) = (self.neighbour().filter(is_known), Key::of(self.to)) else {
            return Hop::Unresolved;
        };
        // SAFETY: The neighbour is valid, and the key has that many bytes.
        match unsafe { bindings::neigh_is_for(neighbour.0.as_ptr(), key.0.as_ptr().cast(), key.1) }
        {
            true => Hop::Direct,
            false => Hop::Gateway,
        }
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        // SAFETY: This puts the reference of the invariant.
        unsafe { bindings::dst_release(self.raw.as_ptr()) }
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        // SAFETY: This puts the reference of the invariant.
        unsafe { bindings::neigh_release(self.0.as_ptr()) }
    }
}

/// Remembers the next hop of an IPv4 route, and holds nothing.
///
/// Like the route that a socket keeps, it is void once any route or rule of the namespace has
/// changed.
pub struct HopMemo(Atomic<u64>);

impl Default for HopMemo {
    fn default() -> Self {
        Self(Atomic::new(0))
    }
}

impl HopMemo {
    /// Returns whether a packet through `device` would go to a known neighbour, as far as this
    /// knows.
    ///
    /// Context: any.
    #[inline]
    pub fn holds(&self, device: &NetDevice, _rcu: &rcu::Guard) -> bool {
        let memo = self.0.load(Relaxed);
        if memo == 0 {
            return false;
        }
        // SAFETY: The device is valid, and RCU is held.
        unsafe { bindings::ipv4_hop_holds_rcu(device.as_raw(), (memo >> 32) as i32, memo as u32) }
    }

    fn learn(&self, route: &Route, device: &NetDevice) {
        let IpAddr::V4(to) = route.to else { return };
        let (mut generation, mut next) = (0, to.to_bits().to_be());
        // SAFETY: The route is valid, the device is only compared, and both numbers are writable.
        let is_plain = unsafe {
            bindings::dst_plain_ipv4(
                route.raw.as_ptr(),
                device.as_raw(),
                &mut generation,
                &mut next,
            )
        };
        let memo = (u64::from(generation as u32) << 32) | u64::from(next);
        self.0.store(if is_plain { memo } else { 0 }, Relaxed);
    }
}

impl NetDevice {
    /// Returns where a UDP packet through this device would go, and tells `memo`.
    ///
    /// A neighbour that is not known is looked for, as it would be for the packet.
    ///
    /// Context: atomic. The routes cannot be read under an irq-safe lock, so every hop is then
    /// [`Hop::Unresolved`].
    pub fn first_hop(&self, from: IpAddr, to: IpAddr, memo: &HopMemo) -> Hop {
        // SAFETY: There are no requirements.
        if unsafe { bindings::may_hold_irq_safe_lock() } {
            return Hop::Unresolved;
        }
        let route = (self.net_while_up())
            .and_then(|net| Some((Route::find(&net, self.index(), UDP, from, to).ok()?, net)));
        route.map_or(Hop::Nowhere, |(route, _net)| {
            memo.learn(&route, self);
            let hop = route.hop();
            drop(route);
            hop
        })
    }

    /// Returns whether a packet through this device would make or renew the entry of `to` in a
    /// neighbour table that has few to spare. One for a gateway serves many, and so does not count.
    ///
    /// Context: atomic.
    pub fn would_crowd_neighbours(&self, from: IpAddr, to: IpAddr) -> bool {
        let net = are_neighbours_scarce(to)
            .then(|| self.net_while_up())
            .flatten();
        let route = net
            .as_ref()
            .and_then(|net| Route::find(net, self.index(), UDP, from, to).ok());
        route.is_some_and(|it| {
            // SAFETY: The route is valid, and the key is as long as an address of either family.
            unsafe { bindings::dst_needs_own_neigh(it.raw.as_ptr(), Key::of(to).0.as_ptr().cast()) }
        })
    }
}

/// Returns whether the neighbour table for addresses like `ip` is at least three quarters full.
///
/// Context: any.
pub fn are_neighbours_scarce(ip: IpAddr) -> bool {
    // SAFETY: There are no requirements.
    unsafe { bindings::neigh_table_is_crowded(ip.is_ipv6()) }
}

/// The next hop to another host, as the tables have it at this moment.
pub struct KnownHop<'a> {
    /// Where the route starts, which is on Ethernet.
    pub device: &'a NetDevice,
    /// The local address.
    pub source: IpAddr,
    /// The neighbour's address.
    pub mac: [u8; 6],
    /// The route's hop limit.
    pub hop_limit: i32,
    /// Whether the neighbour is a gateway.
    pub is_gateway: bool,
}

impl Net {
    /// Returns the link that the route to `to` starts on, and whether the next hop has been asked
    /// for its address without an answer so far.
    ///
    /// Context: may sleep, but does not.
    pub fn trace(
        &self,
        interface: i32,
        from: IpAddr,
        to: IpAddr,
    ) -> Result<(ARef<NetDevice>, bool)> {
        let rcu = rcu::read_lock();
        let route = Route::find(self, interface, ANY_PROTOCOL, from, to)?;
        let facts = route.facts(&rcu);
        // SAFETY: RCU is held until a reference has been taken.
        let device = unsafe { NetDevice::from_raw(facts.dev) }.ok_or(ENODEV)?;
        let neighbour = (!facts.is_local).then(|| route.neighbour()).flatten();
        // SAFETY: The neighbour is valid by its invariant.
        let is_unanswered = |it: Neighbour| unsafe { bindings::neigh_is_unanswered(it.0.as_ptr()) };
        Ok((device.into(), neighbour.is_some_and(is_unanswered)))
    }

    /// Returns whether the route to `to` has a gateway, and starts on a link that is not Ethernet.
    ///
    /// Context: may sleep, but does not.
    pub fn is_routed_off_ethernet(&self, interface: i32, from: IpAddr, to: IpAddr) -> bool {
        let rcu = rcu::read_lock();
        Route::find(self, interface, ANY_PROTOCOL, from, to).is_ok_and(|route| {
            let facts = route.facts(&rcu);
            // SAFETY: RCU is held for as long as this is used.
            let device = unsafe { NetDevice::from_raw(facts.dev) };
            facts.has_gateway && device.is_some_and(|it| !it.is_ethernet())
        })
    }

    /// Lets `look` see the next hop to `to`, unless that is this host, or is not known without
    /// asking.
    ///
    /// `from` may be unspecified, and `interface` zero. `look` must not sleep.
    ///
    /// Context: may sleep, but does not.
    pub fn known_hop<R>(
        &self,
        interface: i32,
        from: IpAddr,
        to: IpAddr,
        look: impl FnOnce(&KnownHop<'_>) -> Option<R>,
    ) -> Option<R> {
        let rcu = rcu::read_lock();
        let route = Route::find(self, interface, ANY_PROTOCOL, from, to).ok()?;
        let (facts, mut mac) = (route.facts(&rcu), [0; 6]);
        // SAFETY: RCU is held for as long as this is used.
        let device = unsafe { NetDevice::from_raw(facts.dev) }
            .filter(|it| !facts.is_local && it.is_ethernet())?;
        let neighbour = route.neighbour()?;
        // SAFETY: The neighbour is valid, and there is room for an Ethernet address.
        unsafe { bindings::neigh_copy_valid_addr(neighbour.0.as_ptr(), mac.as_mut_ptr()) }
            .then_some(())?;
        look(&KnownHop {
            device,
            source: route.from,
            mac,
            hop_limit: facts.hop_limit,
            is_gateway: facts.has_gateway,
        })
    }
}
