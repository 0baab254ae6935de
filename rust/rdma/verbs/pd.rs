// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use crate::{
    bindings,
    device::Device, //
};
use core::ptr;
use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::aref::ARef, //
};

/// Dropping it may sleep.
///
/// # Invariants
///
/// It owns `raw`, which is on `_device`.
pub(super) struct ProtectionDomain {
    raw: *mut bindings::ib_pd,
    _device: ARef<Device>,
}

impl ProtectionDomain {
    /// Context: may sleep.
    pub(super) fn new(device: &Device, owner: &'static CStr) -> Result<Self> {
        // SAFETY: The device is registered, and the name lasts.
        let raw = unsafe { bindings::__ib_alloc_pd(device.as_raw(), 0, owner.as_char_ptr()) };
        Ok(Self {
            raw: from_err_ptr(raw)?,
            _device: device.into(),
        })
    }

    /// Context: any.
    pub(super) fn as_raw(&self) -> *mut bindings::ib_pd {
        self.raw
    }

    /// Returns the key of all mapped memory, which no peer can use.
    ///
    /// Context: any.
    pub(super) fn local_key(&self) -> u32 {
        // SAFETY: The domain is valid, and the field is fixed at its creation.
        unsafe { (*self.raw).local_dma_lkey }
    }
}

impl Drop for ProtectionDomain {
    fn drop(&mut self) {
        // SAFETY: It is ours by the invariant.
        unsafe { bindings::ib_dealloc_pd_user(self.raw, ptr::null_mut()) };
    }
}
