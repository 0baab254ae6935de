// SPDX-License-Identifier: GPL-2.0

//! Network namespaces and net devices.
//!
//! C headers: `include/net/net_namespace.h`, `include/linux/netdevice.h`

use super::name::Name;
use crate::bindings;
use core::{
    net::{
        IpAddr,
        Ipv4Addr, //
    },
    ops::RangeInclusive,
    ptr::NonNull, //
};
use kernel::{
    prelude::*,
    sync::{
        aref::{
            ARef,
            AlwaysRefCounted, //
        },
        rcu, //
    },
    types::Opaque, //
};

/// A network namespace.
///
/// # Invariants
///
/// Its count is not zero.
///
/// # Examples
///
/// ```
/// use kernel::prelude::*;
/// use rdma::os::net::Net;
///
/// fn is_in_a_container() -> Result<bool> {
///     Ok(Net::current()?.key() != Net::initial().key())
/// }
/// ```
#[repr(transparent)]
pub struct Net(Opaque<bindings::net>);

// SAFETY: Any thread may use a namespace and put a reference to it.
unsafe impl Send for Net {}
// SAFETY: The methods only call thread-safe functions.
unsafe impl Sync for Net {}

// SAFETY: A namespace lives until the last of these references is put.
unsafe impl AlwaysRefCounted for Net {
    #[inline]
    fn inc_ref(&self) {
        // SAFETY: The count is not zero by the invariant.
        unsafe { bindings::get_net(self.as_raw()) }
    }

    #[inline]
    unsafe fn dec_ref(net: NonNull<Self>) {
        // SAFETY: The caller owns a reference.
        unsafe { bindings::put_net(net.as_ptr().cast()) }
    }
}

/// Tells namespaces apart without keeping one alive.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct NetKey(usize);

impl Net {
    /// Borrows a C namespace.
    ///
    /// Context: any.
    ///
    /// # Safety
    ///
    /// A reference to `net` must be held for `'a`.
    pub unsafe fn from_raw<'a>(net: *mut bindings::net) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller upholds the invariant.
        unsafe { &*net.cast() }
    }

    /// Returns the namespace of the calling task. One that is exiting may have none: `ESRCH`.
    ///
    /// Context: may sleep.
    pub fn current() -> Result<ARef<Self>> {
        // SAFETY: There are no requirements.
        let net = NonNull::new(unsafe { bindings::current_net() }).ok_or(ESRCH)?;
        // SAFETY: A task holds its namespace, and only the task itself can leave it.
        Ok(unsafe { Self::from_raw(net.as_ptr()) }.into())
    }

    /// Returns the namespace that the system booted with.
    ///
    /// Context: any.
    #[inline]
    pub fn initial() -> &'static Self {
        // SAFETY: There are no requirements.
        let net = unsafe { bindings::initial_net() };
        // SAFETY: Its first reference is never put.
        unsafe { Self::from_raw(net) }
    }

    /// Returns the namespace that has this [`Net::cookie`], unless it is going.
    ///
    /// Context: any.
    pub fn with_cookie(cookie: u64) -> Option<ARef<Self>> {
        // SAFETY: There are no requirements.
        let net = NonNull::new(unsafe { bindings::get_net_by_cookie(cookie) }.cast())?;
        // SAFETY: That call took a reference.
        Some(unsafe { ARef::from_raw(net) })
    }

    /// Returns its net devices, by their index.
    ///
    /// Context: any.
    pub fn devices(&self) -> impl Iterator<Item = ARef<NetDevice>> + '_ {
        let from = |index| {
            // SAFETY: The namespace is valid, and the lookup holds a device that it finds.
            unsafe { NetDevice::adopt(bindings::dev_get_from_index(self.as_raw(), index)) }
        };
        core::iter::successors(from(0), move |it| from(it.index() as usize + 1))
    }

    /// Returns the C namespace.
    ///
    /// Context: any.
    pub fn as_raw(&self) -> *mut bindings::net {
        self.0.get()
    }

    /// Returns the namespace's identity.
    ///
    /// Context: any.
    pub fn key(&self) -> NetKey {
        NetKey(self.as_raw().addr())
    }

    /// Returns the number that user space knows the namespace by.
    ///
    /// Context: any.
    #[inline]
    pub fn inode(&self) -> u32 {
        // SAFETY: The namespace is valid.
        unsafe { bindings::net_inode(self.as_raw()) }
    }

    /// Returns a number that no other namespace has, or ever will.
    ///
    /// Context: any.
    #[inline]
    pub fn cookie(&self) -> u64 {
        // SAFETY: The namespace is valid.
        unsafe { bindings::net_cookie(self.as_raw()) }
    }

    /// Returns `net.ipv4.ip_local_port_range`.
    ///
    /// Context: any.
    #[inline]
    pub fn ephemeral_ports(&self) -> RangeInclusive<u16> {
        let (mut low, mut high) = (0, 0);
        // SAFETY: The namespace is valid, and both numbers are writable.
        unsafe { bindings::inet_get_local_port_range(self.as_raw(), &mut low, &mut high) };
        low as u16..=high as u16
    }

    /// Returns `net.ipv6.bindv6only`.
    ///
    /// Context: any.
    pub fn binds_v6_only(&self) -> bool {
        // SAFETY: The namespace is valid.
        unsafe { bindings::net_bindv6only(self.as_raw()) }
    }

    /// Returns `ip_nonlocal_bind`, of the family of `ip`.
    ///
    /// Context: any.
    pub fn binds_nonlocal(&self, ip: IpAddr) -> bool {
        // SAFETY: The namespace is valid.
        unsafe { bindings::net_nonlocal_bind(self.as_raw(), ip.is_ipv6()) }
    }

    /// Returns the net device with the given interface index.
    ///
    /// Context: any.
    #[inline]
    pub fn device(&self, index: i32) -> Option<ARef<NetDevice>> {
        // SAFETY: The namespace is valid.
        let device = unsafe { bindings::dev_get_by_index(self.as_raw(), index) };
        // SAFETY: The lookup took a reference if it found a device.
        unsafe { NetDevice::adopt(device) }
    }
}

