// SPDX-License-Identifier: GPL-2.0

//! Running an id's machine: plan, send, commit and settle.

use super::resources::SendResources;
use crate::{
    abi::trace,
    id::{
        Id,
        Inner, //
    },
    port::Port,
    route::{
        self,
        Route,
        Routes, //
    },
    sender::Source,
    tables::Conflict, //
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
            Input,
            Purpose,
            Refusal,
            Step, //
        },
        time::Instant,
        wire::{
            Mad,
            Packet, //
        },
    },
};

/// Why an input did not simply take effect.
pub(crate) enum Failure {
    /// The protocol does not allow it. Nothing has changed, but a refusal may be remembered.
    Refused(Refusal),

    /// The send failed. The step says whether anything has changed.
    Unsent(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(refusal) => errno(refusal),

            Failure::Unsent(error) => error,
        }
    }
}

/// Context: any.
pub(super) fn errno(refusal: Refusal) -> Error {
    match refusal {
        Refusal::AlreadyEstablished => EISCONN,
        Refusal::NoRoom => EBUSY,
        Refusal::WrongState
        | Refusal::Invalid
        | Refusal::Duplicate
        | Refusal::Stray
        | Refusal::Stranger
        | Refusal::Stale
        | Refusal::Path(_) => EINVAL,
    }
}

/// What an input brings with it.
#[derive(Default)]
pub(crate) struct InputContext {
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
    /// Comes back filled if another id has a claim that the message needs.
    pub(crate) holder: Option<Arc<Id>>,
    /// Whether the caller may sleep for an address handle.
    pub(crate) may_sleep: bool,
}

impl InputContext {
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
        context: &mut InputContext,
    ) -> Result<(), Failure> {
        let mut resources = SendResources::default();
        loop {
            let mut inner = self.inner.lock();
            match (&context.source, &inner.routes) {
                (Some(_), None) => return Err(Failure::Refused(Refusal::Stray)),
                (Some(it), Some(routes)) if !route::lead_to(routes, it) => {
                    return Err(Failure::Refused(Refusal::Stranger))
                }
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
                context.echo = Some(echo.mad);
                return Ok(());
            }
            let routes = context.routes.as_ref().or(inner.routes.as_ref());
            let kept = inner.ah.as_ref().filter(|_| context.routes.is_none());
            let route = routes.map(|it| &it.primary);
            if let Some(route) =
                route.filter(|it| resources.lacks_buffer(step, it, kept, now, || self.clone()))
            {
                // Address handles and routes are not irq-safe, and this lock is.
                let (route, kept, version) = (route.clone(), kept.cloned(), inner.version);
                drop(inner);
                resources.prepare(route, kept, self.handle.remote_cm_qpn(), context.may_sleep);
                inner = self.inner.lock();
                if inner.version != version {
                    continue;
                }
            }
            let result = self.perform(&mut inner, step, &mut resources, context, now);
            self.settle(&mut inner);
            return result;
        }
    }

    /// As [`Id::feed`], for what came to `port`. Our address may have moved there from the route's.
    ///
    /// Context: as for [`Id::feed`].
    pub(crate) fn feed_from(
        self: &Arc<Self>,
        port: &Port,
        input: Input<'_>,
        context: &mut InputContext,
    ) -> Result<(), Failure> {
        let result = self.feed(input, context);
        let Some(source) = context
            .source
            .filter(|_| matches!(result, Err(Failure::Refused(Refusal::Stranger))))
        else {
            return result;
        };
        let route = (self.inner.lock().routes.as_ref()).map(|it| it.primary.clone());
        if !route.is_some_and(|it| it.has_moved_to(port, &source)) {
            return result;
        }
        context.source = None;
        self.feed(input, context)
    }

    /// Returns whether `packet` would move the id, if it came from the peer.
    ///
    /// Context: any.
    #[inline(never)]
    pub(crate) fn would_take(&self, packet: &Packet) -> bool {
        let machine = &self.inner.lock().machine;
        let planned = machine.plan(Input::Received(packet), self.manager.now());
        planned.is_ok_and(|step| step.next().state() != machine.connection().state())
    }

    /// Feeds the machine a command that needs no new route.
    ///
    /// Context: as for [`Id::feed`].
    pub(crate) fn command(self: &Arc<Self>, command: Command<'_>) -> Result {
        Ok(self.feed(Input::Command(command), &mut InputContext::default())?)
    }

    /// Does the step's one fallible effect, a claim or a send, and commits it.
    ///
    /// The lock is held throughout, so an answer cannot overtake the step that asked for it.
    fn perform(
        self: &Arc<Self>,
        inner: &mut Inner,
        step: &mut Step,
        resources: &mut SendResources,
        context: &mut InputContext,
        now: Instant,
    ) -> Result<(), Failure> {
        let wanted = inner
            .machine
            .claims_for(step.next(), || inner.whereabouts());
        if let Err(Conflict { claim, holder }) = self.claim(inner, &wanted) {
            context.holder = Some(holder);
            return Err(Failure::Refused(claim.refusal()));
        }
        if let Some(place) = resources.take_place() {
            inner.place = Some(place);
        }
        let routes = context.routes.as_ref().or(inner.routes.as_ref());
        let sent = match resources.send(step, routes.is_some()) {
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
            routes
                .primary
                .port
                .pace(routes.primary.to.peer(), step, now);
        }
        let from_peer = context.received.is_some();
        inner.machine.commit(step, &mut context.received);
        if from_peer && inner.busy.is_none() && inner.machine.mailbox.is_busy() {
            inner.busy = Some(self.manager.order.begin(step.next().peer().guid, now));
        }
        if context.routes.is_some() {
            (inner.routes, inner.ah) = (context.routes.take(), None);
            inner.migrated_unasked = false;
        }
        if let Some(routes) = &mut inner.routes {
            routes.follow(step, &mut context.proposed);
        }
        inner.ah = sent.map_err(Failure::Unsent)?.or(inner.ah.take());
        step.refusal().map(Failure::Refused).map_or(Ok(()), Err)
    }
}
