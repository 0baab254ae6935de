// SPDX-License-Identifier: GPL-2.0

//! An id's make-up, and its life from creation to the last reference.
//!
//! A provider may drop that reference from an interrupt, long after the consumer has destroyed the
//! id. So whatever needs to sleep, or needs the device, goes when the id is destroyed.

use crate::{
    abi::{
        Event,
        Handle,
        Provider,
        Qp, //
    },
    backlog::Backlog,
    manager::Lease,
    mapper::Mapping,
    order::Room, //
};
use kernel::{
    new_condvar,
    new_spinlock_irq,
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
    }, //
};
use rdma::{
    diagnosis::names,
    os::wait,
    proto::iw::{
        Ending,
        Machine,
        Patience,
        State, //
    },
    trace, //
};

/// How long an accepted connection that is to be ended may take to be established first.
const ACCEPT_PATIENCE: Delta = Delta::from_secs(10);

/// The work item beside the one that calls the handler.
pub(crate) const CHORES: u64 = 1;

/// Nothing in here may be dropped under the lock.
pub(crate) struct Inner {
    pub(crate) machine: Machine<Event>,
    /// Keeps the device registered, even if a handler's consumer has let go of it already.
    pub(crate) provider: Option<Provider>,
    pub(crate) qp: Option<Qp>,
    pub(crate) mapping: Option<Mapping>,
    pub(crate) backlog: Option<Backlog>,
    /// For the id's own two events, while they are not in line.
    pub(crate) rooms: [Option<Room>; 2],
    /// How many turns those events have been promised, and have yet to take.
    pub(crate) turns: usize,
    /// When the gate was last taken.
    pub(crate) entered: Instant<Monotonic>,
    /// The state that the tracepoint was last told of.
    traced: State,
}

#[pin_data]
pub(crate) struct Id {
    #[pin]
    pub(crate) handle: Handle,
    #[pin]
    pub(crate) inner: SpinLockIrq<Inner>,
    /// Signalled whenever the machine has moved.
    #[pin]
    pub(crate) changed: CondVar,
    #[pin]
    dispatch: Work<Id>,
    #[pin]
    chores: Work<Id, CHORES>,
    pub(crate) manager: Lease,
    /// Tells ids apart in a trace.
    pub(crate) serial: u32,
}

impl_has_work! {
    impl HasWork<Self> for Id { self.dispatch }
    impl HasWork<Self, CHORES> for Id { self.chores }
}

impl Id {
    /// Creates an id that lives only as long as it is referred to.
    ///
    /// Context: may sleep.
    pub(crate) fn unowned(
        manager: Lease,
        provider: &Provider,
        machine: Machine<Event>,
    ) -> Result<Arc<Self>> {
        static SERIALS: Atomic<u32> = Atomic::new(1);
        let inner = Inner {
            traced: State::Idle,
            machine,
            provider: None,
            qp: None,
            mapping: None,
            backlog: None,
            rooms: [Some(Room::new()?), Some(Room::new()?)],
            turns: 0,
            entered: Instant::now(),
        };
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
            GFP_KERNEL,
        )
    }

    /// Readies the id for a consumer. It keeps its device registered until [`Self::destroy`].
    ///
    /// Context: any.
    pub(crate) fn attach(&self, provider: Provider) {
        let mut inner = self.inner.lock();
        inner.provider = Some(provider);
        self.trace_move(&mut inner);
    }

    /// Fires the tracepoint if the state has changed.
    ///
    /// Context: any.
    pub(crate) fn trace_move(&self, inner: &mut Inner) {
        let to = inner.machine.state();
        let from = core::mem::replace(&mut inner.traced, to);
        if from != to {
            trace::iw_transition(self.serial, names::iw_state(from), names::iw_state(to));
        }
    }

    /// Returns the provider, unless the id is destroyed.
    ///
    /// Context: any.
    pub(crate) fn provider(&self) -> Result<Provider> {
        self.inner.lock().provider.clone().ok_or(EINVAL)
    }

    /// Locks the id once the provider has seen a connect or an accept through.
    ///
    /// Context: may sleep.
    pub(crate) fn lock_settled(&self) -> SpinLockIrqGuard<'_, Inner> {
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
    pub(crate) fn end(self: &Arc<Self>, ending: Ending, provider: &Provider, qp: Option<Qp>) {
        let _ = match ending {
            Ending::Nothing => Ok(()),
            Ending::StopListening => provider.stop_listening(self),
            Ending::Reject => provider.reject(self, &[]),
            Ending::Drain => qp.map_or(Ok(()), |qp| qp.drain()),
            Ending::Abort => qp.map_or(Ok(()), |qp| qp.abort()),
        };
    }
}
