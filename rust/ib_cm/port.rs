// SPDX-License-Identifier: GPL-2.0

//! A port that the manager serves: setting it up, sending on it, and taking it down.

use crate::{
    backlog::Backlog,
    counters::Counters,
    history::History,
    id::Id,
    inquiry::Inquiries,
    manager::Manager,
    outbox::{
        Outboxes,
        Parcel, //
    },
    windows::Windows, //
};
use kernel::{
    new_spinlock, new_spinlock_irq,
    prelude::*,
    revocable::Revocable,
    sync::{
        atomic::{
            AtomicFlag,
            Relaxed, //
        },
        Arc,
        SetOnce,
        SpinLock,
        SpinLockIrq, //
    },
    workqueue::{
        impl_has_delayed_work,
        new_delayed_work,
        DelayedWork, //
    },
};
use rdma::{
    ah::AhAttr,
    counters::Directory,
    device,
    mad::{
        Agent,
        Ah,
        Filter,
        Qp1,
        Receiver,
        RecvMad, //
    },
    os::workqueue::WorkQueue,
    proto::{
        ib::{
            Adapter,
            Purpose, //
        },
        wire::{
            self,
            Guid,
            Mad, //
        }, //
    }, //
};

/// The QP of a connection manager that has not been redirected.
pub(crate) const CM_QPN: u32 = 1;

/// The work that looks after waiting sends, and after QP1.
pub(crate) const SEND: u64 = 0;

/// The work that ages the history.
pub(crate) const SWEEP: u64 = 1;

/// The work that makes the rounds of inquiries.
pub(crate) const INQUIRE: u64 = 2;

/// The MAD layer would queue sends without end for an adapter that has stopped taking them.
const MAX_PENDING_SENDS: usize = 16384;

/// Answers that anyone on the wire can provoke stop earlier, which leaves room for consumers.
const MAX_PENDING_ANSWERS: usize = 4096;

/// The MAD layer passes on only the versions asked for. These are heard so as to be refused.
const OTHER_VERSIONS: [u8; 2] = [wire::CLASS_VERSION - 1, wire::CLASS_VERSION + 1];

#[pin_data]
pub(crate) struct Port {
    pub(crate) manager: Arc<Manager>,
    pub(crate) hardware: device::Port,
    /// Tells the ports apart in a listing.
    pub(crate) serial: u16,
    pub(crate) counters: Arc<Counters>,
    /// Holds a reference to the port until it is revoked, so dropping a port never unregisters it.
    agent: SetOnce<Pin<KBox<Revocable<Agent<Port>>>>>,
    detached: AtomicFlag,
    #[pin]
    pub(crate) windows: SpinLockIrq<Windows>,
    #[pin]
    pub(crate) backlog: SpinLock<Backlog>,
    #[pin]
    pub(crate) outboxes: SpinLockIrq<Outboxes>,
    #[pin]
    send: DelayedWork<Port, SEND>,
    #[pin]
    pub(crate) inquiries: SpinLock<Inquiries>,
    #[pin]
    inquire: DelayedWork<Port, INQUIRE>,
    #[pin]
    pub(crate) history: SpinLockIrq<History>,
    #[pin]
    sweep: DelayedWork<Port, SWEEP>,
}

impl_has_delayed_work! {
    impl HasDelayedWork<Self, SEND> for Port { self.send }
    impl HasDelayedWork<Self, SWEEP> for Port { self.sweep }
    impl HasDelayedWork<Self, INQUIRE> for Port { self.inquire }
}

impl Receiver for Port {
    fn received(port: &Arc<Self>, mad: RecvMad) {
        port.receive(mad);
    }

    fn sent(port: &Arc<Self>, to: &Ah<Self>, success: bool) {
        port.complete_send(to, success);
    }

    fn queue(&self) -> &WorkQueue {
        &self.manager.timers
    }
}

impl Port {
    fn with_agent<T>(&self, f: impl FnOnce(&Agent<Self>) -> T) -> Option<T> {
        self.agent.as_ref()?.try_access_with(f)
    }

    /// Returns whether the port is out of service, so that ids must let go of it.
    ///
    /// Context: any.
    pub(crate) fn is_detached(&self) -> bool {
        self.detached.load(Relaxed)
    }

    /// Describes the port's adapter, for an id whose QPs are on the device with this GUID.
    ///
    /// Context: any.
    pub(crate) fn adapter(&self, guid: Guid) -> Adapter {
        Adapter {
            guid,
            ack_delay: self.hardware.device().ack_delay(),
            tid_prefix: self.with_agent(Agent::tid_prefix).unwrap_or(0),
        }
    }

