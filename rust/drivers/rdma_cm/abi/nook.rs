// SPDX-License-Identifier: GPL-2.0

//! Room within `struct rdma_id_private`.
//!
//! `ib_core` and the tracepoints read only a few of its fields. The others are the C manager's own,
//! so ours keeps its own things there. That lets an id fit a slab object of 1 KiB.

use super::{
    slot::Slot,
    Handle, //
};
use core::{
    mem::offset_of,
    ops::Range, //
};
use kernel::sync::Mutex;
use rdma::bindings::{
    rdma_id_private,
    sa_path_rec, //
};

const LISTS: Range<usize> =
    offset_of!(rdma_id_private, bind_list)..offset_of!(rdma_id_private, state);
const LOCKS: Range<usize> =
    offset_of!(rdma_id_private, qp_mutex)..offset_of!(rdma_id_private, handler_mutex);

const fn fits<T>(room: Range<usize>) -> bool {
    size_of::<T>() <= room.end - room.start
        && room.start % align_of::<T>() == 0
        && align_of::<T>() <= align_of::<rdma_id_private>()
}

/// The room has a mutex and a completion, so it grows with lock debugging.
const _: () = assert!(fits::<Mutex<Slot>>(LOCKS));

/// Returns the place of the QP mutex, for a structure that need not be initialised.
pub(super) fn slot_in(raw: *mut rdma_id_private) -> *mut Mutex<Slot> {
    raw.wrapping_byte_add(LOCKS.start).cast()
}

impl Handle {
    /// Returns the place for a path. With pointers of 32 bits there is none.
    pub(super) fn room_for_path(&self) -> Option<*mut sa_path_rec> {
        const { fits::<sa_path_rec>(LISTS) }
            .then(|| self.as_private().wrapping_byte_add(LISTS.start).cast())
    }

    pub(super) fn slot(&self) -> &Mutex<Slot> {
        // SAFETY: It is initialised by the handle's invariant.
        unsafe { &*slot_in(self.as_private()) }
    }
}
