// SPDX-License-Identifier: GPL-2.0

//! One end of a connection.
//!
//! Callbacks only leave a note and wake the endpoint's work. That alone calls the handler, and
//! alone takes the endpoint apart, so neither can get in the other's way.

use super::{
    data::PrivateData,
    scope::{
        Home,
        Member, //
    },
    ConnectionEvent,
    ConnectionHandler,
    Ending,
    Link,
    Options, //
};
use crate::{
    cm::wire::{
        conn_param,
        RESOLVE_TIMEOUT_MS, //
    },
    lock_class::with_class,
    os::{
        fifo::Ticket,
        lender::Lender, //
    },
    rdma_cm::{
        Event,
        EventType,
        Handler,
        IdWithQueues,
        Running, //
    },
    verbs::{
        self,
        Completion,
        Observer, //
    },
};
use core::mem;
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            AtomicFlag,
            Release, //
        },
        Arc,
        SpinLockIrq, //
    },
    workqueue::{
        impl_has_work,
        Work,
        WorkItem, //
    },
};

/// How many completions one run takes, before other work gets its turn.
const BATCH: usize = 64;

/// What the work has yet to see to.
#[derive(Default)]
struct Notes {
    address_resolved: bool,
    route_resolved: bool,
    established: bool,
    /// In order. A peer can load paths without end, so the oldest make way.
    paths: [Option<PathNote>; 4],
}

#[derive(Clone, Copy)]
enum PathNote {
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
    /// Missing before a request is accepted, and while the work has it.
    pub(super) handler: Option<KBox<H>>,
    /// What to connect with, and later the peer's reply.
    pub(super) data: PrivateData,
    pub(super) options: Options,

    /// Whether the handler has been told that it may send.
    pub(super) established: bool,
    /// Whether the owner has disconnected.
    pub(super) is_leaving: bool,
    notes: Notes,
    ending: Option<Ending<'static>>,
    /// The data of an ending that is a rejection, which may follow a reply.
    rejection: PrivateData,
    /// Whether the owner has let go, and wants no more events.
    closed: bool,
    ticket: Option<Ticket>,
}

/// All that may sleep when it is dropped is taken out by the work, before it leaves the scope.
#[pin_data]
pub(super) struct Endpoint<H: ConnectionHandler> {
    pub(super) home: Arc<Home>,
    pub(super) wire: Lender<IdWithQueues<Self>>,
    /// Whether the handler is ready for messages. On `PREEMPT_RT` an interrupt cannot take the
    /// lock.
    pub(super) receiving: AtomicFlag,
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
    pub(super) fn new(home: &Arc<Home>) -> Result<Arc<Self>> {
        let inner = Inner {
            handler: None,
            data: PrivateData::new(&[]),
            options: Options::default(),
            established: false,
            is_leaving: false,
            notes: Notes::default(),
            ending: None,
            rejection: PrivateData::new(&[]),
            closed: false,
            ticket: None,
        };
        let this = pin_init!(Self {
            home: home.clone(),
            wire: Lender::default(),
            receiving: AtomicFlag::new(false),
            inner <- with_class!(c"cm::endpoint", SpinLockIrq::new(inner)),
            work <- with_class!(c"cm::endpoint_work", Work::new()),
        });
        let this = Arc::pin_init(this, GFP_KERNEL)?;
        home.join(this.clone(), |ticket| {
            this.inner.lock().ticket = Some(ticket)
        })?;
        Ok(this)
    }

    /// Context: any.
    pub(super) fn notify(&self, event: verbs::EventType) -> Result {
        if !self.receiving.load(Acquire) {
            return Err(EINVAL);
        }
        self.wire.borrow().ok_or(EINVAL)?.notify(event)
    }

    /// Context: any.
    fn note(self: &Arc<Self>, change: impl FnOnce(&mut Inner<H>)) {
        change(&mut self.inner.lock());
        self.home.wake(self);
    }

    /// The first ending counts.
    fn end(self: &Arc<Self>, ending: Ending<'static>) {
        self.note(|inner| _ = inner.ending.get_or_insert(ending));
    }

