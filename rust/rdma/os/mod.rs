// SPDX-License-Identifier: GPL-2.0

//! General facilities that the `kernel` crate lacks.

pub mod aging;
pub mod cdev;
pub mod fifo;
pub mod genetlink;
pub mod global;
pub mod hop;
pub mod lender;
pub mod memcg;
pub mod name;
pub mod net;
pub(crate) mod noio;
pub mod notifier;
pub mod once;
pub mod parameter;
pub mod pernet;
pub mod ring;
pub mod singleton;
pub mod sparse;
pub mod sysctl;
pub mod tree;
pub mod wait;
pub mod workqueue;

/// Returns a number that cannot be guessed.
///
/// Context: any.
pub fn random_u32() -> u32 {
    // SAFETY: There are no requirements.
    unsafe { crate::bindings::get_random_u32() }
}

/// As [`random_u32`], with 64 bits.
///
/// Context: any.
pub fn random_u64() -> u64 {
    // SAFETY: There are no requirements.
    unsafe { crate::bindings::get_random_u64() }
}

/// Returns whether the task with this number waits for something other than a CPU.
///
/// Context: any.
pub fn task_is_asleep(pid: kernel::task::Pid) -> bool {
    // SAFETY: There are no requirements.
    unsafe { crate::bindings::task_is_asleep(pid) }
}

/// Returns whether the calling task may bind to a privileged port.
///
/// Context: may sleep.
pub fn may_bind_privileged_port() -> bool {
    let capability = kernel::bindings::CAP_NET_BIND_SERVICE as kernel::ffi::c_int;
    // SAFETY: The capability exists.
    unsafe { kernel::bindings::capable(capability) }
}
