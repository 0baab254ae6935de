// SPDX-License-Identifier: GPL-2.0

//! What all ids share.

use crate::{
    neighbours::Neighbours,
    openings::Openings,
    registry::Registry, //
};
use kernel::{
    new_condvar,
    new_mutex,
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{
            Atomic,
            AtomicFlag,
            Relaxed, //
        },
        Arc,
        CondVar,
        Mutex, //
    },
    time::{
        BootTime,
        Delta,
        Instant, //
    },
    workqueue::{
        impl_has_delayed_work,
        new_delayed_work,
        DelayedWork, //
    }, //
};
use rdma::{
    os::{
        lender::Lender,
        singleton::{
            Drain,
            Singleton, //
        },
        workqueue::{
            self,
            WorkQueue, //
        }, //
    },
    sa, //
};

/// How many consumers' handlers may be asleep on one CPU before further events wait.
const MAX_ASLEEP: u16 = 16;

/// For the entry points that are given no id.
pub(crate) static MANAGER: Singleton<Manager> =
    Singleton::new(c"rdma_cm::manager", || static_lock_class!());

#[pin_data]
pub(crate) struct Manager {
    #[pin]
    pub(crate) registry: Mutex<Registry>,
    /// Signalled when a per-device listener goes, or the last id of a device that is being removed.
    #[pin]
    pub(crate) detached: CondVar,
    /// Apart, because soft irq reads it.
    #[pin]
    pub(crate) neighbours: Neighbours,
    #[pin]
    pub(crate) openings: Openings,
    pub(crate) sa: Lender<sa::Client>,
    /// Delivers the events that come neither from a lower manager nor from a search, even when
    /// memory is short.
    pub(crate) events: WorkQueue,
    /// Delivers the ends of searches for an address. Their handlers may flush any queue, so it has
    /// no rescuer. It needs no other workers than the search itself has needed.
    pub(crate) searches: WorkQueue,
    /// Looks after the iWARP listeners of [`followers`](crate::followers), and whether it is armed.
    #[pin]
    tending: DelayedWork<Self>,
    pub(crate) is_tending: AtomicFlag,
    serials: Atomic<u64>,
    born: Instant<BootTime>,
}

impl_has_delayed_work! {
    impl HasDelayedWork<Self> for Manager { self.tending }
}

impl Manager {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Arc<Self>> {
        let manager = Arc::pin_init(
            try_pin_init!(Self {
                registry <- new_mutex!(Registry::default(), "rdma_cm::registry"),
                detached <- new_condvar!("rdma_cm::detached"),
                neighbours <- Neighbours::new(),
                openings <- Openings::new(),
                sa: Lender::default(),
                events: WorkQueue::per_cpu_for_reclaim(c"rdma_cm", MAX_ASLEEP)?,
                searches: WorkQueue::unbound(c"rdma_cm_addr")?,
                tending <- new_delayed_work!("rdma_cm::tending"),
                is_tending: AtomicFlag::new(false),
                serials: Atomic::new(1),
                born: Instant::now(),
            }),
            GFP_KERNEL,
        )?;
        manager.sa.fill(sa::Client::new)?;
        Ok(manager)
    }

    /// Context: any.
    pub(crate) fn age(&self) -> Delta {
        self.born.elapsed()
    }

    /// Returns a number that is greater than all before it, and than zero.
    ///
    /// Context: any.
    pub(crate) fn next_serial(&self) -> u64 {
        self.serials.fetch_add(1, Relaxed)
    }
}

/// Every id holds the manager, so one that was leaked shows afterwards.
impl Drain for Manager {
    fn drain(self: &Arc<Self>) {
        rdma::cm_id::wait_for_callbacks();
        // Waits for the callbacks of cancelled queries.
        drop(self.sa.close());
        // A run that still had the last listener may have armed the next.
        workqueue::flush(self);
        workqueue::disarm(self);
        self.searches.drain();
        self.events.drain();
    }
}
