// SPDX-License-Identifier: GPL-2.0

//! Entries of a port's GID table.
//!
//! C header: `include/rdma/ib_cache.h`

use crate::{
    bindings,
    device::{
        DeviceKey,
        Port, //
    },
    os::{
        hop::{
            Hop,
            HopMemo, //
        },
        net::NetDevice, //
    },
    proto::{
        ib::PathKind,
        wire::Gid, //
    }, //
};
use core::{
    net::{
        IpAddr,
        Ipv6Addr, //
    },
    ops::Deref,
    ptr, //
};
use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::{
        aref::ARef,
        rcu, //
    },
    types::{
        Opaque,
        ScopeGuard, //
    },
};

/// One local address of a port.
///
/// # Invariants
///
/// Someone holds a reference to the entry, and keeps its device registered.
#[repr(transparent)]
pub struct GidEntry(Opaque<bindings::ib_gid_attr>);

impl GidEntry {
    /// Borrows a C entry, unless the pointer is null.
    ///
    /// Context: any.
    ///
    /// # Safety
    ///
    /// If `entry` is not null, it must be held, and its device registered, for `'a`.
    pub unsafe fn from_raw<'a>(entry: *const bindings::ib_gid_attr) -> Option<&'a Self> {
        // SAFETY: `Self` is transparent, and the caller upholds the invariant.
        unsafe { entry.cast::<Self>().as_ref() }
    }

    /// Returns the C entry, or null for `None`.
    ///
    /// Context: any.
    pub fn as_raw(entry: Option<&Self>) -> *const bindings::ib_gid_attr {
        entry.map_or(ptr::null(), |entry| entry.0.get())
    }

    /// Returns the device and the number of the port that the entry belongs to.
    ///
    /// Context: any.
    pub fn owner(&self) -> (DeviceKey, u32) {
        // SAFETY: The entry is valid by the invariant, and the field never changes.
        let device = unsafe { (*self.0.get()).device };
        // SAFETY: The entry is valid, and never moves to another port.
        (DeviceKey::of(device), unsafe { (*self.0.get()).port_num })
    }

    /// Keeps the entry valid until the result is dropped, even if its holder lets go of it.
    ///
    /// Context: any.
    pub(crate) fn hold(&self) -> impl Sized {
        let raw = self.0.get().cast_const();
        // SAFETY: By the invariant somebody has a reference already.
        unsafe { bindings::rdma_hold_gid_attr(raw) };
        // SAFETY: This puts the one that was just taken.
        ScopeGuard::new(move || unsafe { bindings::rdma_put_gid_attr(raw) })
    }

    /// Returns the address.
    ///
    /// Context: any.
    pub fn gid(&self) -> Gid {
        // SAFETY: The entry is valid by the invariant, and the field never changes.
        from_raw(unsafe { (*self.0.get()).gid })
    }

    /// Returns the kind of path that starts at this address.
    ///
    /// Context: any.
    pub fn path_kind(&self) -> PathKind {
        // SAFETY: The entry is valid by the invariant, and the field never changes.
        kind_of(unsafe { (*self.0.get()).gid_type })
    }

    /// Returns the net device that has this address, on RoCE and iWARP.
    ///
    /// Context: any.
    pub fn net_device(&self) -> Option<ARef<NetDevice>> {
        let _rcu = rcu::read_lock();
        // SAFETY: The entry is valid by the invariant, and RCU is held.
        let device = from_err_ptr(unsafe { bindings::rdma_read_gid_attr_ndev_rcu(self.0.get()) });
        // SAFETY: RCU protects the device until it is held.
        unsafe { NetDevice::from_raw(device.ok()?) }.map(ARef::from)
    }

    /// Returns where a RoCE v2 packet from this address to `peer` would go first, and tells `memo`.
    ///
    /// Context: as for [`NetDevice::first_hop`].
    pub fn first_hop(&self, peer: Gid, memo: &HopMemo) -> Hop {
        let hop = |device: ARef<NetDevice>| device.first_hop(ip_of(self.gid()), ip_of(peer), memo);
        self.net_device().map_or(Hop::Nowhere, hop)
    }

    /// As [`NetDevice::would_crowd_neighbours`], for a RoCE v2 packet from this address to `peer`.
    ///
    /// Context: atomic.
    pub fn would_crowd_neighbours(&self, peer: Gid) -> bool {
        self.net_device()
            .is_some_and(|it| it.would_crowd_neighbours(ip_of(self.gid()), ip_of(peer)))
    }

    /// Returns whether what [`GidEntry::first_hop`] has told `memo` still leads to a known
    /// neighbour.
    ///
    /// Context: any.
    #[inline]
    pub fn is_hop_known(&self, memo: &HopMemo) -> bool {
        let rcu = rcu::read_lock();
        // SAFETY: The entry is valid by the invariant, and RCU is held.
        let device = unsafe { bindings::ib_gid_attr_ndev_rcu(self.0.get()) };
        // SAFETY: RCU protects the device for as long as it is used.
        unsafe { NetDevice::from_raw(device) }.is_some_and(|it| memo.holds(it, &rcu))
    }
}

/// A counted reference to an entry. It may be cloned and dropped in any context.
///
/// # Invariants
///
/// It owns a reference to `entry`, whose table `port` keeps alive.
pub struct GidRef {
    entry: *const bindings::ib_gid_attr,
    port: Port,
}

