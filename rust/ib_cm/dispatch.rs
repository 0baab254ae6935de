// SPDX-License-Identifier: GPL-2.0

//! Calling the consumer's handler: the one way by which every event reaches it.

use crate::{
    abi::Verdict,
    counters::Dropped,
    id::{
        Id, //
        DISPATCH,
    },
    listen::Request, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    workqueue::WorkItem, //
};
use rdma::proto::ib::Task;

fn this_task() -> Task {
    Task(current!().pid())
}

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
            let verdict = id.handle.report(&event, &connection, route.as_deref());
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
        // First, since a listing names the id after its handler.
        id.handle.set_consumer(self.handle.consumer());
        let route = {
            let mut inner = id.inner.lock();
            inner.record.set_listing(listing);
            inner.machine.mailbox.enter_to_announce(this_task());
            inner.routes.as_ref().map(|routes| routes.primary.clone())
        };
        let verdict = match &route {
            Some(route) => id.handle.announce(&self.handle, &mut request, route),
            None => Verdict::Destroy(ENODEV.to_errno()),
        };
        if let Some(route) = route.filter(|_| verdict.asks_for_resend()) {
            route.port.count_drop(Dropped::BacklogFull);
            id.note_backlog_full();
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

    /// Waits until the handler of this destroyed id has returned, unless it is the caller.
    ///
    /// Context: may sleep.
    pub(crate) fn wait_for_handler(&self) {
        kernel::task::might_sleep();
        let mut inner = self.inner.lock();
        while inner
            .machine
            .mailbox
            .running()
            .is_some_and(|task| task != this_task())
        {
            self.changed.wait(&mut inner);
        }
    }
}
