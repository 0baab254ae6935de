// SPDX-License-Identifier: GPL-2.0

//! Two hosts with real [`Machine`]s, and everything that can happen to them next.

pub(crate) mod bounds;
mod channel;
mod consumer;
pub(crate) mod coverage;
mod host;

mod witness;

use crate::explore::{
    Goal,
    Log,
    System, //
};
use bounds::{
    Bounds,
    Cue,
    Pacing, //
};
use channel::Channel;
use consumer::Call;
use host::{
    Host,
    Turn, //
};
use rdma_proto::{
    ib::*,
    wire::{
        CommId,
        Kind, //
    },
};
use rdma_sim::{
    Datagram,
    Effect, //
};
use std::sync::Arc;
use witness::{
    has_settled_paths,
    Id, //
};

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Side {
    Client,
    Server,
}

const SIDES: [Side; 2] = [Side::Client, Side::Server];

impl Side {
    fn other(self) -> Self {
        SIDES[1 - self as usize]
    }
}

/// What becomes of the datagram that an action sends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Sent,
    Failed,
    /// The peer's window is full.
    Held,
}

/// Something that happens on a host.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Deed {
    Create,
    Restart,
    /// The requests that fill the peer's window get their answers.
    Disperse,
    Call(CommId, Call),
    Receive(Datagram),
    /// A request comes again, and the history no longer has it.
    ReceiveForgotten(Datagram),
    Timer(CommId),
    Postpone(CommId),
    Slot(CommId),
    /// The peer is asked whether it still has the id's connection.
    Probe(CommId),
    EnterHandler(CommId),
    LeaveHandler(CommId),
    /// The QPs of this id and of the server's id migrate.
    Failover(CommId, CommId),
}

/// What made a machine take a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cause {
    Call(Call),
    Got(Kind),
    Timer,
    Postpone,
    Slot,
    /// The peer has used the connection's QP for another.
    Stale,
    /// The peer says that it has forgotten the connection.
    Lost,
}

