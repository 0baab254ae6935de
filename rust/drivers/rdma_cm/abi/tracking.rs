// SPDX-License-Identifier: GPL-2.0

//! An id's device as C sees it, and its entry in `rdma resource show cm_id`. Context: may sleep.

use super::{
    fields::shared_fields,
    Handle, //
};
use crate::{
    id::Id,
    port::DeviceAttachment, //
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Relaxed,
            Release, //
        },
        Arc, //
    },
};
use rdma::{
    bindings,
    gid::GidEntry, //
};

/// How far an id's entry has come.
#[derive(Default)]
pub(super) struct Tracking(Stage);

#[derive(Default)]
enum Stage {
    #[default]
    Nameless,
    /// The entry holds a task or a module's name.
    Named,
    /// With all that readers can reach from the entry.
    Listed {
        _id: Arc<Id>,
        _attachment: DeviceAttachment,
    },
    Over,
}

impl Stage {
    fn has_name(&self) -> bool {
        matches!(self, Self::Named | Self::Listed { .. })
    }
}

impl Handle {
    shared_fields! {
        device: *mut bindings::ib_device = id.device;
        port_num: u32 = id.port_num;
        transport: u32 = id.route.addr.dev_addr.transport;
        sgid_attr: *const bindings::ib_gid_attr = id.route.addr.dev_addr.sgid_attr;
    }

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
        // SAFETY: The entry is ours under the lock; the name is null or lasts as long as it does.
        unsafe { bindings::rdma_restrack_set_name(self.entry(), module) };
        tracking.0 = Stage::Named;
    }

    /// Gives a new id the name of its listener, unless that is being destroyed.
    pub(crate) fn name_after(&self, listener: &Self) -> Result {
        {
            let mut tracking = self.tracking.lock();
            if !matches!(tracking.0, Stage::Nameless) {
                return Err(EINVAL);
            }
            // Keeps others off the entry, since two of these locks cannot be held at once.
            tracking.0 = Stage::Over;
        }
        {
            let listener_tracking = listener.tracking.lock();
            if !listener_tracking.0.has_name() {
                return Err(ECONNABORTED);
            }
            // SAFETY: The listener keeps its name under its lock, and our entry is left alone.
            unsafe { bindings::rdma_restrack_parent_name(self.entry(), listener.entry()) };
        }
        self.tracking.lock().0 = Stage::Named;
        Ok(())
    }

    /// Shows the device of `id` and lists the id, unless that has been done.
    ///
    /// Neither is undone before the id's destruction: the C `rdma_ucm` finds that there is a device, and
    /// loads the pointer again, without the lock that it makes its calls under.
    pub(crate) fn list(id: &Arc<Id>, attachment: DeviceAttachment) {
        let mut tracking = id.handle.tracking.lock();
        if matches!(tracking.0, Stage::Named) {
            // INVARIANT: The attachment is kept below, until `unlist`.
            let (handle, port) = (&id.handle, attachment.hardware());
            handle.transport().store(port.device().transport(), Relaxed);
            handle
                .sgid_attr()
                .store(GidEntry::as_raw(attachment.source.as_deref()), Relaxed);
            let number = if attachment.every_port {
                0
            } else {
                port.number()
            };
            handle.port_num().store(number, Relaxed);
            // Last, since readers go by it.
            handle.device().store(port.device().as_raw(), Release);
            tracking.0 = Stage::Listed {
                _id: id.clone(),
                _attachment: attachment.clone(),
            };
            // SAFETY: The entry is named, and the id and its device are held until `unlist`.
            unsafe { bindings::rdma_restrack_add(id.handle.entry()) };
            id.handle.trace_attach(attachment.hardware().device());
        }
    }

    /// Ends the entry for good, waits for its readers, and hides the device.
    pub(crate) fn unlist(&self) {
        let mut tracking = self.tracking.lock();
        if tracking.0.has_name() {
            // SAFETY: The entry is ours under the lock, and if it is listed it has its device.
            unsafe { bindings::rdma_restrack_del(self.entry()) };
        }
        self.device().store(ptr::null_mut(), Relaxed);
        self.port_num().store(0, Relaxed);
        self.sgid_attr().store(ptr::null(), Relaxed);
        tracking.0 = Stage::Over;
    }
}
