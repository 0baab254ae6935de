// SPDX-License-Identifier: GPL-2.0

//! What all ids share.

use crate::{
    abi,
    index::Index,
    network::Peer,
    registry::Registry, //
};
use kernel::{
    new_condvar,
    new_mutex,
    new_spinlock_irq,
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        CondVar,
        Mutex,
        SpinLockIrq, //
    }, //
};
use rdma::{
    os::{
        global::GlobalMutex,
        lender::Lender,
        workqueue::WorkQueue, //
    },
    sa, //
};

/// How many consumers' handlers may be asleep on one CPU before further events wait.
const HANDLERS_PER_CPU: u16 = 16;

/// For the entry points that are given no id.
static MANAGER: GlobalMutex<Arc<Manager>> =
    GlobalMutex::new(c"rdma_cm::manager", || static_lock_class!());

#[pin_data]
pub(crate) struct Manager {
    #[pin]
    pub(crate) registry: Mutex<Registry>,
    /// Signalled when an id leaves its device.
    #[pin]
    pub(crate) seat_freed: CondVar,
    /// The ids that have a RoCE route, by their peer. Apart, because soft irq reads it.
    #[pin]
    pub(crate) neighbours: SpinLockIrq<Index<Peer>>,
    #[pin]
    pub(crate) sa: Lender<sa::Client>,
    /// Delivers the events that come neither from a lower manager nor from a search, even when
    /// memory is short.
    pub(crate) events: WorkQueue,
    /// Delivers the ends of searches for an address. Their handlers may flush any queue, so it has
    /// no rescuer. It needs no other workers than the search itself has needed.
    pub(crate) searches: WorkQueue,
    serials: Atomic<u64>,
}

impl Manager {
    /// Returns the module's manager.
    ///
    /// Context: may sleep.
    pub(crate) fn get() -> Result<Arc<Self>> {
        MANAGER.lock().clone().ok_or(ENODEV)
    }

    /// Returns a number that is greater than all before it, and than zero.
    ///
    /// Context: any.
    pub(crate) fn next_serial(&self) -> u64 {
        self.serials.fetch_add(1, Relaxed)
    }
}

/// The module's own reference to the manager, which is always the last.
pub(crate) struct Instance(Option<Arc<Manager>>);

impl Instance {
    /// Creates the manager and makes it the one that [`Manager::get`] returns.
    ///
    /// Context: may sleep; once, when the module loads.
    pub(crate) fn new() -> Result<Self> {
        let manager = Arc::pin_init(
            try_pin_init!(Manager {
                registry <- new_mutex!(Registry::default(), "rdma_cm::registry"),
                seat_freed <- new_condvar!("rdma_cm::seat_freed"),
                neighbours <- new_spinlock_irq!(Index::default(), "rdma_cm::neighbours"),
                sa <- Lender::new(),
                events: WorkQueue::per_cpu_for_reclaim(c"rdma_cm", HANDLERS_PER_CPU)?,
                searches: WorkQueue::unbound(c"rdma_cm_addr")?,
                serials: Atomic::new(1),
            }),
            GFP_KERNEL,
        )?;
        manager.sa.fill(sa::Client::new)?;
        *MANAGER.lock() = Some(manager.clone());
        Ok(Self(Some(manager)))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        *MANAGER.lock() = None;
        let Some(manager) = self.0.take() else { return };
        abi::wait_for_callbacks();
        // Waits for the callbacks of cancelled queries.
        drop(manager.sa.close());
        manager.searches.drain();
        manager.events.drain();
        // Every id holds the manager, so this finds any that was leaked.
        kernel::warn_on!(Arc::into_unique_or_drop(manager).is_none());
    }
}
