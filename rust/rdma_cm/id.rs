// SPDX-License-Identifier: GPL-2.0

//! An id: one listener, or one end of a connection.

use crate::{
    abi::{
        Blueprint,
        Handle,
        Lower, //
    },
    bind::Binding,
    connect::Negotiation,
    dispatch::Pending,
    manager::Manager,
    multicast::Groups,
    network::{
        Move,
        Watched, //
    },
    options::Options,
    port::Seat,
    route::Asking, //
};
use kernel::{
    impl_has_work,
    new_condvar,
    new_spinlock_irq,
    new_work,
    prelude::*,
    sync::{
        Arc,
        CondVar,
        SpinLockIrq,
        SpinLockIrqGuard, //
    },
    time::{
        BootTime,
        Instant, //
    },
    workqueue::Work, //
};
use rdma::{
    addr::Resolution,
    diagnosis::{
        names,
        Owner, //
    },
    os::{
        lender::Lender,
        net::Net, //
    },
    proto::cma::{
        Address,
        Begun,
        Call,
        Ends,
        Link,
        Machine,
        State, //
    },
    trace, //
};

/// The work that reports most events.
pub(crate) const EVENTS: u64 = 0;
/// The work that reports the end of a search for an address.
pub(crate) const SEARCH: u64 = 1;
/// The work that tells other ids that their peer has moved.
pub(crate) const MOVE: u64 = 2;

/// Where an id and its peer are, as far as that is known.
#[derive(Clone, Copy)]
pub(crate) struct Addressing {
    pub(crate) ends: Ends,
    pub(crate) link: Link,
}

impl Default for Addressing {
    fn default() -> Self {
        Self {
            ends: Ends {
                local: Address::NONE,
                remote: Address::NONE,
            },
            link: Link::default(),
        }
    }
}

/// Whatever may sleep when it is dropped holds the id, and is taken out by its destruction. So the
/// last reference to an id may go in any context.
#[pin_data]
pub(crate) struct Id {
    #[pin]
    pub(crate) handle: Handle,
    pub(crate) manager: Arc<Manager>,
    pub(crate) serial: u64,
    pub(crate) owner: Owner,
    pub(crate) born: Instant<BootTime>,
    /// The listener that this id stands in for on one device.
    pub(crate) wildcard: Option<Arc<Id>>,
    #[pin]
    pub(crate) inner: SpinLockIrq<Inner>,
    /// The id of `ib_cm` or `iw_cm`. No loan may be held while the consumer is called.
    #[pin]
    pub(crate) lower: Lender<Lower>,
    /// Signalled when the handler returns from news of a multicast group.
    #[pin]
    pub(crate) news_told: CondVar,
    #[pin]
    events_work: Work<Self, EVENTS>,
    #[pin]
    search_work: Work<Self, SEARCH>,
    #[pin]
    move_work: Work<Self, MOVE>,
}

impl_has_work! {
    impl HasWork<Self, EVENTS> for Id { self.events_work }
    impl HasWork<Self, SEARCH> for Id { self.search_work }
    impl HasWork<Self, MOVE> for Id { self.move_work }
}

#[derive(Default)]
pub(crate) struct Inner {
    pub(crate) machine: Machine,
    pub(crate) options: Options,
    pub(crate) binding: Option<Binding>,
    pub(crate) seat: Option<Seat>,
    /// The latest search for the peer's address, which is kept after its end.
    pub(crate) resolution: Option<Arc<Resolution<Id>>>,
    pub(crate) query: Option<Asking>,
    pub(crate) watched: Option<Watched>,
    /// What this id is to pass on to all that have its peer.
    pub(crate) noticed: Option<Move>,
    pub(crate) depths: Negotiation,
    /// Zero until it is known.
    pub(crate) qkey: u32,
    pub(crate) groups: Groups,
    pub(crate) pending: Pending,
}

impl Id {
    /// Creates an id that has no consumer yet.
    ///
    /// Context: may sleep.
    pub(crate) fn create(
        manager: &Arc<Manager>,
        net: &Net,
        blueprint: Blueprint,
        owner: Owner,
        wildcard: Option<Arc<Self>>,
    ) -> Result<Arc<Self>> {
        Arc::pin_init(
            pin_init!(Self {
                handle <- Handle::new(net, blueprint),
                manager: manager.clone(),
                serial: manager.next_serial(),
                owner,
                born: Instant::now(),
                wildcard,
                inner <- new_spinlock_irq!(Inner::default(), "rdma_cm::id"),
                lower <- Lender::new(),
                news_told <- new_condvar!("rdma_cm::news_told"),
                events_work <- new_work!("rdma_cm::events"),
                search_work <- new_work!("rdma_cm::search"),
                move_work <- new_work!("rdma_cm::move"),
            }),
            GFP_KERNEL,
        )
    }

    /// Lets C see the id's device, if it has one. That is final, so no call may still fail and
    /// give the device back.
    ///
    /// Context: may sleep.
    pub(crate) fn show_device(self: &Arc<Self>) {
        if let Some(seat) = self.seat() {
            Handle::list(self, seat);
        }
    }
}

/// Context: any.
impl Id {
    /// Locks the id in order to store something that its destruction must take out again.
    ///
    /// A handler can have the id destroyed while the call that caused its event is still running.
    pub(crate) fn lock_unless_destroyed(&self) -> Result<SpinLockIrqGuard<'_, Inner>> {
        let inner = self.inner.lock();
        match inner.machine.state() {
            State::Destroying => Err(EINVAL),
            _ => Ok(inner),
        }
    }

    /// The one way to change the state, since `ib_core` reads a copy of it.
    pub(crate) fn step<R>(&self, change: impl FnOnce(&mut Machine) -> R) -> R {
        let mut inner = self.inner.lock();
        let from = inner.machine.state();
        let result = change(&mut inner.machine);
        let to = inner.machine.state();
        if from != to {
            self.handle.show_state(to);
            trace::rdma_transition(
                self.handle.number(),
                names::rdma_state(from),
                names::rdma_state(to),
            );
        }
        result
    }

    /// Does the `work` of a call in the state that it leads to, and goes back if that fails.
    ///
    /// Context: as `work` allows.
    pub(crate) fn attempt(&self, call: Call, work: impl FnOnce(Begun) -> Result) -> Result {
        let begun = self.step(|machine| machine.begin(call)).ok_or(EINVAL)?;
        work(begun).inspect_err(|_| {
            self.step(|machine| machine.undo(begun));
        })
    }

    pub(crate) fn state(&self) -> State {
        self.inner.lock().machine.state()
    }

    pub(crate) fn seat(&self) -> Option<Seat> {
        self.inner.lock().seat.clone()
    }

    pub(crate) fn addressing(&self) -> Addressing {
        self.handle.addressing(&self.inner.lock())
    }

    pub(crate) fn set_addressing(&self, addressing: &Addressing) {
        self.handle
            .set_addressing(&mut self.inner.lock(), addressing);
    }
}
