// SPDX-License-Identifier: GPL-2.0

//! Charging memory to a process's cgroup, across modules and from any task.
//!
//! A device names who pays with [`MemCgroup::charge`]. The managers beneath it allocate with
//! [`flags`], which charge only within such a call, and so never for a kernel user. A listener
//! keeps [`MemCgroup::paying`] for its requests.
//!
//! C header: `include/linux/memcontrol.h`

use super::{
    global::GlobalSpinLock,
    workqueue::WorkQueue, //
};
use crate::bindings;
use core::{
    mem::transmute,
    ptr::NonNull, //
};
use kernel::{
    alloc::Flags,
    impl_has_work,
    new_work,
    page::Page,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    static_lock_class,
    sync::Arc,
    workqueue::{
        Work,
        WorkItem, //
    }, //
};

/// By how many pages others may overdraw a cgroup.
///
/// One with a page cache is mostly at its limit, and a task that others share must not reclaim from
/// it. Without this it would turn requests away all the time, and on iWARP for good.
const OVERDRAFT: c_long = 256;
/// How many of a cgroup's pages one CPU can have in reserve.
const RESERVE: usize = 64;

/// `Flags` has no name for some bits, and no constructor.
const fn flags_of(gfp: u32) -> Flags {
    // SAFETY: The sizes are equal, and the compiler rejects this if the result is no valid number.
    let known = unsafe { transmute::<Flags, u32>(GFP_KERNEL_ACCOUNT) };
    assert!(known == kernel::bindings::GFP_KERNEL_ACCOUNT);
    // SAFETY: `Flags` is laid out as its `gfp_t`, as was just checked. The compiler validates a
    // constant, so a type that had come to forbid this value would fail the build.
    unsafe { transmute::<u32, Flags>(gfp) }
}

/// None of these calls the OOM killer.
const RECLAIMING: Flags = flags_of(bindings::GFP_ACCOUNT_MAYFAIL);
/// This one is charged even beyond the limit.
const FORCED: Flags = flags_of(bindings::GFP_ACCOUNT_ATOMIC);
const AT_ONCE: Flags = flags_of(bindings::GFP_ACCOUNT_NOWAIT);

/// For memory that the calling process is to pay for.
pub const CALLERS: Flags = RECLAIMING;

/// Returns the flags for memory that an id keeps: `GFP_KERNEL`, unless someone is paying.
///
/// Context: may sleep.
#[inline]
pub fn flags() -> Flags {
    // SAFETY: There are no requirements.
    let payer = unsafe { bindings::active_memcg() };
    if payer.is_null() {
        return GFP_KERNEL;
    }
    // SAFETY: Whoever has made the cgroup active holds it for as long as it is.
    let room = unsafe { bindings::mem_cgroup_room(payer) };
    // SAFETY: The pointer is only compared.
    if room == c_long::MAX || unsafe { bindings::current_is_in_mem_cgroup(payer) } {
        RECLAIMING
    } else if room > -OVERDRAFT {
        FORCED
    } else {
        AT_ONCE
    }
}

/// A memory cgroup other than the root. By default it is nobody, and nothing is charged.
///
/// # Invariants
///
/// The pointer, if there is one, owns a reference.
#[derive(Default, PartialEq)]
pub struct MemCgroup(Option<NonNull<c_void>>);

// SAFETY: Any thread may put the reference.
unsafe impl Send for MemCgroup {}
// SAFETY: Any number of threads may charge a cgroup.
unsafe impl Sync for MemCgroup {}

/// Context: may sleep, unless stated. It may be cloned and dropped in any.
impl MemCgroup {
    /// Returns the cgroup of the calling process.
    #[inline]
    pub fn current() -> Self {
        // SAFETY: There are no requirements.
        // INVARIANT: The call takes a reference unless it returns null.
        Self(NonNull::new(unsafe { bindings::get_current_mem_cgroup() }))
    }

    /// Returns the cgroup that [`flags`] would charge now.
    ///
    /// Context: any.
    #[inline]
    pub fn paying() -> Self {
        // SAFETY: There are no requirements.
        let active = NonNull::new(unsafe { bindings::active_memcg() });
        // SAFETY: Whoever has made it active holds it.
        unsafe { Self::hold(active) }
    }

