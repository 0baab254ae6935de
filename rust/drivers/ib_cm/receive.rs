// SPDX-License-Identifier: GPL-2.0

//! What becomes of a received datagram.
//!
//! A message that simply moves an id is dealt with in the MAD layer's callback, and needs no
//! memory. Any other needs the way back to its sender, which can take a second to find, and so goes
//! through the port's backlog. There it is looked at afresh, in order of arrival. So is any message
//! whose sender has earlier ones waiting there.

use crate::{
    abi::trace,
    admit::admit,
    counters::Dropped,
    id::{
        Failure,
        Id,
        InputContext,
        Patience,
        Sequel, //
    },
    peer::Peer,
    port::{
        InquiryReservation,
        Port,
        TakesBacklog, //
    },
    probing,
    refusal::{
        end_namesakes, //
        Inbound,
    },
    route::Route,
    sender::Source,
    tables::Claim,
    way_back::WayBack, //
};
use kernel::sync::Arc;
use rdma::{
    mad::{
        Receiver,
        RecvMad,
        SendBuf, //
    },
    os::workqueue::WorkQueue,
    proto::{
        ib::{
            stray, //
            Addressee,
            Input,
            Purpose,
            Reaction,
            Refusal,
        },
        wire::{
            AprStatus,
            Header,
            Kind,
            Lap,
            Message,
            Packet,
            ParseError, //
        }, //
    }, //
};

/// What is left to do about a message that changed nothing.
enum Leftover {
    /// It is a repeat, and its sender has missed an answer of the id.
    Echo(Arc<Id>),
    /// With the id that it names, or the one that is in its way.
    Refused(Refusal, Option<Arc<Id>>),
    /// It is a LAP on RoCE, where the RDMA core gives no QP an alternate path.
    Unsupported,
}

impl Receiver for Port {
    type Route = Route;
    type Sender = Id;

    fn received(port: &Arc<Self>, mad: RecvMad) {
        receive(port, mad);
    }

    fn sent(buffer: SendBuf<Self>, success: bool) {
        Peer::complete_send(buffer, success);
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
    port.counters()
        .received
        .count(Header::parse(mad.bytes()).kind());
    rdma::trace::ib_receive(port.hardware(), mad.bytes());
    match &Packet::parse(mad.bytes()) {
        Ok(packet) if packet.message.keeps_its_turn() => (),
        Ok(packet) if probing::intercept(port, packet, &mad) => return,
        Ok(packet) => {
            // The order is worth keeping, but not worth an event.
            if port.has_earlier_datagram(&mad) {
                let Err((back, _)) = port.defer(mad) else {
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
    if let Err((_, reason)) = port.defer(mad) {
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
    if let Message::Dreq(_) = packet.message {
        // The consumer sends its DREP in a call that cannot do this.
        id.follow_address();
    }
    let source = Source::of(port.hardware(), &mad);
    let mut sequel = Sequel::default();
    let mut context = InputContext {
        source: source.as_ref(),
        received: Some(mad),
        sequel: Some(&mut sequel),
        ..InputContext::default()
    };
    let result = id.feed_from(port, &Input::Received(packet), &mut context);
    let entered = context.sequel.as_ref().and_then(|it| it.entered);
    if let Some((mad, transport)) = context.received.take_if(|_| entered.is_some()).zip(entered) {
        id.report_at_once(packet, mad, transport);
    }
    let left = leftover(port, &packet.message, &id, result, &mut context);
    drop(context);
    if let Some(peer) = sequel.paired {
        end_namesakes(port, id.local_id(), peer, source.as_ref());
    }
    if let Some(heir) = sequel.heir {
        heir.ring(Patience::None);
    }
    left
}

/// As [`deliver`], for the one message that has a path to resolve first.
#[inline(never)]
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
    let source = Source::of(port.hardware(), &mad);
    let mut context = InputContext {
        proposed: route.ok(),
        source: source.as_ref(),
        received: Some(mad),
        ..InputContext::default()
    };
    let result = id.feed(&input, &mut context);
    leftover(port, &packet.message, &id, result, &mut context)
}

/// Counts a message that its id has not kept, if nothing else is left to do about it.
fn leftover(
    port: &Port,
    message: &Message,
    id: &Arc<Id>,
    result: Result<(), Failure>,
    context: &mut InputContext<'_>,
) -> Option<(RecvMad, Leftover)> {
    let mad = context.received.take()?;
    let refusal = match result {
        // It has moved the deadline again, and raised no event.
        Ok(()) if message.kind() == Kind::Mra => Refusal::Duplicate,
        Ok(()) | Err(Failure::Unsent(_) | Failure::WouldWait) => {
            return context.is_repeat.then(|| (mad, Leftover::Echo(id.clone())))
        }
        Err(Failure::Refused(refusal)) => refusal,
    };
    match (refusal, message) {
        (Refusal::Stray, Message::Drep(drep)) if Port::take_probe_answer(id, drep) => (),
        (Refusal::Duplicate, _) => port.counters().duplicates.count(Some(message.kind())),
        _ if refusal.reaction(message.kind()) == Reaction::Ignore => {
            port.count_drop(refusal.into())
        }
        _ => {
            return Some((
                mad,
                Leftover::Refused(refusal, context.holder.take().or_else(|| Some(id.clone()))),
            ))
        }
    }
    None
}

impl TakesBacklog for Port {
    fn finish(self: &Arc<Self>, mad: RecvMad, back: &mut WayBack) {
        let parsed = Packet::parse(mad.bytes());
        let packet = match &parsed {
            Ok(packet) => packet,
            &Err(error) => return refuse_other_version(self, &mad, error.into(), back),
        };
        let delivered = match &packet.message {
            Message::Lap(lap) => deliver_lap(self, packet, lap, mad),
            Message::Dreq(_) if probing::answer_from_backlog(self, packet, &mad, back) => None,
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
        match leftover {
            Leftover::Echo(id) => inbound.echo_of(&id),
            Leftover::Unsupported => {
                inbound.answer_as(Refusal::Path(AprStatus::UNSUPPORTED), Dropped::Unsupported)
            }
            Leftover::Refused(refusal, id) => {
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
