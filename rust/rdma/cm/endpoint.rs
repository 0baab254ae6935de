// SPDX-License-Identifier: GPL-2.0

//! One end of a connection, and what it hears.
//!
//! Callbacks only leave a note and wake the endpoint's work. Whoever has the [`Turn`] alone calls
//! the handler or takes the endpoint apart, so neither can get in the other's way.

use super::{
    data::PrivateData,
    scope::{
        Home,
        Member, //
    },
    turn::Turn,
    ConnectionHandler,
    Ending,
    Options, //
};
use crate::{
    lock_class::with_class,
    os::{
        fifo::Ticket,
        lender::Lender, //
    },
    rdma_cm::{
        Event,
        EventType,
        Handler,
        HandlerLock,
        IdWithQueues,
        Running, //
    },
    verbs::{
        self,
        Breakage,
        Observer,
        Plan,
        Queues, //
    },
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            AtomicFlag,
            Relaxed, //
        },
        Arc,
        SetOnce,
        SpinLockIrq, //
    },
    workqueue::{
        impl_has_work,
        Work,
        WorkItem, //
    },
};

/// What the work has yet to see to.
#[derive(Default)]
pub(super) struct Notes {
    pub(super) address_resolved: bool,
    pub(super) route_resolved: bool,
    pub(super) established: bool,
    /// In order. A peer can load paths without end, so the oldest make way.
    pub(super) paths: [Option<PathNote>; 4],
}

#[derive(Clone, Copy)]
pub(super) enum PathNote {
    Loaded(Result),
    Migrated,
}

impl Notes {
    fn add(&mut self, note: PathNote) {
        self.paths.rotate_left(1);
        self.paths[self.paths.len() - 1] = Some(note);
    }
}

pub(super) struct Inner<H> {
    /// Missing before a request is accepted, and during a turn.
    pub(super) handler: Option<KBox<H>>,
    /// What to connect with, and later the peer's reply.
    pub(super) data: PrivateData,
    pub(super) options: Options,

    /// Whether the owner has disconnected.
    pub(super) is_leaving: bool,
    /// Whether somebody has the turn.
    pub(super) is_busy: bool,
    /// Whether the work has something to do, and so must have the next turn.
    pub(super) is_due: bool,
    pub(super) notes: Notes,
    pub(super) ending: Option<Ending<'static>>,
    /// The data of an ending that is a rejection, which may follow a reply.
    pub(super) rejection: PrivateData,
    pub(super) ticket: Option<Ticket>,
}

/// All that may sleep when it is dropped is taken out by the work, before it leaves the scope.
#[pin_data]
pub(super) struct Endpoint<H: ConnectionHandler> {
    pub(super) home: Arc<Home>,
    pub(super) wire: Lender<IdWithQueues<Self>>,
    /// Those of `wire`. They outlast it, with the user's last buffers.
    pub(super) queues: SetOnce<Arc<Queues>>,
    /// Whether the handler is ready for messages. On `PREEMPT_RT` an interrupt cannot take the
    /// lock.
    pub(super) receiving: AtomicFlag,
    /// Whether the handler has been told that it may send.
    pub(super) established: AtomicFlag,
    /// Whether the owner has let go, and wants no more events.
    pub(super) closed: AtomicFlag,
    #[pin]
    pub(super) inner: SpinLockIrq<Inner<H>>,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl{H: ConnectionHandler} HasWork<Self> for Endpoint<H> { self.work }
}

impl<H: ConnectionHandler> Endpoint<H> {
    /// Creates an endpoint that has neither an id nor a handler. It stays until it is closed.
    ///
    /// Context: may sleep.
    #[inline(never)]
    pub(super) fn new(home: &Arc<Home>) -> Result<Arc<Self>> {
        let inner = Inner {
            handler: None,
            data: PrivateData::new(&[]),
            options: Options::default(),
            is_leaving: false,
            is_busy: false,
            is_due: false,
            notes: Notes::default(),
            ending: None,
            rejection: PrivateData::new(&[]),
            ticket: None,
        };
        let this = pin_init!(Self {
            home: home.clone(),
            wire: Lender::default(),
            queues: SetOnce::new(),
            receiving: AtomicFlag::new(false),
            established: AtomicFlag::new(false),
            closed: AtomicFlag::new(false),
            inner <- with_class!(c"cm::endpoint", SpinLockIrq::new(inner)),
            work <- with_class!(c"cm::endpoint_work", Work::new()),
        });
        let this = Arc::pin_init(this, GFP_KERNEL)?;
        home.join(this.clone(), |ticket| {
            this.inner.lock().ticket = Some(ticket)
        })?;
        Ok(this)
    }

