// SPDX-License-Identifier: GPL-2.0

//! An id's device as C sees it, and its entry in `rdma resource show cm_id`. Context: may sleep.

use super::{
    fields::shared_fields,
    slot::Slot,
    Handle, //
};
use crate::{
    id::Id,
    port::DeviceAttachment, //
};
use core::{
    mem,
    ptr, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Relaxed,
            Release, //
        },
        Arc, //
    },
};
use rdma::device::DeviceKey;
use rdma::{
    bindings,
    gid::GidEntry,
    os::lender::Loan, //
};

/// How far an id's entry has come.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Stage {
    #[default]
    Nameless,
    /// The entry holds a task or a module's name.
    Named,
    /// The same, while the id gives its device back.
    Leaving,
    /// Readers can reach the id and its attachment. So the entry has a reference to the one, and
    /// the other stays.
    Listed,
    Over,
}

impl Stage {
    fn has_name(self) -> bool {
        matches!(self, Self::Named | Self::Leaving | Self::Listed)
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

    /// Borrows the id's place on its device. Giving that back waits for the loan.
    ///
    /// Context: any.
    pub(crate) fn attachment(&self) -> Option<Loan<'_, DeviceAttachment>> {
        self.rest.attachment.borrow()
    }

    /// Gives the id its device, unless it has one. Context: any.
    pub(crate) fn attach(&self, attachment: DeviceAttachment) -> Result {
        self.rest.attachment.fill(|| Ok(attachment))
    }

    /// Takes the device away again, unless C has been shown it.
    pub(crate) fn detach(&self) -> Option<DeviceAttachment> {
        self.shift(Stage::Named, Stage::Leaving)?;
        self.finish_leaving()
    }

    fn shift(&self, from: Stage, to: Stage) -> Option<()> {
        let stage = &mut self.slot().lock().stage;
        (*stage == from).then(|| *stage = to)
    }

    fn finish_leaving(&self) -> Option<DeviceAttachment> {
        // Without the mutex, for which one who has a loan may be waiting.
        let attachment = self.rest.attachment.empty();
        self.shift(Stage::Leaving, Stage::Named);
        attachment
    }

    /// Names a new id after a module or, if `module` is null, after the calling task.
    ///
    /// # Safety
    ///
    /// The id must have no name yet. `module` must be null, or a string that lasts until the id and
    /// its requests are destroyed.
    pub(super) unsafe fn name(&self, module: *const c_char) {
        let mut slot = self.slot().lock();
        // SAFETY: The entry is ours under the lock; the name is null or lasts as long as it does.
        unsafe { bindings::rdma_restrack_set_name(self.entry(), module) };
        slot.stage = Stage::Named;
    }

    /// Gives a new id the name of its listener, unless that is being destroyed.
    pub(crate) fn name_after(&self, listener: &Self) -> Result {
        {
            let mut slot = self.slot().lock();
            if slot.stage != Stage::Nameless {
                return Err(EINVAL);
            }
            // Keeps others off the entry, since two of these locks cannot be held at once.
            slot.stage = Stage::Over;
        }
        {
            let listening = listener.slot().lock();
            if !listening.stage.has_name() {
                return Err(ECONNABORTED);
            }
            // SAFETY: The listener keeps its name under its lock, and our entry is left alone.
            unsafe { bindings::rdma_restrack_parent_name(self.entry(), listener.entry()) };
        }
        self.slot().lock().stage = Stage::Named;
        Ok(())
    }

    /// Shows the device of `id`, if it has one, and lists the id, unless that has been done.
    ///
    /// For a process, neither is undone before the id's destruction: the C `rdma_ucm` finds that
    /// there is a device, and loads the pointer again, without the lock that it makes its calls
    /// under.
    ///
    /// With `only`, it does nothing and returns false unless the id is on that device and not
    /// leaving it.
    pub(crate) fn list(id: &Arc<Id>, only: Option<DeviceKey>) -> bool {
        let handle = &id.handle;
        if only.is_none() && !handle.device().load(Acquire).is_null() {
            return true;
        }
        let mut slot = handle.slot().lock();
        let fits = |it: &Loan<'_, DeviceAttachment>| {
            slot.stage != Stage::Leaving && only.is_none_or(|only| only == it.port.device_key())
        };
        let Some(attachment) = handle.attachment().filter(fits) else {
            return false;
        };
        if slot.stage != Stage::Named {
            return true;
        }
        // INVARIANT: From here on the attachment stays until `take_off_list`.
        slot.stage = Stage::Listed;
        mem::forget(id.clone());
        let port = attachment.hardware();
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
        // SAFETY: The entry is named, and the id and its device are held until `take_off_list`.
        unsafe { bindings::rdma_restrack_add(handle.entry()) };
        handle.trace_attach(port.device());
        true
    }

    /// Ends the entry for good, waits for its readers, and hides the device.
    pub(crate) fn unlist(id: &Arc<Id>) -> Unlisted<'_> {
        Self::take_off_list(id, &mut id.handle.slot().lock());
        Unlisted(&id.handle)
    }

    /// Takes the device away from a module's id that C has been shown it, and leaves that its name.
    pub(crate) fn shed_device(id: &Arc<Id>) -> Option<DeviceAttachment> {
        let mut slot = id.handle.slot().lock();
        (slot.stage == Stage::Listed && !id.creator().is_process()).then_some(())?;
        Self::take_off_list(id, &mut slot);
        // SAFETY: The entry is ours under the lock, and has no reader. A module's name stays in it.
        unsafe { bindings::rdma_restrack_new(id.handle.entry(), bindings::RDMA_RESTRACK_CM_ID) };
        slot.stage = Stage::Leaving;
        drop(slot);
        id.handle.finish_leaving()
    }

    /// `slot` is that of `id`.
    fn take_off_list(id: &Arc<Id>, slot: &mut Slot) {
        let handle = &id.handle;
        if slot.stage.has_name() {
            // SAFETY: The entry is ours under the lock, and if it is listed it has its device.
            unsafe { bindings::rdma_restrack_del(handle.entry()) };
        }
        handle.device().store(ptr::null_mut(), Relaxed);
        handle.port_num().store(0, Relaxed);
        handle.sgid_attr().store(ptr::null(), Relaxed);
        if mem::replace(&mut slot.stage, Stage::Over) == Stage::Listed {
            // SAFETY: This is the reference that `list` has left for the entry.
            drop(unsafe { Arc::from_raw(Arc::as_ptr(id)) });
        }
    }
}

/// A handle whose device C no longer sees.
pub(crate) struct Unlisted<'a>(&'a Handle);

impl Unlisted<'_> {
    /// Takes the device away for good.
    pub(crate) fn detach(self) -> Option<DeviceAttachment> {
        self.0.rest.attachment.close()
    }
}
