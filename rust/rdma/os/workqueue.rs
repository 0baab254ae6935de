// SPDX-License-Identifier: GPL-2.0

//! Work queues that a module owns, and delayed work that can be moved and cancelled.
//!
//! C header: `include/linux/workqueue.h`

use core::ptr::NonNull;
use kernel::{
    bindings,
    prelude::*,
    sync::Arc,
    time::{
        msecs_to_jiffies,
        Msecs, //
    },
    workqueue::{
        HasDelayedWork,
        HasWork,
        Queue,
        Work,
        WorkItem, //
    },
};

/// A work queue. Dropping it runs what is queued first, and may sleep.
///
/// # Invariants
///
/// It owns a valid queue.
pub struct WorkQueue(NonNull<bindings::workqueue_struct>);

// SAFETY: Any thread may use or destroy a work queue.
unsafe impl Send for WorkQueue {}
// SAFETY: The work queue functions are thread-safe.
unsafe impl Sync for WorkQueue {}

impl WorkQueue {
    /// Creates a queue whose items run on the CPU that queued them.
    ///
    /// A CPU starts another item only when the running ones sleep, up to `max_active`.
    ///
    /// Context: may sleep.
    pub fn per_cpu(name: &CStr, max_active: u16) -> Result<Self> {
        Self::new(name, bindings::wq_flags_WQ_PERCPU, max_active)
    }

    /// As [`WorkQueue::per_cpu`], with a thread in reserve for when no worker can be started.
    ///
    /// That thread runs one item at a time. No item may flush work of a queue that lacks one.
    ///
    /// Context: may sleep.
    pub fn per_cpu_for_reclaim(name: &CStr, max_active: u16) -> Result<Self> {
        let flags = bindings::wq_flags_WQ_PERCPU | bindings::wq_flags_WQ_MEM_RECLAIM;
        Self::new(name, flags, max_active)
    }

    /// Creates a queue whose items run side by side on any CPU.
    ///
    /// Context: may sleep.
    pub fn unbound(name: &CStr) -> Result<Self> {
        Self::new(name, bindings::wq_flags_WQ_UNBOUND, 0)
    }

    /// Creates a queue whose items run side by side on any CPU, and even when memory is short.
    ///
    /// Context: may sleep.
    pub fn for_reclaim(name: &CStr) -> Result<Self> {
        let flags = bindings::wq_flags_WQ_UNBOUND | bindings::wq_flags_WQ_MEM_RECLAIM;
        Self::new(name, flags, 0)
    }

    fn new(name: &CStr, flags: u32, max_active: u16) -> Result<Self> {
        // SAFETY: The name is a string, and is copied.
        let queue = unsafe {
            crate::bindings::alloc_workqueue(name.as_char_ptr(), flags, max_active.into())
        };
        // INVARIANT: A queue that is not null is valid.
        NonNull::new(queue.cast()).map(Self).ok_or(ENOMEM)
    }

    /// Queues `item`, unless it is queued already. Nothing is allocated.
    ///
    /// Context: any.
    pub fn enqueue<T, const ID: u64>(&self, item: &Arc<T>)
    where
        T: WorkItem<ID, Pointer = Arc<T>> + HasWork<T, ID> + Send + Sync + 'static,
    {
        // SAFETY: The queue is valid by the invariant, and runs the item before it is destroyed.
        let queue = unsafe { Queue::from_raw(self.0.as_ptr()) };
        let _already_queued = queue.enqueue::<_, ID>(item.clone());
    }

    /// Waits until the queue is empty, including work that its items queue. Work from elsewhere is
    /// refused meanwhile, with a warning, and its item leaks.
    ///
    /// Context: may sleep.
    pub fn drain(&self) {
        // SAFETY: The queue is valid by the invariant.
        unsafe { bindings::drain_workqueue(self.0.as_ptr()) }
    }
}

impl Drop for WorkQueue {
    fn drop(&mut self) {
        // SAFETY: The queue is ours. No timer points to it: a `Timer` item that is armed is alive,
        // and so is the queue that it lends.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) }
    }
}

fn raw_work<T: HasWork<T, ID>, const ID: u64>(item: &Arc<T>) -> *mut bindings::work_struct {
    // SAFETY: The item is valid.
    let work = unsafe { T::raw_get_work(Arc::as_ptr(item).cast_mut()) };
    // SAFETY: So is the field within it.
    unsafe { Work::raw_get(work) }
}

/// Waits until the run of `item` that is queued or under way has ended.
///
/// Context: may sleep.
pub fn flush<T: HasWork<T, ID>, const ID: u64>(item: &Arc<T>) {
    // SAFETY: The work is initialised, and `item` keeps it alive.
    unsafe { bindings::flush_work(raw_work(item)) };
}

/// Delayed work used as a timer. While armed it holds a reference to the item.
pub trait Timer<const ID: u64>:
    WorkItem<ID, Pointer = Arc<Self>> + HasDelayedWork<Self, ID> + Sized + Send + Sync + 'static
{
    /// Returns the queue to run on. Borrowing it from the item makes it outlive the timer.
    ///
    /// Context: any.
    fn queue(&self) -> &WorkQueue;
}

/// Makes `item` run after `delay`, in place of any run that has not begun.
///
/// Context: any.
pub fn arm<T: Timer<ID>, const ID: u64>(item: &Arc<T>, delay: Msecs) {
    let for_the_run = item.clone();
    // SAFETY: The queue is valid while the item is. `HasDelayedWork` promises that the work is the
    // first field of a `delayed_work`. Its run takes over one reference, which exists already.
    let was_armed = unsafe {
        bindings::mod_delayed_work_on(
            bindings::wq_misc_consts_WORK_CPU_UNBOUND as c_int,
            item.queue().0.as_ptr(),
            raw_work(item).cast(),
            msecs_to_jiffies(delay),
        )
    };
    if !was_armed {
        let _ = Arc::into_raw(for_the_run);
    }
}

/// Cancels a run of `item` that has not begun. One that has is not waited for.
///
/// Context: any.
pub fn disarm<T: Timer<ID>, const ID: u64>(item: &Arc<T>) {
    // SAFETY: By `HasDelayedWork`, the work is the first field of a valid `delayed_work`.
    if unsafe { bindings::cancel_delayed_work(raw_work(item).cast()) } {
        // SAFETY: The run that would have taken over this reference will not happen.
        drop(unsafe { Arc::from_raw(Arc::as_ptr(item)) });
    }
}