    /// As [`IdWithQueues::create_queues`].
    ///
    /// Context: may sleep.
    pub(super) fn create_queues<'a>(
        &self,
        wire: &'a IdWithQueues<Self>,
        options: &Options,
        handler: &mut H,
    ) -> Result<(HandlerLock<'a, Self>, &'a Arc<Queues>)> {
        let plan = Plan {
            depth: options.depth,
            message_size: options.message_size,
            receives: options.receives,
            capacity: options.capacity,
        };
        let supply = &mut || handler.receive_buffer(plan.message_size as usize);
        let made = wire.create_queues(&plan, &self.home.shared, supply);
        // After a failure too, for the buffers that it has been given.
        wire.queues().map(|it| self.queues.populate(it.clone()));
        made
    }

    /// Context: any.
    pub(super) fn notify(&self, event: verbs::EventType) -> Result {
        if !self.receiving.load(Acquire) {
            return Err(EINVAL);
        }
        self.wire.borrow().ok_or(EINVAL)?.notify(event)
    }

    /// Context: any.
    pub(super) fn note(self: &Arc<Self>, change: impl FnOnce(&mut Inner<H>)) {
        let mut inner = self.inner.lock();
        change(&mut inner);
        inner.is_due = true;
        drop(inner);
        self.home.wake(self);
    }

    /// The first ending counts.
    pub(super) fn end(self: &Arc<Self>, ending: Ending<'static>) {
        self.note(|inner| _ = inner.ending.get_or_insert(ending));
    }
}

impl<H: ConnectionHandler> WorkItem for Endpoint<H> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        Turn::work(this);
    }
}

impl<H: ConnectionHandler> Member for Endpoint<H> {
    fn close(self: Arc<Self>) {
        self.note(|_| self.closed.store(true, Relaxed));
    }
}

impl<H: ConnectionHandler> Handler for Endpoint<H> {
    fn event(self: &Arc<Self>, _: &Running<'_>, event: &Event<'_>) {
        use EventType::*;

        let data = event.param.private_data;
        let error = to_result(event.status).err().unwrap_or(ECONNREFUSED);
        match event.kind {
            AddrResolved => self.note(|it| it.notes.address_resolved = true),
            RouteResolved => self.note(|it| it.notes.route_resolved = true),
            Established => {
                // The end that accepts is receiving already, and has had its say.
                if let Some(queues) = self
                    .queues
                    .as_ref()
                    .filter(|_| !self.receiving.load(Acquire))
                {
                    let depth = queues
                        .read_depths()
                        .initiator
                        .min(event.param.depths.initiator);
                    queues.may_read.store(depth != 0, Relaxed);
                }
                self.note(|it| (it.notes.established, it.data) = (true, PrivateData::new(data)));
            }
            AltPathLoaded => self.note(|it| it.notes.add(PathNote::Loaded(Ok(())))),
            AltPathError => self.note(|it| it.notes.add(PathNote::Loaded(Err(error)))),
            // The QP is tied to the port that has lost the address.
            AddrChange => self.end(Ending::Failed(EADDRNOTAVAIL)),
            Rejected => self.note(|it| {
                let reason = event.status;
                it.rejection = PrivateData::new(data);
                it.ending
                    .get_or_insert(Ending::Rejected { reason, data: &[] });
            }),
            AddrError | RouteError | ConnectError | Unreachable => self.end(Ending::Failed(error)),
            Disconnected if error == ETIMEDOUT && !self.inner.lock().is_leaving => {
                self.end(Ending::Failed(error))
            }
            Disconnected => self.end(Ending::Disconnected),
            DeviceRemoval => self.end(Ending::DeviceRemoved),
            _ => (),
        }
    }
}

impl<H: ConnectionHandler> Observer for Endpoint<H> {
    fn completed(self: Arc<Self>) {
        Turn::direct(self);
    }

    fn wake(self: Arc<Self>) {
        self.note(|_| ());
    }

    fn broke(self: Arc<Self>, how: Breakage) {
        match how {
            Breakage::Failed => self.end(Ending::Failed(EIO)),
            Breakage::Closing => self.end(Ending::Disconnected),
            // Otherwise `rdma_cm` has done it, and will say why.
            Breakage::Flushed
                if self.established.load(Acquire) && !self.inner.lock().is_leaving =>
            {
                self.end(Ending::Failed(EIO))
            }
            Breakage::Flushed => (),
        }
    }

    fn qp_event(self: Arc<Self>, event: verbs::EventType) {
        match event {
            verbs::EventType::COMM_EST => _ = self.notify(event),
            verbs::EventType::PATH_MIG => {
                let _may_be_over = self.notify(event);
                self.note(|it| it.notes.add(PathNote::Migrated));
            }
            _ if event.is_fatal() => self.end(Ending::Failed(EIO)),
            _ => (),
        }
    }
}