/// Returns whether the rate limit on the network stack's messages allows one more.
///
/// Context: any.
pub fn may_log() -> bool {
    // SAFETY: There are no requirements.
    unsafe { bindings::net_ratelimit() != 0 }
}

/// A link-layer address.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct HardwareAddress {
    pub(super) bytes: [u8; bindings::MAX_ADDR_LEN as usize],
    pub(super) len: u8,
}

impl HardwareAddress {
    /// Returns whether `padded` starts with this address.
    ///
    /// Context: any.
    pub fn matches(&self, padded: &[u8]) -> bool {
        let bytes = self.bytes.get(..self.len.into());
        bytes.is_some_and(|bytes| padded.starts_with(bytes))
    }
}

/// A net device. A reference holds off its removal, so none is kept for long.
///
/// # Invariants
///
/// The device is valid, and a reference may be taken to it.
#[repr(transparent)]
pub struct NetDevice(Opaque<bindings::net_device>);

// SAFETY: Any thread may use a net device and put a reference to it.
unsafe impl Send for NetDevice {}
// SAFETY: The methods read single words, or call thread-safe functions.
unsafe impl Sync for NetDevice {}

// SAFETY: A net device is not freed until the last of these references is put.
unsafe impl AlwaysRefCounted for NetDevice {
    #[inline]
    fn inc_ref(&self) {
        // SAFETY: A borrowed device has not been freed, so it may be counted.
        unsafe { bindings::dev_hold(self.as_raw()) }
    }

    #[inline]
    unsafe fn dec_ref(device: NonNull<Self>) {
        // SAFETY: The caller owns a reference.
        unsafe { bindings::dev_put(device.as_ptr().cast()) }
    }
}

impl NetDevice {
    /// # Safety
    ///
    /// `device` must be null, or be held or protected by RCU for `'a`.
    pub(crate) unsafe fn from_raw<'a>(device: *mut bindings::net_device) -> Option<&'a Self> {
        // SAFETY: `Self` is transparent, and the caller upholds the invariant.
        unsafe { device.cast::<Self>().as_ref() }
    }