impl Cause {
    fn opens_exchange(self) -> bool {
        matches!(
            self,
            Self::Call(Call::Connect | Call::Resolve | Call::Load) | Self::Got(Kind::Lap)
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sight {
    Move(State, Cause, State),
    Lap(LapState, Cause, LapState),
    NoRoom(Cause),
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct World {
    hosts: [Arc<Host>; 2],
    /// What each host can receive.
    channels: [Channel; 2],
    failovers: u8,
}

impl World {
    fn host(&self, side: Side) -> &Host {
        &self.hosts[side as usize]
    }

    fn host_mut(&mut self, side: Side) -> &mut Host {
        Arc::make_mut(&mut self.hosts[side as usize])
    }

    fn ids(&self, side: Side) -> impl Iterator<Item = &Id> {
        self.host(side).sim.ids()
    }

    /// Posts what `side` has sent, and then every answer that either host would give unchanged.
    ///
    /// No run is lost by not waiting with those, since an answer need never arrive. It saves the
    /// states that differ only in which of them have been given.
    fn spread(&mut self, bounds: &Bounds, side: Side, sent: Vec<Datagram>) {
        let answer = |host: &Host, datagram: &Datagram| match host.foresee(bounds, datagram) {
            Effect::Answer(answer) => answer.map(|answer| (host.side.other(), answer)),
            _ => None,
        };
        let inbound = self.channels[side as usize].iter();
        let answers = inbound.filter_map(|datagram| answer(self.host(side), datagram));
        let sent = sent.into_iter().map(|datagram| (side.other(), datagram));
        let mut posts: Vec<_> = sent.chain(answers).collect();
        while let Some((to, datagram)) = posts.pop() {
            if self.channels[to as usize].add(&datagram) {
                posts.extend(answer(self.host(to), &datagram));
            }
        }
        for (channel, host) in self.channels.iter_mut().zip(&self.hosts) {
            channel.discard(|datagram| host.has_outlived(datagram));
        }
    }

    fn perform(&mut self, side: Side, deed: &Deed, turn: &mut Turn<'_>) {
        let host = self.host_mut(side);
        match *deed {
            Deed::Create => host.create(),
            Deed::Restart => host.restart(turn.bounds),
            Deed::Disperse => host.disperse(turn),
            Deed::Call(number, call) => host.call(number, call, turn),
            Deed::Receive(ref datagram) => host.receive(datagram, turn),
            Deed::ReceiveForgotten(ref datagram) => {
                host.sim.history.remove(&datagram.fingerprint);
                host.receive(datagram, turn);
            }
            Deed::Timer(number) => _ = host.sim.feed(number, Input::Timer, turn),
            Deed::Postpone(number) => _ = host.sim.feed(number, Input::Postpone, turn),
            Deed::Slot(number) => _ = host.sim.feed(number, Input::Slot, turn),
            Deed::Probe(number) => turn.sent.extend(host.sim.probe(number)),
            Deed::EnterHandler(number) => host.enter_handler(number, turn.log),
            Deed::LeaveHandler(number) => host.leave_handler(number),
            Deed::Failover(client, server) => {
                host.sim.id_mut(client).notes.owes_migration = true;
                let server = self.host_mut(Side::Server).sim.id_mut(server);
                server.notes.owes_migration = true;
                self.failovers += 1;
                // What was on its way along the failed path is lost with it.
                for channel in &mut self.channels {
                    channel.discard(|datagram| datagram.kind() == Kind::Lap);
                }
            }
        }
    }
}

impl Bounds {
    fn allows(&self, host: &Host, id: &Id, call: Call) -> bool {
        let side = host.side as usize;
        match call {
            _ if host.sim.unannounced.contains(&id.local_id()) || id.notes.destroyed => false,
            Call::Destroy if id.state() == State::Listen => self.stops_listening,
            Call::Destroy if id.state() == State::Idle => true,
            _ if !self.calls().any(|it| it == call) => false,
            _ if id.state() == State::Listen => false,
            Call::Connect | Call::Resolve => host.requests < self.requests[side],
            Call::Load => host.laps < self.laps[side] && !id.notes.owes_migration,
            Call::Migrate => id.notes.owes_migration,
            _ => true,
        }
    }

    fn deeds_of_id(&self, host: &Host, id: &Id, deeds: &mut Vec<Deed>) {
        let number = id.local_id();
        let calls = self.calls().filter(|&call| call != Call::Destroy);
        for call in calls.chain([Call::Destroy]) {
            let heeds = |command: Command<'_>| host::heeds(id, command);
            if self.allows(host, id, call)
                && (call == Call::Migrate || host.with_command(self, id, call, heeds))
            {
                deeds.push(Deed::Call(number, call));
            }
        }
        let connection = id.connection();
        if let Some(deadline) = connection.deadline() {
            deeds.push(Deed::Timer(number));
            deeds.extend((connection.early_resend(deadline)).map(|_| Deed::Postpone(number)));
        }
        deeds.extend(host.sim.has_its_turn(number).then_some(Deed::Slot(number)));
        deeds.extend(
            host.sim
                .has_work(number)
                .then_some(Deed::EnterHandler(number)),
        );
        deeds.extend(
            (self.probes && host.sim.probe(number).is_some()).then_some(Deed::Probe(number)),
        );
        deeds.extend(id.notes.in_handler.then_some(Deed::LeaveHandler(number)));
    }

    fn deeds(&self, world: &World, side: Side) -> Vec<Deed> {
        let (host, mut deeds) = (world.host(side), Vec::new());
        let has_ids_left = host.made < self.ids[side as usize];
        if has_ids_left && host.requests < self.requests[side as usize] {
            deeds.push(Deed::Create);
        }
        deeds.extend((host.restarts < self.restarts[side as usize]).then_some(Deed::Restart));
        deeds.extend(host.is_crowded().then_some(Deed::Disperse));
        for id in host.sim.ids() {
            self.deeds_of_id(host, id, &mut deeds);
        }
        for datagram in world.channels[side as usize].iter() {
            if !matches!(host.foresee(self, datagram), Effect::Answer(_)) {
                deeds.push(Deed::Receive(datagram.clone()));
            }
            if self.forgets && host.sim.history.contains_key(&datagram.fingerprint) {
                deeds.push(Deed::ReceiveForgotten(datagram.clone()));
            }
        }
        if side == Side::Client && world.failovers < self.failovers {
            let armed = |side| {
                let found = world.ids(side).find(|id| {
                    let calm = has_settled_paths(id) && !id.notes.owes_migration;
                    calm && id.state() == State::Established && id.routes.alternate.is_some()
                });
                found.map(Id::local_id)
            };
            let pair = armed(Side::Client).zip(armed(Side::Server));
            deeds.extend(pair.map(|(client, server)| Deed::Failover(client, server)));
        }
        deeds
    }

    fn follow(&self, world: &World, side: Side, cue: Cue) -> Option<World> {
        let deed = self
            .deeds(world, side)
            .into_iter()
            .find(|it| cue.fits(it))?;
        self.step(world, &(side, deed, Fate::Sent), &mut Log::new())
    }
}

impl System for Bounds {
    type State = World;
    type Action = (Side, Deed, Fate);
    type Sight = Sight;

    fn name(&self) -> &'static str {
        self.name
    }

    fn describe(&self) -> String {
        self.to_string()
    }

    fn goals(&self) -> &[Goal<Self>] {
        self.goals
    }

    fn start(&self) -> World {
        let mut world = World {
            hosts: SIDES.map(|side| Arc::new(Host::new(side, self))),
            channels: Default::default(),
            failovers: 0,
        };
        world.host_mut(Side::Client).create();
        let cues = self.prelude.iter().copied().flatten();
        cues.fold(world, |world, &(side, cue)| {
            (self.follow(&world, side, cue)).unwrap_or_else(|| panic!("{side:?} cannot {cue:?}"))
        })
    }

    fn actions(&self, world: &World, actions: &mut Vec<Self::Action>) {
        for side in SIDES {
            for deed in self.deeds(world, side) {
                let may_send = matches!(
                    deed,
                    Deed::Call(..) | Deed::Receive(_) | Deed::Timer(_) | Deed::Slot(_)
                );
                if may_send && self.sends_fail {
                    actions.push((side, deed.clone(), Fate::Failed));
                }
                if may_send && self.pacing == Pacing::Window && !world.host(side).is_crowded() {
                    actions.push((side, deed.clone(), Fate::Held));
                }
                actions.push((side, deed, Fate::Sent));
            }
        }
    }

    fn step(&self, world: &World, action: &Self::Action, log: &mut Log<Sight>) -> Option<World> {
        let &(side, ref deed, fate) = action;
        let mut world = world.clone();
        let mut turn = Turn {
            bounds: self,
            log,
            fate,
            sent: Vec::new(),
            call: None,
        };
        if fate == Fate::Held {
            world.host_mut(side).crowd();
        }
        world.perform(side, deed, &mut turn);
        let host = world.host_mut(side);
        if turn.fate == Fate::Failed || fate == Fate::Held && !host.has_waiters() {
            return None;
        }
        // A crowd that holds nobody up would only double the states.
        if !host.has_waiters() {
            host.disperse(&mut turn);
        }
        if !self.slow[side as usize] {
            host.deliver_all(turn.log);
        }
        host.sim.free();
        world.spread(self, side, turn.sent);
        for side in SIDES {
            for active in world.ids(side) {
                (world.ids(side.other())).for_each(|it| witness::compare(active, it, log));
                (world.ids(side.other())).for_each(|it| witness::check_alarm(active, it, log));
                world
                    .ids(side)
                    .for_each(|it| witness::compare_neighbours(active, it, log));
            }
        }
        Some(world)
    }

    /// No datagram need arrive, and no consumer need give up: each answers what it is asked,
    /// disconnects when nothing is under way, and destroys its id once it has heard that it is idle.
    fn winds_down(&self, world: &World, &(side, ref deed, fate): &Self::Action) -> bool {
        let host = &world.host(side).sim;
        let id = |it| host.id(it);
        match *deed {
            _ if fate != Fate::Sent => false,
            Deed::Disperse
            | Deed::Timer(_)
            | Deed::Slot(_)
            | Deed::EnterHandler(_)
            | Deed::LeaveHandler(_) => true,
            Deed::Call(number, Call::Destroy) => {
                id(number).state() == State::Idle && witness::queued(&id(number).machine) == 0
            }
            Deed::Call(number, Call::Disconnect) => {
                !id(number).connection().lap_state().is_under_way()
            }
            Deed::Call(_, call) => bounds::ANSWERS.contains(&call),
            _ => false,
        }
    }

    fn is_released(&self, world: &World) -> bool {
        let only_listens = |id: &Id| id.state() == State::Listen && !id.notes.in_handler;
        SIDES.iter().all(|&side| world.ids(side).all(only_listens))
    }

    fn summary(world: &World) -> String {
        let id = |id: &Id| {
            let (state, laps) = (id.state(), id.connection().lap_state());
            let lids = (
                id.routes.primary.slid,
                id.routes.alternate.map(|it| it.slid),
            );
            let events = witness::queued(&id.machine);
            format!("{state:?} (LAP {laps:?}, LIDs {lids:?}, {events} events)")
        };
        let host = |side| world.ids(side).map(id).collect::<Vec<_>>().join(", ");
        SIDES.map(host).join(" | ")
    }
}