// SAFETY: Any thread may read an entry and put a reference to it.
unsafe impl Send for GidRef {}
// SAFETY: Nothing changes through a shared reference but the count, which is atomic.
unsafe impl Sync for GidRef {}

impl GidRef {
    /// Finds `gid` for paths of the given kind, on `net_device` if one is given.
    ///
    /// Context: any.
    pub fn find(
        port: &Port,
        gid: Gid,
        kind: PathKind,
        net_device: Option<&NetDevice>,
    ) -> Result<Self> {
        let (device, number) = (port.device().as_raw(), port.number());
        let (gid, gid_type) = (to_raw(gid), type_for(kind));
        let net_device = net_device.map_or(ptr::null_mut(), NetDevice::as_raw);
        // SAFETY: The port and the GID are valid, and the net device is too unless it is null.
        let entry =
            unsafe { bindings::rdma_find_gid_by_port(device, &gid, gid_type, number, net_device) };
        // INVARIANT: A lookup that succeeds takes a reference.
        Ok(Self {
            entry: from_err_ptr(entry.cast_mut())?,
            port: port.clone(),
        })
    }

    /// Returns the first RoCE v2 entry of `gid`, if that is on this VLAN, or like it on none.
    ///
    /// Context: any.
    pub(crate) fn first_if_on(port: &Port, gid: Gid, vlan: Option<u16>) -> Option<Self> {
        const NO_VLAN: u16 = 0xffff;
        let (first, mut has) = (Self::find(port, gid, PathKind::RoceV2, None).ok()?, NO_VLAN);
        // SAFETY: The entry is held, `has` is writable, and the MAC address may be left out.
        let status =
            unsafe { bindings::rdma_read_gid_l2_fields(first.entry, &mut has, ptr::null_mut()) };
        (status == 0 && has == vlan.unwrap_or(NO_VLAN)).then_some(first)
    }

    /// Returns the port whose table has the entry.
    ///
    /// Context: any.
    pub fn port(&self) -> &Port {
        &self.port
    }

    /// Returns the first entry of the port's table.
    ///
    /// Context: any.
    pub fn first(port: &Port) -> Result<Self> {
        Self::at(port, 0)
    }

    pub(crate) fn at(port: &Port, index: c_int) -> Result<Self> {
        // SAFETY: The port is valid.
        let entry =
            unsafe { bindings::rdma_get_gid_attr(port.device().as_raw(), port.number(), index) };
        // INVARIANT: A lookup that succeeds takes a reference.
        Ok(Self {
            entry: from_err_ptr(entry.cast_mut())?,
            port: port.clone(),
        })
    }
}

impl Deref for GidRef {
    type Target = GidEntry;

    fn deref(&self) -> &GidEntry {
        // SAFETY: `GidEntry` is transparent, and `self` holds a reference.
        unsafe { &*self.entry.cast() }
    }
}

impl Clone for GidRef {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: `self` holds a reference already.
        unsafe { bindings::rdma_hold_gid_attr(self.entry) };
        // INVARIANT: That call took another.
        Self {
            entry: self.entry,
            port: self.port.clone(),
        }
    }
}

impl Drop for GidRef {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: This puts the reference of the invariant; `port` is dropped afterwards.
        unsafe { bindings::rdma_put_gid_attr(self.entry) }
    }
}

/// Returns the name that sysfs gives to GIDs for paths of this kind.
///
/// Context: any.
pub fn kind_name(kind: PathKind) -> &'static CStr {
    // SAFETY: There are no requirements.
    let name = unsafe { bindings::ib_cache_gid_type_str(type_for(kind)) };
    // SAFETY: It is a constant string of `ib_core`, which outlasts this module.
    unsafe { CStr::from_char_ptr(name) }
}

/// Undoes [`kind_name`]. A newline may follow the name.
///
/// Context: any.
pub fn kind_named(name: &CStr) -> Option<PathKind> {
    // SAFETY: `name` is a string.
    let gid_type = unsafe { bindings::ib_cache_gid_parse_type_str(name.as_char_ptr()) };
    gid_type.try_into().ok().map(kind_of)
}

/// Returns the IP address that a RoCE v2 GID stands for.
///
/// Context: any.
pub fn ip_of(gid: Gid) -> IpAddr {
    Ipv6Addr::from(gid.0).to_canonical()
}

fn kind_of(gid_type: bindings::ib_gid_type) -> PathKind {
    match gid_type {
        bindings::IB_GID_TYPE_ROCE => PathKind::RoceV1,
        bindings::IB_GID_TYPE_ROCE_UDP_ENCAP => PathKind::RoceV2,
        _ => PathKind::Ib,
    }
}

pub(crate) fn type_for(kind: PathKind) -> bindings::ib_gid_type {
    match kind {
        PathKind::Ib | PathKind::Opa => bindings::IB_GID_TYPE_IB,
        PathKind::RoceV1 => bindings::IB_GID_TYPE_ROCE,
        PathKind::RoceV2 => bindings::IB_GID_TYPE_ROCE_UDP_ENCAP,
    }
}

pub(crate) fn from_raw(gid: bindings::ib_gid) -> Gid {
    // SAFETY: Every member of the union is the same 16 bytes.
    Gid(unsafe { gid.raw })
}

pub(crate) fn to_raw(gid: Gid) -> bindings::ib_gid {
    bindings::ib_gid { raw: gid.0 }
}
