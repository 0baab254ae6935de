// SPDX-License-Identifier: GPL-2.0

//! The fabric's lock, and the timer that serves as the adapters' interrupt.

use super::{
    CqHandle,
    QpHandle, //
};
use crate::fabric::{
    Fabric,
    Notice,
    TICK_NS, //
};
use core::mem::MaybeUninit;
use kernel::{
    bindings,
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            AtomicFlag,
            Relaxed,
            Release, //
        },
        global_lock, //
    },
};

/// What has a handler.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Object {
    Qp(QpHandle),
    Cq(CqHandle),
}

/// The locks and the timer are set up, and the timer may be started.
static IS_RUNNING: AtomicFlag = AtomicFlag::new(false);

struct Shared {
    fabric: Fabric,
    /// Those that have not been destroyed. The fabric could have kept any handle.
    objects: KVec<Object>,
    /// The timer is pending or running.
    ticking: bool,
}

global_lock! {
    // SAFETY: It is locked only once `IS_RUNNING` has been set.
    unsafe(uninit) static SHARED: SpinLockIrq<Shared> = Shared {
        fabric: Fabric::new(),
        objects: KVec::new(),
        ticking: false,
    };
}

global_lock! {
    /// Held from taking a notice until its handler has returned. Handlers may call verbs.
    // SAFETY: Only the timer and the destruction of an object lock it, once `IS_RUNNING` is set.
    unsafe(uninit) static HANDLING: SpinLockIrq<()> = ();
}

static mut TIMER: MaybeUninit<bindings::hrtimer> = MaybeUninit::zeroed();

fn timer() -> *mut bindings::hrtimer {
    (&raw mut TIMER).cast()
}

fn tick_if_needed(shared: &mut Shared) {
    if !shared.ticking && shared.fabric.is_busy() && IS_RUNNING.load(Relaxed) {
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
    assert!(IS_RUNNING.load(Acquire));
    with_shared(|shared| f(&mut shared.fabric))
}

fn with_shared<T>(f: impl FnOnce(&mut Shared) -> T) -> T {
    let mut shared = SHARED.lock();
    let result = f(&mut shared);
    tick_if_needed(&mut shared);
    result
}

/// Has `add` put a new object in the fabric, and lets its handler be called.
///
/// Context: any.
pub(super) fn admit<T>(object: Object, add: impl FnOnce(&mut Fabric) -> Result<T>) -> Result<T> {
    assert!(IS_RUNNING.load(Acquire));
    with_shared(|shared| {
        shared.objects.push(object, GFP_ATOMIC)?;
        add(&mut shared.fabric).inspect_err(|_| shared.objects.retain(|it| *it != object))
    })
}

/// Has `remove` take an object out, while no handler is running.
///
/// Context: any but a handler.
pub(super) fn retire(object: Object, remove: impl FnOnce(&mut Fabric)) {
    let _handling = HANDLING.lock();
    with_shared(|shared| {
        shared.objects.retain(|it| *it != object);
        remove(&mut shared.fabric);
    });
}

fn exists(object: Object) -> bool {
    SHARED.lock().objects.contains(&object)
}

extern "C" fn tick(_: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
    let _handling = HANDLING.lock();
    with_shared(|shared| shared.fabric.tick());
    while let Some(notice) = with_shared(|shared| shared.fabric.next_notice()) {
        match notice {
            // SAFETY: The QP exists, and cannot be retired under `HANDLING`.
            Notice::Qp(qp, event) if exists(Object::Qp(qp)) => unsafe { qp.raise(event) },
            // SAFETY: The CQ exists, and cannot be retired under `HANDLING`.
            Notice::Cq(cq) if exists(Object::Cq(cq)) => unsafe { cq.interrupt() },
            Notice::Qp(..) | Notice::Cq(_) => pr_err!("a notice has outlasted its object\n"),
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
        static IS_CLAIMED: AtomicFlag = AtomicFlag::new(false);
        assert!(!IS_CLAIMED.xchg(true, Relaxed));
        let clock = bindings::CLOCK_MONOTONIC as bindings::clockid_t;
        let mode = bindings::hrtimer_mode_HRTIMER_MODE_REL;
        // SAFETY: Only one call gets here, and nothing uses these before `IS_RUNNING` is set.
        unsafe {
            SHARED.init();
            HANDLING.init();
            bindings::hrtimer_setup(timer(), Some(tick), clock, mode);
        }
        IS_RUNNING.store(true, Release);
        Self(())
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        with_shared(|shared| {
            IS_RUNNING.store(false, Relaxed);
            (shared.fabric, shared.objects) = (Fabric::new(), KVec::new());
        });
        // SAFETY: The timer is set up, and nothing starts it again.
        unsafe { bindings::hrtimer_cancel(timer()) };
    }
}
