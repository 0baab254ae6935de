// SPDX-License-Identifier: GPL-2.0

//! Locks for statics. Unlike those of `global_lock!`, they cannot be used uninitialised.

use kernel::{
    interrupt::local_interrupt_disable,
    prelude::*,
    processor::cpu_relax,
    sync::{
        atomic::{
            Acquire,
            AtomicFlag,
            Relaxed,
            Release, //
        },
        lock::{
            mutex::MutexBackend,
            spinlock::SpinLockIrqBackend,
            Backend,
            Guard,
            Lock, //
        },
        LockClassKey,
    },
    types::Opaque,
};

/// A [`Global`] under a mutex.
pub type GlobalMutex<T> = Global<T, MutexBackend>;

/// A [`Global`] under a spinlock that keeps interrupts off.
pub type GlobalSpinLock<T> = Global<T, SpinLockIrqBackend>;

/// A locked value that starts as `None`. The first to take the lock initialises it.
///
/// # Invariants
///
/// Only the task that set `begun` initialises `lock`, and it sets `ready` afterwards.
pub struct Global<T, B: Backend> {
    lock: Opaque<Lock<Option<T>, B>>,
    begun: AtomicFlag,
    ready: AtomicFlag,
    name: &'static CStr,
    class: fn() -> Pin<&'static LockClassKey>,
}

// SAFETY: The lock gives the value to one thread at a time.
unsafe impl<T: Send, B: Backend> Sync for Global<T, B> {}

impl<T, B: Backend> Global<T, B> {
    /// Creates it. `class` is `|| static_lock_class!()`.
    pub const fn new(name: &'static CStr, class: fn() -> Pin<&'static LockClassKey>) -> Self {
        Self {
            lock: Opaque::uninit(),
            begun: AtomicFlag::new(false),
            ready: AtomicFlag::new(false),
            name,
            class,
        }
    }

    /// Takes the lock.
    ///
    /// Context: as the kind of lock allows.
    pub fn lock(&'static self) -> Guard<'static, Option<T>, B> {
        while !self.ready.load(Acquire) {
            // Others spin meanwhile, so this must not be preempted.
            let _irq = local_interrupt_disable();
            if self.begun.xchg(true, Relaxed) {
                cpu_relax();
                continue;
            }
            let lock = Lock::new(None::<T>, self.name, (self.class)());
            // SAFETY: This task set `begun`, and what is borrowed for ever does not move.
            unsafe { pin_init::raw_init(self.lock.get(), lock) };
            self.ready.store(true, Release);
        }
        // SAFETY: It is initialised by the invariant.
        unsafe { &*self.lock.get() }.lock()
    }
}
