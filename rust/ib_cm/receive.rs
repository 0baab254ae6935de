// SPDX-License-Identifier: GPL-2.0

//! What becomes of a received datagram.
//!
//! A message that simply moves an id is dealt with in the MAD layer's callback, and needs no memory.
//! Any other needs the way back to its sender, which can take a second to find, and so goes through
//! the port's backlog. There it is looked at afresh, in order of arrival.

use crate::{
    abi::trace,
    backlog::LatestSender,
    counters::Dropped,
    exchange::{
        Cargo,
        Failure, //
    },
    id::Id,
    port::Port,
    tables::{
        Claim,
        Conflict, //
    }, //
};
use kernel::sync::Arc;
use rdma::{
    mad::{
        Receiver,
        RecvMad, //
    },
    proto::{
        ib::{
            stray,
            Addressee,
            Command,
            Input,
            Purpose,
            Refusal,
            Reject, //
        },
        wire::{
            Bytes,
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
    /// It names an id whose peer is another host.
    Stranger,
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

impl Receiver for Port {
    fn received(port: &Arc<Self>, mad: RecvMad) {
        if mad.is_truncated(&port.hardware) {
            return port.count_drop(Dropped::Truncated);
        }
        port.counters.received.count(mad.bytes());
        rdma::trace::ib_receive(&port.hardware, mad.bytes());
        let mad = match Packet::parse(mad.bytes()) {
            Ok(packet) if takes_its_turn(&packet.message) => mad,
            Ok(packet) => match port.deliver(&packet, mad) {
                Some((mad, _)) => mad,
                None => return,
            },
            Err(ParseError::Version) => mad,
            Err(error) => return port.count_drop(error.into()),
        };
        if let Err(reason) = port.defer(mad) {
            port.count_drop(reason);
        }
    }
}

impl Port {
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

        let mut cargo = Cargo {
            source: self.source_of(&mad),
            received: Some(mad),
            ..Cargo::default()
        };
        let result = id.feed(Input::Received(packet), &mut cargo);
        let mad = cargo.received?;
        let leftover = match result {
            Ok(()) if packet.message.kind() == Kind::Mra => {
                // It has moved the deadline again, and raised no event.
                self.counters.duplicates.count(mad.bytes());
                return None;
            }
            Ok(()) | Err(Failure::Unsent(_)) => Leftover::Echo(cargo.echo?, id),
            Err(Failure::Refused(Refusal::Stray)) => Leftover::Unclaimed,
            Err(Failure::Stranger) => Leftover::Stranger,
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
    pub(crate) fn finish(self: &Arc<Self>, mad: RecvMad, latest: &mut LatestSender) {
        let packet = match Packet::parse(mad.bytes()) {
            Ok(packet) => packet,
            Err(error) => {
                let answer = stray::answer_other_version(mad.bytes());
                return self.refuse(&mad, error.into(), answer);
            }
        };
        if let Message::Lap(lap) = &packet.message {
            return self.take_lap(&packet, lap, mad);
        }
        let Some((mad, leftover)) = self.deliver(&packet, mad) else {
            return;
        };
        match (leftover, packet.message.kind()) {
            (Leftover::Echo(answer, id), kind) => {
                id.inner.lock().record.count(Purpose::Echo);
                trace::echoed(&id.handle, kind);
                self.counters.duplicates.count(mad.bytes());
                self.answer(&mad, &answer, Purpose::Echo);
            }
            (Leftover::Stale(holder), _) => self.refuse_stale(&packet, &mad, &holder),
            (Leftover::Stranger, Kind::Req) => self.count_drop(Dropped::WrongSender),
            // As for an id that does not exist, which to this sender it does not.
            (Leftover::Stranger, _) => {
                self.refuse(&mad, Dropped::WrongSender, stray::answer(&packet))
            }
            (Leftover::Unclaimed, Kind::Req | Kind::SidrReq) => self.admit(&packet, mad, latest),
            (Leftover::Unclaimed, kind) => {
                if kind == Kind::Dreq {
                    // Most likely our DREP was lost, and the id has been destroyed since.
                    self.counters.duplicates.count(mad.bytes());
                }
                self.refuse(&mad, Dropped::UnknownId, stray::answer(&packet));
            }
        }
    }

    /// Counts a datagram that has no effect, and tells its sender so if there is an `answer`.
    ///
    /// Context: may sleep.
    pub(crate) fn refuse(&self, mad: &RecvMad, reason: Dropped, answer: Option<Packet>) {
        self.count_drop(reason);
        self.note_refusal(mad, reason);
        if let Some(answer) = answer {
            trace::answered_without_id(&answer, reason);
            self.answer(mad, &answer.emit(), Purpose::First);
        }
    }

    /// Rejects a REQ or REP that names a QP in use, and ends the connection that `holder` still has
    /// with it if it comes from that one's peer: a peer that reuses a QP has forgotten its connection.
    ///
    /// Context: may sleep.
    pub(crate) fn refuse_stale(&self, packet: &Packet, mad: &RecvMad, holder: &Arc<Id>) {
        let stale = Reject::new(RejectReason::STALE_CONN, &[]);
        self.refuse(mad, Dropped::Stale, stray::reject(packet, &stale));
        let mut cargo = Cargo {
            source: self.source_of(mad),
            ..Cargo::default()
        };
        // One that is not established will come to an end by itself.
        let no_data = Bytes::default();
        let _ = holder.feed(Input::Command(Command::Disconnect(&no_data)), &mut cargo);
    }
}
