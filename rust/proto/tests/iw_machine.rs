// SPDX-License-Identifier: GPL-2.0

//! An iWARP id under every order of calls, events, handler runs and destruction.

use rdma_proto::{
    ib::Task,
    iw::*, //
};

const CALLS: [Call; 4] = [Call::Listen, Call::Connect, Call::Accept, Call::Reject];
const UPCALLS: [Upcall; 6] = [
    Upcall::Request,
    Upcall::Granted,
    Upcall::Failed,
    Upcall::Established,
    Upcall::Disconnect,
    Upcall::Close,
];

/// The machine, and what a bystander has seen of it.
#[derive(Clone, Debug, PartialEq)]
struct World {
    machine: Machine<Upcall>,
    calling: bool,
    abandoned: bool,
    torn_down: bool,
    /// Events that the machine has kept, and has yet to deliver.
    owed: Vec<Upcall>,
    delivered: Vec<Upcall>,
    /// How many answers the provider still awaits to its request.
    answers_due: i32,
}

impl World {
    fn new(machine: Machine<Upcall>) -> Self {
        Self {
            answers_due: (machine.state() == State::Requested).into(),
            machine,
            calling: false,
            abandoned: false,
            torn_down: false,
            owed: Vec::new(),
            delivered: Vec::new(),
        }
    }

    fn begin(&mut self, call: Call) {
        let before = self.machine.clone();
        if self.machine.begin(call).is_err() {
            return assert_eq!(self.machine, before);
        }
        assert!(!self.calling && !self.abandoned, "{call:?} in {before:?}");
        self.calling = true;
        self.answers_due -= i32::from(matches!(call, Call::Accept | Call::Reject));
    }

    fn finish(&mut self, succeeded: bool) {
        if std::mem::take(&mut self.calling) {
            self.machine.finish(succeeded);
            self.owed.retain(|_| succeeded);
        }
    }

    fn upcall(&mut self, upcall: Upcall) {
        let before = self.machine.clone();
        let intake = self.machine.upcall(upcall, |kind| {
            self.owed.push(kind);
            kind
        });
        if intake != Intake::Taken {
            assert_eq!(self.machine, before);
        }
        if upcall == Upcall::Close && before.state() != State::Listening && !self.calling {
            assert_eq!(self.machine.patience(), Patience::None, "{before:?}");
        }
    }

    fn deliver(&mut self) {
        if self.machine.has_event() && self.machine.enter(Task(1)) {
            assert!(!self.abandoned && !self.calling);
            let event = self.machine.next_event();
            assert_eq!(event, Some(self.owed.remove(0)));
            self.delivered.extend(event);
        }
    }

    fn disconnect(&mut self) {
        if self.machine.patience() != Patience::Unlimited {
            let _ = self.machine.disconnect(false);
        }
    }

    fn abandon(&mut self) {
        assert_eq!(self.machine.abandon(), !self.abandoned);
        self.abandoned = true;
        self.owed.clear();
    }

    fn tear_down(&mut self) {
        if self.abandoned && self.machine.patience() != Patience::Unlimited {
            self.answers_due -= i32::from(self.machine.tear_down() == Ending::Reject);
            self.torn_down = true;
        }
    }

    fn successors(&self) -> Vec<Self> {
        let mut all = Vec::new();
        let mut after = |step: &dyn Fn(&mut Self)| {
            let mut next = self.clone();
            step(&mut next);
            all.push(next);
        };
        for call in CALLS {
            after(&|world| world.begin(call));
        }
        for upcall in UPCALLS {
            after(&|world| world.upcall(upcall));
        }
        after(&|world| world.finish(true));
        after(&|world| world.finish(false));
        after(&|world| world.machine.leave());
        after(&Self::deliver);
        after(&Self::disconnect);
        after(&Self::abandon);
        after(&Self::tear_down);
        all
    }
}

fn all_worlds() -> Vec<World> {
    let mut worlds = Vec::from([Machine::idle(), Machine::requested(Task(1))].map(World::new));
    let mut explored = 0;
    while let Some(world) = worlds.get(explored) {
        for next in world.successors() {
            if !worlds.contains(&next) {
                worlds.push(next);
            }
        }
        explored += 1;
        assert!(explored < 5000, "events pile up");
    }
    worlds
}

#[test]
fn no_event_is_lost() {
    for world in all_worlds() {
        let mut machine = world.machine.clone();
        let kept: Vec<_> = std::iter::from_fn(|| machine.next_event()).collect();
        assert_eq!(kept, world.owed, "{world:?}");
    }
}

#[test]
fn a_consumer_hears_one_of_few_stories() {
    use Upcall::*;

    let stories: [&[Upcall]; 7] = [
        &[],
        &[Failed],
        &[Granted],
        &[Granted, Close],
        &[Established],
        &[Established, Close],
        &[Close],
    ];
    let worlds = all_worlds();
    for world in &worlds {
        assert!(stories.contains(&&world.delivered[..]), "{world:?}");
    }
    for story in stories {
        assert!(worlds.iter().any(|world| world.delivered == story));
    }
}

#[test]
fn a_request_is_answered_exactly_once() {
    for world in all_worlds() {
        assert!(world.answers_due >= 0, "{world:?}");
        assert!(!world.torn_down || world.answers_due == 0, "{world:?}");
    }
}
