// SPDX-License-Identifier: GPL-2.0

//! An id's make-up, and its life from creation to the last reference.
//!
//! A provider may drop that reference from an interrupt, long after the consumer has destroyed the
//! id. So whatever needs to sleep, or needs the device, goes when the id is destroyed.

mod calls;
mod chores;
mod dispatch;
mod listen;

use crate::{
    abi::{
        End,
        Event,
        Handle,
        Verdict, //
    },
    backlog::Backlog,
    manager::Lease,
    mapper::Mapping,
    order::{
        host,
        Matter,
        TurnReservation, //
    },
};
use kernel::{
    new_condvar, new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        CondVar,
        SpinLockIrq,
        SpinLockIrqGuard, //
    },
    time::{
        Delta,
        Instant,
        Monotonic, //
    },
    workqueue::{
        impl_has_work,
        new_work,
        Work, //
    },
};
use rdma::{
    diagnosis::names,
    iw_cm::{
        Provider,
        ProviderQp, //
    },
    os::{
        memcg,
        wait, //
    },
    proto::{
        ib::Task,
        iw::{
            Ending,
            Machine,
            Patience,
            State,
            Upcall, //
        },
    },
    trace,
    verbs::{
        QpAttr,
        QpState, //
    },
};

/// How long an accepted connection that is to be ended may take to be established first.
const ACCEPT_PATIENCE: Delta = Delta::from_secs(10);

/// The work item beside the one that calls the handler.
const CHORES: u64 = 1;

/// Nothing in here may be dropped under the lock.
struct Inner {
    machine: Machine<Event>,
    /// Keeps the device registered, even if a handler's consumer has let go of it already.
    provider: Option<Provider>,
    qp: Option<ProviderQp>,
    mapping: Option<Mapping>,
    backlog: Option<Backlog>,
    /// For the id's own two events, while they are not in line.
    rooms: [Option<TurnReservation>; 2],
    /// How many turns those events have been promised, and have yet to take.
    turns: usize,
    /// When the gate was last taken.
    entered: Instant<Monotonic>,
    /// The state that the tracepoint was last told of.
    traced: State,
}

#[pin_data]
pub(crate) struct Id {
    #[pin]
    pub(crate) handle: Handle,
    #[pin]
    inner: SpinLockIrq<Inner>,
    /// Signalled whenever the machine has moved.
    #[pin]
    changed: CondVar,
    #[pin]
    dispatch: Work<Id>,
    #[pin]
    chores: Work<Id, CHORES>,
    manager: Lease,
    /// Tells ids apart in a trace.
    serial: u32,
}

impl_has_work! {
    impl HasWork<Self> for Id { self.dispatch }
    impl HasWork<Self, CHORES> for Id { self.chores }
}

impl Id {
    /// Creates an id that lives only as long as it is referred to.
    ///
    /// That of a request starts with its gate held by the `announcer`.
    ///
    /// Context: may sleep.
    pub(crate) fn unowned(
        manager: Lease,
        provider: &Provider,
        announcer: Option<Task>,
    ) -> Result<Arc<Self>> {
        static SERIALS: Atomic<u32> = Atomic::new(1);
        let room = || TurnReservation::new(memcg::flags()).map(Some);
        let rooms = [room()?, room()?];
        let inner = init!(Inner {
            traced: State::Idle,
            machine: announcer.map_or_else(Machine::idle, Machine::requested),
            provider: None,
            qp: None,
            mapping: None,
            backlog: None,
            rooms,
            turns: 0,
            entered: Instant::now(),
        });
        Arc::pin_init(
            pin_init!(Self {
                handle <- Handle::new(provider),
                inner <- new_spinlock_irq!(inner, "iw_cm::id"),
                changed <- new_condvar!("iw_cm::changed"),
                dispatch <- new_work!("iw_cm::dispatch"),
                chores <- new_work!("iw_cm::chores"),
                manager,
                serial: SERIALS.fetch_add(1, Relaxed),
            }),
            memcg::flags(),
        )
    }

    /// Readies the id for a consumer. It keeps its device registered until [`Self::destroy`].
    ///
    /// Context: any.
    fn attach(&self, provider: Provider) {
        let mut inner = self.inner.lock();
        inner.provider = Some(provider);
        self.trace_move(&mut inner);
    }

    /// Fires the tracepoint if the state has changed.
    ///
    /// Context: any.
    fn trace_move(&self, inner: &mut Inner) {
        let to = inner.machine.state();
        let from = core::mem::replace(&mut inner.traced, to);
        if from != to {
            trace::iw_transition(self.serial, names::iw_state(from), names::iw_state(to));
        }
    }

    /// Returns the provider, unless the id is destroyed.
    ///
    /// Context: any.
    fn provider(&self) -> Result<Provider> {
        self.inner.lock().provider.clone().ok_or(EINVAL)
    }

