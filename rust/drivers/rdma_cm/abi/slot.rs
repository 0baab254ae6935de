// SPDX-License-Identifier: GPL-2.0

//! The QP in `id->qp`: making it, destroying it, and finding out whether it is still there.
//!
//! Consumers free it with `ib_destroy_qp` and leave the pointer. So the pointer is never followed:
//! the QP is looked up by its number in the core's resource tracking, whose reference holds off the
//! destruction. That reference is kept only across verbs calls, never across a consumer's handler
//! or a wait for a lower manager.
//!
//! Context: may sleep.

use super::{
    fields::shared_fields,
    tracking::Stage,
    Handle, //
};
use crate::qp::Progress;
use core::{
    ops::Deref,
    ptr, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    static_lock_class,
    sync::{
        aref::ARef,
        atomic::Relaxed,
        MutexGuard, //
    },
    types::NotThreadSafe, //
};
use rdma::{
    bindings::ib_qp,
    device::Device,
    os::global::GlobalMutex,
    verbs::{
        OwnedQp,
        PinnedQp,
        Qp,
        QpAttr, //
    },
};

/// By the address of a QP, that of the handle that has last made one there.
///
/// A new QP is likely to get both the address and the number of one that was just freed.
static MAKERS: GlobalMutex<RBTree<usize, usize>> =
    GlobalMutex::new(c"rdma_cm::makers", || static_lock_class!());

/// The owner's name, twice. A QP is made with the first, and gets the second when it is entered in
/// [`MAKERS`]. That tells it from one that is not entered yet, or that someone else has made.
static NAMES: [[u8; 8]; 2] = [*b"rdma_cm\0"; 2];

fn name(entered: bool) -> &'static CStr {
    CStr::from_bytes_with_nul(&NAMES[usize::from(entered)]).unwrap_or_default()
}

/// A QP that is lent to one task: a new one, or an id's under its QP mutex.
pub(crate) struct LockedQp<'a>(&'a Qp, NotThreadSafe);

impl Deref for LockedQp<'_> {
    type Target = Qp;

    fn deref(&self) -> &Qp {
        self.0
    }
}

impl LockedQp<'_> {
    pub(crate) fn modify(&self, attr: &QpAttr) -> Result {
        // SAFETY: No other task of ours has the QP, and a consumer leaves its addresses to us for
        // as long as we move it.
        unsafe { self.0.modify_with_addresses(attr) }
    }
}

/// A QP that no consumer has yet. Dropping it destroys the QP.
pub(crate) struct NewQp {
    qp: OwnedQp,
    node: RBTreeNodeReservation<usize, usize>,
}

impl NewQp {
    /// `create` is given the name to list the QP under.
    pub(super) fn new(create: impl FnOnce(&'static CStr) -> Result<OwnedQp>) -> Result<Self> {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        Ok(Self {
            qp: create(name(false))?,
            node,
        })
    }

    /// Context: any.
    pub(crate) fn qp(&mut self) -> LockedQp<'_> {
        LockedQp(&self.qp, NotThreadSafe)
    }
}

/// A QP that was alive when it was first seen in the id.
struct Sighting {
    address: usize,
    number: u32,
    device: ARef<Device>,
    /// The core leaves a QP out if it has no memory for it, or the number's last user is still
    /// going.
    tracked: bool,
    /// Otherwise the consumer has put it in.
    made_here: bool,
}

impl Sighting {
    fn new(qp: &Qp, made_here: bool) -> Self {
        let mut it = Self {
            address: qp.as_raw().addr(),
            number: qp.number(),
            device: qp.device().into(),
            tracked: false,
            made_here,
        };
        let tracked = it.pin().is_some();
        it.tracked = tracked;
        it
    }

    /// Pins the QP that has this number and address now.
    fn pin(&self) -> Option<PinnedQp<'_>> {
        PinnedQp::find(&self.device, self.number).filter(|qp| qp.as_raw().addr() == self.address)
    }
}

/// What an id's QP mutex guards.
#[derive(Default)]
pub(super) struct Slot {
    seen: Option<Sighting>,
    progress: Progress,
    /// Of the id's own entry in the core's resource tracking.
    pub(super) stage: Stage,
}

/// An id's QP mutex, held.
pub(crate) struct QpLock<'a> {
    handle: &'a Handle,
    slot: MutexGuard<'a, Slot>,
}

