// SPDX-License-Identifier: GPL-2.0

//! Calling the consumer's handler: the one way by which every event reaches it.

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

impl WorkItem<DISPATCH> for Id {
    type Pointer = Arc<Self>;

    /// Delivers one event, so that a busy id takes turns with the others.
    fn run(id: Arc<Self>) {
        let mut inner = id.inner.lock();
        if let Some(event) = inner.machine.mailbox.enter_with_event(this_task()) {
            // The state is not looked at again: what was committed is reported.
            let connection = *inner.machine.connection();
            let route = inner.routes.as_ref().map(|routes| routes.primary.clone());
            drop(inner);
            id.note_event(&event);
            let verdict = Handle::report(&id, &event, &connection, route.as_deref());
            id.leave_handler(verdict);
        } else if inner.listener.has_requests()
            && inner.machine.mailbox.enter_to_announce(this_task())
        {
            // The listener's gate is held too, because the handler uses its id and its context.
            let request = inner.listener.next_request();
            drop(inner);
            if let Some(request) = request {
                id.announce(request);
            }
            id.leave_handler(Verdict::Keep);
        }
    }
}

impl Id {
    /// Hands the id of a new request over to this listener's consumer.
    fn announce(&self, mut request: Request) {
        let id = request.id.clone();
        let listing = self.inner.lock().record.listing();

        let route = {
            let mut inner = id.inner.lock();
            inner.record.set_listing(listing);
            inner.machine.mailbox.enter_to_announce(this_task());
            inner.routes.as_ref().map(|routes| routes.primary.clone())
        };
        let mut verdict = match &route {
            Some(route) => self.handle.announce(&mut request, route),
            None => Verdict::Destroy(ENODEV.to_errno()),
        };
        let is_starved = verdict.blames_memory() && id.inner.lock().routes.is_none();
        match route {
            Some(route) if is_starved => {
                route.port.count_drop(Dropped::NoMemory);
                verdict = Verdict::Destroy(ENOMEM.to_errno());
            }
            Some(route) if verdict.asks_for_resend() => {
                route.port.count_drop(Dropped::BacklogFull);
                id.note_backlog_full();
            }
            _ => (),
        }
        id.leave_handler(verdict);
    }

    fn leave_handler(self: &Arc<Self>, verdict: Verdict) {
        // Before the gate is given back, or the next event could reach a consumer that is gone.
        if let Verdict::Destroy(_) = verdict {
            self.destroy(verdict.asks_for_resend());
        }
        let mut inner = self.inner.lock();
        inner.machine.mailbox.leave();
        if inner.machine.mailbox.is_closed() {
            self.changed.notify_all();
        }
        self.settle(&mut inner);
    }
}
