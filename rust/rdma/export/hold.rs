// SPDX-License-Identifier: GPL-2.0

//! A consumer's hold on an id.
//!
//! It begins when the consumer creates the id or is told of it. It ends when the consumer destroys
//! the id, by a call or by what its handler returns. Only a driver's `abi` can end it, so the rest
//! of the driver can neither free an id under its consumer nor call a handler that is gone.

use crate::os::wait;
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Full,
            Release, //
        },
        Arc, //
    },
    task::Pid,
    time::delay::fsleep, //
};

const NOBODY: Pid = 0;

/// Counts an id's consumers. Only a shared listener has more than one.
///
/// # Invariants
///
/// Each has a counted reference to the id.
pub struct Hold {
    consumers: Atomic<u32>,
    /// The task that has the [`InHandler`].
    caller: Atomic<Pid>,
}

/// The right to call an id's handler. The consumer's destroy waits until it is dropped.
pub struct InHandler<'a>(&'a Hold);

impl Default for Hold {
    #[inline]
    fn default() -> Self {
        Self {
            consumers: Atomic::new(0),
            caller: Atomic::new(NOBODY),
        }
    }
}

impl Hold {
    /// Counts a further consumer of `id`, which is the id around this.
    ///
    /// Context: any.
    pub fn take<T>(&self, id: &Arc<T>) {
        core::mem::forget(id.clone());
        self.consumers.fetch_add(1, Release);
    }

    /// Returns whether there is a consumer.
    ///
    /// Context: any.
    #[inline]
    pub fn is_held(&self) -> bool {
        self.consumers.load(Acquire) != 0
    }

    /// Returns the right to call the handler, unless there is no consumer or another task has it.
    ///
    /// Context: may sleep.
    #[inline]
    pub fn enter(&self) -> Option<InHandler<'_>> {
        // Fully ordered, as in `give_up`: each sees the other's store, or has its own seen.
        self.caller.cmpxchg(NOBODY, current!().pid(), Full).ok()?;
        Some(InHandler(self)).filter(|_| self.is_held())
    }

    /// Ends one consumer's hold, if any is left. After the last, waits for a handler in another
    /// task.
    ///
    /// Context: may sleep.
    ///
    /// # Safety
    ///
    /// `id` must be the one that [`Hold::take`] was given, and that consumer must have let go of
    /// it.
    pub unsafe fn give_up<T>(&self, id: &Arc<T>) {
        let mut count = self.consumers.load(Acquire);
        while count != 0 {
            if let Err(now) = self.consumers.cmpxchg(count, count - 1, Full) {
                count = now;
                continue;
            }
            // SAFETY: This is that consumer's reference, which the exchange has made ours.
            drop(unsafe { Arc::from_raw(Arc::as_ptr(id)) });
            break;
        }
        // A failed exchange orders nothing.
        kernel::sync::barrier::smp_mb(Full);
        // The driver has waited for its gate, so this only sleeps if that went wrong.
        while count <= 1 && ![NOBODY, current!().pid()].contains(&self.caller.load(Acquire)) {
            fsleep(wait::POLL);
        }
    }
}

impl Drop for InHandler<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.caller.store(NOBODY, Release);
    }
}
