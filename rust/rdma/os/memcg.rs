// SPDX-License-Identifier: GPL-2.0

//! Charging memory to a cgroup other than the running task's.
//!
//! C header: `include/linux/memcontrol.h`

use crate::bindings;
use core::mem::transmute;
use kernel::{
    alloc::Flags,
    prelude::*, //
};

/// `Flags` has no name for `__GFP_RETRY_MAYFAIL`, and no constructor.
const CHARGED: Flags = {
    // SAFETY: The sizes are equal, and the compiler rejects this if the result is no valid number.
    let known = unsafe { transmute::<Flags, u32>(GFP_KERNEL_ACCOUNT) };
    assert!(known == kernel::bindings::GFP_KERNEL_ACCOUNT);
    // SAFETY: `Flags` is laid out as its `gfp_t`, as was just checked. The compiler validates a
    // constant, so a type that had come to forbid this value would fail the build.
    unsafe { transmute::<u32, Flags>(bindings::GFP_ACCOUNT_MAYFAIL) }
};

/// A memory cgroup.
///
/// # Invariants
///
/// The pointer is null, if memory cgroups are off, or owns a reference.
pub struct MemCgroup(*mut c_void);

// SAFETY: Any thread may put the reference.
unsafe impl Send for MemCgroup {}
// SAFETY: Any number of threads may charge a cgroup.
unsafe impl Sync for MemCgroup {}

impl MemCgroup {
    /// Returns the cgroup of the calling process.
    ///
    /// Context: may sleep.
    pub fn current() -> Self {
        // SAFETY: There are no requirements.
        // INVARIANT: The call takes a reference unless it returns null.
        Self(unsafe { bindings::get_current_mem_cgroup() })
    }

    /// Runs `allocate`, charging to this cgroup what it allocates with the flags that it is given.
    ///
    /// At the cgroup's limit these allocations fail; they never call the OOM killer.
    ///
    /// Context: may sleep.
    pub fn charge<T>(&self, allocate: impl FnOnce(Flags) -> T) -> T {
        // SAFETY: `self` holds the cgroup until the previous one is back.
        let previous = unsafe { bindings::set_active_memcg(self.0) };
        let allocated = allocate(CHARGED);
        // SAFETY: Whoever made it active still holds it.
        unsafe { bindings::set_active_memcg(previous) };
        allocated
    }
}

impl Drop for MemCgroup {
    fn drop(&mut self) {
        // SAFETY: This puts the reference of the invariant, and accepts null.
        unsafe { bindings::mem_cgroup_put(self.0) }
    }
}