    /// Returns the port's QP1. Fails with `EINVAL` once the port is being removed.
    ///
    /// Context: any.
    pub(crate) fn qp(&self) -> Result<Qp1<Self>> {
        self.with_agent(Agent::qp).ok_or(EINVAL)
    }

    /// Allocates what one send needs. Fails with `EINVAL` once the port is being removed.
    ///
    /// Context: atomic, with no id locked.
    pub(crate) fn prepare(&self, to: Ah<Self>, qpn: u32, pkey_index: u16) -> Result<Parcel> {
        let hop = self.first_hop(&to);
        let buffer = self.with_agent(|agent| match agent.pending_sends() {
            MAX_PENDING_SENDS.. => Err(ENOMEM),
            _ => agent.prepare(to, qpn, pkey_index),
        });
        let buffer = buffer.ok_or(EINVAL)??;
        Ok(Parcel { buffer, hop })
    }

    /// Sends a datagram that no consumer has asked for.
    ///
    /// Context: may sleep.
    pub(crate) fn send_unasked(
        self: &Arc<Self>,
        to: &AhAttr,
        pkey_index: u16,
        mad: &Mad,
        purpose: Purpose,
    ) -> Result {
        if self.with_agent(Agent::pending_sends) >= Some(MAX_PENDING_ANSWERS) {
            return Err(ENOMEM);
        }
        let to = self.qp()?.create_ah(to, true)?;
        self.post(self.prepare(to, CM_QPN, pkey_index)?, mad, purpose)
    }
}

/// A port's registrations. Dropping it takes the port out of service, and may sleep.
pub(crate) struct Attachment {
    port: Arc<Port>,
    other_versions: [Option<Agent<Port>>; OTHER_VERSIONS.len()],
    directories: KVec<Directory<Counters>>,
    advertised: bool,
}

impl Attachment {
    /// Context: may sleep.
    pub(crate) fn new(manager: Arc<Manager>, hardware: device::Port) -> Result<Self> {
        let port = Arc::pin_init(
            try_pin_init!(Port {
                serial: manager.ports_made.fetch_add(1, Relaxed) as u16,
                manager,
                hardware,
                counters: Arc::new(Counters::default(), GFP_KERNEL)?,
                agent: SetOnce::new(),
                detached: AtomicFlag::new(false),
                windows <- new_spinlock_irq!(Windows::default(), "ib_cm::windows"),
                backlog <- new_spinlock!(Backlog::default(), "ib_cm::backlog"),
                outboxes <- new_spinlock_irq!(Outboxes::new(), "ib_cm::outboxes"),
                send <- new_delayed_work!("ib_cm::send"),
                inquiries <- new_spinlock!(Inquiries::default(), "ib_cm::inquiries"),
                inquire <- new_delayed_work!("ib_cm::inquire"),
                history <- new_spinlock_irq!(History::new(), "ib_cm::history"),
                sweep <- new_delayed_work!("ib_cm::sweep"),
            }),
            GFP_KERNEL,
        )?;
        // From here on, dropping `this` undoes whatever has been done.
        let mut this = Self {
            port: port.clone(),
            other_versions: Default::default(),
            directories: KVec::new(),
            advertised: false,
        };
        for select in Counters::GROUPS {
            let directory = Directory::new(&port.hardware, port.counters.clone(), select)?;
            this.directories.push(directory, GFP_KERNEL)?;
        }

        let register = |class_version| {
            let filter = Filter {
                class: wire::CLASS,
                class_version,
                method: wire::METHOD_SEND,
            };
            Agent::register(&port.hardware, filter, port.clone())
        };
        let agent = Revocable::new(register(wire::CLASS_VERSION));
        port.agent.populate(KBox::pin_init(agent, GFP_KERNEL)?);
        // If someone else serves another version, so much the better.
        this.other_versions = OTHER_VERSIONS.map(|version| register(version).ok());

        port.hardware.advertise_cm(true)?;
        this.advertised = true;
        Ok(this)
    }

    /// Context: any.
    pub(crate) fn port(&self) -> &Arc<Port> {
        &self.port
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        if self.advertised {
            // A device that is going away may well refuse.
            let _ = self.port.hardware.advertise_cm(false);
        }
        self.other_versions = Default::default();
        self.port.close_outboxes();
        Id::hurry_farewells(&self.port);
        if let Some(agent) = self.port.agent.as_ref() {
            agent.revoke();
        }
        self.port.close_backlog();
        self.port.close_inquiries();
        self.port.close_history();
        // An id that takes up a route is settled under its lock. So it either sees this, or is
        // found with the route by the sweep.
        self.port.detached.store(true, Relaxed);
        Id::strand_all(&self.port);
    }
}
