// SPDX-License-Identifier: GPL-2.0

//! What becomes of a datagram, as in `receive.rs`, `admit.rs` and `lap.rs` of `ib_cm`.

use super::{
    bounds::Bounds,
    channel::Datagram,
    consumer::{
        path,
        Call,
        Way, //
    },
    host::{
        Host,
        Turn, //
    },
    id::{
        Claim,
        Core,
        Routes, //
    },
    Cause, //
};
use rdma_proto::{
    ib::*,
    wire::*, //
};

const DISCONNECT: Input<'static> = Input::Command(Command::Disconnect(&Bytes([0; 220])));

/// What a datagram would do to a host. Ids are given by their index.
pub(super) enum Reaction {
    /// It changes nothing, though it may be answered.
    Answer(Option<Datagram>),
    /// It moves an id.
    Feed(usize),
    /// It is a LAP that shows a migration.
    Follow(usize),
    /// It is a new request.
    Admit,
    /// It names the QP of a connection, which is to be ended.
    Stale(usize),
}

fn datagram_of(answer: Packet) -> Datagram {
    Datagram::new(&answer.emit(), 0)
}

fn answer(packet: Option<Packet>) -> Reaction {
    Reaction::Answer(packet.map(datagram_of))
}

fn apr(packet: &Packet, refusal: Refusal) -> Option<Packet> {
    match (&packet.message, refusal) {
        (Message::Lap(lap), Refusal::Path(status)) => Some(stray::apr(packet.tid, lap, status)),
        _ => None,
    }
}

fn stale_rej(packet: &Packet) -> Option<Packet> {
    stray::reject(packet, &Reject::new(RejectReason::STALE_CONN, &[]))
}

impl Host {
    fn find(&self, local_id: CommId) -> Option<usize> {
        (self.ids.iter()).position(|id| id.connection().local_id() == local_id)
    }

    /// Returns whether a datagram is for an id that is gone, and so will always get the same answer.
    pub(super) fn has_outlived(&self, datagram: &Datagram) -> bool {
        matches!(Addressee::of(&datagram.packet.message),
            Addressee::Local(local_id) if self.find(local_id).is_none())
    }

    fn input<'a>(&self, index: usize, packet: &'a Packet) -> Input<'a> {
        match &packet.message {
            Message::Lap(lap) => Input::Proposed(packet, self.ids[index].judge(lap).map(drop)),
            _ => Input::Received(packet),
        }
    }

    /// `Port::deliver` and `Port::take_lap`, changing nothing.
    pub(super) fn react(&self, bounds: &Bounds, datagram: &Datagram) -> Reaction {
        let packet = &*datagram.packet;
        let index = match Addressee::of(&packet.message) {
            Addressee::Local(local_id) => self.find(local_id),
            Addressee::PairedWith(guid, id) => self.holder(Claim::PeerId(guid, id)),
            Addressee::Listener => None,
        };
        let Some(index) = index else {
            return self.react_unclaimed(bounds, datagram);
        };
        let id = &self.ids[index];
        if packet.message.kind() == Kind::Lap && id.is_moved_by(datagram) {
            return Reaction::Follow(index);
        }
        match &id.plan(self.input(index, packet)) {
            Ok(step) => match step.outgoing().filter(|it| it.purpose == Purpose::Echo) {
                Some(echo) => Reaction::Answer(Some(Datagram::new(&echo.mad, 0))),
                None if !id.claims.is_empty() => Reaction::Feed(index),
                None => (self.conflict(&Claim::needed_by(step.next()), packet))
                    .unwrap_or(Reaction::Feed(index)),
            },
            Err(Refusal::NoRoom) => Reaction::Feed(index),
            Err(Refusal::Stray) => self.react_unclaimed(bounds, datagram),
            Err(refusal) => answer(apr(packet, *refusal)),
        }
    }

    /// Returns the reaction to a message that wants a claim which is taken.
    fn conflict(&self, wanted: &[Claim], packet: &Packet) -> Option<Reaction> {
        let taken = |&claim| Some((claim, self.holder(claim)?));
        Some(match wanted.iter().find_map(taken)? {
            (Claim::PeerQp(..), it) if self.ids[it].heeds(DISCONNECT) => Reaction::Stale(it),
            (Claim::PeerQp(..), _) => answer(stale_rej(packet)),
            _ => Reaction::Answer(None),
        })
    }

    fn react_unclaimed(&self, bounds: &Bounds, datagram: &Datagram) -> Reaction {
        let packet = &*datagram.packet;
        let wanted = match &packet.message {
            Message::Req(req) => Claim::on(Peer::requesting(req)),
            Message::SidrReq(req) => vec![Claim::Resolution(req.request_id)],
            _ => return answer(stray::answer(packet)),
        };
        if let Some(remembered) = self.history.get(&datagram.fingerprint) {
            Reaction::Answer(remembered.clone())
        } else if let Some(reaction) = self.conflict(&wanted, packet) {
            reaction
        } else if self.holder(Claim::Service).is_none() {
            answer(stray::answer(packet))
        } else if self.made < bounds.ids[self.side as usize] {
            Reaction::Admit
        } else {
            // As if there were no memory for an id.
            Reaction::Answer(None)
        }
    }

    pub(super) fn receive(&mut self, datagram: &Datagram, turn: &mut Turn<'_>) {
        let packet = &*datagram.packet;
        let cause = Cause::Got(packet.message.kind());
        match self.react(turn.bounds, datagram) {
            Reaction::Answer(answer) => turn.sent.extend(answer),
            Reaction::Feed(index) => {
                let fed = self.feed(index, self.input(index, packet), cause, turn);
                turn.sent
                    .extend(fed.err().and_then(|it| apr(packet, it)).map(datagram_of));
            }
            Reaction::Follow(index) => {
                let migrate = Input::Command(Command::Migrate);
                if self
                    .feed(index, migrate, Cause::Call(Call::Migrate), turn)
                    .is_ok()
                {
                    self.id_mut(index).migrated_unasked = true;
                    self.receive(datagram, turn);
                }
            }
            Reaction::Admit => self.admit(datagram),
            Reaction::Stale(holder) => {
                turn.sent.extend(stale_rej(packet).map(datagram_of));
                _ = self.feed(holder, DISCONNECT, Cause::Stale, turn);
            }
        }
    }

    fn admit(&mut self, datagram: &Datagram) {
        let (tid, adapter) = (datagram.packet.tid, self.adapter());
        let arrival = Arrival {
            slid: path(self.side.other(), 0).slid,
            ..Arrival::default()
        };
        let id = match &datagram.packet.message {
            Message::Req(req) => {
                let transport = Transport::requested_by(req).expect("our own REQ is valid");
                let paths = RequestPaths::new(req, &arrival);
                let id = self.publish(|it| Core::for_req(it, adapter, tid, req, transport));
                id.routes = Routes {
                    primary: Way::of(&paths.primary),
                    alternate: paths.alternate.as_ref().map(Way::of),
                    proposed: None,
                };
                id
            }
            Message::SidrReq(req) => self.publish(|it| Core::for_sidr_req(it, tid, req)),
            _ => unreachable!("only requests are admitted"),
        };
        (id.request, id.unannounced) = (Some(datagram.fingerprint), true);
    }
}
