// SPDX-License-Identifier: GPL-2.0

//! What all ids share.

use crate::{
    mapper::Mapper,
    order::Order, //
};
use core::ops::Deref;
use kernel::{
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Relaxed,
            Release, //
        },
        Arc, //
    },
    time::delay::fsleep,
    workqueue::{
        impl_has_delayed_work,
        impl_has_work,
        new_delayed_work,
        new_work,
        DelayedWork,
        Work, //
    },
};
use rdma::{
    netlink,
    os::{
        singleton::{
            Drain,
            Singleton, //
        },
        wait,
        workqueue::{
            self,
            Timer,
            WorkQueue, //
        },
    },
};

/// The work item beside the watch.
pub(crate) const HANDOVER: u64 = 1;

static LEASES: Atomic<usize> = Atomic::new(0);

/// For the entry points that are given no id.
pub(crate) static MANAGER: Singleton<Manager> =
    Singleton::new(c"iw_cm::manager", || static_lock_class!());

#[pin_data]
pub(crate) struct Manager {
    /// Runs consumers' handlers. Storage may need a connection in order to free memory.
    pub(crate) events: WorkQueue,
    #[pin]
    pub(crate) mapper: Mapper,
    #[pin]
    pub(crate) order: Order,
    #[pin]
    watch: DelayedWork<Manager>,
    #[pin]
    handover: Work<Manager, HANDOVER>,
}

impl_has_work! {
    impl HasWork<Self, HANDOVER> for Manager { self.handover }
}

impl_has_delayed_work! {
    impl HasDelayedWork<Self> for Manager { self.watch }
}

impl Timer<0> for Manager {
    fn queue(&self) -> &WorkQueue {
        &self.events
    }
}

impl netlink::Receiver for Manager {
    fn receive(sender: u32, message: &[u8]) -> Result {
        let manager = Lease::new()?;
        manager.mapper.receive(&manager, sender, message)
    }
}

/// A reference to the manager that unloading waits for, so that it is never the last.
///
/// Providers do not link to this module, so nothing else keeps it loaded while they hold an id.
#[derive(Clone)]
pub(crate) struct Lease {
    manager: Arc<Manager>,
    /// Dropped after the reference.
    _counted: Counted,
}

impl Lease {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Self> {
        // Counted first, so that unloading either refuses the reference or waits for it.
        let _counted = Counted::new();
        Ok(Self {
            manager: MANAGER.get()?,
            _counted,
        })
    }
}

impl Deref for Lease {
    type Target = Arc<Manager>;

    fn deref(&self) -> &Arc<Manager> {
        &self.manager
    }
}

struct Counted(());

impl Counted {
    fn new() -> Self {
        LEASES.add(1, Relaxed);
        Self(())
    }
}

impl Clone for Counted {
    fn clone(&self) -> Self {
        Self::new()
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        LEASES.fetch_sub(1, Release);
    }
}

impl Manager {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Arc<Self>> {
        Arc::pin_init(
            try_pin_init!(Self {
                events: WorkQueue::for_reclaim(c"iw_cm")?,
                mapper <- Mapper::new(),
                order <- Order::new(),
                watch <- new_delayed_work!("iw_cm::watch"),
                handover <- new_work!("iw_cm::handover"),
            }),
            GFP_KERNEL,
        )
    }
}

impl Drain for Manager {
    fn drain(self: &Arc<Self>) {
        // However long it takes: a provider that still holds an id will call into this module.
        while LEASES.load(Acquire) != 0 {
            fsleep(wait::POLL);
        }
        // Whoever gave up the last lease may still be on the way out of this module.
        rdma::cm_id::wait_for_callbacks();
        workqueue::disarm(self);
        self.events.drain();
    }
}
