// SPDX-License-Identifier: GPL-2.0

//! Running an id's machine: plan, send, commit, and bring everything else into line.

use crate::{
    id::{
        Id,
        Inner,
        DISPATCH,
        TIMER, //
    },
    route::{
        Route,
        Routes, //
    },
    tables::{
        Claim,
        Conflict, //
    },
    windows::Place,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
    workqueue::WorkItem,
};
use rdma::{
    mad::{
        RecvMad,
        SendBuf, //
    },
    os::workqueue::{
        self,
        Timer,
        WorkQueue, //
    },
    proto::{
        ib::{
            Command,
            Connection,
            Input,
            Purpose,
            Refusal,
            State,
            Step, //
        },
        time::Instant,
        wire::Mad,
    },
};

/// Why an input did not simply take effect.
pub(crate) enum Failure {
    /// The protocol does not allow it; nothing has changed.
    Refused(Refusal),
    /// Another id is in the way; nothing has changed.
    Conflict(Conflict),
    /// The send failed. The step says whether anything has changed.
    Unsent(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(refusal) => errno(refusal),
            Failure::Conflict(_) => EBUSY,
            Failure::Unsent(error) => error,
        }
    }
}

/// Context: any.
pub(crate) fn errno(refusal: Refusal) -> Error {
    match refusal {
        Refusal::AlreadyEstablished => EISCONN,
        Refusal::NoRoom => EBUSY,
        Refusal::WrongState
        | Refusal::Invalid
        | Refusal::Duplicate
        | Refusal::Stray
        | Refusal::Path(_) => EINVAL,
    }
}

/// What an input brings with it.
#[derive(Default)]
pub(crate) struct Cargo {
    /// The routes of an exchange that the input opens.
    pub(crate) routes: Option<Routes>,
    /// The route of a LAP.
    pub(crate) proposed: Option<Arc<Route>>,
    /// The datagram behind a received message. It is taken if the consumer is to hear of it.
    pub(crate) received: Option<RecvMad>,
    /// Comes back filled if the message is a repeat, with the answer for its sender.
    pub(crate) echo: Option<Mad>,
}

/// An attempt to get ready for a send along a route.
struct Prepared {
    route: Arc<Route>,
    buffer: Result<Option<SendBuf>>,
}

impl Id {
    /// Feeds one input to the machine.
    ///
    /// Context: atomic; any, for an input that sends nothing. Such an input allocates nothing.
    pub(crate) fn feed(
        self: &Arc<Self>,
        input: Input<'_>,
        cargo: &mut Cargo,
    ) -> Result<(), Failure> {
        // Declared first, so that an unused buffer is freed after the lock is released.
        let mut prepared: Option<Prepared> = None;
        loop {
            let mut inner = self.inner.lock();
            let now = self.manager.now();
            let step = inner.machine.plan(input, now).map_err(Failure::Refused)?;

            if let Some(outgoing) = step.outgoing() {
                if outgoing.purpose == Purpose::Echo {
                    cargo.echo = Some(outgoing.mad);
                    return Ok(());
                }
                let route = cargo.routes.as_ref().or(inner.routes.as_ref());
                let route = route.map(|routes| &routes.primary);
                let ready =
                    route.map(Arc::as_ptr) == prepared.as_ref().map(|it| Arc::as_ptr(&it.route));
                if !ready {
                    // Address handles are not irq-safe, and this lock is. Whatever changes while
                    // it is released is seen by planning again.
                    let route = route.cloned();
                    drop(inner);
                    prepared = route.map(|route| Prepared {
                        buffer: route.prepare(self.handle.remote_cm_qpn()).map(Some),
                        route,
                    });
                    continue;
                }
            }
            let result = self.perform(&mut inner, step, prepared.as_mut(), cargo, now);
            self.settle(&mut inner);
            return result;
        }
    }

    /// Feeds the machine a command that needs no new route.
    ///
    /// Context: as for [`Id::feed`].
    pub(crate) fn command(self: &Arc<Self>, command: Command<'_>) -> Result {
        Ok(self.feed(Input::Command(command), &mut Cargo::default())?)
    }

    /// Does the step's one fallible effect, a claim or a send, and commits it.
    ///
    /// The lock is held throughout, so an answer cannot overtake the step that asked for it.
    fn perform(
        self: &Arc<Self>,
        inner: &mut Inner,
        mut step: Step,
        prepared: Option<&mut Prepared>,
        cargo: &mut Cargo,
        now: Instant,
    ) -> Result<(), Failure> {
        if !holds_claims(inner.machine.connection()) {
            self.claim(inner, step.next()).map_err(Failure::Conflict)?;
        }
        let sent = self.send(inner, &mut step, prepared);
        if let Err(error) = sent {
            step = step.unsent(now).ok_or(Failure::Unsent(error))?;
        }
        inner.machine.commit(&step, &mut cargo.received);
        if cargo.routes.is_some() {
            inner.routes = cargo.routes.take();
            inner.migrated_unasked = false;
        }
        if let Some(routes) = &mut inner.routes {
            let proposed = cargo.proposed.take().or(routes.proposed.take());
            if step.adopts_proposal() {
                routes.alternate = proposed;
            } else if step.next().lap_state().is_under_way() {
                routes.proposed = proposed;
            }
        }
        sent.map_err(Failure::Unsent)
    }

