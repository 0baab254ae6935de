// SPDX-License-Identifier: GPL-2.0

//! The way of an event: from the provider's upcall, through reserved room, to the handler.

use crate::{
    abi::{
        End,
        Event,
        Handle,
        Raised,
        Verdict, //
    },
    backlog::Backlog,
    id::{
        this_task,
        Id,
        Inner,
        CHORES, //
    },
    order::{
        Matter,
        TurnReservation,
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
        Endpoint,
        Failure,
        Owner,
        Subject, //
    },
    os::{
        self,
        net::Net, //
    },
    proto::iw::{
        Intake,
        Upcall, //
    },
    trace, //
};

impl Inner {
    fn give_back(&mut self, room: TurnReservation, matter: Matter) {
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
    ///
    /// Either kind is copied to the stack, out of line so that the two copies do not add up.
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
            (Intake::Backlog, Some(backlog)) => backlog.push(&self.manager, self, raised),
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
            self.note_full_backlog(raised);
        }
        result
    }

    #[cold]
    #[inline(never)]
    fn note_full_backlog(&self, request: &Raised<'_>) {
        let listener = Endpoint::from(self.handle.address(End::Local).decode());
        BACKLOG_FULL.note(format_args!(
            "refused a request to {listener}: the backlog is full"
        ));
        let (owner, remote) = (
            Owner::module(b"iw_cm", Net::initial()),
            request.remote().decode(),
        );
        Failure::new(
            Subject::new(owner, listener, remote.into()),
            Cause::BacklogFull,
        )
        .record();
    }

    /// Returns whether the handler has been at one event for some time, and is not running now.
    ///
    /// Context: any.
    pub(crate) fn handler_sleeps(&self) -> bool {
        let inner = self.inner.lock();
        inner.entered.elapsed().as_millis() >= NAP.into()
            && (inner.machine.running()).is_some_and(|task| os::task_is_asleep(task.0))
    }

    #[inline(never)]
    fn deliver_own_event(
        self: &Arc<Self>,
        mut inner: SpinLockIrqGuard<'_, Inner>,
    ) -> Option<Verdict> {
        let mut event = inner.machine.next_event();
        let event = event.as_mut()?;
        let qp = inner.take_spent_qp();
        drop(inner);
        // Before the handler, which may destroy the QP and so wait for this reference.
        drop(qp);

        if event.kind() == Upcall::Granted {
            self.unmap_reply(event);
        }
        trace::iw_event(self.serial, names::iw_event(event.kind()));
        Some(Handle::report(self, event))
    }

    /// The provider says which addresses it used; the consumer hears of those that it named.
    #[inline(never)]
    fn unmap_reply(&self, reply: &mut Event) {
        self.handle.set_address(End::MappedLocal, reply.local());
        self.handle.set_address(End::MappedRemote, reply.remote());
        reply.set_addresses(
            self.handle.address(End::Local),
            self.handle.address(End::Remote),
        );
    }
}
