// SPDX-License-Identifier: GPL-2.0

//! An id's device as C sees it, and its entry in `rdma resource show cm_id`. Context: may sleep.

use super::Handle;
use crate::{
    id::Id,
    port::Seat, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::bindings;

pub(super) enum Tracking {
    Nameless,
    /// The entry holds a task or a module's name.
    Named,
    /// With all that readers can reach from the entry.
    Listed {
        _id: Arc<Id>,
        _seat: Seat,
    },
    Over,
}

impl Tracking {
    fn has_name(&self) -> bool {
        matches!(self, Self::Named | Self::Listed { .. })
    }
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
    /// The id must have no name yet. `module` must be null, or a string that lasts until the id and
    /// its requests are destroyed.
    pub(super) unsafe fn name(&self, module: *const c_char) {
        let mut tracking = self.tracking.lock();
        // SAFETY: The entry is ours under the lock; for the name, the caller's promise.
        unsafe { bindings::rdma_restrack_set_name(self.entry(), module) };
        *tracking = Tracking::Named;
    }

    /// Gives a new id the name of its listener, unless that is being destroyed.
    pub(crate) fn name_after(&self, listener: &Self) -> Result {
        {
            let mut tracking = self.tracking.lock();
            if !matches!(*tracking, Tracking::Nameless) {
                return Err(EINVAL);
            }
            // Keeps others off the entry, since two of these locks cannot be held at once.
            *tracking = Tracking::Over;
        }
        {
            let listener_tracking = listener.tracking.lock();
            if !listener_tracking.has_name() {
                return Err(ECONNABORTED);
            }
            // SAFETY: The listener keeps its name under its lock, and our entry is left alone.
            unsafe { bindings::rdma_restrack_parent_name(self.entry(), listener.entry()) };
        }
        *self.tracking.lock() = Tracking::Named;
        Ok(())
    }

    /// Shows the device of `id` and lists the id, unless that has been done.
    ///
    /// Neither is undone before the id's destruction: `rdma_ucm` finds that there is a device, and
    /// loads the pointer again, without the lock that it makes its calls under.
    pub(crate) fn list(id: &Arc<Id>, seat: Seat) {
        let mut tracking = id.handle.tracking.lock();
        if matches!(*tracking, Tracking::Named) {
            // SAFETY: The seat is kept below, until `unlist`.
            unsafe { id.handle.show_seat(&seat) };
            *tracking = Tracking::Listed {
                _id: id.clone(),
                _seat: seat.clone(),
            };
            // SAFETY: The entry is named, and the id and its device are held until `unlist`.
            unsafe { bindings::rdma_restrack_add(id.handle.entry()) };
            id.handle.trace_attach(seat.hardware().device());
        }
    }

    /// Ends the entry for good, waits for its readers, and hides the device.
    pub(crate) fn unlist(&self) {
        let mut tracking = self.tracking.lock();
        if tracking.has_name() {
            // SAFETY: The entry is ours under the lock, and if it is listed it has its device.
            unsafe { bindings::rdma_restrack_del(self.entry()) };
        }
        self.hide_seat();
        *tracking = Tracking::Over;
    }
}