impl Handle {
    shared_fields! {
        qp_pointer: *mut ib_qp = id.qp;
    }

    /// Returns false if the id surely has no QP, which spares the mutex.
    ///
    /// Context: any.
    pub(crate) fn may_have_qp(&self) -> bool {
        !self.qp_pointer().load(Relaxed).is_null()
    }

    pub(crate) fn lock_qp(&self) -> QpLock<'_> {
        QpLock {
            handle: self,
            slot: self.slot().lock(),
        }
    }
}

impl QpLock<'_> {
    fn pointer(&self) -> Option<*mut ib_qp> {
        Some(self.handle.qp_pointer().load(Relaxed))
            .filter(|qp| !qp.is_null() && self.handle.hold.is_held())
    }

    fn maker(&self) -> usize {
        ptr::from_ref(self.handle).addr()
    }

    /// Returns whether the id has a QP, or has had one that the consumer has freed.
    pub(crate) fn is_filled(&self) -> bool {
        self.pointer().is_some()
    }

    /// Returns what the last visit has left, without a look at the QP.
    pub(crate) fn last_progress(&self) -> Progress {
        self.slot.progress
    }

    /// Runs `work` on the QP, if there is one and it is alive. Its destruction waits for `work`.
    pub(crate) fn visit<R>(
        &mut self,
        work: impl FnOnce(&LockedQp<'_>, &mut Progress) -> R,
    ) -> Option<R> {
        let pointer = self.pointer();
        if self.slot.seen.as_ref().map(|it| it.address) != pointer.map(|qp| qp.addr()) {
            self.forget();
        }
        let (pointer, maker) = (pointer?, self.maker());
        // SAFETY: This is called only for a QP that has not been seen or is not tracked. By the
        // handle's invariant that is valid while the mutex is held, and its device waits for the
        // id.
        let trusted = || unsafe { Qp::from_raw(pointer) };
        let Slot { seen, progress, .. } = &mut *self.slot;
        let seen = seen.get_or_insert_with(|| Sighting::new(trusted(), false));
        if !seen.tracked {
            return Some(work(&LockedQp(trusted(), NotThreadSafe), progress));
        }
        let pinned = seen
            .pin()
            .filter(|qp| !seen.made_here || was_made_by(qp, maker))?;
        Some(work(&LockedQp(&pinned, NotThreadSafe), progress))
    }

    pub(crate) fn put(&mut self, mut new: NewQp, progress: Progress) {
        self.forget();
        {
            let mut makers = MAKERS.lock();
            let node = new.node.into_node(new.qp.as_raw().addr(), self.maker());
            makers.get_or_insert_default().insert(node);
            new.qp.rename(name(true));
        }
        let seen = Some(Sighting::new(&new.qp, true));
        (self.slot.seen, self.slot.progress) = (seen, progress);
        self.handle.show_qpn(new.qp.number());
        self.handle.qp_pointer().store(new.qp.into_raw(), Relaxed);
    }

    /// # Safety
    ///
    /// The consumer must have finished with the QP.
    pub(super) unsafe fn destroy(&mut self) {
        // Its last completions and events may still look for it in the id.
        // SAFETY: Nobody else uses it any more, and the pin is gone before it is dropped.
        drop(self.visit(|qp, _| unsafe { OwnedQp::adopt(qp) }));
        self.handle.qp_pointer().store(ptr::null_mut(), Relaxed);
        self.forget();
    }

    /// The pointer must be gone or another, or else the consumer, before the mutex is released.
    pub(super) fn forget(&mut self) {
        self.slot.progress = Progress::default();
        let seen = self.slot.seen.take();
        let Some(seen) = seen.filter(|it| it.made_here) else {
            return;
        };
        if let Some(makers) = &mut *MAKERS.lock() {
            if makers.get(&seen.address) == Some(&self.maker()) {
                makers.remove(&seen.address);
            }
        }
    }
}

fn was_made_by(qp: &PinnedQp<'_>, maker: usize) -> bool {
    // Its name changes only under this lock.
    let makers = MAKERS.lock();
    qp.is_named(name(true))
        && makers.as_ref().and_then(|it| it.get(&qp.as_raw().addr())) == Some(&maker)
}
