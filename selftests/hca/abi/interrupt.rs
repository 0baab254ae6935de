// SPDX-License-Identifier: GPL-2.0

//! The fabric's lock, and the timer that serves as the adapters' interrupt.

use crate::fabric::{
    Fabric,
    Notice,
    TICK_NS, //
};
use core::mem::MaybeUninit;
use kernel::{
    bindings,
    prelude::*,
    sync::global_lock, //
};

struct Shared {
    fabric: Fabric,
    /// The timer is pending or running.
    ticking: bool,
}

global_lock! {
    // SAFETY: `Interrupt::new` runs before any device is registered.
    unsafe(uninit) static SHARED: SpinLockIrq<Shared> = Shared {
        fabric: Fabric::new(),
        ticking: false,
    };
}

global_lock! {
    /// Held from taking a notice until its handler has returned. Handlers may call verbs.
    // SAFETY: `Interrupt::new` runs before any device is registered.
    unsafe(uninit) static HANDLING: SpinLockIrq<()> = ();
}

static mut TIMER: MaybeUninit<bindings::hrtimer> = MaybeUninit::zeroed();

fn timer() -> *mut bindings::hrtimer {
    (&raw mut TIMER).cast()
}

fn tick_if_needed(shared: &mut Shared) {
    if !shared.ticking && shared.fabric.is_busy() {
        shared.ticking = true;
        let mode = bindings::hrtimer_mode_HRTIMER_MODE_REL;
        // SAFETY: The timer was set up together with the lock.
        unsafe { bindings::hrtimer_start_range_ns(timer(), TICK_NS as i64, 0, mode) };
    }
}

/// Runs `f` under the lock, and starts the clock if that leaves work to do.
///
/// Context: any.
pub(crate) fn with_fabric<T>(f: impl FnOnce(&mut Fabric) -> T) -> T {
    let mut shared = SHARED.lock();
    let result = f(&mut shared.fabric);
    tick_if_needed(&mut shared);
    result
}

/// Like [`with_fabric`], but no handler is running meanwhile. For taking out a QP or CQ.
///
/// Context: any but a handler.
pub(super) fn between_handlers(f: impl FnOnce(&mut Fabric)) {
    let _handling = HANDLING.lock();
    with_fabric(f);
}

extern "C" fn tick(_: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
    let _handling = HANDLING.lock();
    with_fabric(Fabric::tick);
    while let Some(notice) = with_fabric(Fabric::next_notice) {
        match notice {
            // SAFETY: The QP was in the fabric just now, and cannot leave it under `HANDLING`.
            Notice::Qp(qp, event) => unsafe { qp.raise(event) },
            // SAFETY: Likewise.
            Notice::Cq(cq) => unsafe { cq.interrupt() },
        }
    }
    let mut shared = SHARED.lock();
    shared.ticking = false;
    tick_if_needed(&mut shared);
    bindings::hrtimer_restart::HRTIMER_NORESTART
}

/// Keeps the fabric running. It has to outlive the devices.
pub(crate) struct Interrupt(());

impl Interrupt {
    /// Context: once, when the module loads.
    pub(crate) fn new() -> Self {
        let clock = bindings::CLOCK_MONOTONIC as bindings::clockid_t;
        let mode = bindings::hrtimer_mode_HRTIMER_MODE_REL;
        // SAFETY: The module is initialised only once, and nothing has used these yet.
        unsafe {
            SHARED.init();
            HANDLING.init();
            bindings::hrtimer_setup(timer(), Some(tick), clock, mode);
        }
        Self(())
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        SHARED.lock().fabric = Fabric::new();
        // SAFETY: The timer is set up. An empty fabric does not start it again.
        unsafe { bindings::hrtimer_cancel(timer()) };
    }
}
