// SPDX-License-Identifier: GPL-2.0

//! What becomes of a datagram.

use crate::{
    id::whereabouts,
    Datagram,
    Failure,
    Host,
    Surroundings,
    Way, //
};
use rdma_proto::{
    ib::*,
    liveness::Pair,
    time::Instant,
    wire::*, //
};

const DISCONNECT: Input<'static> = Input::Command(Command::SendDreq(&[]));

/// What a datagram would do to a host.
pub enum Effect {
    /// It changes nothing, though it may be answered.
    Answer(Option<Datagram>),
    /// It moves an id.
    Feed(CommId),
    /// It is a LAP that shows the id's migration.
    Follow(CommId),
    /// It is a new request, and gets an id if there is room.
    Admit,
    /// It names the QP of this connection, which is to be ended.
    EndHolder(CommId),
    /// It says that the peer has forgotten this connection.
    Lose(Pair),
}

impl<N: Clone + Default> Host<N> {
    fn datagram(&self, answer: Option<Packet>) -> Option<Datagram> {
        answer.map(|it| Datagram::new(&it.emit(), self.address, 0))
    }

    /// Returns what `datagram` would do at `now`, changing nothing.
    pub fn foresee(&self, datagram: &Datagram, now: Instant) -> Effect {
        if let Some(effect) = self.foresee_probing(datagram, now) {
            return effect;
        }
        let addressee = match Addressee::of(&datagram.packet.message) {
            Addressee::Local(id) => Some(id),
            Addressee::PairedWith(guid, id) => self.claims.get(&Claim::PeerId(guid, id)).copied(),
            Addressee::Listener => None,
        };
        let Some(id) = addressee
            .and_then(|it| self.get(it))
            .filter(|it| !it.machine.is_finished())
        else {
            return self.react(datagram, Refusal::Stray, None, now);
        };
        if datagram.kind() == Kind::Lap {
            let planned = id.machine.plan(Input::Received(&datagram.packet), now);
            if planned.is_ok_and(|step| id.routes.are_left_by(&step, |it| it.dlid == datagram.slid))
            {
                return Effect::Follow(id.local_id());
            }
        }
        match &id.machine.plan(id.input(datagram), now) {
            Ok(step) => match (step.outgoing(), self.conflict(&id.claims_for(step))) {
                (Some(it), _) if it.purpose == Purpose::Echo => {
                    Effect::Answer(Some(id.compose(step, &id.input(datagram), self.address, 0)))
                }
                (_, Some((refusal, holder))) => self.react(datagram, refusal, Some(holder), now),
                _ => Effect::Feed(id.local_id()),
            },
            // So that the surroundings hear of it.
            Err(Refusal::NoRoom) => Effect::Feed(id.local_id()),
            Err(refusal) => self.react(datagram, *refusal, None, now),
        }
    }

    fn react(
        &self,
        datagram: &Datagram,
        refusal: Refusal,
        holder: Option<CommId>,
        now: Instant,
    ) -> Effect {
        let packet = &*datagram.packet;
        match (refusal.reaction(datagram.kind()), holder) {
            (Reaction::Ignore, _) => return Effect::Answer(None),
            (Reaction::EndHolder, Some(it))
                if self.id(it).machine.plan(DISCONNECT, now).is_ok() =>
            {
                return Effect::EndHolder(it)
            }
            (Reaction::Admit, _) => {
                let wanted = Claim::to_admit(&packet.message, whereabouts(datagram.from));
                if let Some(remembered) = self.history.get(&datagram.fingerprint) {
                    return Effect::Answer(remembered.clone());
                } else if let Some((refusal, holder)) = self.conflict(&wanted) {
                    return self.react(datagram, refusal, Some(holder), now);
                } else if self.listener().is_some() {
                    return Effect::Admit;
                }
            }
            _ => (),
        }
        Effect::Answer(self.datagram(refusal.answer(packet)))
    }

    /// Takes a datagram from the network, and returns the id that it has moved or made, if any.
    pub fn receive(
        &mut self,
        datagram: &Datagram,
        now: Instant,
        around: &mut impl Surroundings<N>,
    ) -> Option<CommId> {
        let refusal = |it: Refusal| it.answer(&datagram.packet);
        let (id, answer) = match self.foresee(datagram, now) {
            Effect::Answer(answer) => (None, answer),
            Effect::Feed(id) => match self.feed(id, self.id(id).input(datagram), around) {
                Err(Failure::Refused(it)) => (Some(id), self.datagram(refusal(it))),
                _ => (Some(id), None),
            },
            Effect::Follow(id) => {
                self.feed(id, Input::Command(Command::Migrate), around)
                    .ok()?;
                self.id_mut(id).migrated_unasked = true;
                return self.receive(datagram, now, around);
            }
            Effect::Admit if !around.admits() => return None,
            Effect::Admit => match self.admit(datagram) {
                Ok(id) => (Some(id), None),
                Err(why) => (
                    None,
                    self.datagram(stray::reject(&datagram.packet, &RejParam::new(why, &[]))),
                ),
            },
            Effect::Lose(pair) => {
                _ = self.feed(
                    pair.local,
                    Input::Lost(Loss::Forgotten, pair.remote),
                    around,
                );
                (Some(pair.local), None)
            }
            Effect::EndHolder(id) => {
                _ = self.feed(id, DISCONNECT, around);
                (Some(id), self.datagram(refusal(Refusal::Stale)))
            }
        };
        if let Some(answer) = answer {
            around.send(None, datagram.from, answer);
        }
        id
    }

    fn admit(&mut self, datagram: &Datagram) -> Result<CommId, RejectReason> {
        let (Packet { tid, message, .. }, from) = (&*datagram.packet, datagram.from);
        let id = match message {
            Message::Req(req) => {
                let (transport, adapter) = (Transport::requested_by(req)?, self.adapter());
                let arrival = Arrival {
                    slid: req.primary.local_lid.into(),
                    ..Arrival::default()
                };
                let paths = RequestPaths::new(req, &arrival);
                let id = self.publish(from, |it| {
                    Machine::for_req(it, adapter, &datagram.packet, req, transport)
                });
                self.id_mut(id).routes = Way::routes(&paths.primary, &paths.alternate);
                id
            }
            Message::SidrReq(req) => self.publish(from, |it| Machine::for_sidr_req(it, *tid, req)),
            _ => unreachable!("only requests are admitted"),
        };
        self.claim(id, Claim::to_admit(message, whereabouts(from)));
        self.id_mut(id).request = Some(datagram.fingerprint);
        self.unannounced.push_back(id);
        Ok(id)
    }
}
