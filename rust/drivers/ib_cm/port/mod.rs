// SPDX-License-Identifier: GPL-2.0

//! A port that the manager serves. Each of its parts has a file and a lock of its own.

mod attachment;
mod backlog;
mod history;
mod inquiry;
mod listing;
mod revival;

pub(crate) use attachment::Attachment;
pub(crate) use backlog::TakesBacklog;
pub(crate) use inquiry::InquiryReservation;
pub(crate) use listing::Paces;

use crate::{
    abi::parameters,
    counters::{
        Counters,
        Dropped, //
    },
    manager::Manager,
    peer::Peers, //
};
use backlog::Backlog;
use history::History;
use inquiry::Inquiries;
use kernel::{
    new_spinlock,
    new_spinlock_irq,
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
    }, //
};
use rdma::{
    counters::Directory,
    device,
    impl_linked,
    mad::{
        Agent,
        Qp1, //
    },
    os::tree::Link,
    proto::{
        ib::{
            Adapter,
            PeerAddress,
            Whereabouts, //
        },
        wire::Guid, //
    },
    trace, //
};
use revival::Revival;

/// The QP of a connection manager that has not been redirected.
pub(crate) const CM_QPN: u32 = 1;

/// The link by which the manager finds it.
pub(crate) const SERVED: u64 = 0;

/// The work that looks after QP1.
const REVIVE: u64 = 0;

/// The work that ages the history.
const SWEEP: u64 = 1;

/// The work that makes the rounds of inquiries.
const INQUIRE: u64 = 2;

#[pin_data]
pub(crate) struct Port {
    manager: Arc<Manager>,
    hardware: device::Port,
    /// How many ports came before it.
    age_rank: u64,
    served: Link<u64>,
    counters: Arc<Counters>,
    /// Holds a reference to the port until it is revoked, so dropping a port never unregisters it.
    agent: SetOnce<Pin<KBox<Revocable<Agent<Port>>>>>,
    detached: AtomicFlag,
    paused: AtomicFlag,
    #[pin]
    pub(crate) peers: SpinLock<Peers>,
    #[pin]
    backlog: SpinLock<Backlog>,
    #[pin]
    revival: SpinLockIrq<Revival>,
    #[pin]
    revive: DelayedWork<Port, REVIVE>,
    #[pin]
    inquiries: SpinLock<Inquiries>,
    #[pin]
    inquire: DelayedWork<Port, INQUIRE>,
    #[pin]
    history: SpinLockIrq<History>,
    #[pin]
    sweep: DelayedWork<Port, SWEEP>,
}

impl_linked!(Port, SERVED, served: u64);

impl_has_delayed_work! {
    impl HasDelayedWork<Self, REVIVE> for Port { self.revive }
    impl HasDelayedWork<Self, SWEEP> for Port { self.sweep }
    impl HasDelayedWork<Self, INQUIRE> for Port { self.inquire }
}

impl Port {
    /// Context: may sleep.
    #[inline(never)]
    fn new(manager: Arc<Manager>, hardware: device::Port) -> Result<Arc<Self>> {
        Arc::pin_init(
            try_pin_init!(Self {
                age_rank: manager.ports_made.fetch_add(1, Relaxed),
                served: Link::default(),
                manager,
                hardware,
                counters: Arc::new(Counters::default(), GFP_KERNEL)?,
                agent: SetOnce::new(),
                detached: AtomicFlag::new(false),
                paused: AtomicFlag::new(false),
                peers <- new_spinlock!(Peers::default(), "ib_cm::peers"),
                backlog <- new_spinlock!(Backlog::default(), "ib_cm::backlog"),
                revival <- new_spinlock_irq!(Revival::default(), "ib_cm::revival"),
                revive <- new_delayed_work!("ib_cm::revive"),
                inquiries <- new_spinlock!(Inquiries::default(), "ib_cm::inquiries"),
                inquire <- new_delayed_work!("ib_cm::inquire"),
                history <- new_spinlock_irq!(History::new(), "ib_cm::history"),
                sweep <- new_delayed_work!("ib_cm::sweep"),
            }),
            GFP_KERNEL,
        )
    }

    /// Context: any.
    pub(crate) fn manager(&self) -> &Arc<Manager> {
        &self.manager
    }

    /// Context: any.
    pub(crate) fn hardware(&self) -> &device::Port {
        &self.hardware
    }

    /// Context: any.
    pub(crate) fn age_rank(&self) -> u64 {
        self.age_rank
    }

    /// Tells the ports apart in a listing.
    ///
    /// Context: any.
    pub(crate) fn serial(&self) -> u16 {
        self.age_rank as u16
    }

    /// Context: any.
    pub(crate) fn counters(&self) -> &Counters {
        &self.counters
    }

    /// Context: any.
    pub(crate) fn count_drop(&self, reason: Dropped) {
        trace::ib_drop(&self.hardware, self.counters.count_drop(reason));
    }

    /// Returns a number for the place that `peer` is at, as seen from this port.
    ///
    /// Context: any.
    fn place_of(&self, peer: PeerAddress) -> u32 {
        let address = match self.hardware.is_roce() {
            _ if parameters::check_sender() == 0 => return 0,
            true => u128::from_be_bytes(peer.gid.0),
            // Omni-Path's adapters report no more of a LID.
            false => u128::from(peer.lid & 0xffff) >> self.hardware.lmc(),
        };
        let words = [(address >> 64) as u64, address as u64, self.age_rank];
        let mix = |hash: u64, word: u64| {
            (hash.rotate_left(32) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        (words.into_iter().fold(self.manager.secret, mix) >> 32) as u32
    }

    /// Context: any.
    pub(crate) fn whereabouts(&self, address: PeerAddress) -> Whereabouts {
        Whereabouts {
            address,
            place: self.place_of(address),
        }
    }

    /// Context: any.
    pub(crate) fn with_agent<T>(&self, f: impl FnOnce(&Agent<Self>) -> T) -> Option<T> {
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
}
