// SPDX-License-Identifier: GPL-2.0

//! One real iWARP [`Machine`] between a provider and several tasks. The wire is the provider's.

mod id;
mod provider;

use crate::{
    every,
    explore::{
        Goal,
        Log,
        Promise,
        System, //
    },
};
use id::{
    Id,
    Next,
    BACKLOG,
    DISPATCHER, //
};
use provider::Provider;
use rdma_proto::iw::*;

/// Tasks are given by their index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    Call(usize, Call),
    /// Abruptly or not.
    Disconnect(usize, bool),
    /// The handler does so by its return value.
    Destroy(usize),
    Proceed(usize),
    /// The task's call fails, before it reaches the provider or in it.
    Fail(usize),
    Raise(Upcall),
    /// The provider raises an event that does not fit its own state.
    Blurt(Upcall),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cause {
    Call(Call),
    CallFailed,
    Upcall(Upcall),
    Disconnect,
    Destroy,
}

pub(crate) type Sight = (State, Cause, State);

/// There is no bound on the number of calls, failures or events.
#[derive(Clone)]
pub(crate) struct Bounds {
    name: &'static str,
    /// Whether the id stands for a peer's request, or is the consumer's own.
    requested: bool,
    /// The consumer's tasks, besides the handler's.
    tasks: usize,
    /// The provider raises any event at any time, and so has only itself to blame for a leak.
    unruly: bool,
    goals: &'static [Goal<Self>],
}

const WHOLE_LIFE: Goal<Bounds> = ("both events are told", |_, it| {
    it.state.witness.opened && it.state.witness.closed
});

const BOTH_WAIT: Goal<Bounds> = ("both events wait", |_, it| it.state.witness.owed.len() == 2);

const FAILS_LATE: Goal<Bounds> = ("a call fails after an event", |_, it| {
    let fails = |next: &Next| matches!(next, Next::Finish(_, false));
    it.state.machine.has_event() && it.state.tasks.iter().any(fails)
});

const DESTROYS_CROSS: Goal<Bounds> = ("the handler and a task both destroy", |_, it| {
    it.state.tasks.contains(&Next::AwaitHandler(false))
});

const BACKLOG_LEFT: Goal<Bounds> = ("a listener is destroyed with a full backlog", |_, it| {
    it.state.backlog == Some(BACKLOG) && !it.state.owned
});

const CROSSES_RESET: Goal<Bounds> = ("establishment crosses a reset", |_, it| {
    it.state.witness.gave_up && matches!(it.state.provider, Provider::Closing { .. })
});

/// Returns the searches, at the size for every change or at `full` size.
pub(crate) fn all(full: bool) -> Vec<Bounds> {
    let active = Bounds {
        name: "active",
        requested: false,
        tasks: if full { 3 } else { 2 },
        unruly: false,
        goals: &[
            WHOLE_LIFE,
            BOTH_WAIT,
            FAILS_LATE,
            DESTROYS_CROSS,
            BACKLOG_LEFT,
        ],
    };
    let passive = Bounds {
        name: "passive",
        requested: true,
        goals: &[
            WHOLE_LIFE,
            BOTH_WAIT,
            FAILS_LATE,
            DESTROYS_CROSS,
            CROSSES_RESET,
        ],
        ..active
    };
    let unruly = |name, bounds: &Bounds| Bounds {
        name,
        unruly: true,
        goals: &[WHOLE_LIFE, BOTH_WAIT, FAILS_LATE, DESTROYS_CROSS],
        ..*bounds
    };
    let others = [
        unruly("active_unruly", &active),
        unruly("passive_unruly", &passive),
    ];
    [active, passive].into_iter().chain(others).collect()
}

impl Bounds {
    /// Has the provider raise an event that it may, and checks what is kept for the consumer.
    fn raise(id: &mut Id, upcall: Upcall, log: &mut Log<Sight>) -> Option<()> {
        let promised = match (upcall, id.provider) {
            _ if id.witness.destroying => None,
            (Upcall::Request | Upcall::Disconnect, _) => None,
            (Upcall::Established, _) if id.witness.gave_up => None,
            (Upcall::Close, Provider::Connecting) => Some(Upcall::Failed),
            _ => Some(upcall),
        };
        id.provider = id.provider.after(upcall)?;
        let (intake, kept) = id.upcall(upcall, log);
        log.require(Promise::ProviderInStep, intake != Intake::Unexpected);
        log.require(Promise::Reported, kept == promised);
        Some(())
    }

