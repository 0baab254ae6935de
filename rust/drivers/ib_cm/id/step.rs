// SPDX-License-Identifier: GPL-2.0

//! Running an id's machine: plan, send, commit and settle.

use super::{
    destroy::this_task,
    send::{Hitch, Provisions, Sending},
};
use crate::{
    abi::trace,
    id::{
        Id,
        Inner, //
    },
    port::Port,
    route::{
        self,
        Opening,
        Way, //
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
            Peer,
            Purpose,
            Refusal,
            Step, //
            Transport,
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

    /// The send needs what the caller has no [`Patience`] for. Nothing has changed.
    WouldWait,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(refusal) => errno(refusal),

            Failure::Unsent(error) => error,
            Failure::WouldWait => EAGAIN,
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

/// What a caller can put up with for an address handle and a route.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Patience {
    /// They must be at hand.
    None,
    #[default]
    Spins,
    Sleeps,
}

/// What an input brings with it.
#[derive(Default)]
pub(crate) struct InputContext<'a> {
    /// The routes of an exchange that the input opens.
    pub(crate) opening: Option<Opening>,
    /// The route of a LAP.
    pub(crate) proposed: Option<Way>,
    /// Who sent the message behind the input, if that must be the peer.
    pub(crate) source: Option<&'a Source>,
    /// The datagram behind a received message. It is taken if it is queued for the consumer.
    pub(crate) received: Option<RecvMad>,
    /// If given, the caller does what the step leaves in it, rather than have a work do that.
    pub(crate) sequel: Option<&'a mut Sequel>,
    /// Comes back set if the message is a repeat, for which there is an [`Id::echo`].
    pub(crate) is_repeat: bool,
    /// Comes back filled if another id has a claim that the message needs.
    pub(crate) holder: Option<Arc<Id>>,
    pub(crate) patience: Patience,
}

/// What is left to do after a step.
#[derive(Default)]
pub(crate) struct Sequel {
    /// The gate is held for [`Id::report_at_once`], on a connection of this kind.
    pub(crate) entered: Option<Transport>,
    /// This id has a slot now, and waits for [`Id::ring`].
    pub(crate) heir: Option<Arc<Id>>,
    /// The id has been paired with this.
    pub(crate) paired: Option<Peer>,
}

impl InputContext<'_> {
    /// Returns that of an input which brings nothing, from a caller that may sleep.
    pub(crate) fn sleeping() -> Self {
        Self {
            patience: Patience::Sleeps,
            ..Self::default()
        }
    }
}

impl Id {
    /// Feeds one input to the machine.
    ///
    /// Context: atomic; any, for an input that sends nothing. Of those, only an answer or the end
    /// of a request allocates, for the port's history, and it does without if that fails.
    #[inline(always)]
    pub(crate) fn feed(
        self: &Arc<Self>,
        input: &Input<'_>,
        context: &mut InputContext<'_>,
    ) -> Result<(), Failure> {
        let mut provisions = None;
        loop {
            let mut inner = self.inner.lock();
            self.catch_up(&mut inner);
            let result = self.step(&mut inner, input, context, &mut provisions);
            self.catch_up(&mut inner);
            drop(inner);
            match (&result, &mut provisions) {
                (Err(Failure::WouldWait), Some(wanted)) if context.patience != Patience::None => {
                    wanted.fetch(context.patience == Patience::Sleeps)
                }
                _ => return result,
            }
        }
    }

    /// As [`Id::feed`], for what came to `port`. Our address may have moved there from the route's.
    ///
    /// Context: as for [`Id::feed`].
    pub(crate) fn feed_from(
        self: &Arc<Self>,
        port: &Port,
        input: &Input<'_>,
        context: &mut InputContext<'_>,
    ) -> Result<(), Failure> {
        let result = self.feed(input, context);
        let Some(source) = context
            .source
            .filter(|_| matches!(result, Err(Failure::Refused(Refusal::Stranger))))
        else {
            return result;
        };
        let route = self.inner.lock().route().cloned();
        if !route.is_some_and(|it| it.has_moved_to(port, source)) {
            return result;
        }
        context.source = None;
        self.feed(input, context)
    }

    /// Lets `look` see the step that `input` would make now, and the machine before it.
    ///
    /// Context: any.
    #[inline(never)]
    pub(super) fn foresee<T>(
        self: &Arc<Self>,
        input: &Input<'_>,
        look: impl FnOnce(&Inner, &Step) -> T,
    ) -> Result<T, Refusal> {
        let mut inner = self.inner.lock();
        self.catch_up(&mut inner);
        let mut step = Step::staying(inner.machine.connection());
        inner
            .machine
            .plan_into(&mut step, input, self.manager.now())?;
        Ok(look(&inner, &step))
    }

    /// Returns whether `packet` would move the id, if it came from the peer.
    ///
    /// Context: any.
    pub(crate) fn would_take(self: &Arc<Self>, packet: &Packet) -> bool {
        let moves =
            |inner: &Inner, step: &Step| step.next().state() != inner.machine.connection().state();
        self.foresee(&Input::Received(packet), moves) == Ok(true)
    }

    /// Writes the answer that the sender of a repeated message has missed, and counts it.
    ///
    /// Context: any.
    pub(crate) fn echo(self: &Arc<Self>, packet: &Packet, mad: &mut Mad) -> Option<()> {
        let input = Input::Received(packet);
        let write = |inner: &Inner, step: &Step| {
            step.outgoing().filter(|it| it.purpose == Purpose::Echo)?;
            inner
                .machine
                .compose(step, &input, inner.kept.as_deref(), mad)
        };
        self.foresee(&input, write).ok()??;
        self.inner.lock().record.count(Purpose::Echo);
        Some(())
    }

