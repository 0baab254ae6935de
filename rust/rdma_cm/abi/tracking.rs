// SPDX-License-Identifier: GPL-2.0

//! An id's entry in `rdma resource show cm_id`. Context: may sleep.

use super::{
    handle::{
        load,
        store, //
    },
    Handle,
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::aref::ARef, //
};
use rdma::{
    bindings,
    device::Device, //
};

pub(super) enum Tracking {
    Nameless,
    /// The entry holds a task or a module's name.
    Named,
    /// Readers follow the id's pointer to its device.
    Listed(#[expect(dead_code, reason = "keeps the device registered")] ARef<Device>),
    Over,
}

impl Handle {
    fn entry(&self) -> *mut bindings::rdma_restrack_entry {
        // SAFETY: The structure is valid.
        unsafe { &raw mut (*self.as_private()).res }
    }

    /// Names a new id after a module or, if `module` is null, after the calling task.
    ///
    /// # Safety
    ///
    /// `module` must be null, or a string that lasts until the id and its requests are destroyed.
    pub(super) unsafe fn name(&self, module: *const c_char) {
        let mut tracking = self.tracking.lock();
        // SAFETY: The entry is ours under the lock; for the name, the caller's promise.
        unsafe { bindings::rdma_restrack_set_name(self.entry(), module) };
        *tracking = Tracking::Named;
    }

    /// Gives a new id the name of its listener, unless that is being destroyed.
    pub(crate) fn name_after(&self, listener: &Self) -> Result {
        if !matches!(*self.tracking.lock(), Tracking::Nameless) {
            return Err(EINVAL);
        }
        {
            let listener_tracking = listener.tracking.lock();
            if !matches!(*listener_tracking, Tracking::Named | Tracking::Listed(_)) {
                return Err(ECONNABORTED);
            }
            // SAFETY: The listener keeps its name under its lock, and nothing else touches the
            // entry of an id that has none.
            unsafe { bindings::rdma_restrack_parent_name(self.entry(), listener.entry()) };
        }
        *self.tracking.lock() = Tracking::Named;
        Ok(())
    }

    /// Lists the id, if it has a device and is not listed yet.
    pub(crate) fn list(&self) {
        let mut tracking = self.tracking.lock();
        let device = load!(self, id.device);
        if matches!(*tracking, Tracking::Named) && !device.is_null() {
            // SAFETY: The id's seat holds the device until `hide_seat`, which takes this lock.
            *tracking = Tracking::Listed(unsafe { Device::from_raw(device) }.into());
            // SAFETY: The entry is named, and the id holds itself until it has been unlisted.
            unsafe { bindings::rdma_restrack_add(self.entry()) };
        }
    }

    /// Ends the entry for good, and waits for its readers.
    pub(crate) fn unlist(&self) {
        let mut tracking = self.tracking.lock();
        if matches!(*tracking, Tracking::Named | Tracking::Listed(_)) {
            // SAFETY: The entry is ours under the lock, and if it is listed it has its device.
            unsafe { bindings::rdma_restrack_del(self.entry()) };
        }
        *tracking = Tracking::Over;
    }

    /// Undoes [`Handle::show_seat`].
    pub(crate) fn hide_seat(&self) {
        let tracking = self.tracking.lock();
        store!(self, id.route.addr.dev_addr.sgid_attr, ptr::null());
        if !matches!(*tracking, Tracking::Listed(_)) {
            store!(self, id.device, ptr::null_mut());
            store!(self, id.port_num, 0);
        }
    }
}