    /// # Safety
    ///
    /// Someone must hold the cgroup during the call.
    unsafe fn hold(cgroup: Option<NonNull<c_void>>) -> Self {
        // SAFETY: It is held, so its count is not zero.
        // INVARIANT: This takes a reference.
        Self(cgroup.inspect(|it| unsafe { bindings::mem_cgroup_get(it.as_ptr()) }))
    }

    /// Runs `work`, and charges to this cgroup what that allocates with [`flags`].
    ///
    /// A task of the cgroup reclaims at its limit, and then fails. Any other task never waits for
    /// it: that overdraws it a little, has it reclaimed in the background, and then fails.
    pub fn charge<T>(&self, work: impl FnOnce() -> T) -> T {
        let result = self.while_active(work);
        if self.is_overdrawn() {
            let _may_be_under_way = Repayment::start(self);
        }
        result
    }

    fn while_active<T>(&self, work: impl FnOnce() -> T) -> T {
        let previous = self.0.map(|cgroup| {
            // SAFETY: `self` holds the cgroup until the previous one is back.
            unsafe { bindings::set_active_memcg(cgroup.as_ptr()) }
        });
        let result = work();
        if let Some(previous) = previous {
            // SAFETY: Whoever made it active still holds it.
            unsafe { bindings::set_active_memcg(previous) };
        }
        result
    }

    #[inline]
    fn is_overdrawn(&self) -> bool {
        self.0.is_some_and(|cgroup| {
            // SAFETY: The cgroup is held by the invariant.
            unsafe { bindings::mem_cgroup_room(cgroup.as_ptr()) < 0 }
        })
    }

    /// Reclaims until the cgroup is within its limit, if that can be done.
    fn repay(&self) {
        // A module can reclaim only by a charge, and only once the CPU's reserve is used up.
        let mut pages = KVec::new();
        let mut charge = || {
            pages
                .push(Page::alloc_page(RECLAIMING).ok()?, GFP_KERNEL)
                .ok()
        };
        self.while_active(|| (0..=RESERVE).all(|_| self.is_overdrawn() && charge().is_some()));
    }

    fn key(&self) -> usize {
        self.0.map_or(0, |it| it.addr().get())
    }
}

impl Clone for MemCgroup {
    fn clone(&self) -> Self {
        // SAFETY: `self` holds it by the invariant.
        unsafe { Self::hold(self.0) }
    }
}

impl Drop for MemCgroup {
    fn drop(&mut self) {
        if let Some(cgroup) = self.0 {
            // SAFETY: This puts the reference of the invariant.
            unsafe { bindings::mem_cgroup_put(cgroup.as_ptr()) }
        }
    }
}

static REPAYMENTS: GlobalSpinLock<Repayments> =
    GlobalSpinLock::new(c"memcg::repayments", || static_lock_class!());

struct Repayments {
    queue: WorkQueue,
    /// A cgroup has one at a time.
    under_way: RBTree<usize, ()>,
}

/// The work that brings one cgroup back within its limit.
#[pin_data]
struct Repayment {
    cgroup: MemCgroup,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for Repayment { self.work }
}

impl Repayment {
    fn start(cgroup: &MemCgroup) -> Result {
        let node = RBTreeNode::new(cgroup.key(), (), GFP_KERNEL)?;
        let this = pin_init!(Self {
            cgroup: cgroup.clone(),
            work <- new_work!("memcg::repayment"),
        });
        let this = Arc::pin_init(this, GFP_KERNEL)?;
        let mut all = REPAYMENTS.lock();
        let all = Option::as_mut(&mut all).ok_or(ENODEV)?;
        if all.under_way.insert(node).is_some() {
            return Err(EALREADY);
        }
        all.queue.enqueue(&this);
        Ok(())
    }
}

impl WorkItem for Repayment {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.cgroup.repay();
        if let Some(all) = &mut *REPAYMENTS.lock() {
            all.under_way.remove(&this.cgroup.key());
        }
    }
}

/// Lets cgroups be reclaimed from in the background. Dropping it waits for that, and may sleep.
pub(crate) struct Background(());

impl Background {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Self> {
        let queue = WorkQueue::unbound(c"rust_rdma_memcg")?;
        *REPAYMENTS.lock() = Some(Repayments {
            queue,
            under_way: RBTree::new(),
        });
        Ok(Self(()))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let all = REPAYMENTS.lock().take();
        drop(all);
    }
}