    /// Feeds the machine a command that needs no new route.
    ///
    /// Context: as for [`Id::feed`].
    pub(crate) fn command(self: &Arc<Self>, command: Command<'_>) -> Result {
        Ok(self.feed(&Input::Command(command), &mut InputContext::default())?)
    }

    /// Makes the step of [`Command::Establish`], which has no effect that could fail.
    #[inline(never)]
    pub(super) fn establish_locked(self: &Arc<Self>, inner: &mut Inner) -> Result<(), Refusal> {
        let (input, now) = (&Input::Command(Command::Establish), self.manager.now());
        let step = &mut Step::staying(inner.machine.connection());
        inner.machine.plan_into(step, input, now)?;
        self.commit(inner, step, input, &mut InputContext::default(), now);
        Ok(())
    }

    /// Plans a step, does its one fallible effect, a claim or a send, and commits it.
    ///
    /// The lock is held throughout, so an answer cannot overtake the step that asked for it.
    #[inline(never)]
    fn step(
        self: &Arc<Self>,
        inner: &mut Inner,
        input: &Input<'_>,
        context: &mut InputContext<'_>,
        provisions: &mut Option<Provisions>,
    ) -> Result<(), Failure> {
        match (context.source, &inner.routes) {
            (Some(_), None) => return Err(Failure::Refused(Refusal::Stray)),
            (Some(it), Some(routes)) if !route::lead_to(routes, it) => {
                return Err(Failure::Refused(Refusal::Stranger))
            }
            _ => (),
        }
        let (now, step) = (
            self.manager.now(),
            &mut Step::staying(inner.machine.connection()),
        );
        loop {
            if let Err(refusal) = inner.machine.plan_into(step, input, now) {
                if refusal == Refusal::WrongState {
                    trace::out_of_turn(&self.handle, input);
                }
                return Err(Failure::Refused(refusal));
            }
            if self.latch.foretell(inner, step.next()) {
                break;
            }
            self.catch_up(inner);
            *step = Step::staying(inner.machine.connection());
        }
        let mut result = step.refusal().map(Failure::Refused).map_or(Ok(()), Err);
        if step
            .outgoing()
            .is_some_and(|it| it.purpose == Purpose::Echo)
        {
            context.is_repeat = true;
            return Ok(());
        }
        if !inner.has_claims && step.next().state().is_paired() {
            self.pair(inner, step, context)?;
        }
        if step.outgoing().is_some() || step.keeps() {
            let (id, opening) = (self, context.opening.as_ref());
            match (Sending {
                id,
                step,
                input,
                opening,
                provisions,
                now,
            })
            .perform(inner)
            {
                Ok(()) => (),
                Err(Hitch::Unprovided) => return Err(Failure::WouldWait),
                Err(Hitch::Cancelled(error)) => return Err(Failure::Unsent(error)),
                Err(Hitch::Lost(error)) => result = Err(Failure::Unsent(error)),
            }
        }
        self.commit(inner, step, input, context, now);
        result
    }

    /// Makes a step whose effect has been had, and settles. Its frame is not under the send.
    #[inline(never)]
    fn commit(
        self: &Arc<Self>,
        inner: &mut Inner,
        step: &mut Step,
        input: &Input<'_>,
        context: &mut InputContext<'_>,
        now: Instant,
    ) {
        if let Some(Opening(routes, flow_label)) = context.opening.take() {
            (inner.routes, inner.flow_label, inner.migrated_unasked) =
                (Some(routes), flow_label, false);
        }
        if let Some(routes) = &mut inner.routes {
            (routes.primary.port()).pace(routes.primary.peer().address(), step, now);
            if context.proposed.is_some() || routes.proposed.is_some() {
                routes.follow(step, &mut context.proposed);
            }
        }
        let is_first_event = inner.machine.mailbox.is_empty();
        inner.machine.commit(step);
        if let Input::Received(packet) | Input::Proposed(packet, _) = input {
            let at_once =
                is_first_event && step.reports_message() && self.handle.takes_at_once(packet);
            match &mut context.sequel {
                Some(sequel)
                    if at_once
                        && inner
                            .machine
                            .mailbox
                            .enter_with_event(this_task())
                            .is_some() =>
                {
                    sequel.entered = Some(step.next().transport())
                }
                _ => {
                    if let Some(mad) = context.received.take_if(|_| step.reports_message()) {
                        inner.received.push(mad);
                    }
                    self.note_busy(inner, now);
                }
            }
        }
        self.settle_at(inner, now, context.sequel.as_mut().map(|it| &mut it.heir));
    }

    /// Takes the claims that `step` needs.
    #[inline(never)]
    fn pair(
        &self,
        inner: &mut Inner,
        step: &Step,
        context: &mut InputContext<'_>,
    ) -> Result<(), Failure> {
        let wanted = inner
            .machine
            .claims_for(step.next(), || inner.whereabouts());
        if let Err(Conflict { claim, holder }) = self.claim(inner, &wanted) {
            context.holder = Some(holder);
            return Err(Failure::Refused(claim.refusal()));
        }
        if let Some(sequel) = context.sequel.as_mut().filter(|_| inner.has_claims) {
            sequel.paired = Some(step.next().peer());
        }
        Ok(())
    }

    /// Keeps the peer's next request behind the event that a message has queued.
    #[inline]
    pub(super) fn note_busy(&self, inner: &mut Inner, now: Instant) {
        if inner.busy.is_none() && inner.machine.mailbox.is_busy() {
            inner.busy = Some(
                self.manager
                    .order
                    .begin(inner.machine.connection().peer().guid, now),
            );
        }
    }
}
