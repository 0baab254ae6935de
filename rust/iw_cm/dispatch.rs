// SPDX-License-Identifier: GPL-2.0

//! The way of an event: from the provider's upcall, through reserved room, to the handler.

use crate::{
    abi::{
        Event,
        Raised,
        Verdict, //
    },
    backlog::Backlog,
    id::{
        Id,
        Inner,
        CHORES, //
    },
    order::{
        Matter,
        Room,
        NAP, //
    },
    sysctl::{
        BACKLOG_FULL,
        UNEXPECTED_EVENT, //
    },
};
use kernel::{
    prelude::*,
    sync::{
        Arc,
        SpinLockIrqGuard, //
    },
    time::Instant,
    workqueue::WorkItem, //
};
use rdma::{
    diagnosis::{
        names,
        Cause,
        Failure,
        Owner, //
    },
    os::{
        self,
        net::Net, //
    },
    proto::{
        ib::Task,
        iw::{
            Intake,
            Upcall, //
        }, //
    },
    trace, //
};

pub(crate) fn this_task() -> Task {
    Task(current!().pid())
}

impl Inner {
    /// A destroyed id takes its turns too, but only to end them.
    fn can_take_turn(&self) -> bool {
        self.machine.gate_is_free() || self.machine.is_abandoned()
    }

    fn give_back(&mut self, room: Room, matter: Matter) {
        if let (Matter::Request(_), Some(backlog)) = (matter, &mut self.backlog) {
            backlog.give_back(room);
        } else if let Some(vacant) = self.rooms.iter_mut().find(|it| it.is_none()) {
            *vacant = Some(room);
        }
    }
}

impl WorkItem for Id {
    type Pointer = Arc<Self>;

    /// Delivers one event, so that a busy listener takes turns with the others.
    fn run(id: Arc<Self>) {
        let mut inner = id.inner.lock();
        let turn = (inner.can_take_turn()).then(|| id.manager.order.take_turn(&id));
        let Some(turn) = turn.flatten() else { return };
        let matter = turn.matter;
        if let Matter::Opening | Matter::Close = matter {
            inner.turns = inner.turns.saturating_sub(1);
        }
        let entered = inner.machine.enter(this_task());
        if entered {
            inner.entered = Instant::now();
        }
        let mut verdict = Verdict::Keep;
        match matter {
            _ if !entered => drop(inner),
            Matter::Request(slot) => id.announce_request(inner, slot, turn.ticket),
            _ => verdict = id.deliver_own_event(inner).unwrap_or(verdict),
        }

        let room = id.manager.end_turn(turn);
        let mut inner = id.inner.lock();
        if let Some(room) = room {
            inner.give_back(room, matter);
        }
        if entered {
            drop(inner);
            id.leave_handler(verdict);
        } else {
            id.settle(&mut inner);
        }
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
            (Intake::Backlog, Some(backlog)) => backlog.push(self, raised),
            (Intake::Backlog, None) => Err(ECONNREFUSED),
            (Intake::Unexpected, _) => Err(EINVAL),
        };
        if inner.backlog.as_ref().is_some_and(Backlog::has_excess) {
            self.manager.events.enqueue::<_, CHORES>(self);
        }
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
            let peer = self.handle.remote().host();
            self.manager.line_up(room, peer, self, matter);
            inner.turns = inner.turns.saturating_add(1);
        }
    }

    /// Returns whether the handler has been at one event for some time, and is not running now.
    ///
    /// Context: any.
    pub(crate) fn handler_sleeps(&self) -> bool {
        let inner = self.inner.lock();
        inner.entered.elapsed().as_millis() >= NAP.into()
            && (inner.machine.running()).is_some_and(|task| os::task_is_asleep(task.0))
    }

    fn deliver_own_event(&self, mut inner: SpinLockIrqGuard<'_, Inner>) -> Option<Verdict> {
        let mut event = inner.machine.next_event()?;
        let qp = inner.take_spent_qp();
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
