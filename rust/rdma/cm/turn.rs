// SPDX-License-Identifier: GPL-2.0

//! Calling a connection's handler, and taking its endpoint apart. Context: may sleep.

use super::{
    endpoint::{
        Endpoint,
        Notes,
        PathNote, //
    },
    wire::{
        conn_param,
        RESOLVE_TIMEOUT_MS, //
    },
    ConnectionEvent,
    ConnectionHandler,
    Ending,
    Link, //
};
use crate::{
    rdma_cm::IdWithQueues,
    verbs::Delivery, //
};
use core::mem;
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Relaxed,
            Release, //
        },
        Arc, //
    },
};

/// How many deliveries one turn makes, before other work gets the CPU.
const BATCH: usize = 64;

/// An endpoint's handler, for one task at a time.
pub(super) struct Turn<H: ConnectionHandler> {
    link: Link<H>,
    handler: Option<KBox<H>>,
}

impl<H: ConnectionHandler> Turn<H> {
    /// Delivers from the completion queue's worker if that is wanted and nothing else comes first.
    pub(super) fn direct(endpoint: Arc<Endpoint<H>>) {
        let mut inner = endpoint.inner.lock();
        if !inner.options.direct || inner.is_busy || inner.is_due {
            drop(inner);
            return endpoint.note(|_| ());
        }
        inner.is_busy = true;
        let handler = inner.handler.take();
        drop(inner);
        let _within = endpoint.home.enter();
        let mut this = Self {
            link: Link(endpoint),
            handler,
        };
        let has_more = this.deliver();
        this.finish(has_more);
    }

    /// Sees to all that is due, in the scope's work queue.
    pub(super) fn work(endpoint: Arc<Endpoint<H>>) {
        let mut inner = endpoint.inner.lock();
        // Whoever has the turn will wake the work again, since it is still due.
        if mem::replace(&mut inner.is_busy, true) {
            return;
        }
        inner.is_due = false;
        // Together, so that whatever came before the ending is reported before it.
        let (notes, ending) = (mem::take(&mut inner.notes), inner.ending);
        let (handler, closed) = (inner.handler.take(), endpoint.closed.load(Relaxed));
        drop(inner);
        let _within = endpoint.home.enter();
        let mut this = Self {
            link: Link(endpoint.clone()),
            handler,
        };
        let mut has_more = false;
        if let Some(wire) = endpoint.wire.borrow().filter(|_| !closed) {
            match (ending, wire.queues()) {
                (None, _) => {
                    if let Err(error) = this.go_on_connecting(&wire, &notes) {
                        endpoint.end(Ending::Failed(error));
                    }
                }
                (Some(_), Some(queues)) => {
                    let _may_be_over = wire.disconnect();
                    // So that the messages that have come are all there, and no other follows.
                    queues.stop();
                }
                (Some(_), None) => (),
            }
            this.report(&notes);
            has_more = this.deliver();
        }
        match !has_more && (closed || ending.is_some()) {
            true => this.take_apart(ending),
            false => this.finish(has_more),
        }
    }

    fn finish(self, has_more: bool) {
        let mut inner = self.link.0.inner.lock();
        // An accept may have brought the first.
        if self.handler.is_some() {
            inner.handler = self.handler;
        }
        inner.is_busy = false;
        inner.is_due |= has_more;
        let is_due = inner.is_due;
        drop(inner);
        if is_due {
            self.link.0.home.wake(&self.link.0);
        }
    }

    /// Calls the handler, if there is one and it is still wanted.
    #[inline]
    fn call(&mut self, call: impl FnOnce(&mut H, &Link<H>)) {
        if let Some(handler) = self
            .handler
            .as_mut()
            .filter(|_| !self.link.0.closed.load(Relaxed))
        {
            call(handler, &self.link);
        }
    }

    fn tell(&mut self, event: ConnectionEvent<'_>) {
        self.call(|handler, link| handler.event(link, event));
    }

    /// Out of line, so that its parameters are off the stack when the handler runs.
    #[inline(never)]
    fn go_on_connecting(&mut self, wire: &IdWithQueues<Endpoint<H>>, notes: &Notes) -> Result {
        if notes.address_resolved {
            wire.resolve_route(RESOLVE_TIMEOUT_MS)?;
        }
        if notes.route_resolved {
            let (options, data) = {
                let inner = self.link.0.inner.lock();
                (inner.options, inner.data.clone())
            };
            let handler = self.handler.as_mut().ok_or(EINVAL)?;
            let (held, queues) = self.link.0.create_queues(wire, &options, handler)?;
            held.connect(&conn_param(data.bytes(), queues.read_depths()))?;
        }
        Ok(())
    }

    #[inline(never)]
    fn report(&mut self, notes: &Notes) {
        if notes.established {
            let data = self.link.0.inner.lock().data.clone();
            self.link.0.established.store(true, Release);
            self.link.0.receiving.store(true, Release);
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
    fn deliver(&mut self) -> bool {
        let is_ready = self.handler.is_some() && self.link.0.receiving.load(Acquire);
        is_ready && (0..BATCH).all(|_| self.deliver_one())
    }

    fn deliver_one(&mut self) -> bool {
        let (link, closed) = (&self.link, &self.link.0.closed);
        let (Some(queues), Some(handler)) = (link.0.queues.as_ref(), &mut self.handler) else {
            return false;
        };
        !closed.load(Relaxed)
            && queues.deliver(|delivery| match delivery {
                Delivery::Message(bytes) => handler.event(link, ConnectionEvent::Received(bytes)),
                Delivery::Sent => handler.event(link, ConnectionEvent::Sent),
                Delivery::Room => handler.event(link, ConnectionEvent::Room),
                Delivery::Completed(completion) => handler.completed(link, completion),
            })
    }

    /// It keeps the turn for good.
    #[inline(never)]
    fn take_apart(mut self, ending: Option<Ending<'static>>) {
        let endpoint = self.link.0.clone();
        // This waits for an accept that is under way, so its handler is not missed.
        drop(endpoint.wire.close());
        let mut inner = endpoint.inner.lock();
        let (ticket, data) = (inner.ticket.take(), inner.rejection.clone());
        let late = inner.handler.take();
        drop(inner);
        self.handler = self.handler.or(late);
        while self.deliver_one() {}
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
        drop(self);
        ticket.inspect(|&it| endpoint.home.leave(it));
    }
}
