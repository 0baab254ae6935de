// SPDX-License-Identifier: GPL-2.0

//! A simulated host, with a witness at each id and a count of what its consumers have done.

use super::{
    bounds::{
        Bounds,
        Pacing, //
    },
    consumer::Call,
    witness::{
        Id,
        Witness, //
    }, //
    Cause,
    Fate,
    Side,
    Sight,
};
use crate::explore::{
    Log,
    Promise, //
};
use rdma_proto::{
    ib::*,
    liveness::{
        Answer,
        Probe, //
    },
    pacing::{
        Eagerness,
        Errand,
        Place, //
    },
    time::{
        Instant,
        Millis, //
    },
    wire::*, //
};
use rdma_sim::{
    Address,
    Datagram,
    Effect,
    Surroundings,
    Told, //
};

const EAGERNESS: Eagerness = Eagerness {
    timeout: Millis(6),
    mra_limit: Millis(24),
};

/// There is no clock. A timer can fire at any point of a run, and all else happens at this time.
const NOW: Instant = Instant(0);

/// The surroundings of one action.
pub(super) struct Turn<'a> {
    pub(super) bounds: &'a Bounds,
    pub(super) log: &'a mut Log<Sight>,
    /// What becomes of the next send. It is back at `Sent` once it has been used.
    pub(super) fate: Fate,
    pub(super) sent: Vec<Datagram>,
    /// The consumer's call, if that is the action.
    pub(super) call: Option<Call>,
}

impl Turn<'_> {
    fn cause(&self, input: &Input<'_>) -> Cause {
        match (input, self.call) {
            (Input::Command(_), Some(call)) => Cause::Call(call),
            (Input::Command(Command::Migrate), None) => Cause::Call(Call::Migrate),
            (Input::Command(_), None) => Cause::Stale,
            (Input::Received(it) | Input::Proposed(it, _), _) => Cause::Got(it.message.kind()),
            (Input::Timer, _) => Cause::Timer,
            (Input::Postpone, _) => Cause::Postpone,
            (Input::Slot, _) => Cause::Slot,
            (Input::Lost(..), _) => Cause::Lost,
        }
    }
}

impl Surroundings<Witness> for Turn<'_> {
    fn now(&self, id: &Id, input: &Input<'_>) -> Instant {
        match input {
            Input::Timer | Input::Postpone => id.connection().deadline().unwrap_or(NOW),
            _ => NOW,
        }
    }

    fn send(&mut self, id: Option<&Id>, _: Address, datagram: Datagram) -> bool {
        if let Some(id) = id {
            if self.fate == Fate::Failed {
                self.fate = Fate::Sent;
                return false;
            }
            id.notes.sends(datagram.kind(), self.log);
        }
        self.sent.push(datagram);
        true
    }

    fn time(&mut self, _: &Id, step: &mut Step, _: Instant) {
        if self.bounds.pacing == Pacing::Early {
            step.hasten(|| EAGERNESS);
        }
    }

    fn commit(&mut self, id: &mut Id, step: &Step, input: &Input<'_>) {
        let cause = self.cause(input);
        id.notes.commit(&mut id.machine, step, cause, self.log);
        id.notes.destroyed |= matches!(input, Input::Command(Command::Destroy { .. }));
    }

    fn refused(&mut self, input: &Input<'_>, refusal: Refusal) {
        if refusal == Refusal::NoRoom {
            let cause = self.cause(input);
            self.log.sights.push(Sight::NoRoom(cause));
            self.log.require(Promise::Room, cause.opens_exchange());
        }
    }
}

