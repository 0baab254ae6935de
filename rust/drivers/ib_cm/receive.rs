// SPDX-License-Identifier: GPL-2.0

//! What becomes of a received datagram.
//!
//! A message that simply moves an id is dealt with in the MAD layer's callback, and needs no memory.
//! Any other needs the way back to its sender, which can take a second to find, and so goes through
//! the port's backlog. There it is looked at afresh, in order of arrival. So is any message whose
//! sender has earlier ones waiting there.

use crate::{
    abi::trace,
    admit::admit,
    counters::Dropped,
    id::{
        Failure,
        Id,
        InputContext, //
    },
    port::{
        InquiryReservation,
        Parsed,
        Port,
        TakesBacklog, //
    },
    refusal::{
        end_namesakes,
        Inbound, //
    },
    sender::Source,
    tables::Claim,
    way_back::WayBack, //
};
use kernel::sync::Arc;
use rdma::{
    mad::{
        Ah,
        Receiver,
        RecvMad, //
    },
    os::workqueue::WorkQueue,
    proto::{
        ib::{
            stray,
            Addressee,
            Input,
            Purpose,
            Reaction,
            Refusal, //
        },
        wire::{
            AprStatus,
            Kind,
            Lap,
            Mad,
            Message,
            Packet,
            ParseError, //
        },
    },
};

/// What is left to do about a message that changed nothing.
#[expect(clippy::large_enum_variant)]
enum Leftover {
    /// It is a repeat, and its sender has missed this answer of the id.
    Echo(Mad, Arc<Id>),
    /// With the id that it names, or the one that is in its way.
    Refused(Refusal, Option<Arc<Id>>),
    /// It is a LAP on RoCE, where the RDMA core gives no QP an alternate path.
    Unsupported,
}

impl Receiver for Port {
    fn received(port: &Arc<Self>, mad: RecvMad) {
        receive(port, mad);
    }

    fn sent(port: &Arc<Self>, to: &Ah<Self>, success: bool) {
        port.complete_send(to, success);
    }

    fn queue(&self) -> &WorkQueue {
        &self.manager().timers
    }
}

/// Context: may sleep, but all management traffic of the port waits meanwhile.
fn receive(port: &Arc<Port>, mut mad: RecvMad) {
    if mad.is_truncated(port.hardware()) {
        return port.count_drop(Dropped::Truncated);
    }
    port.counters().received.count(mad.bytes());
    rdma::trace::ib_receive(port.hardware(), mad.bytes());
    let parsed = Packet::parse(mad.bytes());
    match &parsed {
        Ok(packet) if packet.message.keeps_its_turn() => (),
        Ok(packet) => {
            // The order is worth keeping, but not worth an event.
            if port.has_earlier_datagram(&mad) {
                let Err((back, _)) = port.defer(mad, &parsed) else {
                    return;
                };
                mad = back;
            }
            let Some((back, _)) = deliver(port, packet, mad) else {
                return;
            };
            mad = back;
        }
        Err(ParseError::Version) => (),
        &Err(error) => return port.count_drop(error.into()),
    }
    if let Err((_, reason)) = port.defer(mad, &parsed) {
        port.count_drop(reason);
    }
}

fn addressee(port: &Port, message: &Message) -> Option<Arc<Id>> {
    let tables = &port.manager().tables;
    match Addressee::of(message) {
        Addressee::Local(local_id) => tables.lock().get(local_id),
        Addressee::PairedWith(guid, id) => tables.lock().holder(Claim::PeerId(guid, id)),
        Addressee::Listener => None,
    }
}

/// Gives a message to the id that it is for. Returns it if that leaves something to do.
fn deliver(port: &Port, packet: &Packet, mad: RecvMad) -> Option<(RecvMad, Leftover)> {
    let Some(id) = addressee(port, &packet.message) else {
        return Some((mad, Leftover::Refused(Refusal::Stray, None)));
    };
    let source = Source::of(port.hardware(), &mad);
    let mut context = InputContext {
        source,
        received: Some(mad),
        ..InputContext::default()
    };
    let result = id.feed_from(port, Input::Received(packet), &mut context);
    if packet.message.kind() == Kind::Rep && context.received.is_none() {
        end_namesakes(port, id.local_id(), id.peer(), source);
    }
    leftover(port, &packet.message, id, result, &mut context)
}

