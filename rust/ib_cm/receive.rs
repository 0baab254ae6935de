// SPDX-License-Identifier: GPL-2.0

//! What becomes of a received datagram.
//!
//! A message that simply moves an id is dealt with in the MAD layer's callback, and needs no memory.
//! Any other needs the way back to its sender, which can take a second to find, and so goes through
//! the port's backlog. There it is looked at afresh, in order of arrival. So is any message whose
//! sender has earlier ones waiting there.

use crate::{
    abi::trace,
    backlog::WayBack,
    counters::Dropped,
    exchange::{
        Cargo,
        Failure, //
    },
    id::Id,
    inquiry::Room,
    port::Port,
    tables::{
        Claim,
        Conflict, //
    }, //
};
use kernel::sync::Arc;
use rdma::{
    mad::RecvMad,
    proto::{
        ib::{
            stray,
            Addressee,
            Input,
            Purpose,
            Refusal,
            Reject, //
        },
        wire::{
            Kind,
            Mad,
            Message,
            Packet,
            ParseError,
            RejectReason, //
        },
    },
};

/// What is left to do about a message that changed nothing.
#[expect(clippy::large_enum_variant)]
enum Leftover {
    /// It is a repeat, and its sender has missed this answer of the id.
    Echo(Mad, Arc<Id>),
    /// No id takes it.
    Unclaimed,
    /// It names this id, whose peer is at another address.
    Stranger(Arc<Id>),
    /// It names a QP to which this id is still connected.
    Stale(Arc<Id>),
}

/// Returns whether a message goes through the backlog even if it finds its id.
fn takes_its_turn(message: &Message) -> bool {
    match message.kind() {
        // It must not overtake a copy of its REQ, which would then look new.
        Kind::Rej => matches!(Addressee::of(message), Addressee::PairedWith(..)),
        // A LAP has a path to resolve. An APR that overtook one would hide that two have crossed.
        Kind::Lap | Kind::Apr => true,
        _ => false,
    }
}

impl Port {
    /// Takes a datagram from the MAD layer.
    ///
    /// Context: may sleep, but all management traffic of the port waits meanwhile.
    pub(crate) fn receive(self: &Arc<Self>, mut mad: RecvMad) {
        if mad.is_truncated(&self.hardware) {
            return self.count_drop(Dropped::Truncated);
        }
        self.counters.received.count(mad.bytes());
        rdma::trace::ib_receive(&self.hardware, mad.bytes());
        match Packet::parse(mad.bytes()) {
            Ok(packet) if takes_its_turn(&packet.message) => (),
            Ok(packet) => {
                // The order is worth keeping, but not worth an event.
                if self.has_earlier_datagram(&mad) {
                    let Err((back, _)) = self.defer(mad) else {
                        return;
                    };
                    mad = back;
                }
                let Some((back, _)) = self.deliver(&packet, mad) else {
                    return;
                };
                mad = back;
            }
            Err(ParseError::Version) => (),
            Err(error) => return self.count_drop(error.into()),
        }
        if let Err((_, reason)) = self.defer(mad) {
            self.count_drop(reason);
        }
    }

    /// Gives a message to the id that it is for. Returns it if that leaves something to do.
    fn deliver(&self, packet: &Packet, mad: RecvMad) -> Option<(RecvMad, Leftover)> {
        let tables = &self.manager.tables;
        let id = match Addressee::of(&packet.message) {
            Addressee::Local(local_id) => tables.lock().get(local_id),
            Addressee::PairedWith(guid, id) => tables.lock().holder(Claim::PeerId(guid, id)),
            Addressee::Listener => None,
        };
        let Some(id) = id else {
            return Some((mad, Leftover::Unclaimed));
        };

        let source = self.source_of(&mad);
        let mut cargo = Cargo {
            source,
            received: Some(mad),
            ..Cargo::default()
        };
        let result = id.feed_from(self, Input::Received(packet), &mut cargo);
        if packet.message.kind() == Kind::Rep && cargo.received.is_none() {
            let peer = id.inner.lock().machine.connection().peer();
            self.end_namesakes(id.local_id, peer, source);
        }
        let mad = cargo.received?;
        let leftover = match result {
            Ok(()) if packet.message.kind() == Kind::Mra => {
                // It has moved the deadline again, and raised no event.
                self.counters.duplicates.count(mad.bytes());
                return None;
            }
            Ok(()) | Err(Failure::Unsent(_)) => Leftover::Echo(cargo.echo?, id),
            Err(Failure::Refused(Refusal::Stray)) => match &packet.message {
                Message::Drep(drep) if id.take_probe_answer(drep) => return None,
                _ => Leftover::Unclaimed,
            },
            Err(Failure::Stranger) => Leftover::Stranger(id),
            Err(Failure::Conflict(Conflict {
                claim: Claim::PeerQp(..),
                holder,
            })) => Leftover::Stale(holder),
            Err(Failure::Refused(Refusal::Duplicate) | Failure::Conflict(_)) => {
                self.counters.duplicates.count(mad.bytes());
                return None;
            }
            Err(Failure::Refused(_)) => {
                self.count_drop(Dropped::WrongState);
                return None;
            }
        };
        Some((mad, leftover))
    }