    /// Locks the id once the provider has seen a connect or an accept through.
    ///
    /// Context: may sleep.
    fn lock_settled(&self) -> SpinLockIrqGuard<'_, Inner> {
        kernel::task::might_sleep();
        let mut inner = self.inner.lock();
        while inner.machine.patience() == Patience::Unlimited {
            self.changed.wait(&mut inner);
        }
        wait::at_most(ACCEPT_PATIENCE, &self.changed, inner, |inner| {
            inner.machine.patience() != Patience::None
        })
    }

    /// Ends the id's business. Afterwards its handler does not run.
    ///
    /// Context: may sleep.
    pub(crate) fn destroy(self: &Arc<Self>) {
        if !self.inner.lock().machine.abandon() {
            // A handler has asked for the same, and its task is seeing to it.
            return self.wait_for_handler();
        }

        let mut inner = self.lock_settled();
        let (ending, qp) = (inner.machine.tear_down(), inner.qp.take());
        let (provider, mapping) = (inner.provider.take(), inner.mapping.take());
        self.trace_move(&mut inner);
        drop(inner);
        let Some(provider) = provider else { return };
        self.end(ending, &provider, qp);
        drop(mapping);

        // Only now, since a handler may be waiting for the QP to be released.
        self.wait_for_handler();
        let backlog = self.inner.lock().backlog.take();
        if let Some(backlog) = backlog {
            backlog.refuse_all(&provider);
        }
    }

    /// Has the provider end the id's business. That fails only if the peer was first.
    ///
    /// Context: may sleep.
    fn end(self: &Arc<Self>, ending: Ending, provider: &Provider, qp: Option<ProviderQp>) {
        let _ = match ending {
            Ending::Nothing => Ok(()),
            Ending::StopListening => Handle::stop_listening(self, provider),
            Ending::Reject => Handle::reject(self, provider, &[]),
            // That state is what iWARP takes for a close in good order.
            Ending::Drain => qp.map_or(Ok(()), |qp| qp.modify(&QpAttr::to(QpState::Sqd))),
            Ending::Abort => qp.map_or(Ok(()), |qp| qp.modify(&QpAttr::to(QpState::Err))),
        };
    }
}

fn this_task() -> Task {
    Task(current!().pid())
}

impl Inner {
    /// A destroyed id takes its turns too, but only to end them.
    fn can_take_turn(&self) -> bool {
        self.machine.gate_is_free() || self.machine.is_abandoned()
    }

    /// Returns whether the QP of a connection that is over is still held. Its destruction waits.
    ///
    /// Context: any.
    fn has_spent_qp(&self) -> bool {
        self.qp.is_some() && self.machine.is_over()
    }

    /// Context: any.
    fn take_spent_qp(&mut self) -> Option<ProviderQp> {
        self.qp.take_if(|_| self.machine.is_over())
    }
}

impl Id {
    /// Wakes whoever the machine's last move may concern.
    ///
    /// Context: any.
    fn settle(self: &Arc<Self>, inner: &mut Inner) {
        self.trace_move(inner);
        self.line_up_own_events(inner);
        if inner.can_take_turn() && self.manager.order.is_due(self) {
            self.manager.events.enqueue::<_, 0>(self);
        } else if inner.has_spent_qp() {
            self.manager.events.enqueue::<_, CHORES>(self);
        }
        self.changed.notify_all();
    }

    /// A turn outlasts an event that a failed call has undone, and then serves for the next.
    fn line_up_own_events(self: &Arc<Self>, inner: &mut Inner) {
        for event in inner.machine.events().skip(inner.turns) {
            let Some(room) = inner.rooms.iter_mut().find_map(Option::take) else {
                return;
            };
            let matter = match event.kind() {
                Upcall::Close => Matter::Close,
                _ => Matter::Opening,
            };
            let peer = host(&self.handle.address(End::Remote));
            self.manager.line_up(room, peer, self, matter);
            inner.turns = inner.turns.saturating_add(1);
        }
    }

    /// Gives the gate back.
    ///
    /// Context: may sleep.
    fn leave_handler(self: &Arc<Self>, verdict: Verdict) {
        // First, or the next event could reach a consumer that is gone.
        if verdict == Verdict::Destroy {
            self.destroy();
        }
        let mut inner = self.inner.lock();
        inner.machine.leave();
        self.settle(&mut inner);
    }

    /// Waits until the handler of this destroyed id has returned, unless it is the caller.
    ///
    /// Context: may sleep.
    fn wait_for_handler(&self) {
        let mut inner = self.inner.lock();
        while inner.machine.running().is_some_and(|it| it != this_task()) {
            self.changed.wait(&mut inner);
        }
    }

    /// Has the turn that has come taken by the id's work.
    ///
    /// Context: any.
    pub(crate) fn wake(self: &Arc<Self>) {
        self.manager.events.enqueue::<_, 0>(self);
    }
}
