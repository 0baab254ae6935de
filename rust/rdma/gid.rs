// SPDX-License-Identifier: GPL-2.0

//! Entries of a port's GID table.
//!
//! C header: `include/rdma/ib_cache.h`

use crate::{
    bindings,
    device::DeviceKey,
    proto::{
        ib::PathKind,
        wire::Gid, //
    },
};
use kernel::types::Opaque;

/// One local address of a port.
///
/// # Invariants
///
/// Someone holds a reference to the entry.
#[repr(transparent)]
pub struct GidEntry(Opaque<bindings::ib_gid_attr>);

impl GidEntry {
    /// Borrows a C entry, unless the pointer is null.
    ///
    /// Context: any.
    ///
    /// # Safety
    ///
    /// If `entry` is not null, a reference to it must be held for `'a`.
    pub unsafe fn from_raw<'a>(entry: *const bindings::ib_gid_attr) -> Option<&'a Self> {
        // SAFETY: `Self` is transparent, and the caller upholds the invariant.
        unsafe { entry.cast::<Self>().as_ref() }
    }

    /// Returns the C entry, or null for `None`.
    ///
    /// Context: any.
    pub fn as_raw(entry: Option<&Self>) -> *const bindings::ib_gid_attr {
        entry.map_or(core::ptr::null(), |entry| entry.0.get())
    }

    /// Returns the device and the number of the port that the entry belongs to.
    ///
    /// Context: any.
    pub fn owner(&self) -> (DeviceKey, u32) {
        // SAFETY: The entry is valid by the invariant, and the field never changes.
        let device = unsafe { (*self.0.get()).device };
        // SAFETY: As above.
        (DeviceKey::of(device), unsafe { (*self.0.get()).port_num })
    }

    /// Returns the kind of path that starts at this address.
    ///
    /// Context: any.
    pub fn path_kind(&self) -> PathKind {
        // SAFETY: The entry is valid by the invariant, and the field never changes.
        match unsafe { (*self.0.get()).gid_type } {
            bindings::IB_GID_TYPE_ROCE => PathKind::RoceV1,
            bindings::IB_GID_TYPE_ROCE_UDP_ENCAP => PathKind::RoceV2,
            _ => PathKind::Ib,
        }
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
