// SPDX-License-Identifier: GPL-2.0

//! Keeping a task that reclaim may be waiting for from waiting for reclaim's I/O.
//!
//! C header: `include/linux/sched/mm.h`

use crate::bindings;
use kernel::{
    ffi::c_uint,
    types::NotThreadSafe, //
};

/// While it lasts, no allocation of this task starts I/O, whatever its flags. They must nest.
#[must_use]
pub(crate) struct NoIo(c_uint, NotThreadSafe);

impl NoIo {
    /// Context: in a task.
    #[inline]
    pub(crate) fn begin() -> Self {
        // SAFETY: There are no requirements.
        Self(unsafe { bindings::memalloc_noio_save() }, NotThreadSafe)
    }
}

impl Drop for NoIo {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: These are the flags that `begin` has set, in this task.
        unsafe { bindings::memalloc_noio_restore(self.0) };
    }
}
