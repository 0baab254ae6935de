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
    }, //
};
use rdma::os::{
    global::GlobalMutex,
    netlink,
    wait,
    workqueue::{
        self,
        Timer,
        WorkQueue, //
    }, //
};

/// The work item beside the watch.
pub(crate) const HANDOVER: u64 = 1;

static LEASES: Atomic<usize> = Atomic::new(0);

/// For the entry points that are given no id.
static MANAGER: GlobalMutex<Arc<Manager>> =
    GlobalMutex::new(c"iw_cm::manager", || static_lock_class!());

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
        let published = MANAGER.lock();
        Ok(Self {
            manager: published.clone().ok_or(ENODEV)?,
            _counted: Counted::new(),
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

/// The module's own reference to the manager.
pub(crate) struct Instance(Arc<Manager>);

impl Instance {
    /// Creates the manager and makes it the one that a [`Lease`] refers to.
    ///
    /// Context: may sleep; once, when the module loads.
    pub(crate) fn new() -> Result<Self> {
        let manager = Arc::pin_init(
            try_pin_init!(Manager {
                events: WorkQueue::for_reclaim(c"iw_cm")?,
                mapper <- Mapper::new(),
                order <- Order::new(),
                watch <- new_delayed_work!("iw_cm::watch"),
                handover <- new_work!("iw_cm::handover"),
            }),
            GFP_KERNEL,
        )?;
        *MANAGER.lock() = Some(manager.clone());
        Ok(Self(manager))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        *MANAGER.lock() = None;
        // However long it takes: a provider that still holds an id will call into this module.
        while LEASES.load(Acquire) != 0 {
            fsleep(wait::POLL);
        }
        workqueue::disarm(&self.0);
        self.0.events.drain();
    }
}
