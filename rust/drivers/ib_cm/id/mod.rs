// SPDX-License-Identifier: GPL-2.0

//! An id's make-up, and its life from creation to the last reference.
//!
//! Its memory is an [`Arc`] whose drop never sleeps. Its entry in the tables goes once it is
//! destroyed and done with the wire. Only the files of this folder see its fields, and each uses
//! none but those above it: `settle`, `send`, `step`, `listen`, `address`, `destroy`, and then
//! the rest. But `latch` has a hook in each place that changes the machine.

mod address;
mod commands;
mod destroy;
mod dispatch;
mod failures;
mod farewell;
mod lap;
mod latch;
mod listen;
mod listing;
mod liveness;
mod qp_attr;
mod send;
mod settle;
mod step;
mod timer;

pub(crate) use commands::Paths;
pub(crate) use listen::{
    PathRecs,
    Pending,
    Queued,
    Request, //
};
pub(crate) use step::{
    Failure,
    InputContext,
    Patience,
    Sequel, //
};

use crate::{
    abi::Handle,
    listener::Listener,
    manager::{
        Manager, //
        MANAGER,
    },
    order::Busy,
    peer::Place,
    record::Record,
    route::{
        Route,
        Routes, //
    },
    tables::{
        Claimant,
        IdSpare, //
    }, //
};
use core::num::NonZeroU32;
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::Relaxed, //
        Arc,
        SpinLockIrq,
    },
    workqueue::{
        impl_has_work,
        new_work, //
        Work,
    }, //
};
use rdma::{
    device::Device,
    impl_linked,
    mad::RecvMad,
    os::{
        memcg,
        ring::Ring,
        tree::Link, //
    },
    proto::{
        ib::{
            Connection,
            Fingerprint,
            Machine, //
        },
        liveness::{
            PeerTimeout,
            PROBER, //
        },
        wire::{
            CommId,
            Guid,
            Mad, //
        }, //
    }, //
};

/// The work that delivers events.
const DISPATCH: u64 = 0;

/// The link by which an id waits at its peer, or is in a roll.
pub(crate) const AGENDA: u64 = 0;

/// With this, an id just fits a slab object of 512 bytes.
struct Inner {
    machine: Machine,
    /// The datagrams of the events in its mailbox.
    received: Ring<RecvMad>,
    /// The datagram that it may have to send again, or until it is established the room for one.
    kept: Option<KBox<Mad>>,
    /// `None` before the first exchange, and once the port is gone.
    routes: Option<Routes>,
    /// Its own, on a primary route that it may share.
    flow_label: u32,
    /// At the peer of the primary route, as its timer is.
    place: Option<Place>,
    /// Set while its handler has yet to deal with a message.
    busy: Option<Busy>,
    /// Tells the deadline that the timer is set for from any other.
    armed: Option<NonZeroU32>,
    record: Record,
    listener: Listener<KBox<Queued>>,
    /// The request that made the id, to be remembered once it is over.
    request: Option<Fingerprint>,
    pending: Option<Pending>,
    peer_timeout: PeerTimeout,
    /// While it is in the roll of its primary route: whether as one that has an alternate.
    enrolled: Option<bool>,
    has_claims: bool,
    /// Whether its destroy has had to wait.
    awaited: bool,
    /// Whether the device has left, or never had a port that we serve.
    device_gone: bool,
    /// Whether the device has the FLUSH operation.
    can_flush: bool,
    /// Whether a LAP has shown a migration that the consumer may yet report.
    migrated_unasked: bool,
    /// Whether the id is counted among the manager's orphans.
    orphan: bool,
    /// Whether the id is in the tables.
    published: bool,
}

#[pin_data]
pub(crate) struct Id {
    pub(crate) handle: Handle,
    /// The device's, copied so that an id alone does not keep that registered.
    guid: Guid,
    manager: Arc<Manager>,
    claimant: Arc<Claimant>,
    agenda: Link<u64>,
    latch: latch::Latch,
    #[pin]
    inner: SpinLockIrq<Inner>,
    #[pin]
    dispatch: Work<Id, DISPATCH>,
}