    /// # Safety
    ///
    /// `device` must be null, or come with a reference that the caller gives up.
    pub(crate) unsafe fn adopt(device: *mut bindings::net_device) -> Option<ARef<Self>> {
        // SAFETY: It is not null, and comes with a reference that is now ours.
        NonNull::new(device.cast()).map(|device| unsafe { ARef::from_raw(device) })
    }

    /// Returns the C device.
    ///
    /// Context: any.
    pub fn as_raw(&self) -> *mut bindings::net_device {
        self.0.get()
    }

    /// Returns the interface index.
    ///
    /// Context: any.
    #[inline]
    pub fn index(&self) -> i32 {
        // SAFETY: The device is valid.
        unsafe { bindings::netdev_ifindex(self.as_raw()) }
    }

    /// Returns the interface's name.
    ///
    /// Context: any.
    pub fn name(&self) -> Name<16> {
        let mut name = Name::new(&[]);
        // SAFETY: The device is valid, and the name is writable for its length.
        unsafe { bindings::netdev_copy_name(self.as_raw(), name.0.as_mut_ptr(), name.0.len()) };
        name
    }

    /// Returns the MTU.
    ///
    /// Context: any.
    #[inline]
    pub fn mtu(&self) -> u32 {
        // SAFETY: The device is valid.
        unsafe { bindings::netdev_mtu(self.as_raw()) }
    }

    /// Returns whether it has been set up.
    ///
    /// Context: any.
    pub fn is_up(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::netdev_is_up(self.as_raw()) }
    }

    /// Returns whether it has a carrier.
    ///
    /// Context: any.
    pub fn has_carrier(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::netif_carrier_ok(self.as_raw()) }
    }

    /// Returns whether it has an IPv4 address, in the subnet of `peer` if that is given.
    ///
    /// Context: any.
    pub fn has_ipv4_subnet(&self, peer: Option<Ipv4Addr>) -> bool {
        let peer = peer.map_or(0, |it| it.to_bits().to_be());
        // SAFETY: The device is valid.
        unsafe { bindings::netdev_has_ipv4_subnet(self.as_raw(), peer) }
    }

    /// Returns whether it is that of an RDMA port.
    ///
    /// Context: may sleep, but does not.
    pub fn carries_rdma(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::netdev_carries_rdma(self.as_raw()) }
    }

    pub(super) fn is_ethernet(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::netdev_is_ether(self.as_raw()) }
    }

    /// Returns the device's own address.
    ///
    /// Context: any.
    pub fn address(&self) -> HardwareAddress {
        let mut it = HardwareAddress::default();
        // SAFETY: The device is valid, and there is room for the longest address.
        it.len = unsafe { bindings::netdev_copy_addr(self.as_raw(), it.bytes.as_mut_ptr()) };
        it
    }

    /// Returns which namespace the device is in.
    ///
    /// Context: any.
    #[inline]
    pub fn net_key(&self) -> NetKey {
        // SAFETY: The device is valid.
        NetKey(unsafe { bindings::dev_net(self.as_raw()) }.addr())
    }

    /// Returns the device's namespace, unless the device is down or the namespace is going.
    ///
    /// Context: any.
    pub fn net_while_up(&self) -> Option<ARef<Net>> {
        // A device leaves its namespace only a grace period after it went down.
        let _rcu = rcu::read_lock();
        if !self.is_up() {
            return None;
        }
        // SAFETY: The device is valid.
        let net = unsafe { bindings::dev_net(self.as_raw()) };
        // SAFETY: The namespace still has this device, so it has not been freed.
        let net = NonNull::new(unsafe { bindings::maybe_get_net(net) }.cast())?;
        // SAFETY: That call took a reference.
        Some(unsafe { ARef::from_raw(net) })
    }

    /// Returns the device under this one, if this is a VLAN.
    ///
    /// Context: any.
    pub fn vlan_parent(&self) -> Option<&Self> {
        // SAFETY: The device is valid.
        let parent = unsafe { bindings::vlan_real_dev(self.as_raw()) };
        // SAFETY: A VLAN holds its parent until it is freed.
        unsafe { Self::from_raw(parent) }
    }

    /// Returns whether `net` would send from `local` to `remote` through this device.
    ///
    /// Context: atomic.
    pub fn leads_to(&self, net: &Net, local: IpAddr, remote: IpAddr, link_local: bool) -> bool {
        let (net, index) = (net.as_raw(), self.index());
        let _rcu = rcu::read_lock();
        let output = match (local, remote) {
            (IpAddr::V4(from), IpAddr::V4(to)) => {
                let [from, to] = [from, to].map(|ip| ip.to_bits().to_be());
                // SAFETY: The namespace is valid, and RCU is held.
                unsafe { bindings::fib4_output_dev_rcu(net, index, from, to) }
            }
            (IpAddr::V6(from), IpAddr::V6(to)) => {
                let [from, to] = [from, to].map(|ip| ip.octets());
                let (from, to) = (from.as_ptr(), to.as_ptr());
                // SAFETY: The namespace is valid, RCU is held, and each address has 16 bytes.
                unsafe { bindings::fib6_output_dev_rcu(net, index, from, to, link_local) }
            }
            _ => return false,
        };
        output == self.as_raw()
    }

    /// Returns the Ethernet priority of packets with the given type of service.
    ///
    /// Context: any.
    pub fn priority_for(&self, tos: u8) -> u8 {
        // SAFETY: There are no requirements.
        let priority = unsafe { bindings::rt_tos2priority(tos) }.into();
        let _rcu = rcu::read_lock();
        // SAFETY: The device is valid, and RCU is held.
        let lower = unsafe { bindings::netdev_first_lower_rcu(self.as_raw()) };
        // SAFETY: RCU is held for as long as this is used.
        let lower = unsafe { Self::from_raw(lower) };
        // A bond or a bridge has no mapping of its own.
        let device = lower
            .filter(|_| self.vlan_parent().is_none())
            .unwrap_or(self);
        match device.vlan_parent() {
            None => device.traffic_class(priority).unwrap_or(0),
            Some(parent) => parent.traffic_class(priority).unwrap_or_else(|| {
                // SAFETY: The device is a valid VLAN.
                unsafe { bindings::vlan_egress_pcp(device.as_raw(), priority) }
            }),
        }
    }

    fn traffic_class(&self, priority: u32) -> Option<u8> {
        // SAFETY: The device is valid.
        let has_classes = unsafe { bindings::netdev_has_tcs(self.as_raw()) };
        // SAFETY: The device is valid, and the priority is masked.
        has_classes.then(|| unsafe { bindings::netdev_get_prio_tc_map(self.as_raw(), priority) })
    }
}

