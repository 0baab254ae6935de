// SPDX-License-Identifier: GPL-2.0

//! Hearing of changes in the network stack.
//!
//! C headers: `include/linux/netdevice.h`, `include/net/netevent.h`

use super::net::{
    HardwareAddress,
    NetDevice, //
};
use crate::bindings;
use core::{
    net::IpAddr,
    ptr, //
};
use kernel::{
    container_of,
    error::to_result,
    prelude::*,
    sync::Arc,
    types::Opaque, //
};

/// Who is told.
pub trait Watcher: Send + Sync + 'static {
    /// A bond has switched to another of its links.
    ///
    /// Context: may sleep; with the RTNL held.
    fn bond_failed_over(&self, _bond: &NetDevice) {}

    /// A net device has been brought up, or was up when the watch began.
    ///
    /// Context: may sleep; with the RTNL held.
    fn link_up(&self) {}

    /// Anything has happened to a net device, be it one of those two things or another.
    ///
    /// Context: may sleep; with the RTNL or the device's lock held.
    fn link_changed(&self) {}

    /// The entry for `ip` in the neighbour table of `device` has been updated, and has an address.
    ///
    /// Context: atomic, or soft irq.
    fn neighbour_updated(&self, _device: &NetDevice, _ip: IpAddr, _address: &HardwareAddress) {}

    /// A socket of generic netlink that had an address has been closed.
    ///
    /// Context: may sleep.
    fn generic_socket_closed(&self) {}
}

#[repr(C)]
struct Block<T> {
    raw: Opaque<bindings::notifier_block>,
    watcher: Arc<T>,
}

type Callback = unsafe extern "C" fn(*mut bindings::notifier_block, c_ulong, *mut c_void) -> c_int;
type ChainOperation = unsafe extern "C" fn(*mut bindings::notifier_block) -> c_int;

/// A [`Watcher`]'s place on one notifier chain. Dropping it waits for its calls, and may sleep.
///
/// # Invariants
///
/// `block` is on the chain that `leave` takes it off.
pub struct Watch<T> {
    block: KBox<Block<T>>,
    leave: ChainOperation,
}

// SAFETY: Any thread may unregister a notifier, and the watcher is `Send`.
unsafe impl<T: Watcher> Send for Watch<T> {}
// SAFETY: There are no methods on a shared reference.
unsafe impl<T: Watcher> Sync for Watch<T> {}

impl<T: Watcher> Watch<T> {
    /// Starts calling the methods for net devices.
    ///
    /// Context: may sleep; takes the RTNL, and so does the drop.
    pub fn links(watcher: Arc<T>) -> Result<Self> {
        let join = bindings::register_netdevice_notifier;
        let leave = bindings::unregister_netdevice_notifier;
        // SAFETY: All three are for the chain of net devices.
        unsafe { Self::new(watcher, on_device_event::<T>, join, leave) }
    }

    /// Starts calling [`Watcher::neighbour_updated`].
    ///
    /// Context: may sleep.
    pub fn neighbours(watcher: Arc<T>) -> Result<Self> {
        let join = bindings::register_netevent_notifier;
        let leave = bindings::unregister_netevent_notifier;
        // SAFETY: All three are for the chain of net events.
        unsafe { Self::new(watcher, on_net_event::<T>, join, leave) }
    }

    /// Starts calling [`Watcher::generic_socket_closed`].
    ///
    /// Context: may sleep.
    pub fn sockets(watcher: Arc<T>) -> Result<Self> {
        let join = bindings::netlink_register_notifier;
        let leave = bindings::netlink_unregister_notifier;
        // SAFETY: All three are for the chain of netlink.
        unsafe { Self::new(watcher, on_socket_event::<T>, join, leave) }
    }

    /// # Safety
    ///
    /// The three functions must be for the same chain.
    unsafe fn new(
        watcher: Arc<T>,
        callback: Callback,
        join: ChainOperation,
        leave: ChainOperation,
    ) -> Result<Self> {
        let raw = Opaque::new(bindings::notifier_block {
            notifier_call: Some(callback),
            next: ptr::null_mut(),
            priority: 0,
        });
        let block = KBox::new(Block { raw, watcher }, GFP_KERNEL)?;
        // SAFETY: The block is initialised, and stays where it is until `drop` has removed it.
        to_result(unsafe { join(block.raw.get()) })?;
        Ok(Self { block, leave })
    }
}

impl<T> Drop for Watch<T> {
    fn drop(&mut self) {
        // SAFETY: The block is on that chain by the invariant.
        unsafe { (self.leave)(self.block.raw.get()) };
    }
}