    /// Posts the step's datagram if it has one, or holds a request back for the peer's window.
    fn send(
        self: &Arc<Self>,
        inner: &mut Inner,
        step: &mut Step,
        prepared: Option<&mut Prepared>,
    ) -> Result {
        let Some(outgoing) = step.outgoing() else {
            return Ok(());
        };
        let Prepared { route, buffer } = prepared.ok_or(EINVAL)?;
        let buffer = buffer.as_mut().map_err(|error| *error)?;
        if outgoing.purpose == Purpose::Request {
            inner.place = Place::take(self, route);
            if inner.place.as_ref().is_some_and(Place::was_queued) {
                *step = step.held();
                return Ok(());
            }
        }
        route.port.post(buffer, &outgoing.mad, outgoing.purpose)
    }

    /// Takes what a connection in the state of `next` must hold in the tables, unless it listens.
    ///
    /// Context: any.
    pub(crate) fn claim(
        self: &Arc<Self>,
        inner: &mut Inner,
        next: &Connection,
    ) -> Result<(), Conflict> {
        let wanted: &[Claim] = match (next.state(), &inner.routes) {
            (State::SidrReqRcvd, Some(routes)) => {
                &[Claim::Resolution(routes.primary.to.peer(), next.peer().id)]
            }
            (state, _) if state.is_paired() => &Claim::on(next.peer()),
            _ => return Ok(()),
        };
        self.manager
            .tables
            .lock()
            .claim(self, &mut inner.claims, wanted)
    }

    /// Makes the C structure, the tables, the window, the timer and the dispatcher agree with the
    /// machine. Nothing here can fail.
    ///
    /// Context: any.
    pub(crate) fn settle(self: &Arc<Self>, inner: &mut Inner) {
        let connection = *inner.machine.connection();
        let destroyed = inner.machine.mailbox.is_closed();
        self.handle.mirror(&connection);

        // An orphan must not make the peer's next connection from the same QP look stale.
        if inner.claims.any_held() && (destroyed || !holds_claims(&connection)) {
            self.manager.tables.lock().release(&mut inner.claims);
        }
        let finished = inner.machine.is_finished();
        inner.routes = (inner.routes.take().and_then(Routes::without_detached))
            // Nor must it hold the GID index that a removed address would get back.
            .filter(|routes| !(finished || destroyed && routes.primary.to.is_source_removed()));
        let on_the_wire = inner.routes.is_some();
        if !on_the_wire || !connection.needs_slot() {
            inner.place = None;
        }

        let deadline = connection.deadline().filter(|_| on_the_wire);
        if deadline != inner.armed {
            inner.armed = deadline;
            match deadline {
                Some(deadline) => self.arm(deadline),
                None => workqueue::disarm(self),
            }
        }
        if inner.machine.mailbox.is_ready() || inner.listener.has_requests() {
            self.manager.events.enqueue::<_, DISPATCH>(self);
        }
        if destroyed {
            self.settle_destroyed(inner, on_the_wire);
        }
    }

    fn settle_destroyed(&self, inner: &mut Inner, on_the_wire: bool) {
        match (
            core::mem::replace(&mut inner.orphan, on_the_wire),
            on_the_wire,
        ) {
            (false, true) => self.manager.orphans.add(1, Relaxed),
            (true, false) => _ = self.manager.orphans.fetch_sub(1, Relaxed),
            _ => (),
        }
        if !on_the_wire && core::mem::take(&mut inner.published) {
            self.manager.tables.lock().remove(self.local_id);
        }
    }

    fn arm(self: &Arc<Self>, deadline: Instant) {
        workqueue::arm(self, self.manager.now().until(deadline).0);
    }

    /// Makes the id look at its place in the window. It need not be locked.
    ///
    /// Context: any.
    pub(crate) fn wake(self: &Arc<Self>) {
        workqueue::arm(self, 0);
    }
}

fn holds_claims(connection: &Connection) -> bool {
    let state = connection.state();
    state.is_paired() || matches!(state, State::Listen | State::SidrReqRcvd)
}

impl Timer<TIMER> for Id {
    fn queue(&self) -> &WorkQueue {
        &self.manager.wire
    }
}

impl WorkItem<TIMER> for Id {
    type Pointer = Arc<Self>;

    fn run(id: Arc<Self>) {
        let input = {
            let inner = id.inner.lock();
            if inner.routes.is_none() {
                return;
            }
            let held = inner.machine.connection().awaits_slot();
            if held && inner.place.as_ref().is_some_and(Place::has_slot) {
                Input::Slot
            } else {
                Input::Timer
            }
        };
        if let Err(Failure::Refused(_)) = id.feed(input, &mut Cargo::default()) {
            // Woken for a slot that is no longer needed, or a fraction of a tick early.
            let inner = id.inner.lock();
            if let Some(deadline) = inner.armed {
                id.arm(deadline);
            }
        }
    }
}