    fn fail(id: &mut Id, next: Next) -> Option<Next> {
        // Only a listen or a connect does anything that can fail before it gets to the provider.
        let (Next::CallProvider(call @ (Call::Listen | Call::Connect)) | Next::Return(call)) = next
        else {
            return None;
        };
        id.provider = Provider::Free;
        Some(Next::Finish(call, false))
    }

    fn perform(id: &mut Id, action: Action, log: &mut Log<Sight>) -> Option<()> {
        let (index, next) = match action {
            Action::Call(index, call) => (index, id.begin(call, log)?),
            Action::Disconnect(index, abrupt) => (index, Next::Disconnect(abrupt)),
            Action::Destroy(index) => {
                id.witness.disowned |= index != DISPATCHER;
                (index, id.destroy())
            }
            Action::Proceed(index) => (index, id.proceed(index, log)?),
            Action::Fail(index) => (index, Self::fail(id, id.tasks[index])?),
            Action::Raise(upcall) => return Self::raise(id, upcall, log),
            Action::Blurt(upcall) => {
                id.upcall(upcall, log);
                return Some(());
            }
        };
        id.tasks[index] = next;
        Some(())
    }
}

impl System for Bounds {
    type State = Id;
    type Action = Action;
    type Sight = Sight;

    fn name(&self) -> &'static str {
        self.name
    }

    fn describe(&self) -> String {
        let provider = if self.unruly { "any" } else { "proper" };
        let tasks = self.tasks;
        format!("the handler and {tasks} tasks, backlog {BACKLOG}, {provider} events")
    }

    fn goals(&self) -> &[Goal<Self>] {
        self.goals
    }

    fn start(&self) -> Id {
        let mut id = Id {
            machine: Machine::idle(),
            tasks: vec![Next::Rest; 1 + self.tasks],
            queued: false,
            owned: true,
            holds_qp: false,
            backlog: None,
            provider: Provider::Free,
            unanswered: 0,
            witness: Default::default(),
        };
        if self.requested {
            id.machine = Machine::requested(id::task(DISPATCHER));
            (id.tasks[DISPATCHER], id.provider) = (Next::Handle, Provider::Asking);
        }
        id
    }

    fn actions(&self, id: &Id, actions: &mut Vec<Action>) {
        for (index, &next) in id.tasks.iter().enumerate() {
            actions.extend([Action::Proceed(index), Action::Fail(index)]);
            let (is_free, is_alone) = match index {
                DISPATCHER => (next == Next::Handle, true),
                _ => (
                    next == Next::Rest && !id.witness.disowned,
                    id.tasks[1..].iter().all(|&it| it == Next::Rest),
                ),
            };
            if is_free && id.owned {
                let calls = every!(Call: Listen Connect Accept Reject);
                actions.extend(calls.map(|call| Action::Call(index, call)));
                actions.extend([false, true].map(|abrupt| Action::Disconnect(index, abrupt)));
            }
            if is_free && is_alone {
                actions.push(Action::Destroy(index));
            }
        }
        let upcalls = every!(Upcall: Request Granted Failed Established Disconnect Close);
        actions.extend(upcalls.map(if self.unruly {
            Action::Blurt
        } else {
            Action::Raise
        }));
    }

    fn step(&self, id: &Id, &action: &Action, log: &mut Log<Sight>) -> Option<Id> {
        let mut id = id.clone();
        Self::perform(&mut id, action, log)?;
        if self.unruly {
            // Its state is not followed, so that there is none to be in step with.
            id.provider = Provider::Free;
            log.broken.take_if(|it| *it == Promise::ProviderInStep);
        }
        id.check_events(log);
        Some(id)
    }

    /// Tasks run, the consumer destroys the id, and the provider's timers fire. The peer is silent.
    fn winds_down(&self, id: &Id, action: &Action) -> bool {
        match *action {
            Action::Proceed(_) | Action::Blurt(Upcall::Failed) => true,
            Action::Destroy(index) => index != DISPATCHER,
            Action::Raise(upcall) => id.provider.is_bound_to(upcall),
            _ => false,
        }
    }

    fn is_released(&self, id: &Id) -> bool {
        let holds = id.owned || id.holds_qp || id.backlog.is_some() || id.queued;
        let provider_holds = id.provider != Provider::Free || id.unanswered > 0;
        !holds && !provider_holds && id.tasks.iter().all(|&it| it == Next::Rest)
    }

    fn summary(id: &Id) -> String {
        let (state, owed) = (id.machine.state(), &id.witness.owed);
        format!(
            "{state:?}, owed {owed:?}, tasks {:?} | {:?}",
            id.tasks, id.provider
        )
    }
}
