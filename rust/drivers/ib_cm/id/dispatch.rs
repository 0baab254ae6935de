// SPDX-License-Identifier: GPL-2.0

//! Calling the consumer's handler: the one way by which every event reaches it.

use crate::{
    abi::Manner,
    id::Queued,
    record::Listing,
    route::Route, //
};
use crate::{
    abi::{
        Handle,
        Verdict, //
    },
    counters::Dropped,
    id::{
        destroy::this_task,
        Id,
        Request,
        DISPATCH, //
    },
};
use kernel::{
    prelude::*,
    sync::Arc,
    workqueue::WorkItem, //
};
use rdma::{
    mad::RecvMad,
    path::PathRec,
    proto::{
        ib::{
            Event,
            Transport, //
        },
        wire::{
            Lap,
            Message,
            Packet, //
        }, //
    }, //
};

impl WorkItem<DISPATCH> for Id {
    type Pointer = Arc<Self>;

    /// Delivers one event, so that a busy id takes turns with the others.
    fn run(id: Arc<Self>) {
        let mut inner = id.inner.lock();
        id.catch_up(&mut inner);
        // The state is not looked at again: what was committed is reported.
        if let Some(event) = inner.machine.mailbox.enter_with_event(this_task()) {
            let verdict = match event {
                Event::Notice(notice) => {
                    drop(inner);
                    id.note_notice(notice);
                    Handle::report_notice(&id, notice)
                }
                Event::Lost(loss) => {
                    drop(inner);
                    id.note_loss(loss);
                    Handle::report_loss(&id, loss)
                }
                Event::Received(_) => {
                    let mad = inner.received.pop();
                    drop(inner);
                    mad.map_or(Verdict::Keep, |it| id.report(&it))
                }
            };
            id.leave_handler(verdict);
        } else if inner.listener.has_requests()
            && inner.machine.mailbox.enter_to_announce(this_task())
        {
            // The listener's gate is held too, because the handler uses its id and its context.
            let (queued, listing) = (inner.listener.next_request(), inner.record.listing());
            drop(inner);
            if let Some(mut queued) = queued {
                id.announce_queued(&mut queued, listing);
            }
            id.leave_handler(Verdict::Keep);
        }
    }
}

/// Context: may sleep.
impl Id {
    #[inline(never)]
    fn report(self: &Arc<Self>, mad: &RecvMad) -> Verdict {
        let Ok(packet) = &Packet::parse(mad.bytes()) else {
            return Verdict::Keep;
        };
        self.note_message(&packet.message);
        let inner = self.inner.lock();
        let (transport, route) = (
            inner.machine.connection().transport(),
            inner.route().cloned(),
        );
        drop(inner);
        match (&packet.message, &route) {
            (Message::Lap(lap), Some(route)) => self.report_lap(lap, mad, route),
            _ => Handle::report(
                self,
                packet,
                mad.bytes(),
                transport,
                route.as_deref(),
                Manner::MayWait,
            ),
        }
    }

    #[inline(never)]
    fn report_lap(self: &Arc<Self>, lap: &Lap, mad: &RecvMad, route: &Route) -> Verdict {
        let inner = self.inner.lock();
        let connection = inner.machine.connection();
        let (path, service_id) = (
            connection.proposed_path(lap, route.port().hardware().is_opa()),
            connection.service_id(),
        );
        drop(inner);
        path.map_or(Verdict::Keep, |it| {
            Handle::report_lap(
                self,
                mad.bytes(),
                &mut PathRec::new(&it, service_id, [0; 6]),
            )
        })
    }

    /// Reports the message for which a step has taken the gate. If the handler would have to wait,
    /// the event goes back to the front of the mailbox.
    pub(crate) fn report_at_once(
        self: &Arc<Self>,
        packet: &Packet,
        mad: RecvMad,
        transport: Transport,
    ) {
        let verdict = Handle::report(self, packet, mad.bytes(), transport, None, Manner::Nowait);
        if let Verdict::Later = verdict {
            let inner = &mut *self.inner.lock();
            if inner
                .machine
                .mailbox
                .put_back(Event::Received(packet.message.kind()))
            {
                inner.received.push_front(mad);
                self.note_busy(inner, self.manager.now());
            }
        }
        self.leave_handler(verdict);
    }

    /// Announces a request in the caller's task, if this listener's consumer allows that and can
    /// take it.
    pub(crate) fn announce_at_once(self: &Arc<Self>, request: &mut Request<'_>) -> bool {
        if !self.handle.is_nowait() {
            return false;
        }
        let mut inner = self.inner.lock();
        let is_next = inner.listener.is_listening() && !inner.listener.has_requests();
        if !is_next || !inner.machine.mailbox.enter_to_announce(this_task()) {
            return false;
        }
        let listing = inner.record.listing();
        drop(inner);
        let is_announced = self.announce(request, listing, Manner::Nowait);
        self.leave_handler(Verdict::Keep);
        is_announced
    }

    fn announce_queued(&self, queued: &mut Queued, listing: Listing) {
        let mut request = Request {
            id: &queued.id,
            packet: &queued.packet,
            mad: &queued.mad,
            pkey_index: queued.pkey_index,
            paths: &mut queued.paths,
        };
        self.announce(&mut request, listing, Manner::MayWait);
    }

    /// Hands the id of a new request over to this listener's consumer. Returns false if that has
    /// put it off.
    #[inline(always)]
    fn announce(&self, request: &mut Request<'_>, listing: Listing, manner: Manner) -> bool {
        let id = request.id;
        let route = {
            let mut inner = id.inner.lock();
            inner.record.set_listing(listing);
            inner.machine.mailbox.enter_to_announce(this_task());
            inner.route().cloned()
        };
        id.note_request(&request.packet.message);
        let verdict = match &route {
            Some(route) => self.handle.announce(request, route, manner),
            None => Verdict::Destroy(ENODEV.to_errno()),
        };
        match (verdict, route) {
            (Verdict::Later, _) => id.inner.lock().machine.mailbox.leave_unannounced(),
            (Verdict::Destroy(_), Some(route)) => {
                id.leave_handler(id.count_refusal(verdict, &route))
            }
            _ => id.leave_handler(verdict),
        }
        !matches!(verdict, Verdict::Later)
    }

    /// Counts a request that the consumer has had no room for, and returns what is to become of it.
    #[inline(never)]
    fn count_refusal(&self, verdict: Verdict, route: &Route) -> Verdict {
        if verdict.blames_memory() && self.inner.lock().routes.is_none() {
            route.port().count_drop(Dropped::NoMemory);
            return Verdict::Destroy(ENOMEM.to_errno());
        }
        if verdict.asks_for_resend() {
            route.port().count_drop(Dropped::BacklogFull);
            self.note_backlog_full();
        }
        verdict
    }

    fn leave_handler(self: &Arc<Self>, verdict: Verdict) {
        // Before the gate is given back, or the next event could reach a consumer that is gone.
        if let Verdict::Destroy(_) = verdict {
            self.destroy(verdict.asks_for_resend());
        }
        let mut inner = self.inner.lock();
        inner.machine.mailbox.leave();
        if inner.awaited {
            self.manager.changed.notify_all();
        }
        self.settle_events(&mut inner);
    }
}
