// SPDX-License-Identifier: GPL-2.0

//! What all ids and ports share, and the coming and going of devices.

use crate::{
    order::Order,
    orphans::Orphans,
    peer::Peer,
    port::{
        Attachment,
        Port,
        SERVED, //
    },
    search::Search,
    tables::Tables, //
};
use core::iter;
use kernel::{
    new_condvar,
    new_mutex,
    new_spinlock_irq,
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Release, //
        }, //
        Arc,
        CondVar,
        Mutex,
        SpinLockIrq,
    },
    time::{
        self,
        Monotonic, //
    }, //
};
use rdma::{
    client::Client,
    device::Device,
    diagnosis::Owner,
    os::{
        net::Net,
        notifier::Watcher,
        random_u32,
        random_u64,
        singleton::{
            Drain,
            Singleton, //
        },
        tree::Tree,
        workqueue::WorkQueue, //
    },
    proto::{
        liveness::ProbeRate,
        time::Instant, //
    }, //
};

/// How many consumers' handlers may be asleep on one CPU before further events wait.
const MAX_ASLEEP: u16 = 16;

/// The kernel's default.
const UNLIMITED: u16 = 0;

/// For the entry points that are given no id.
pub(crate) static MANAGER: Singleton<Manager> =
    Singleton::new(c"ib_cm::manager", || static_lock_class!());

#[pin_data]
pub(crate) struct Manager {
    #[pin]
    pub(crate) tables: SpinLockIrq<Tables>,
    #[pin]
    ports: Mutex<KVec<Attachment>>,
    /// The same ports, the oldest first, for those who must not sleep.
    #[pin]
    served: SpinLockIrq<Tree<Port, SERVED>>,
    #[pin]
    pub(crate) probe_rate: SpinLockIrq<ProbeRate>,
    /// Runs consumers' handlers.
    pub(crate) events: WorkQueue,
    /// Runs them for timeouts, even when memory is short. Other handlers may flush any queue, and
    /// so cannot have a rescuer.
    pub(crate) timeouts: WorkQueue,
    /// Runs the ports' backlogs, which a stuck handler must not hold up.
    pub(crate) wire: WorkQueue,
    /// Runs timers and sends. A search on `wire` waits for a queue that has no rescuer.
    pub(crate) timers: WorkQueue,
    #[pin]
    pub(crate) order: Order,
    pub(crate) orphans: Orphans,
    /// Signalled for an id whose destroy waits: when its handler returns, or its DREQ has had its
    /// turn.
    #[pin]
    pub(crate) changed: CondVar,
    pub(crate) ids_made: Atomic<u32>,
    link_changes: Atomic<u32>,
    pub(crate) ports_made: Atomic<u64>,
    /// For the fingerprints of requests.
    pub(crate) secret: u64,
    epoch: time::Instant<Monotonic>,
}

impl Manager {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Arc<Self>> {
        Arc::pin_init(
            try_pin_init!(Self {
                tables <- new_spinlock_irq!(Tables::new()?, "ib_cm::tables"),
                ports <- new_mutex!(KVec::new(), "ib_cm::ports"),
                served <- new_spinlock_irq!(Tree::default(), "ib_cm::served"),
                probe_rate <- new_spinlock_irq!(ProbeRate::default(), "ib_cm::probe_rate"),
                events: WorkQueue::per_cpu(c"ib_cm", MAX_ASLEEP)?,
                wire: WorkQueue::per_cpu_for_reclaim(c"ib_cm_wire", UNLIMITED)?,
                timeouts: WorkQueue::per_cpu_for_reclaim(c"ib_cm_timeout", MAX_ASLEEP)?,
                timers: WorkQueue::per_cpu_for_reclaim(c"ib_cm_timer", UNLIMITED)?,
                order <- Order::new(),
                orphans: Orphans::new(),
                changed <- new_condvar!("ib_cm::changed"),
                // So that a reloaded module does not reuse the ids that peers still remember.
                ids_made: Atomic::new(random_u32()),
                link_changes: Atomic::new(0),
                ports_made: Atomic::new(0),
                secret: random_u64(),
                epoch: time::Instant::now(),
            }),
            GFP_KERNEL,
        )
    }

