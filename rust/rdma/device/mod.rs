// SPDX-License-Identifier: GPL-2.0

//! RDMA devices.
//!
//! C header: `include/rdma/ib_verbs.h`

mod port;

pub use port::Port;

use crate::{
    bindings, gid,
    os::{
        name::Name,
        net::Net, //
    },
    proto::{
        cma::Depths,
        ib::PathKind,
        time::TimeCode,
        wire::{
            Gid,
            Guid, //
        },
    },
};
use core::{
    ops::RangeInclusive,
    ptr::{
        self,
        NonNull, //
    },
};
use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::aref::AlwaysRefCounted,
    types::Opaque, //
};

/// A registered RDMA device.
///
/// A counted reference holds off the end of its unregistration, so a client must drop its own when
/// it is told of the removal.
///
/// # Invariants
///
/// The device's registration count is not zero.
#[repr(transparent)]
pub struct Device(Opaque<bindings::ib_device>);

// SAFETY: The RDMA core lets any thread use a device and drop a reference to it.
unsafe impl Send for Device {}
// SAFETY: The methods read fields that are fixed at registration, or call thread-safe functions.
unsafe impl Sync for Device {}

// SAFETY: A device stays valid, and registered, until the last of these references is put.
unsafe impl AlwaysRefCounted for Device {
    #[inline]
    fn inc_ref(&self) {
        // SAFETY: The device is valid. Its count is not zero by the invariant, so this succeeds.
        unsafe { bindings::ib_device_try_get(self.as_raw()) };
    }

    #[inline]
    unsafe fn dec_ref(device: NonNull<Self>) {
        // SAFETY: The caller owns a reference.
        unsafe { bindings::ib_device_put(device.as_ptr().cast()) }
    }
}

/// Tells devices apart without keeping one registered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeviceKey(usize);

impl DeviceKey {
    /// Returns the identity of a C device.
    ///
    /// Context: any.
    pub fn of(device: *const bindings::ib_device) -> Self {
        Self(device.addr())
    }
}

