// SPDX-License-Identifier: GPL-2.0

//! RDMA devices and their ports.
//!
//! C header: `include/rdma/ib_verbs.h`

use crate::{
    bindings, gid,
    proto::{
        ib::PathKind,
        time::TimeCode,
        wire::{
            Gid,
            Guid, //
        },
    },
};
use core::ptr::{
    self,
    NonNull, //
};
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::aref::{
        ARef,
        AlwaysRefCounted, //
    },
    types::Opaque,
};

/// A registered RDMA device.
///
/// An [`ARef<Device>`] holds off the end of its unregistration, so a client must drop its own when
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
    fn inc_ref(&self) {
        // SAFETY: The device is valid. Its count is not zero by the invariant, so this succeeds.
        unsafe { bindings::ib_device_try_get(self.as_raw()) };
    }

    unsafe fn dec_ref(device: NonNull<Self>) {
        // SAFETY: The caller owns a reference.
        unsafe { bindings::ib_device_put(device.as_ptr().cast()) }
    }
}

/// Tells devices apart without keeping one registered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeviceKey(usize);

impl DeviceKey {
    pub(crate) fn of(device: *const bindings::ib_device) -> Self {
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

    /// Returns the device's ports.
    ///
    /// Context: any.
    pub fn ports(&self) -> impl Iterator<Item = Port> + '_ {
        // SAFETY: The device is valid.
        let first = unsafe { bindings::rdma_start_port(self.as_raw()) };
        // SAFETY: The device is valid.
        let last = unsafe { bindings::rdma_end_port(self.as_raw()) };
        (first..=last).map(|number| Port {
            device: self.into(),
            number,
        })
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

/// A port of a device, which it keeps registered.
///
/// # Invariants
///
/// `number` is a port of `device`.
#[derive(Clone)]
pub struct Port {
    device: ARef<Device>,
    number: u32,
}

impl Port {
    /// Returns the device.
    ///
    /// Context: any.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Returns the port's number.
    ///
    /// Context: any.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// Returns whether the port makes connections with the InfiniBand protocol, as RoCE does too.
    ///
    /// Context: any.
    pub fn speaks_ib_cm(&self) -> bool {
        // SAFETY: The port exists by the invariant.
        unsafe { bindings::rdma_cap_ib_cm(self.device.as_raw(), self.number) }
    }

    /// Returns whether the port has Omni-Path's 32-bit LIDs.
    ///
    /// Context: any.
    pub fn is_opa(&self) -> bool {
        // SAFETY: The port exists by the invariant.
        unsafe { bindings::rdma_cap_opa_ah(self.device.as_raw(), self.number) }
    }

    /// Returns whether the length of a received datagram is known to include its header's 40 bytes.
    ///
    /// It should, but RoCE adapters differ: qedr, for one, leaves them out.
    pub(crate) fn counts_grh(&self) -> bool {
        // SAFETY: The port exists by the invariant.
        let roce = unsafe { bindings::rdma_protocol_roce(self.device.as_raw(), self.number) };
        // SAFETY: The device is valid.
        let driver = unsafe { bindings::ib_device_driver_id(self.device.as_raw()) };
        !roce || driver == bindings::RDMA_DRIVER_RXE
    }

    /// Returns where `pkey` is in the port's table.
    ///
    /// Context: any.
    pub fn find_pkey(&self, pkey: u16) -> Result<u16> {
        let mut index = 0;
        // SAFETY: The port exists by the invariant, and `index` is writable.
        to_result(unsafe {
            bindings::ib_find_cached_pkey(self.device.as_raw(), self.number, pkey, &mut index)
        })?;
        Ok(index)
    }

    /// Returns an entry of the port's partition key table.
    ///
    /// Context: any.
    pub fn pkey(&self, index: u16) -> Result<u16> {
        let mut pkey = 0;
        // SAFETY: The port exists by the invariant, and `pkey` is writable.
        to_result(unsafe {
            bindings::ib_get_cached_pkey(self.device.as_raw(), self.number, index.into(), &mut pkey)
        })?;
        Ok(pkey)
    }

    /// Returns the first entry of the port's GID table.
    ///
    /// Context: any.
    pub fn default_gid(&self) -> Result<Gid> {
        let mut gid = bindings::ib_gid::default();
        // SAFETY: The port exists by the invariant, and `gid` is writable.
        to_result(unsafe {
            bindings::rdma_query_gid(self.device.as_raw(), self.number, 0, &mut gid)
        })?;
        Ok(gid::from_raw(gid))
    }

    /// Tells the subnet manager whether a connection manager serves this port.
    ///
    /// Context: may sleep.
    pub fn advertise_cm(&self, present: bool) -> Result {
        let mut change = bindings::ib_port_modify::default();
        if present {
            change.set_port_cap_mask = bindings::IB_PORT_CM_SUP;
        } else {
            change.clr_port_cap_mask = bindings::IB_PORT_CM_SUP;
        }
        // SAFETY: The port exists by the invariant, and `change` is valid.
        to_result(unsafe {
            bindings::ib_modify_port(self.device.as_raw(), self.number, 0, &mut change)
        })
    }
}
