// SPDX-License-Identifier: GPL-2.0

//! Keeping the module's code until the lower managers' callbacks have left it.
//!
//! Destroying a lower id waits for its callback. But a callback that leaves its id to the lower
//! manager is waited for by nobody, and the consumer may be unloaded before it has returned.

use kernel::{
    sync::atomic::{
        Acquire,
        Atomic,
        Full,
        Relaxed, //
    },
    time::{
        delay::fsleep,
        Delta, //
    },
};
use rdma::bindings;

static RUNNING: Atomic<usize> = Atomic::new(0);

/// A callback's first variable, and so the last to be dropped. Context: any.
pub(super) struct Callback(());

impl Callback {
    pub(super) fn enter() -> Self {
        // The unloading comes after the destruction of the callback's id, and so after this.
        RUNNING.add(1, Relaxed);
        Self(())
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, Full);
    }
}

/// Waits until every callback has returned. No lower id may be left.
///
/// Context: may sleep.
pub(crate) fn wait_for_callbacks() {
    while RUNNING.load(Acquire) != 0 {
        fsleep(Delta::from_millis(1));
    }
    // What is left of them does not sleep, but may have been preempted.
    // SAFETY: There are no requirements.
    unsafe { bindings::wait_for_preempted_tasks() };
}
