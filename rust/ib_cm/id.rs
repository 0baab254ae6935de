// SPDX-License-Identifier: GPL-2.0

//! An id's make-up, and its life from creation to the last reference.
//!
//! Its memory is an [`Arc`] whose drop never sleeps. The consumer's pointer is backed by the entry
//! in the tables, which goes once the id is destroyed and done with the wire.

use crate::{
    abi::Handle,
    exchange::Cargo,
    listen::{
        Listener,
        Pending, //
    },
    listing::Record,
    manager::Manager,
    order::Busy,
    port::Port,
    route::Routes,
    tables::{
        Claims,
        IdNode, //
    },
    windows::Place, //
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
    device::{
        Device,
        DeviceKey, //
    },
    mad::{
        Ah,
        RecvMad, //
    },
    proto::{
        ib::{
            Command,
            Fingerprint,
            Input,
            Machine,
            State, //
        },
        wire::{
            CommId,
            Guid, //
        },
    },
};

/// The work that delivers events.
pub(crate) const DISPATCH: u64 = 0;

/// The work that runs when a wait ends.
pub(crate) const TIMER: u64 = 1;

/// What an id needs of its device, copied so that an id alone does not keep it registered.
#[derive(Clone, Copy)]
pub(crate) struct DeviceFacts {
    pub(crate) key: DeviceKey,
    pub(crate) guid: Guid,
}

/// With this, an id just fits a slab object of 1 KiB.
pub(crate) struct Inner {
    pub(crate) machine: Machine<RecvMad>,
    /// `None` before the first exchange, and once the port is gone.
    pub(crate) routes: Option<Routes>,
    pub(crate) claims: Claims,
    pub(crate) place: Option<Place>,
    /// The handle of the primary route, while an exchange has more to send.
    pub(crate) ah: Option<Ah<Port>>,
    /// Set while its handler has yet to deal with a message.
    pub(crate) busy: Option<Busy>,
    /// Tells the deadline that the timer is set for from any other.
    pub(crate) armed: Option<NonZeroU32>,
    pub(crate) record: Record,
    pub(crate) listener: Listener,
    /// The request that made the id, to be remembered once it is over.
    pub(crate) request: Option<Fingerprint>,
    pub(crate) pending: Option<Pending>,
    /// Counts the changes, so that a step can tell whether it is still good.
    pub(crate) version: u32,
    /// Whether the device has left, or never had a port that we serve.
    pub(crate) device_gone: bool,
    /// Whether the device has the FLUSH operation.
    pub(crate) can_flush: bool,
    /// Whether a LAP has shown a migration that the consumer may yet report.
    pub(crate) migrated_unasked: bool,
    /// Whether the id is counted among the manager's orphans.
    pub(crate) orphan: bool,
    /// Whether the id is in the tables.
    pub(crate) published: bool,
}

#[pin_data]
pub(crate) struct Id {
    #[pin]
    pub(crate) handle: Handle,
    pub(crate) local_id: CommId,
    pub(crate) device: DeviceFacts,
    pub(crate) manager: Arc<Manager>,
    /// Of a listener; see [`Pending`].
    pub(crate) pending_requests: Atomic<u32>,
    #[pin]
    pub(crate) inner: SpinLockIrq<Inner>,
    /// Signalled when a handler returns on a destroyed id, or its DREQ has had its turn.
    #[pin]
    pub(crate) changed: CondVar,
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
        let manager = Manager::get()?;
        let served = manager.find_port(|port| port.hardware.device().key() == device.key());
        let id = Self::publish(&manager, device, None, Machine::new)?;
        id.inner.lock().device_gone |= served.is_none();
        Ok(id)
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
        let (claims, node) = (Claims::new()?, IdNode::new(GFP_KERNEL)?);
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
                device: DeviceFacts {
                    key: device.key(),
                    guid: device.guid(),
                },
                manager: manager.clone(),
                pending_requests: Atomic::new(0),
                inner <- new_spinlock_irq!(inner, "ib_cm::id"),
                changed <- new_condvar!("ib_cm::changed"),
                dispatch <- new_work!("ib_cm::dispatch"),
                timer <- new_delayed_work!("ib_cm::timer"),
            }),
            GFP_KERNEL,
        );
        let mut tables = manager.tables.lock();
        match &id {
            Ok(id) => tables.publish(id),
            Err(_) => tables.remove(local_id),
        }
        id
    }

    /// Gives up the consumer's hold on the id. Afterwards its handler does not run, unless the id
    /// is a listener that others still share.
    ///
    /// With `drop_request`, a new connection request gets no REJ, so the peer sends it again.
    ///
    /// Context: may sleep, briefly for its DREQ, and for a handler that another task is running.
    pub(crate) fn destroy(self: &Arc<Self>, drop_request: bool) {
        if !self.give_up_share() {
            return;
        }
        let mut inner = self.inner.lock();
        if drop_request && inner.machine.connection().state() == State::ReqRcvd {
            inner.request = None;
        }
        let linger = self.manager.orphans.has_room_for(inner.record.born());
        drop(inner);
        let destroy = Command::Destroy {
            drop_request,
            linger,
        };
        // Only the farewell's send can fail, and the step is made without it.
        let _ = self.feed(Input::Command(destroy), &mut Cargo::sleeping());
        self.wait_for_farewell();
        self.refuse_requests();
        self.wait_for_handler();
    }

    /// Destroys the id of a request that no consumer has heard of, without a word to the peer.
    ///
    /// Context: may sleep.
    pub(crate) fn discard(self: &Arc<Self>) {
        self.silence();
        self.destroy(true);
    }

    /// Takes away the way back to the sender of a new request, so that it gets no answer.
    ///
    /// Context: any.
    pub(crate) fn silence(&self) {
        self.inner.lock().routes = None;
    }

    /// Takes from every id its routes through a port that is going away, and so its timer.
    ///
    /// Context: may sleep.
    pub(crate) fn strand_all(port: &Arc<Port>) {
        let device = port.hardware.device().key();
        for id in port.manager.ids() {
            let mut inner = id.inner.lock();
            inner.device_gone |= id.device.key == device;
            id.settle(&mut inner);
        }
    }
}
