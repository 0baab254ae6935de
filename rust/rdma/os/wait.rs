// SPDX-License-Identifier: GPL-2.0

//! What the kernel crate lacks for waiting.

use kernel::{
    sync::{
        lock::{
            Backend,
            Guard, //
        },
        CondVar,
        CondVarTimeoutResult, //
    },
    time::{
        delay::fsleep,
        msecs_to_jiffies,
        Delta,
        Instant,
        Monotonic, //
    },
};

/// How often to look at something that cannot wake us.
pub const POLL: Delta = Delta::from_millis(5);

/// Returns false in what is truly atomic context on `PREEMPT_RT`, where a spinlock sleeps.
///
/// Context: any.
#[inline]
pub fn may_take_spinlock() -> bool {
    // SAFETY: There are no requirements.
    !cfg!(CONFIG_PREEMPT_RT) || unsafe { crate::bindings::preemptible() }
}

/// Waits on `changed` while `pending` holds, but no longer than `limit`.
///
/// Context: may sleep.
pub fn at_most<'a, T, B: Backend>(
    limit: Delta,
    changed: &CondVar,
    mut guard: Guard<'a, T, B>,
    pending: impl Fn(&T) -> bool,
) -> Guard<'a, T, B> {
    let start = Instant::<Monotonic>::now();
    while pending(&guard) {
        let Ok(left @ 1..) = u32::try_from(limit.as_millis() - start.elapsed().as_millis()) else {
            break;
        };
        let outcome = changed.wait_interruptible_timeout(&mut guard, msecs_to_jiffies(left));
        // `CondVar` has no timed wait that a pending signal does not end at once.
        if let CondVarTimeoutResult::Signal { .. } = outcome {
            let lock = guard.lock_ref();
            drop(guard);
            fsleep(POLL);
            guard = lock.lock();
        }
    }
    guard
}
