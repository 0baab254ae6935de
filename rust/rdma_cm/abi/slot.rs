// SPDX-License-Identifier: GPL-2.0

//! The QP in `id->qp`: making it, destroying it, and finding out whether it is still there.
//!
//! Consumers free it with `ib_destroy_qp` and leave the pointer. So the pointer is never followed: the
//! QP is looked up by its number in the core's resource tracking, whose reference holds off the
//! destruction. That reference is kept only across verbs calls, never across a consumer's handler or
//! a wait for a lower manager.
//!
//! Context: may sleep.

use super::{
    fields::{
        load,
        store, //
    },
    Handle,
    Qp, //
};
use crate::qp::QpState;
use core::{
    marker::PhantomData,
    mem::{
        offset_of,
        ManuallyDrop, //
    },
    ptr,
};
use kernel::{
    error::from_err_ptr,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    static_lock_class,
    sync::{
        aref::ARef,
        MutexGuard, //
    },
};
use rdma::{
    bindings::{
        self,
        ib_qp,
        rdma_restrack_entry, //
    },
    device::{
        Device,
        Port, //
    },
    os::global::GlobalMutex,
};

/// By the address of a QP, that of the handle that has last made one there.
///
/// A new QP is likely to get both the address and the number of one that was just freed.
static MAKERS: GlobalMutex<RBTree<usize, usize>> =
    GlobalMutex::new(c"rdma_cm::makers", || static_lock_class!());

/// The owner's name, twice. A QP is made with the first, and gets the second when it is entered in
/// [`MAKERS`]. That tells it from one that is not entered yet, or that someone else has made.
static NAMES: [[u8; 8]; 2] = [*b"rdma_cm\0"; 2];

/// A consumer's description of a QP.
///
/// # Invariants
///
/// `pd` and all that `attrs` points to are valid for `'a`.
pub(crate) struct QpRecipe<'a> {
    pub(super) pd: *mut bindings::ib_pd,
    pub(super) attrs: &'a mut bindings::ib_qp_init_attr,
}

/// Dropping it destroys the QP.
///
/// # Invariants
///
/// It owns the QP, and this task does not pin it.
struct OwnedQp(*mut ib_qp);

impl Drop for OwnedQp {
    fn drop(&mut self) {
        // SAFETY: The QP is ours by the invariant.
        unsafe { bindings::ib_destroy_qp_user(self.0, ptr::null_mut()) };
    }
}

/// A QP that no consumer has yet. Dropping it destroys the QP.
pub(crate) struct NewQp {
    qp: OwnedQp,
    device: ARef<Device>,
    room: RBTreeNodeReservation<usize, usize>,
}

impl NewQp {
    pub(crate) fn create(port: &Port, recipe: QpRecipe<'_>) -> Result<Self> {
        // SAFETY: The domain is valid by the invariant.
        if unsafe { (*recipe.pd).device } != port.device().as_raw() {
            return Err(EINVAL);
        }
        let room = RBTreeNodeReservation::new(GFP_KERNEL)?;
        recipe.attrs.port_num = port.number();
        // SAFETY: Both are valid by the invariant, and the name is a constant string.
        let qp = from_err_ptr(unsafe {
            bindings::ib_create_qp_kernel(recipe.pd, recipe.attrs, NAMES[0].as_ptr())
        })?;
        Ok(Self {
            qp: OwnedQp(qp),
            device: port.device().into(),
            room,
        })
    }

    /// Context: any.
    pub(crate) fn borrow(&self) -> Qp<'_> {
        Qp(self.qp.0, PhantomData)
    }
}

/// Holds off the destruction of a QP.
///
/// # Invariants
///
/// It owns a reference to the entry.
struct Pinned(*mut rdma_restrack_entry);

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: This puts the reference of the invariant.
        unsafe { bindings::rdma_restrack_put(self.0) };
    }
}

/// A QP that was alive when it was first seen in the id.
struct Sighting {
    address: usize,
    number: u32,
    device: ARef<Device>,
    /// The core leaves a QP out if it has no memory for it, or the number's last user is still going.
    tracked: bool,
    /// Otherwise the consumer has put it in.
    made_here: bool,
}

impl Sighting {
    fn new(qp: Qp<'_>, device: ARef<Device>, made_here: bool) -> Self {
        let mut it = Self {
            address: qp.0.addr(),
            number: qp.number(),
            device,
            tracked: false,
            made_here,
        };
        it.tracked = it.pin().is_some();
        it
    }