/// Membership of an IPv4 multicast group. Dropping it leaves the group, and takes the RTNL.
///
/// The net device is looked up again then, since holding it would block its removal.
pub struct IgmpMembership {
    net: ARef<Net>,
    interface: i32,
    group: Ipv4Addr,
}

impl IgmpMembership {
    /// Joins `group` on an interface.
    ///
    /// Context: may sleep; takes the RTNL.
    pub fn join(net: &Net, interface: i32, group: Ipv4Addr) -> Result<Self> {
        change_membership(net, interface, group, bindings::ip_mc_inc_group)?;
        Ok(Self {
            net: net.into(),
            interface,
            group,
        })
    }
}

impl Drop for IgmpMembership {
    fn drop(&mut self) {
        let leave = bindings::ip_mc_dec_group;
        let _interface_is_gone = change_membership(&self.net, self.interface, self.group, leave);
    }
}

fn change_membership(
    net: &Net,
    interface: i32,
    group: Ipv4Addr,
    change: unsafe extern "C" fn(*mut bindings::in_device, u32),
) -> Result {
    // SAFETY: There are no requirements, and it is released below.
    unsafe { bindings::rtnl_lock() };
    let changed = net.device(interface).and_then(|device| {
        // SAFETY: The device is valid, and the RTNL is held.
        let ipv4 = NonNull::new(unsafe { bindings::in_dev_get_rtnl(device.as_raw()) })?;
        // SAFETY: Both callers pass a function that needs only the RTNL, which keeps `ipv4` alive.
        unsafe { change(ipv4.as_ptr(), group.to_bits().to_be()) };
        Some(())
    });
    // SAFETY: This task holds the RTNL.
    unsafe { bindings::rtnl_unlock() };
    changed.ok_or(ENODEV)
}