    /// Deals with a datagram from the backlog.
    ///
    /// Context: may sleep.
    pub(crate) fn finish(self: &Arc<Self>, mad: RecvMad, back: &mut WayBack) {
        let packet = match Packet::parse(mad.bytes()) {
            Ok(packet) => packet,
            Err(error) => {
                let answer = stray::answer_other_version(mad.bytes());
                return self.refuse(&mad, back, error.into(), answer);
            }
        };
        if let Message::Lap(lap) = &packet.message {
            return self.take_lap(&packet, lap, mad, back);
        }
        let Some((mad, leftover)) = self.deliver(&packet, mad) else {
            return;
        };
        match (leftover, packet.message.kind()) {
            (Leftover::Echo(answer, id), kind) => {
                id.inner.lock().record.count(Purpose::Echo);
                trace::echoed(&id.handle, kind);
                self.counters.duplicates.count(mad.bytes());
                back.answer(self, &mad, &answer, Purpose::Echo);
            }
            (Leftover::Stale(holder), _) => self.refuse_stale(&packet, &mad, back, &holder),
            (Leftover::Stranger(_), Kind::Req) => self.count_drop(Dropped::WrongSender),
            // As for an id that does not exist, which to this sender it does not. But the end of
            // the connection is kept, in case it is the peer at a new address.
            (Leftover::Stranger(id), kind) => {
                let ends = matches!(kind, Kind::Dreq | Kind::Rej) && id.would_take(&packet);
                // What cannot be kept gets no answer, so that it comes again.
                let Ok(room) = ends.then(Room::new).transpose() else {
                    return self.count_drop(Dropped::NoMemory);
                };
                self.refuse(&mad, back, Dropped::WrongSender, stray::answer(&packet));
                if let Some(room) = room {
                    id.inquire(room, Some(mad));
                }
            }
            (Leftover::Unclaimed, Kind::Req | Kind::SidrReq) => self.admit(&packet, mad, back),
            (Leftover::Unclaimed, kind) => {
                if kind == Kind::Dreq {
                    // Most likely our DREP was lost, and the id has been destroyed since.
                    self.counters.duplicates.count(mad.bytes());
                }
                self.refuse(&mad, back, Dropped::UnknownId, stray::answer(&packet));
            }
        }
    }

    /// Counts a datagram that has no effect, and tells its sender so if there is an `answer`.
    ///
    /// Context: may sleep.
    pub(crate) fn refuse(
        self: &Arc<Self>,
        mad: &RecvMad,
        back: &mut WayBack,
        reason: Dropped,
        answer: Option<Packet>,
    ) {
        self.count_drop(reason);
        self.note_refusal(mad, reason);
        if let Some(answer) = answer {
            trace::answered_without_id(&answer, reason);
            back.answer(self, mad, &answer.emit(), Purpose::First);
        }
    }

    /// Rejects a REQ or REP that names a QP in use, and ends the connection that `holder` has with it.
    ///
    /// Context: may sleep.
    pub(crate) fn refuse_stale(
        self: &Arc<Self>,
        packet: &Packet,
        mad: &RecvMad,
        back: &mut WayBack,
        holder: &Arc<Id>,
    ) {
        let stale = Reject::new(RejectReason::STALE_CONN, &[]);
        self.refuse(mad, back, Dropped::Stale, stray::reject(packet, &stale));
        holder.end_as_stale(self, self.source_of(mad));
    }
}

impl Id {
    /// Returns whether `packet` would move the id, if it came from the peer.
    #[inline(never)]
    fn would_take(&self, packet: &Packet) -> bool {
        let machine = &self.inner.lock().machine;
        let planned = machine.plan(Input::Received(packet), self.manager.now());
        planned.is_ok_and(|step| step.next().state() != machine.connection().state())
    }
}
