// SPDX-License-Identifier: GPL-2.0

//! Running an id's machine: plan, send, commit, and bring everything else into line.

use crate::{
    abi::trace,
    id::{
        Id,
        Inner,
        DISPATCH,
        NEVER,
        TIMER, //
    },
    route::{
        Route,
        Routes, //
    },
    sender::Source,
    tables::{
        Claim,
        Conflict, //
    },
    windows::Place, //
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
    /// The protocol does not allow it. Nothing has changed, but a refusal may be remembered.
    Refused(Refusal),
    /// Another id is in the way; nothing has changed.
    Conflict(Conflict),
    /// The message does not come from the peer; nothing has changed.
    Stranger,
    /// The send failed. The step says whether anything has changed.
    Unsent(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(refusal) => errno(refusal),
            Failure::Conflict(_) => EBUSY,
            Failure::Stranger => EINVAL,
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
    /// Who sent the message behind the input, if that must be the peer.
    pub(crate) source: Option<Source>,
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

/// What a send takes.
#[derive(Default)]
struct Means {
    prepared: Option<Prepared>,
    place: Option<Place>,
}

impl Means {
    /// Returns `route` if the step needs a buffer for it. A request that has to queue for the peer's
    /// window is held back instead.
    fn lacks(&mut self, id: &Arc<Id>, step: &mut Step, route: &Arc<Route>) -> Option<Arc<Route>> {
        if step.outgoing()?.purpose == Purpose::Request && self.place.is_none() {
            self.place = Place::take(id, route, step.next().service_id());
            if self.place.as_ref().is_some_and(Place::was_queued) {
                step.hold();
                return None;
            }
        }
        let ready = (self.prepared.as_ref()).is_some_and(|it| Arc::ptr_eq(&it.route, route));
        (!ready).then(|| route.clone())
    }

    /// Posts the step's datagram, if it has one that is not held back.
    fn send(&mut self, step: &Step, routed: bool) -> Result {
        let Some(outgoing) = step.outgoing().filter(|_| !step.next().awaits_slot()) else {
            return Ok(());
        };
        let Prepared { route, buffer } = self.prepared.as_mut().filter(|_| routed).ok_or(EINVAL)?;
        let buffer = buffer.as_mut().map_err(|error| *error)?;
        route.port.post(buffer, &outgoing.mad, outgoing.purpose)
    }
}

impl Id {
    /// Feeds one input to the machine.
    ///
    /// Context: atomic; any, for an input that sends nothing. Of those, only an answer or the end of
    /// a request allocates, for the port's history, and it does without if that fails.
    pub(crate) fn feed(
        self: &Arc<Self>,
        input: Input<'_>,
        cargo: &mut Cargo,
    ) -> Result<(), Failure> {
        // Declared first, so that an unused buffer is freed after the lock is released.
        let mut means = Means::default();
        loop {
            let mut inner = self.inner.lock();
            match (&cargo.source, &inner.routes) {
                (Some(_), None) => return Err(Failure::Refused(Refusal::Stray)),
                (Some(it), Some(routes)) if !routes.lead_to(it) => return Err(Failure::Stranger),
                _ => (),
            }
            let now = self.manager.now();
            // A step is large, so it stays where it is made.
            let mut planned = inner.machine.plan(input, now);
            let step = planned.as_mut().map_err(|&mut refusal| {
                if refusal == Refusal::WrongState {
                    trace::out_of_turn(&self.handle, input);
                }
                Failure::Refused(refusal)
            })?;

            if let Some(echo) = step.outgoing().filter(|it| it.purpose == Purpose::Echo) {
                cargo.echo = Some(echo.mad);
                return Ok(());
            }
            let routes = cargo.routes.as_ref().or(inner.routes.as_ref());
            if let Some(route) = routes.and_then(|it| means.lacks(self, step, &it.primary)) {
                // Address handles are not irq-safe, and this lock is.
                let version = inner.version;
                drop(inner);
                means.prepared = Some(Prepared {
                    buffer: route.prepare(self.handle.remote_cm_qpn()).map(Some),
                    route,
                });
                inner = self.inner.lock();
                if inner.version != version {
                    continue;
                }
            }
            let result = self.perform(&mut inner, step, &mut means, cargo, now);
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
        step: &mut Step,
        means: &mut Means,
        cargo: &mut Cargo,
        now: Instant,
    ) -> Result<(), Failure> {
        if !holds_claims(inner.machine.connection()) {
            self.claim(inner, step.next()).map_err(Failure::Conflict)?;
        }
        if means.place.is_some() {
            inner.place = means.place.take();
        }
        let routes = cargo.routes.as_ref().or(inner.routes.as_ref());
        let sent = match means.send(step, routes.is_some()) {
            Err(ENOMEM) if step.is_worth_resending() => Ok(()),
            sent => sent,
        };
        if let Err(error) = sent {
            *step = step.unsent(now).ok_or(Failure::Unsent(error))?;
        } else if let Some(outgoing) = step.outgoing().filter(|_| !step.next().awaits_slot()) {
            inner.record.count(outgoing.purpose);
            trace::sent(&self.handle, outgoing);
        }
        if let Some(routes) = routes {
            routes.primary.pace(step, now);
        }
        inner.machine.commit(step, &mut cargo.received);
        if cargo.routes.is_some() {
            inner.routes = cargo.routes.take();
            inner.migrated_unasked = false;
        }
        if let Some(routes) = &mut inner.routes {
            let offered = cargo.proposed.take_if(|_| step.refusal().is_none());
            let proposed = offered.or(routes.proposed.take());
            if step.adopts_proposal() {
                routes.alternate = proposed;
            } else if step.next().lap_state().is_under_way() {
                routes.proposed = proposed;
            }
        }
        sent.map_err(Failure::Unsent)?;
        step.refusal().map(Failure::Refused).map_or(Ok(()), Err)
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
        inner.version = inner.version.wrapping_add(1);
        let connection = inner.machine.connection();
        let destroyed = inner.machine.mailbox.is_closed();
        self.handle.mirror(connection);

        if !connection.state().is_pending_request() {
            inner.pending = None;
        }
        // An orphan must not make the peer's next connection from the same QP look stale.
        if inner.claims.any_held() && (destroyed || !holds_claims(connection)) {
            // First, so that a copy of the request finds the claim or else the history.
            if let Some((request, routes)) = inner.request.take().zip(inner.routes.as_ref()) {
                routes
                    .primary
                    .port
                    .remember(request, inner.machine.replay());
            }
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
        if deadline.unwrap_or(NEVER) != inner.armed {
            inner.armed = deadline.unwrap_or(NEVER);
            match deadline {
                Some(deadline) => self.arm(deadline),
                None => workqueue::disarm(self),
            }
            // A slot that was handed over just now has had its wake-up cancelled with the timer.
            if inner.has_its_turn() {
                self.wake();
            }
        }
        if inner.machine.mailbox.is_ready() || inner.listener.has_requests() {
            match inner.machine.mailbox.next_is_timeout() {
                true => self.manager.timeouts.enqueue::<_, DISPATCH>(self),
                false => self.manager.events.enqueue::<_, DISPATCH>(self),
            }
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

    fn arm_again(self: &Arc<Self>, inner: &Inner) {
        if inner.armed != NEVER {
            self.arm(inner.armed);
        }
    }

    /// Makes the id look at its place in the window. It need not be locked.
    ///
    /// Context: any.
    pub(crate) fn wake(self: &Arc<Self>) {
        workqueue::arm(self, 0);
    }
}

impl Inner {
    fn has_its_turn(&self) -> bool {
        self.machine.connection().awaits_slot() && self.place.as_ref().is_some_and(Place::has_slot)
    }
}

fn holds_claims(connection: &Connection) -> bool {
    let state = connection.state();
    state.is_paired() || matches!(state, State::Listen | State::SidrReqRcvd)
}

impl Timer<TIMER> for Id {
    fn queue(&self) -> &WorkQueue {
        &self.manager.timers
    }
}

impl WorkItem<TIMER> for Id {
    type Pointer = Arc<Self>;

    fn run(id: Arc<Self>) {
        let input = {
            let inner = id.inner.lock();
            let Some(routes) = &inner.routes else { return };
            let (connection, now) = (inner.machine.connection(), id.manager.now());
            let needless = |flight| !routes.primary.resends_early(flight, now);
            if inner.has_its_turn() {
                Input::Slot
            } else if connection.deadline().is_none_or(|deadline| now < deadline) {
                // Woken for a slot that is no longer needed, or a fraction of a tick early.
                return id.arm_again(&inner);
            } else if connection.early_resend(now).is_some_and(needless) {
                Input::Postpone
            } else {
                Input::Timer
            }
        };
        if let Err(Failure::Refused(_)) = id.feed(input, &mut Cargo::default()) {
            id.arm_again(&id.inner.lock());
        }
    }
}