impl Device {
    /// Borrows a C device.
    ///
    /// Context: any.
    ///
    /// # Safety
    ///
    /// `device` must stay registered for `'a`; it is from a client's `add` to its `remove`.
    pub unsafe fn from_raw<'a>(device: *mut bindings::ib_device) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller upholds the invariant.
        unsafe { &*device.cast() }
    }

    /// Returns the C device.
    ///
    /// Context: any.
    pub fn as_raw(&self) -> *mut bindings::ib_device {
        self.0.get()
    }

    /// Returns the device's identity.
    ///
    /// Context: any.
    pub fn key(&self) -> DeviceKey {
        DeviceKey::of(self.as_raw())
    }

    /// Returns the node GUID.
    ///
    /// Context: any.
    pub fn guid(&self) -> Guid {
        // SAFETY: The device is valid, and the field is fixed at registration.
        Guid(u64::from_be(unsafe { (*self.as_raw()).node_guid }))
    }

    /// Returns how long the device may take to acknowledge a packet.
    ///
    /// Context: any.
    pub fn ack_delay(&self) -> TimeCode {
        // SAFETY: The device is valid, and the field is fixed at registration.
        TimeCode::new(unsafe { (*self.as_raw()).attrs.local_ca_ack_delay })
    }

    /// Returns whether the device can serve RDMA flushes.
    ///
    /// Context: any.
    pub fn can_flush(&self) -> bool {
        // SAFETY: The device is valid, and the field is fixed at registration.
        let flags = unsafe { (*self.as_raw()).attrs.device_cap_flags };
        flags & (bindings::IB_DEVICE_FLUSH_GLOBAL | bindings::IB_DEVICE_FLUSH_PERSISTENT) as u64
            != 0
    }

    /// Returns the most READs that one QP can issue and serve at once.
    ///
    /// Context: any.
    pub fn read_depths(&self) -> Depths {
        // SAFETY: The device is valid, and the field is fixed at registration.
        let issued = unsafe { (*self.as_raw()).attrs.max_qp_init_rd_atom };
        // SAFETY: The device is valid, and its attributes do not change.
        let served = unsafe { (*self.as_raw()).attrs.max_qp_rd_atom };
        Depths {
            initiator: issued.try_into().unwrap_or(u8::MAX),
            responder: served.try_into().unwrap_or(u8::MAX),
        }
    }

    /// Returns the kind of node, an `RDMA_NODE_*` number.
    ///
    /// Context: any.
    pub fn node_type(&self) -> u8 {
        // SAFETY: The device is valid, and the field is fixed at registration.
        unsafe { (*self.as_raw()).node_type }
    }

    /// Returns which driver serves the device, an `RDMA_DRIVER_*` number.
    ///
    /// Context: any.
    #[inline]
    pub fn driver(&self) -> bindings::rdma_driver_id {
        // SAFETY: The device is valid.
        unsafe { bindings::ib_device_driver_id(self.as_raw()) }
    }

    /// Returns the name that the device has now.
    ///
    /// Context: any.
    pub fn name(&self) -> Name<64> {
        // SAFETY: The device is valid. A rename may be under way, hence the volatile read.
        Name(unsafe { (&raw const (*self.as_raw()).name).read_volatile() })
    }

    /// Returns whether the device goes by `name` now.
    ///
    /// Context: any.
    pub fn is_named(&self, name: &CStr) -> bool {
        self.name().0.starts_with(name.to_bytes_with_nul())
    }

    /// Returns whether tasks in `net` may use the device.
    ///
    /// Context: any.
    #[inline]
    pub fn is_visible_in(&self, net: &Net) -> bool {
        // SAFETY: Both are valid.
        unsafe { bindings::rdma_dev_access_netns(self.as_raw(), net.as_raw()) }
    }

    /// Returns the numbers of the device's ports.
    ///
    /// Context: any.
    #[inline]
    pub fn port_numbers(&self) -> RangeInclusive<u32> {
        // SAFETY: The device is valid.
        let first = unsafe { bindings::rdma_start_port(self.as_raw()) };
        // SAFETY: The device is valid.
        first..=unsafe { bindings::rdma_end_port(self.as_raw()) }
    }

    /// Returns the device's ports.
    ///
    /// Context: any.
    pub fn ports(&self) -> impl Iterator<Item = Port> + '_ {
        self.port_numbers().filter_map(|number| self.port(number))
    }

    /// Returns the port with this number, if the device has one.
    ///
    /// Context: any.
    pub fn port(&self, number: u32) -> Option<Port> {
        // SAFETY: The number is one of this device's.
        (self.port_numbers().contains(&number)).then(|| unsafe { Port::new(self, number) })
    }

    /// Returns the number that netlink knows the device by.
    ///
    /// Context: any.
    pub fn index(&self) -> u32 {
        // SAFETY: The device is valid, and the field is fixed at registration.
        unsafe { (*self.as_raw()).index }
    }

    /// Returns the transport of its kind of node, an `RDMA_TRANSPORT_*` number.
    ///
    /// Context: any.
    #[inline]
    pub fn transport(&self) -> bindings::rdma_transport_type {
        // SAFETY: There are no requirements.
        unsafe { bindings::rdma_node_get_transport(self.node_type().into()) }
    }

    /// Returns the number of the first port that has `gid` for paths of the given kind.
    ///
    /// Context: any.
    pub fn port_with_gid(&self, gid: Gid, kind: PathKind) -> Option<u32> {
        let (gid, gid_type) = (gid::to_raw(gid), gid::type_for(kind));
        // SAFETY: The device and the GID are valid; a null net device matches any.
        let entry =
            unsafe { bindings::rdma_find_gid(self.as_raw(), &gid, gid_type, ptr::null_mut()) };
        let entry = from_err_ptr(entry.cast_mut()).ok()?;
        // SAFETY: The lookup returned a reference to a valid entry.
        let number = unsafe { (*entry).port_num };
        // SAFETY: This puts that reference.
        unsafe { bindings::rdma_put_gid_attr(entry) };
        Some(number)
    }
}
