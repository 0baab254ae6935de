// SPDX-License-Identifier: GPL-2.0

//! A shared receive queue, with its buffers.

use super::{
    books::{
        new_table,
        Table, //
    },
    cq::{
        Source,
        Ticket, //
    },
    list::Span,
    pd::ProtectionDomain,
    work::{
        Role,
        Work, //
    },
    SharedReceives, //
};
use crate::{
    bindings,
    device::Device,
    lock_class::with_class, //
};
use core::{
    mem,
    ptr, //
};
use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::{
        aref::ARef,
        Arc,
        SpinLockIrq, //
    },
};

/// Dropping it may sleep.
///
/// # Invariants
///
/// It owns `raw`, which is in `pd`. Its works are mapped for `device`, or not at all. All are back
/// in `posted` when the last QP that uses it has gone.
#[pin_data(PinnedDrop)]
pub(super) struct SharedQueue {
    raw: *mut bindings::ib_srq,
    tickets: KVVec<Ticket>,
    #[pin]
    posted: SpinLockIrq<Table>,
    pub(super) pd: ProtectionDomain,
    pub(super) device: ARef<Device>,
}

// SAFETY: Any thread may use and destroy these objects.
unsafe impl Send for SharedQueue {}
// SAFETY: Drivers lock their queues.
unsafe impl Sync for SharedQueue {}

impl SharedQueue {
    /// Context: may sleep.
    pub(super) fn new(all: &SharedReceives, device: &Device) -> Result<Arc<Self>> {
        // SAFETY: The device is valid, and its attributes do not change.
        let most = unsafe { (*device.as_raw()).attrs.max_srq_wr };
        let count = all.count as usize;
        if count == 0 || all.size == 0 || count > most as usize {
            return Err(if most == 0 { EOPNOTSUPP } else { EINVAL });
        }
        let (pd, table) = (ProtectionDomain::new(device, all.owner)?, new_table(count)?);
        let (tickets, domain) = (Ticket::many(count, Source::Shared)?, pd.as_raw());
        let mut attrs = bindings::ib_srq_init_attr::default();
        (attrs.attr.max_wr, attrs.attr.max_sge) = (all.count, 1);
        let this = try_pin_init!(Self {
            tickets,
            posted <- with_class!(c"SharedQueue::posted", SpinLockIrq::new(table)),
            pd,
            device: device.into(),
            // Last, since nothing would undo it.
            // SAFETY: The domain and the attributes are valid.
            raw: from_err_ptr(unsafe { bindings::ib_create_srq(domain, &mut attrs) })?,
        });
        let this = Arc::pin_init(this, GFP_KERNEL)?;
        for index in 0..count {
            let mut work = Work::with_buffer(index, Role::SharedReceive, all.size)?;
            // SAFETY: The buffer stays in the work, and is used only between `take` and `post`.
            unsafe { work.message_list.offer(device, bindings::DMA_FROM_DEVICE) }?;
            this.post(work);
        }
        Ok(this)
    }

    /// Context: any.
    pub(super) fn as_raw(&self) -> *mut bindings::ib_srq {
        self.raw
    }

    /// Takes the work of a receive that has completed.
    ///
    /// Context: any.
    pub(super) fn take(&self, index: usize) -> Option<KBox<Work>> {
        let mut work = self.posted.lock().get_mut(index)?.take()?;
        // SAFETY: It is mapped for this device by the invariant.
        unsafe { work.message_list.lend(&self.device) };
        Some(work)
    }

    /// Takes back a work of its own.
    ///
    /// Context: atomic.
    pub(super) fn post(&self, mut work: KBox<Work>) {
        let (index, span) = (work.index, &mut [Span::uninit()]);
        // SAFETY: It is mapped for this device by the invariant, and is not used until `take`.
        let _is_still_mapped =
            unsafe { (work.message_list).offer(&self.device, bindings::DMA_FROM_DEVICE) };
        let request = work.receive_request(self.pd.local_key(), self.tickets[index].as_raw(), span);
        self.posted.lock()[index] = Some(work);
        // SAFETY: The queue is ours, and the buffer stays mapped for as long as that is there.
        let _has_a_place_for_each = unsafe { bindings::ib_post_srq_recv(self.raw, &request) };
    }
}

#[pinned_drop]
impl PinnedDrop for SharedQueue {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: It is ours by the invariant, and a QP that uses it holds a membership.
        unsafe { bindings::ib_destroy_srq_user(self.raw, ptr::null_mut()) };
        let mut works = mem::take(&mut *self.posted.lock());
        for work in works.iter_mut().flatten() {
            // SAFETY: It is mapped for this device by the invariant, and the queue has gone.
            unsafe { work.message_list.unmap(&self.device) };
        }
    }
}