impl_has_work! {
    impl HasWork<Self, DISPATCH> for Id { self.dispatch }
}

impl_linked!(Id, AGENDA, agenda: u64);

impl Id {
    /// Creates an idle id for a consumer.
    ///
    /// Context: may sleep.
    pub(crate) fn create(device: &Device) -> Result<Arc<Self>> {
        let manager = MANAGER.get()?;
        let id = Self::publish(&manager, device, Machine::new)?;
        // Asked only now, so that a removal has either been seen or finds the id.
        if manager
            .find_port(|port| port.hardware().device().key() == device.key())
            .is_none()
        {
            let mut inner = id.inner.lock();
            inner.device_gone = true;
            id.latch.show(&inner, 0);
        }
        Ok(id)
    }

    /// Context: any.
    pub(crate) fn local_id(&self) -> CommId {
        self.claimant.id()
    }

    /// Returns the connection and its route, while it has a peer and a consumer.
    ///
    /// Context: any.
    pub(crate) fn paired(&self) -> Option<(Connection, Arc<Route>)> {
        let inner = self.inner.lock();
        let connection = *inner.machine.connection();
        let route = inner.routes.as_ref()?.primary.clone();
        (connection.state().is_paired() && !inner.machine.mailbox.is_closed())
            .then_some((connection, route))
    }

    /// Creates an id around the machine that `machine` makes, and enters it in the tables.
    ///
    /// Its number is used again as late as possible.
    ///
    /// Context: may sleep.
    pub(crate) fn publish(
        manager: &Arc<Manager>,
        device: &Device,
        machine: impl Fn(CommId) -> Machine,
    ) -> Result<Arc<Self>> {
        // Memory runs out long before the numbers do, so this ends.
        loop {
            let local_id = CommId(manager.ids_made.fetch_add(1, Relaxed));
            // Zero means "unknown" on the wire.
            if [CommId(0), PROBER].contains(&local_id) {
                continue;
            }
            let id = Self::new(manager, device, &machine(local_id))?;
            let mut entered = manager.tables.lock().publish(&id, &mut IdSpare::default());
            if entered == Err(ENOMEM) {
                let spare = &mut IdSpare::new(memcg::flags())?;
                entered = manager.tables.lock().publish(&id, spare);
            }
            if entered.is_ok() {
                return Ok(id);
            }
        }
    }

    #[inline(never)]
    fn new(manager: &Arc<Manager>, device: &Device, machine: &Machine) -> Result<Arc<Self>> {
        let (flags, connection) = (memcg::flags(), machine.connection());
        let claimant = Claimant::new(connection.local_id(), flags)?;
        let kept = Some(KBox::<Mad>::init(pin_init::init_zeroed(), flags)?);
        let inner = init!(Inner {
            machine: machine.clone(),
            received: Ring::default(),
            kept,
            routes: None,
            flow_label: 0,
            place: None,
            busy: None,
            armed: None,
            record: Record::new(manager.now()),
            listener: Listener::default(),
            request: None,
            pending: None,
            peer_timeout: PeerTimeout::INHERITED,
            enrolled: None,
            has_claims: false,
            awaited: false,
            device_gone: false,
            can_flush: device.can_flush(),
            migrated_unasked: false,
            orphan: false,
            published: true,
        });
        let id = pin_init!(Self {
            handle: Handle::new(device, connection),
            guid: device.guid(),
            manager: manager.clone(),
            claimant,
            agenda: Link::default(),
            latch: latch::Latch::new(),
            inner <- new_spinlock_irq!(inner, "ib_cm::id"),
            dispatch <- new_work!("ib_cm::dispatch"),
        });
        Arc::pin_init(id, flags)
    }
}