    /// Pins the QP that has this number and address now.
    fn pin(&self) -> Option<Pinned> {
        let (device, kind) = (self.device.as_raw(), bindings::RDMA_RESTRACK_QP);
        // SAFETY: The device is registered.
        let entry = unsafe { bindings::rdma_restrack_get_byid(device, kind, self.number) };
        // INVARIANT: A lookup that succeeds takes a reference.
        let pinned = Pinned(from_err_ptr(entry).ok()?);
        (pinned.0.addr().wrapping_sub(offset_of!(ib_qp, res)) == self.address).then_some(pinned)
    }
}

/// What an id's QP mutex guards.
#[derive(Default)]
pub(super) struct Slot {
    seen: Option<Sighting>,
    state: QpState,
}

/// An id's QP mutex, held.
pub(crate) struct QpLock<'a> {
    handle: &'a Handle,
    slot: MutexGuard<'a, Slot>,
}

impl Handle {
    pub(crate) fn lock_qp(&self) -> QpLock<'_> {
        QpLock {
            handle: self,
            slot: self.qp.lock(),
        }
    }
}

impl QpLock<'_> {
    fn pointer(&self) -> Option<*mut ib_qp> {
        Some(load!(self.handle, id.qp)).filter(|qp| !qp.is_null() && self.handle.has_consumer())
    }

    fn maker(&self) -> usize {
        ptr::from_ref(self.handle).addr()
    }

    /// Returns whether the id has a QP, or has had one that the consumer has freed.
    pub(crate) fn is_filled(&self) -> bool {
        self.pointer().is_some()
    }

    /// Returns what the last visit has left, without a look at the QP.
    pub(crate) fn last_state(&self) -> &QpState {
        &self.slot.state
    }

    /// Runs `work` on the QP, if there is one and it is alive. Its destruction waits for `work`.
    pub(crate) fn visit<R>(&mut self, work: impl FnOnce(Qp<'_>, &mut QpState) -> R) -> Option<R> {
        let pointer = self.pointer();
        if self.slot.seen.as_ref().map(|it| it.address) != pointer.map(|qp| qp.addr()) {
            self.forget();
        }
        // INVARIANT: By the handle's invariant a QP that is not tracked is valid while the mutex is
        // held, and so is one that has not been seen. Any other is pinned before it is used.
        let qp = Qp(pointer?, PhantomData);
        let maker = self.maker();
        let Slot { seen, state } = &mut *self.slot;
        let seen = seen.get_or_insert_with(|| {
            // SAFETY: The QP is valid, as it has not been seen.
            let device = unsafe { (*qp.0).device };
            // SAFETY: It is the id's device, whose removal waits for the id.
            Sighting::new(qp, unsafe { Device::from_raw(device) }.into(), false)
        });
        let _pinned = match seen.tracked {
            true => Some(
                seen.pin()
                    .filter(|it| !seen.made_here || was_made_by(it, seen.address, maker))?,
            ),
            false => None,
        };
        Some(work(qp, state))
    }

    pub(crate) fn put(&mut self, new: NewQp, state: QpState) {
        self.forget();
        let qp = ManuallyDrop::new(new.qp).0;
        {
            let mut makers = MAKERS.lock();
            let node = new.room.into_node(qp.addr(), self.maker());
            makers.get_or_insert_default().insert(node);
            // SAFETY: The QP is ours.
            let entry = unsafe { &raw mut (*qp).res };
            // SAFETY: As above. A reader gets either name, and both are constant strings.
            unsafe { bindings::rdma_restrack_set_name(entry, NAMES[1].as_ptr()) };
        }
        // INVARIANT: Nobody can free the QP before it is in the id.
        let seen = Some(Sighting::new(Qp(qp, PhantomData), new.device, true));
        *self.slot = Slot { seen, state };
        store!(self.handle, id.qp, qp);
    }

    /// Only the consumer can tell that it has finished with the QP.
    pub(super) fn destroy(&mut self) {
        // Its last completions and events may still look for it in the id.
        drop(self.visit(|qp, _| qp.0).map(OwnedQp));
        store!(self.handle, id.qp, ptr::null_mut());
        self.forget();
    }

    /// The pointer must be gone or another, or else the consumer, before the mutex is released.
    pub(super) fn forget(&mut self) {
        let seen = core::mem::take(&mut *self.slot).seen;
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

fn was_made_by(qp: &Pinned, address: usize, maker: usize) -> bool {
    let makers = MAKERS.lock();
    // SAFETY: The entry is pinned, and its name changes only under the lock.
    let name = unsafe { bindings::rdma_restrack_kern_name(qp.0) };
    name == NAMES[1].as_ptr() && makers.as_ref().and_then(|it| it.get(&address)) == Some(&maker)
}
