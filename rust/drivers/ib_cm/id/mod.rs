// SPDX-License-Identifier: GPL-2.0

//! An id's make-up, and its life from creation to the last reference.
//!
//! Its memory is an [`Arc`] whose drop never sleeps. Its entry in the tables goes once it is
//! destroyed and done with the wire. Only the files of this folder see its fields, and each uses
//! none but those above it: `settle`, `step`, `listen`, `destroy`, and then the rest.

mod commands;
mod destroy;
mod dispatch;
mod failures;
mod farewell;
mod lap;
mod listen;
mod listing;
mod qp_attr;
mod resources;
mod settle;
mod step;
mod timer;

pub(crate) use commands::Paths;
pub(crate) use listen::{
    Pending,
    Request, //
};
pub(crate) use step::{
    Failure,
    InputContext, //
};

use crate::{
    abi::Handle,
    listener::Listener,
    manager::{
        Manager,
        MANAGER, //
    },
    order::Busy,
    port::{
        Place,
        Port, //
    },
    record::Record,
    route::{
        Route,
        Routes, //
    },
    tables::{
        HeldClaims,
        IdReservation, //
    },
};
use core::num::NonZeroU32;
use kernel::{
    new_condvar, new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::Atomic,
        Arc,
        CondVar,
        SpinLockIrq, //
    },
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
    device::Device,
    mad::{
        Ah,
        RecvMad, //
    },
    os::memcg,
    proto::{
        ib::{
            Connection,
            Fingerprint,
            Machine,
            Peer, //
        },
        wire::{
            CommId,
            Guid, //
        },
    },
};

/// The work that delivers events.
const DISPATCH: u64 = 0;

/// The work that runs when a wait ends.
const TIMER: u64 = 1;

/// With this, an id just fits a slab object of 1 KiB.
struct Inner {
    machine: Machine<RecvMad>,
    /// `None` before the first exchange, and once the port is gone.
    routes: Option<Routes>,
    claims: HeldClaims<Id>,
    place: Option<Place>,
    /// The handle of the primary route, while an exchange has more to send.
    ah: Option<Ah<Port>>,
    /// Set while its handler has yet to deal with a message.
    busy: Option<Busy>,
    /// Tells the deadline that the timer is set for from any other.
    armed: Option<NonZeroU32>,
    record: Record,
    listener: Listener<Request>,
    /// The request that made the id, to be remembered once it is over.
    request: Option<Fingerprint>,
    pending: Option<Pending>,
    /// Counts the changes, so that a step can tell whether it is still good.
    version: u32,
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
    #[pin]
    pub(crate) handle: Handle,
    local_id: CommId,
    /// The device's, copied so that an id alone does not keep that registered.
    guid: Guid,
    manager: Arc<Manager>,
    /// Of a listener; see [`Pending`].
    pending_requests: Atomic<u32>,
    #[pin]
    inner: SpinLockIrq<Inner>,
    /// Signalled when a handler returns on a destroyed id, or its DREQ has had its turn.
    #[pin]
    changed: CondVar,
    #[pin]
    dispatch: Work<Id, DISPATCH>,
    #[pin]
    timer: DelayedWork<Id, TIMER>,
}

impl_has_work! {
    impl HasWork<Self, DISPATCH> for Id { self.dispatch }
}

impl_has_delayed_work! {
    impl HasDelayedWork<Self, TIMER> for Id { self.timer }
}

impl Id {
    /// Creates an idle id for a consumer.
    ///
    /// Context: may sleep.
    pub(crate) fn create(device: &Device) -> Result<Arc<Self>> {
        let manager = MANAGER.get()?;
        let served = manager.find_port(|port| port.hardware().device().key() == device.key());
        let id = Self::publish(&manager, device, None, Machine::new)?;
        id.inner.lock().device_gone |= served.is_none();
        Ok(id)
    }

    /// Context: any.
    pub(crate) fn local_id(&self) -> CommId {
        self.local_id
    }

    /// Context: any.
    pub(crate) fn peer(&self) -> Peer {
        self.inner.lock().machine.connection().peer()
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
    /// Context: may sleep.
    pub(crate) fn publish(
        manager: &Arc<Manager>,
        device: &Device,
        routes: Option<Routes>,
        machine: impl FnOnce(CommId) -> Machine<RecvMad>,
    ) -> Result<Arc<Self>> {
        let (claims, node) = (HeldClaims::new()?, IdReservation::new(memcg::flags())?);
        let local_id = manager.tables.lock().reserve_id(node);
        let machine = machine(local_id);
        let handle = Handle::new(device, machine.connection());
        let inner = init!(Inner {
            machine,
            routes,
            claims,
            place: None,
            ah: None,
            busy: None,
            armed: None,
            record: Record::new(manager.now()),
            listener: Listener::default(),
            request: None,
            pending: None,
            version: 0,
            device_gone: false,
            can_flush: device.can_flush(),
            migrated_unasked: false,
            orphan: false,
            published: true,
        });
        let id = Arc::pin_init(
            pin_init!(Self {
                handle,
                local_id,
                guid: device.guid(),
                manager: manager.clone(),
                pending_requests: Atomic::new(0),
                inner <- new_spinlock_irq!(inner, "ib_cm::id"),
                changed <- new_condvar!("ib_cm::changed"),
                dispatch <- new_work!("ib_cm::dispatch"),
                timer <- new_delayed_work!("ib_cm::timer"),
            }),
            memcg::flags(),
        );
        let mut tables = manager.tables.lock();
        match &id {
            Ok(id) => tables.publish(local_id, id),
            Err(_) => tables.remove(local_id),
        }
        id
    }
}