/// Returns whether a call is worth making. One that lacks room is, since that has to be judged.
pub(super) fn heeds(id: &Id, command: Command<'_>) -> bool {
    matches!(
        id.machine.plan(Input::Command(command), NOW),
        Ok(_) | Err(Refusal::NoRoom)
    )
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(super) struct Host {
    pub(super) side: Side,
    pub(super) sim: rdma_sim::Host<Witness>,
    /// The slots in the peer's window that ids outside the model have, and how many of each.
    crowd: Vec<(Place<CommId>, usize)>,
    /// How many ids it has made, how many requests and LAPs it has sent, and how often restarted.
    pub(super) made: u8,
    pub(super) requests: u8,
    pub(super) laps: u8,
    pub(super) restarts: u8,
}

impl Host {
    pub(super) fn new(side: Side, bounds: &Bounds) -> Self {
        let sim = rdma_sim::Host::new(side as usize, CommId(0x100 * (1 + side as u32)));
        let mut host = Self {
            side,
            sim,
            crowd: Vec::new(),
            made: 0,
            requests: 0,
            laps: 0,
            restarts: 0,
        };
        host.boot(bounds);
        host
    }

    fn boot(&mut self, bounds: &Bounds) {
        if bounds.requests[self.side.other() as usize] > 0 {
            self.sim.listen();
        }
    }

    pub(super) fn restart(&mut self, bounds: &Bounds) {
        self.sim.restart();
        self.crowd.clear();
        self.restarts += 1;
        self.boot(bounds);
    }

    pub(super) fn create(&mut self) {
        self.made += 1;
        self.sim.create(self.side.other() as usize);
    }

    /// Returns what a datagram would do. One id too many is as if there were no memory for it.
    pub(super) fn foresee(&self, bounds: &Bounds, datagram: &Datagram) -> Effect {
        match self.sim.foresee(datagram, NOW) {
            Effect::Admit if self.made >= bounds.ids[self.side as usize] => Effect::Answer(None),
            effect => effect,
        }
    }

    /// Returns whether a datagram is for an id that is gone, and so will always get the same answer.
    pub(super) fn has_outlived(&self, datagram: &Datagram) -> bool {
        let is_gone = |id| self.sim.get(id).is_none();
        let Datagram { packet, mad, .. } = datagram;
        match (Probe::read(packet, mad), Answer::read(packet, mad)) {
            (Some(probe), _) => is_gone(probe.sample().remote),
            (_, Some(answer)) => answer.forgotten().all(|(pair, _)| is_gone(pair.local)),
            _ => matches!(Addressee::of(&packet.message), Addressee::Local(id) if is_gone(id)),
        }
    }

    pub(super) fn receive(&mut self, datagram: &Datagram, turn: &mut Turn<'_>) {
        match self.foresee(turn.bounds, datagram) {
            Effect::Answer(answer) => turn.sent.extend(answer),
            effect => {
                self.made += u8::from(matches!(effect, Effect::Admit));
                self.sim.receive(datagram, NOW, turn);
            }
        }
    }

    /// Makes a consumer's call.
    pub(super) fn call(&mut self, id: CommId, call: Call, turn: &mut Turn<'_>) {
        let before = self.clone();
        let it = before.sim.id(id);
        turn.call = Some(call);
        if before
            .with_command(turn.bounds, it, call, |command| {
                self.sim.call(id, command, turn)
            })
            .is_ok()
        {
            self.requests += u8::from(matches!(call, Call::Connect | Call::Resolve));
            self.laps += u8::from(call == Call::Load);
            let qpn = before.offer(turn.bounds, it, call).qpn;
            self.sim.id_mut(id).notes.called(call, qpn);
        }
    }

    pub(super) fn is_crowded(&self) -> bool {
        !self.crowd.is_empty()
    }

    pub(super) fn has_waiters(&self) -> bool {
        self.sim
            .windows
            .values()
            .any(|it| it.window().waiting() > 0)
    }

    /// Has other ids take every slot that is left in the peer's window.
    pub(super) fn crowd(&mut self) {
        let window = self
            .sim
            .windows
            .entry(self.side.other() as usize)
            .or_default();
        for errand in [Errand::Service(ServiceId::default()), Errand::Farewell] {
            let mut enter = || {
                window
                    .enter(errand, CommId::default)
                    .expect("there is memory")
            };
            let (mut count, mut last) = (0, enter());
            while last.ticket.is_none() {
                (count, last) = (count + 1, enter());
            }
            window.leave(last);
            self.crowd.push((
                Place {
                    ticket: None,
                    ..last
                },
                count,
            ));
        }
    }

    /// Has those ids get their answers.
    pub(super) fn disperse(&mut self, turn: &mut Turn<'_>) {
        for (place, count) in std::mem::take(&mut self.crowd) {
            (0..count).for_each(|_| self.sim.leave(self.side.other() as usize, place, turn));
        }
    }

    pub(super) fn enter_handler(&mut self, id: CommId, log: &mut Log<Sight>) {
        let Some(told) = self.sim.enter_handler(id) else {
            return;
        };
        let witness = &mut self.sim.id_mut(id).notes;
        witness.enters(log);
        match told {
            Told::Event(event) => witness.is_told(&event, log),
            Told::Request(new) => self.sim.id_mut(new).notes.enters(log),
        }
    }

    pub(super) fn leave_handler(&mut self, id: CommId) {
        self.sim.leave_handler(id);
        self.sim.id_mut(id).notes.in_handler = false;
    }

    fn find(&self, wanted: impl Fn(&Id) -> bool) -> Option<CommId> {
        self.sim.ids().find(|it| wanted(it)).map(Id::local_id)
    }

    /// Delivers all events, to handlers that return at once.
    pub(super) fn deliver_all(&mut self, log: &mut Log<Sight>) {
        while let Some(id) = self.find(|it| self.sim.has_work(it.local_id())) {
            self.enter_handler(id, log);
            while let Some(id) = self.find(|it| it.notes.in_handler) {
                self.leave_handler(id);
            }
        }
    }
}
