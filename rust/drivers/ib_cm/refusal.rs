// SPDX-License-Identifier: GPL-2.0

//! Turning a message away. Context: may sleep.

use crate::{
    abi::trace,
    counters::Dropped,
    id::{
        Failure as NoEffect,
        Id,
        InputContext, //
    },
    manager::Manager,
    port::{
        InquiryReservation,
        Port, //
    },
    sender::Source,
    way_back::WayBack, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    diagnosis::{
        Cause,
        Endpoint,
        Failure,
        Host,
        Service,
        Step,
        Subject, //
    },
    mad::RecvMad,
    proto::{
        ib::{
            Command,
            Input,
            Peer,
            Purpose,
            Refusal, //
        },
        wire::{
            CommId,
            Mad,
            Message,
            Packet, //
            MAD_SIZE,
        }, //
    }, //
};

/// How many connections are looked into when a new one names their QP from another address.
const MAX_NAMESAKES: usize = 8;

/// A message from the backlog, and the means to answer it.
pub(crate) struct Inbound<'a> {
    pub(crate) port: &'a Arc<Port>,
    pub(crate) mad: &'a RecvMad,
    pub(crate) packet: &'a Packet,
    pub(crate) back: &'a mut WayBack,
}

impl Inbound<'_> {
    pub(crate) fn source(&self) -> Option<Source> {
        Source::of(self.port.hardware(), self.mad)
    }

    /// Counts it as having no effect, and tells its sender so if there is an `answer`.
    #[inline(never)]
    pub(crate) fn refuse(&mut self, reason: Dropped, answer: Option<&Packet>) {
        self.port.count_drop(reason);
        note(self.port, self.mad, &self.packet.message, reason);
        if let Some(answer) = answer {
            trace::answered_without_id(answer, reason);
            self.back
                .answer(self.port, self.mad, &answer.emit(), Purpose::First);
        }
    }

    /// Gives the answer that the protocol has for `refusal`.
    pub(crate) fn answer(&mut self, refusal: Refusal) {
        self.answer_as(refusal, refusal.into());
    }

    /// The same, but counts it under `reason`.
    #[inline(never)]
    pub(crate) fn answer_as(&mut self, refusal: Refusal, reason: Dropped) {
        self.refuse(reason, refusal.answer(self.packet).as_ref());
    }

    /// Counts it as a repeat, and sends the answer that `id` has for it.
    #[inline(never)]
    pub(crate) fn echo_of(&mut self, id: &Arc<Id>) {
        let mut answer = [0; MAD_SIZE];
        let written = id.echo(self.packet, &mut answer);
        written.inspect(|()| trace::echoed(&id.handle, self.packet.message.kind()));
        self.echo(written.map(|()| &answer));
    }

    /// Counts it as a repeat, and sends what its sender has missed, if anything.
    pub(crate) fn echo(&mut self, answer: Option<&Mad>) {
        self.port
            .counters()
            .duplicates
            .count(Some(self.packet.message.kind()));
        if let Some(answer) = answer {
            self.back.answer(self.port, self.mad, answer, Purpose::Echo);
        }
    }

    /// Rejects a REQ or REP that names a QP in use, and ends the connection that `holder` has with
    /// it.
    pub(crate) fn refuse_stale(&mut self, holder: &Arc<Id>) {
        self.answer(Refusal::Stale);
        end_as_stale(holder, self.port, self.source().as_ref());
    }
}

/// Deals with the connections that have the QP of `peer` at other places, now that `new` has it.
pub(crate) fn end_namesakes(port: &Port, new: CommId, peer: Peer, source: Option<&Source>) {
    for holder in port
        .manager()
        .search()
        .holders_of_qp(peer, new)
        .take(MAX_NAMESAKES)
    {
        end_as_stale(&holder, port, source);
    }
}

/// Ends a connection, because `source` uses its peer's QP anew and so has forgotten it.
#[inline(never)]
fn end_as_stale(id: &Arc<Id>, port: &Port, source: Option<&Source>) {
    let mut context = InputContext {
        source,
        ..InputContext::sleeping()
    };
    // One that is not established will come to an end by itself.
    let disconnect = Input::Command(Command::SendDreq(&[]));
    if let Err(NoEffect::Refused(Refusal::Stranger)) = id.feed_from(port, &disconnect, &mut context)
    {
        let _ = InquiryReservation::new().map(|it| it.inquire(id, None));
    }
}

/// Records a datagram that has no effect, if it is a request.
#[inline(never)]
fn note(port: &Port, mad: &RecvMad, message: &Message, reason: Dropped) {
    let service = Service::from(match message {
        Message::Req(req) => req.service_id,
        Message::SidrReq(req) => req.service_id,
        _ => return,
    });
    let cause = match reason {
        Dropped::NoListener => Cause::NoListener(service),
        Dropped::Overrun => Cause::BacklogFull,
        Dropped::BadPath | Dropped::SenderHeldOff => Cause::NoWayBack,
        Dropped::Stale => Cause::Stale,
        Dropped::NoMemory => Cause::Failed(Step::TakeRequest, ENOMEM),
        _ => Cause::Failed(Step::TakeRequest, EINVAL),
    };
    let (remote, local) = match mad.addresses() {
        Some((source, destination)) => (source.into(), destination.into()),
        None => (Host::Lid(mad.slid()), Host::Any),
    };
    let (local, remote) = (Endpoint(local, Some(service)), Endpoint(remote, None));
    let failure = &mut Failure::new(Subject::new(Manager::owner(), local, remote), cause);
    failure.subject.device = Some(port.hardware().device().name());
    match cause {
        Cause::BacklogFull => failure.record_and_log(),
        _ => failure.record(),
    }
}
