// SPDX-License-Identifier: GPL-2.0

//! Running an id's machine: plan, send, commit, and bring everything else into line.

use crate::{
    abi::trace,
    id::{
        Id,
        Inner,
        DISPATCH, //
    },
    means::Means,
    route::{
        Route,
        Routes, //
    },
    sender::Source,
    tables::{
        Claim,
        Conflict, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    mad::RecvMad,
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
    /// Whether the caller may sleep for an address handle.
    pub(crate) may_sleep: bool,
}

impl Cargo {
    /// Returns that of an input which brings nothing, from a caller that may sleep.
    pub(crate) fn sleeping() -> Self {
        Self {
            may_sleep: true,
            ..Self::default()
        }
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
            let kept = inner.ah.as_ref().filter(|_| cargo.routes.is_none());
            let route = routes.map(|it| &it.primary);
            if let Some(route) = route.filter(|it| means.lacks_buffer(self, step, it, kept)) {
                // Address handles and routes are not irq-safe, and this lock is.
                let (route, kept, version) = (route.clone(), kept.cloned(), inner.version);
                drop(inner);
                means.prepare(route, kept, self.handle.remote_cm_qpn(), cargo.may_sleep);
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
            Err(ENOMEM) if step.is_worth_resending() => Ok(None),
            sent => sent,
        };
        if let Err(error) = sent {
            *step = step.unsent(now).ok_or(Failure::Unsent(error))?;
        } else if let Some(outgoing) = step.outgoing() {
            inner.record.count(outgoing.purpose);
            trace::sent(&self.handle, outgoing);
        }
        if let Some(routes) = routes {
            routes.primary.pace(step, now);
        }
        let from_peer = cargo.received.is_some();
        inner.machine.commit(step, &mut cargo.received);
        if from_peer && inner.busy.is_none() && inner.machine.mailbox.is_busy() {
            inner.busy = Some(self.manager.order.begin(step.next().peer().guid, now));
        }
        if cargo.routes.is_some() {
            (inner.routes, inner.ah) = (cargo.routes.take(), None);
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
        inner.ah = sent.map_err(Failure::Unsent)?.or(inner.ah.take());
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
            (state, routes) if state.is_paired() => {
                let route = routes.as_ref().map(|it| &it.primary);
                &Claim::on(
                    next.peer(),
                    route.map_or(0, |it| it.port.place_of(it.to.peer())),
                )
            }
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
        // An adapter has only so many handles. An idle connection needs none, and an orphan seldom.
        let needless = !on_the_wire || !connection.will_send_again();
        inner
            .ah
            .take_if(|it| needless || destroyed && !it.is_shared());

        let deadline = connection.deadline().filter(|_| on_the_wire);
        self.set_timer(inner, deadline);
        let done = destroyed || !inner.machine.mailbox.is_busy();
        if let Some(busy) = inner.busy.take_if(|_| done) {
            self.manager.order.end(busy);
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
            (false, true) => self.manager.orphans.add(self.manager.now()),
            (true, false) => self.manager.orphans.remove(),
            _ => (),
        }
        if !on_the_wire || !inner.machine.connection().awaits_slot() {
            self.changed.notify_all();
        }
        if !on_the_wire && core::mem::take(&mut inner.published) {
            self.manager.tables.lock().remove(self.local_id);
        }
    }
}

fn holds_claims(connection: &Connection) -> bool {
    let state = connection.state();
    state.is_paired() || matches!(state, State::Listen | State::SidrReqRcvd)
}