    /// Calls the handler, if there is one and it is still wanted.
    fn tell(self: &Arc<Self>, event: ConnectionEvent<'_>) {
        let handler = {
            let inner = &mut *self.inner.lock();
            inner.handler.take_if(|_| !inner.closed)
        };
        if let Some(mut handler) = handler {
            handler.event(&Link(self.clone()), event);
            self.inner.lock().handler = Some(handler);
        }
    }

    /// Out of line, so that its parameters are off the stack when the handler runs.
    #[inline(never)]
    fn go_on_connecting(&self, wire: &IdWithQueues<Self>, notes: &Notes) -> Result {
        if notes.address_resolved {
            wire.resolve_route(RESOLVE_TIMEOUT_MS)?;
        }
        if notes.route_resolved {
            let (options, data) = {
                let inner = self.inner.lock();
                (inner.options, inner.data.clone())
            };
            let held = wire.create_queues(self.home.owner, options.depth, options.message_size)?;
            held.connect(&conn_param(data.bytes()))?;
        }
        Ok(())
    }

    fn report(self: &Arc<Self>, notes: &Notes) {
        if notes.established {
            let data = {
                let mut inner = self.inner.lock();
                inner.established = true;
                self.receiving.store(true, Release);
                inner.data.clone()
            };
            self.tell(ConnectionEvent::Established(data.bytes()));
        }
        for note in notes.paths.into_iter().flatten() {
            self.tell(match note {
                PathNote::Loaded(outcome) => ConnectionEvent::PathLoaded(outcome),
                PathNote::Migrated => ConnectionEvent::Migrated,
            });
        }
    }

    /// Returns whether there may be more.
    fn take_completions(self: &Arc<Self>, wire: &IdWithQueues<Self>) -> bool {
        let Some(queues) = wire.queues().filter(|_| self.receiving.load(Acquire)) else {
            return false;
        };
        let take = |completion: Completion<'_>| match completion {
            Completion::Received(message) => self.tell(ConnectionEvent::Received(message)),
            Completion::Sent => self.tell(ConnectionEvent::Sent),
            Completion::Flushed => (),
            Completion::Failed => self.end(Ending::Failed(EIO)),
        };
        (0..BATCH).all(|_| queues.poll(take))
    }

    fn take_apart(self: &Arc<Self>, ending: Option<Ending<'static>>) {
        let Some(ticket) = self.inner.lock().ticket.take() else {
            return;
        };
        // This waits for an accept that is under way, so its handler is not missed.
        drop(self.wire.close());
        let data = self.inner.lock().rejection.clone();
        match ending {
            Some(Ending::Rejected { reason, .. }) => {
                self.tell(ConnectionEvent::Closed(Ending::Rejected {
                    reason,
                    data: data.bytes(),
                }));
            }
            Some(ending) => self.tell(ConnectionEvent::Closed(ending)),
            None => (),
        }
        let handler = self.inner.lock().handler.take();
        drop(handler);
        self.home.leave(ticket);
    }
}

impl<H: ConnectionHandler> WorkItem for Endpoint<H> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        // Together, so that whatever came before the ending is reported before it.
        let (notes, ending, closed) = {
            let mut inner = this.inner.lock();
            (mem::take(&mut inner.notes), inner.ending, inner.closed)
        };
        if let Some(wire) = this.wire.borrow().filter(|_| !closed) {
            if ending.is_some() {
                // So that no message follows those that are there now.
                let _may_be_over = wire.queues().map(|_| wire.disconnect());
            } else if let Err(error) = this.go_on_connecting(&wire, &notes) {
                this.end(Ending::Failed(error));
            }
            this.report(&notes);
            if this.take_completions(&wire) {
                return this.home.wake(&this);
            }
        }
        if closed || ending.is_some() {
            this.take_apart(ending);
        }
    }
}

impl<H: ConnectionHandler> Member for Endpoint<H> {
    fn close(self: Arc<Self>) {
        self.note(|inner| inner.closed = true);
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
            Established => self.note(|it| {
                (it.notes.established, it.data) = (true, PrivateData::new(data));
            }),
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
    fn completed(self: &Arc<Self>) {
        self.home.wake(self);
    }

    fn qp_event(self: &Arc<Self>, event: verbs::EventType) {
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