/// As [`deliver`], for the one message that has a path to resolve first.
fn deliver_lap(
    port: &Arc<Port>,
    packet: &Packet,
    lap: &Lap,
    mad: RecvMad,
) -> Option<(RecvMad, Leftover)> {
    if port.hardware().is_roce() {
        return Some((mad, Leftover::Unsupported));
    }
    let Some(id) = addressee(port, &packet.message) else {
        return Some((mad, Leftover::Refused(Refusal::Stray, None)));
    };
    id.follow_sender(port, packet, &mad);
    let judged = id.judge(port, lap);
    let route = judged
        .inspect_err(|_| port.count_drop(Dropped::NoMemory))
        .ok()?;
    let input = Input::Proposed(packet, route.as_ref().map(drop).map_err(|status| *status));
    let mut context = InputContext {
        proposed: route.ok(),
        source: Source::of(port.hardware(), &mad),
        received: Some(mad),
        ..InputContext::default()
    };
    let result = id.feed(input, &mut context);
    leftover(port, &packet.message, id, result, &mut context)
}

/// Counts a message that its id has not kept, if nothing else is left to do about it.
fn leftover(
    port: &Port,
    message: &Message,
    id: Arc<Id>,
    result: Result<(), Failure>,
    context: &mut InputContext,
) -> Option<(RecvMad, Leftover)> {
    let mad = context.received.take()?;
    let refusal = match result {
        // It has moved the deadline again, and raised no event.
        Ok(()) if message.kind() == Kind::Mra => Refusal::Duplicate,
        Ok(()) | Err(Failure::Unsent(_)) => return Some((mad, Leftover::Echo(context.echo?, id))),
        Err(Failure::Refused(refusal)) => refusal,
    };
    match (refusal, message) {
        (Refusal::Stray, Message::Drep(drep)) if Port::take_probe_answer(&id, drep) => (),
        (Refusal::Duplicate, _) => port.counters().duplicates.count(mad.bytes()),
        _ if refusal.reaction(message.kind()) == Reaction::Ignore => {
            port.count_drop(refusal.into())
        }
        _ => {
            return Some((
                mad,
                Leftover::Refused(refusal, context.holder.take().or(Some(id))),
            ))
        }
    }
    None
}

impl TakesBacklog for Port {
    fn finish(self: &Arc<Self>, mad: RecvMad, parsed: &Parsed, back: &mut WayBack) {
        let packet = match parsed {
            Ok(packet) => packet,
            &Err(error) => return refuse_other_version(self, &mad, error.into(), back),
        };
        let delivered = match &packet.message {
            Message::Lap(lap) => deliver_lap(self, packet, lap, mad),
            _ => deliver(self, packet, mad),
        };
        let Some((mad, leftover)) = delivered else {
            return;
        };
        let mut inbound = Inbound {
            port: self,
            mad: &mad,
            packet,
            back,
        };
        match (leftover, &packet.message) {
            (Leftover::Echo(answer, id), message) => {
                id.count_echo();
                trace::echoed(&id.handle, message.kind());
                inbound.echo(Some(&answer));
            }
            (Leftover::Unsupported, _) => {
                let answer = Refusal::Path(AprStatus::UNSUPPORTED).answer(packet);
                inbound.refuse(Dropped::Unsupported, answer);
            }
            (Leftover::Refused(refusal, id), _) => {
                if let Some((inquiry, id)) = react(&mut inbound, refusal, id) {
                    inquiry.inquire(&id, Some(mad));
                }
            }
        }
    }
}

/// Returns the inquiry that the message is to be kept for, if any.
fn react(
    inbound: &mut Inbound<'_>,
    refusal: Refusal,
    id: Option<Arc<Id>>,
) -> Option<(InquiryReservation, Arc<Id>)> {
    let kind = inbound.packet.message.kind();
    match (refusal.reaction(kind), id) {
        (Reaction::Admit, _) => admit(inbound),
        (Reaction::EndHolder, Some(holder)) => inbound.refuse_stale(&holder),
        (Reaction::Inquire, Some(id)) if id.would_take(inbound.packet) => {
            // What cannot be kept gets no answer, so that it comes again.
            let inquiry = InquiryReservation::new();
            let inquiry = inquiry
                .inspect_err(|_| inbound.port.count_drop(Dropped::NoMemory))
                .ok()?;
            inbound.answer(refusal);
            return Some((inquiry, id));
        }
        _ => {
            if (refusal, kind) == (Refusal::Stray, Kind::Dreq) {
                // Most likely our DREP was lost, and the id has been destroyed since.
                inbound.echo(None);
            }
            inbound.answer(refusal);
        }
    }
    None
}

#[inline(never)]
fn refuse_other_version(port: &Arc<Port>, mad: &RecvMad, reason: Dropped, back: &mut WayBack) {
    port.count_drop(reason);
    if let Some(answer) = stray::answer_other_version(mad.bytes()) {
        trace::answered_without_id(&answer, reason);
        back.answer(port, mad, &answer.emit(), Purpose::First);
    }
}