    /// Context: any.
    pub(crate) fn search(&self) -> Search<'_> {
        Search(&self.tables)
    }

    /// Returns the owner of what no consumer has.
    ///
    /// Context: any.
    pub(crate) fn owner() -> Owner {
        Owner::module(b"ib_cm", Net::initial())
    }

    /// Reads the protocol's clock.
    ///
    /// Context: any.
    pub(crate) fn now(&self) -> Instant {
        Instant(self.epoch.elapsed().as_millis().unsigned_abs())
    }

    /// Returns a number that changes whenever any net device has.
    ///
    /// Context: any.
    pub(crate) fn link_changes(&self) -> u32 {
        self.link_changes.load(Acquire)
    }

    /// Returns the ports, the oldest first. The lock is taken anew for each.
    ///
    /// Context: any.
    pub(crate) fn ports(&self) -> impl Iterator<Item = Arc<Port>> + '_ {
        let mut from = 0;
        iter::from_fn(move || {
            let served = self.served.lock();
            let (key, port) = served.first_from(&from)?;
            from = key + 1;
            Some(port.into())
        })
    }

    /// Returns the first port that `wanted` accepts.
    ///
    /// Context: any.
    pub(crate) fn find_port(&self, wanted: impl Fn(&Port) -> bool) -> Option<Arc<Port>> {
        self.ports().find(|port| wanted(port))
    }

    /// Has all probing follow a change of the parameters.
    ///
    /// Context: may sleep.
    pub(crate) fn review_probing(&self) {
        self.ports().for_each(|port| Peer::review_all(&port));
    }

    /// Returns the port with the lowest serial that is not below `from`.
    ///
    /// Context: may sleep.
    pub(crate) fn port_from(&self, from: u16) -> Option<Arc<Port>> {
        self.ports()
            .filter(|port| port.serial() >= from)
            .min_by_key(|port| port.serial())
    }

    fn attach(self: &Arc<Self>, device: &Device) -> Result {
        let mut result = Err(EOPNOTSUPP);
        for port in device.ports().filter(|port| port.cap_ib_cm()) {
            let attachment = Attachment::new(self.clone(), port)?;
            // Reserve first: a failed push would detach the port under the lock.
            let mut ports = self.ports.lock();
            ports.reserve(1, GFP_KERNEL)?;
            let port = attachment.port().clone();
            ports.push(attachment, GFP_KERNEL)?;
            self.served.lock().push(port.age_rank(), port);
            result = Ok(());
        }
        result
    }

    fn detach(&self, device: &Device) {
        let take_one = || {
            let mut ports = self.ports.lock();
            let on_device = |it: &Attachment| it.port().hardware().device().key() == device.key();
            let index = ports.iter().position(on_device)?;
            ports.remove(index).ok()
        };
        while let Some(attachment) = take_one() {
            self.served.lock().remove(attachment.port());
            drop(attachment);
        }
    }
}

impl Client for Manager {
    const NAME: &'static CStr = c"cm";

    fn add(device: &Device) -> Result {
        let manager = MANAGER.get()?;
        manager
            .attach(device)
            .inspect_err(|_| manager.detach(device))
    }

    fn remove(device: &Device) {
        if let Ok(manager) = MANAGER.get() {
            manager.detach(device);
        }
    }
}

impl Watcher for Manager {
    fn link_changed(&self) {
        self.link_changes.fetch_add(1, Release);
    }

    /// rxe fails QP1 when its link goes down, and a port that only listens would never find out.
    fn link_up(&self) {
        self.ports
            .lock()
            .iter()
            .for_each(|it| it.port().suspect_qp());
    }
}

/// Every id, port and route holds the manager, so one that was leaked shows afterwards.
impl Drain for Manager {
    fn drain(self: &Arc<Self>) {
        self.wire.drain();
        self.timeouts.drain();
        self.events.drain();
        // Last, since the others leave it address handles to destroy.
        self.timers.drain();
    }
}
