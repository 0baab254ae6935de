// SPDX-License-Identifier: GPL-2.0

//! The way of an event: from the provider's upcall, through reserved room, to the handler.

use crate::{
    abi::{
        Event,
        Raised,
        Verdict, //
    },
    id::{
        Id,
        Inner, //
    },
    sysctl::{
        BACKLOG_FULL,
        UNEXPECTED_EVENT, //
    },
};
use kernel::{
    prelude::*,
    sync::Arc,
    workqueue::WorkItem, //
};
use rdma::{
    diagnosis::{
        names,
        Cause,
        Failure,
        Owner, //
    },
    os::net::Net,
    proto::{
        ib::Task,
        iw::{
            Intake,
            State,
            Upcall, //
        }, //
    },
    trace, //
};

pub(crate) fn this_task() -> Task {
    Task(current!().pid())
}

impl Inner {
    fn has_work(&self) -> bool {
        self.machine.has_event() || self.backlog.as_ref().is_some_and(|it| !it.is_empty())
    }
}

impl WorkItem for Id {
    type Pointer = Arc<Self>;

    /// Delivers one event, so that a busy listener takes turns with the others.
    fn run(id: Arc<Self>) {
        let mut inner = id.inner.lock();
        if !inner.has_work() || !inner.machine.enter(this_task()) {
            return;
        }
        drop(inner);
        let verdict = id.deliver_own_event().unwrap_or_else(|| {
            id.announce_request();
            Verdict::Keep
        });
        id.leave_handler(verdict);
    }
}

impl Id {
    /// Takes an event from the provider. Nothing is allocated.
    ///
    /// Context: any.
    pub(crate) fn upcall(self: &Arc<Self>, raised: &Raised<'_>) -> Result {
        let mut inner = self.inner.lock();
        let state = inner.machine.state();
        let intake = raised.kind().map_or(Intake::Unexpected, |kind| {
            inner.machine.upcall(kind, |kind| raised.keep_as(kind))
        });
        let result = match (intake, &mut inner.backlog) {
            (Intake::Taken, _) => Ok(()),
            (Intake::Backlog, Some(backlog)) => backlog.push(|| raised.keep_as(Upcall::Request)),
            (Intake::Backlog, None) => Err(ECONNREFUSED),
            (Intake::Unexpected, _) => Err(EINVAL),
        };
        self.settle(&mut inner);
        drop(inner);

        if intake == Intake::Unexpected {
            let number = raised.number();
            UNEXPECTED_EVENT.note(fmt!(
                "ignored a provider's event {number} in state {state:?}"
            ));
        } else if result == Err(ENOMEM) {
            let listener = self.handle.local();
            BACKLOG_FULL.note(fmt!("refused a request to {listener}: the backlog is full"));
            let failure = Failure {
                cause: Cause::BacklogFull,
                owner: Owner::module(b"iw_cm", Net::initial()),
                local: listener.into(),
                remote: raised.remote().into(),
            };
            failure.record();
        }
        result
    }

    /// Wakes whoever the machine's last move may concern.
    ///
    /// Context: any.
    pub(crate) fn settle(self: &Arc<Self>, inner: &mut Inner) {
        self.trace_move(inner);
        if inner.has_work() && inner.machine.gate_is_free() {
            self.manager.events.enqueue(self);
        }
        self.changed.notify_all();
    }

    fn deliver_own_event(&self) -> Option<Verdict> {
        let mut inner = self.inner.lock();
        let mut event = inner.machine.next_event()?;
        let over = inner.machine.state() == State::Closed;
        let qp = inner.qp.take_if(|_| over);
        drop(inner);
        // Before the handler, which may destroy the QP and so wait for this reference.
        drop(qp);

        if event.kind() == Upcall::Granted {
            self.unmap_reply(&mut event);
        }
        trace::iw_event(self.serial, names::iw_event(event.kind()));
        Some(self.handle.report(&mut event))
    }

    /// The provider says which addresses it used; the consumer hears of those that it named.
    fn unmap_reply(&self, reply: &mut Event) {
        self.handle.set_mapped_local(reply.local());
        self.handle.set_mapped_remote(reply.remote());
        reply.set_addresses(self.handle.local(), self.handle.remote());
    }

    /// Gives the gate back.
    ///
    /// Context: may sleep.
    pub(crate) fn leave_handler(self: &Arc<Self>, verdict: Verdict) {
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
    pub(crate) fn wait_for_handler(&self) {
        let mut inner = self.inner.lock();
        while inner.machine.running().is_some_and(|it| it != this_task()) {
            self.changed.wait(&mut inner);
        }
    }
}