/// # Safety
///
/// `raw` must be the block of a `Watch<T>` that lasts for `'a`.
unsafe fn watcher<'a, T>(raw: *mut bindings::notifier_block) -> &'a T {
    // SAFETY: The block is the field `raw` of a `Block<T>`.
    let block = unsafe { container_of!(Opaque::cast_from(raw), Block<T>, raw) };
    // SAFETY: The watch keeps its `Block<T>` for `'a`, and never changes the watcher.
    unsafe { &(*block).watcher }
}

/// # Safety
///
/// Only for the chain of net devices to call.
unsafe extern "C" fn on_device_event<T: Watcher>(
    block: *mut bindings::notifier_block,
    event: c_ulong,
    info: *mut c_void,
) -> c_int {
    // SAFETY: The watch waits for this call before it goes.
    unsafe { watcher::<T>(block) }.link_changed();
    if event == bindings::NETDEV_UP as c_ulong {
        // SAFETY: The watch waits for this call before it goes.
        unsafe { watcher::<T>(block) }.link_up();
    } else if event == bindings::NETDEV_BONDING_FAILOVER as c_ulong {
        // SAFETY: Every event of this chain names a device.
        let device = unsafe { bindings::netdev_notifier_info_to_dev(info) };
        // SAFETY: The device is valid for the call.
        let is_bond = unsafe { bindings::netif_is_bond_master(device) };
        // SAFETY: The chain's caller holds the device for the call.
        if let Some(bond) = unsafe { NetDevice::from_raw(device) }.filter(|_| is_bond) {
            // SAFETY: The watch waits for this call before it goes.
            unsafe { watcher::<T>(block) }.bond_failed_over(bond);
        }
    }
    bindings::NOTIFY_DONE as c_int
}

/// # Safety
///
/// Only for the chain of net events to call.
unsafe extern "C" fn on_net_event<T: Watcher>(
    block: *mut bindings::notifier_block,
    event: c_ulong,
    subject: *mut c_void,
) -> c_int {
    if event == bindings::NETEVENT_NEIGH_UPDATE as c_ulong {
        // SAFETY: The subject of this event is a neighbour, which is valid for the call.
        if let Some((device, ip, address)) = unsafe { describe(subject.cast()) } {
            // SAFETY: The watch waits for this call before it goes.
            unsafe { watcher::<T>(block) }.neighbour_updated(device, ip, &address);
        }
    }
    bindings::NOTIFY_DONE as c_int
}

/// # Safety
///
/// Only for the chain of netlink to call, whose one event is a release.
unsafe extern "C" fn on_socket_event<T: Watcher>(
    block: *mut bindings::notifier_block,
    _event: c_ulong,
    subject: *mut c_void,
) -> c_int {
    // SAFETY: The subject of that event is a `netlink_notify`.
    if unsafe { bindings::netlink_notify_is_generic(subject) } {
        // SAFETY: The watch waits for this call before it goes.
        unsafe { watcher::<T>(block) }.generic_socket_closed();
    }
    bindings::NOTIFY_DONE as c_int
}

/// # Safety
///
/// `neighbour` must be valid for `'a`.
unsafe fn describe<'a>(
    neighbour: *const bindings::neighbour,
) -> Option<(&'a NetDevice, IpAddr, HardwareAddress)> {
    // SAFETY: The neighbour is valid.
    unsafe { bindings::neigh_has_addr(neighbour) }.then_some(())?;
    // SAFETY: The neighbour is valid, and its key is fixed.
    let key = unsafe { bindings::neigh_key(neighbour) };
    // SAFETY: The neighbour is valid, and holds its table.
    let ip = match unsafe { bindings::neigh_family(neighbour) } as u32 {
        // SAFETY: The key is an address of the table's family.
        bindings::AF_INET => unsafe { key.cast::<[u8; 4]>().read() }.into(),
        // SAFETY: The keys of the IPv6 table have 16 bytes.
        bindings::AF_INET6 => unsafe { key.cast::<[u8; 16]>().read() }.into(),
        _ => return None,
    };
    let mut address = HardwareAddress::default();
    // SAFETY: The neighbour is valid, and there is room for the longest address.
    address.len = unsafe { bindings::neigh_copy_addr(neighbour, address.bytes.as_mut_ptr()) };
    // SAFETY: The neighbour is valid, and its device is fixed.
    let device = unsafe { bindings::neigh_dev(neighbour) };
    // SAFETY: A neighbour holds its device.
    Some((unsafe { NetDevice::from_raw(device) }?, ip, address))
}
