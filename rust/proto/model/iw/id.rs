// SPDX-License-Identifier: GPL-2.0

//! A real machine and the tasks that use it, as in `calls.rs`, `dispatch.rs` and `id.rs` of `iw_cm`.
//!
//! A task is cut into parts wherever the driver drops the id's lock.

use super::{
    provider::Provider,
    Cause,
    Sight, //
};
use crate::explore::{
    Log,
    Promise, //
};
use rdma_proto::{
    ib::Task,
    iw::*, //
};

/// The task that runs the handler. The others are the consumer's own.
pub(super) const DISPATCHER: usize = 0;

pub(super) const BACKLOG: u8 = 2;

/// What a task does next.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Next {
    /// Nothing, or for the dispatcher, wait for work.
    Rest,
    /// It has the gate, and looks for an event.
    Fetch,
    /// It is in the handler, which may make calls.
    Handle,
    Leave,
    CallProvider(Call),
    /// The provider is busy with the call.
    Return(Call),
    Finish(Call, bool),
    /// Wait for the machine to settle, and then disconnect, abruptly or not.
    Disconnect(bool),
    EndConnection(Ending),
    TearDown,
    EndAll(Ending),
    /// With whether this is the task that has torn the id down.
    AwaitHandler(bool),
}

/// What the consumer has been told and is owed.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(super) struct Witness {
    pub(super) owed: Vec<Upcall>,
    pub(super) opened: bool,
    pub(super) closed: bool,
    /// The consumer has given up on an accept, so it need not hear that it succeeded after all.
    pub(super) gave_up: bool,
    /// A destroy has begun, or has returned.
    pub(super) destroying: bool,
    pub(super) destroyed: bool,
    /// One of the consumer's own tasks has called it, so the others must keep off.
    pub(super) disowned: bool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Id {
    pub(super) machine: Machine<Upcall>,
    pub(super) tasks: Vec<Next>,
    /// Whether the dispatcher's work is queued.
    pub(super) queued: bool,
    pub(super) owned: bool,
    pub(super) holds_qp: bool,
    /// How many requests wait in it.
    pub(super) backlog: Option<u8>,
    pub(super) provider: Provider,
    /// The requests to a listener that the provider keeps, and that no new id stands for.
    pub(super) unanswered: u8,
    pub(super) witness: Witness,
}

pub(super) fn task(index: usize) -> Task {
    Task(index as i32)
}

impl Id {
    fn has_work(&self) -> bool {
        self.machine.has_event() || self.backlog.is_some_and(|waiting| waiting > 0)
    }

    fn settle(&mut self) {
        self.queued |= self.has_work() && self.machine.gate_is_free();
    }

    fn refuse_backlog(&mut self) {
        self.unanswered -= self.backlog.take().unwrap_or(0);
    }

    /// Uses the machine, and notes its move.
    fn moving<T>(
        &mut self,
        cause: Cause,
        log: &mut Log<Sight>,
        change: impl FnOnce(&mut Machine<Upcall>) -> T,
    ) -> T {
        let from = self.machine.state();
        let result = change(&mut self.machine);
        log.sights.push((from, cause, self.machine.state()));
        result
    }

    /// `Id::upcall`. Returns the event that was kept for the consumer, if any.
    pub(super) fn upcall(
        &mut self,
        upcall: Upcall,
        log: &mut Log<Sight>,
    ) -> (Intake, Option<Upcall>) {
        let mut kept = None;
        let intake = self.moving(Cause::Upcall(upcall), log, |it| {
            it.upcall(upcall, |kind| *kept.insert(kind))
        });
        if let (Intake::Backlog, Some(waiting @ ..BACKLOG)) = (intake, &mut self.backlog) {
            *waiting += 1;
            self.unanswered += 1;
        }
        self.witness.owed.extend(kept);
        self.settle();
        (intake, kept)
    }

    pub(super) fn begin(&mut self, call: Call, log: &mut Log<Sight>) -> Option<Next> {
        self.owned.then_some(())?;
        let begun = self.moving(Cause::Call(call), log, |it| it.begin(call));
        begun.ok()?;
        log.require(Promise::NothingAfterDestroy, !self.witness.destroying);
        match call {
            Call::Listen => self.backlog = Some(0),
            Call::Connect | Call::Accept => self.holds_qp = true,
            Call::Reject => (),
        }
        Some(Next::CallProvider(call))
    }

    pub(super) fn destroy(&mut self) -> Next {
        self.witness.destroying = true;
        self.witness.owed.clear();
        match self.machine.abandon() {
            true => Next::TearDown,
            false => Next::AwaitHandler(false),
        }
    }

    /// Takes a task one part further. Returns what it does next, or `None` if it has to wait.
    pub(super) fn proceed(&mut self, index: usize, log: &mut Log<Sight>) -> Option<Next> {
        let in_handler = index == DISPATCHER;
        let caller = if in_handler { Next::Handle } else { Next::Rest };
        // A limited wait can end at any time.
        let settled = self.machine.patience() != Patience::Unlimited;
        Some(match self.tasks[index] {
            Next::Rest => {
                (in_handler && std::mem::take(&mut self.queued)).then_some(())?;
                match self.has_work() && self.machine.enter(task(index)) {
                    true => Next::Fetch,
                    false => Next::Rest,
                }
            }
            Next::Fetch => self.fetch(log),
            Next::Handle => Next::Leave,
            Next::Leave => {
                self.machine.leave();
                self.settle();
                Next::Rest
            }
            Next::CallProvider(call) => {
                log.require(Promise::ProviderInStep, self.provider.take(call));
                Next::Return(call)
            }
            Next::Return(call) => Next::Finish(call, true),
            Next::Finish(_, succeeded) => {
                self.moving(Cause::CallFailed, log, |it| it.finish(succeeded));
                if !succeeded {
                    self.holds_qp = false;
                    self.witness.owed.clear();
                }
                self.settle();
                if !succeeded {
                    self.refuse_backlog();
                }
                caller
            }
            Next::Disconnect(_) | Next::TearDown if !settled => return None,
            Next::Disconnect(abrupt) => {
                self.witness.gave_up |= self.machine.state() == State::Accepting;
                match self.moving(Cause::Disconnect, log, |it| it.disconnect(abrupt)) {
                    Ok(Ending::Nothing) | Err(WrongState) => caller,
                    Ok(ending) => Next::EndConnection(self.through_qp(ending)),
                }
            }
            Next::EndConnection(ending) => {
                log.require(Promise::ProviderInStep, self.provider.end(ending));
                caller
            }
            Next::TearDown => {
                let ending = self.moving(Cause::Destroy, log, Machine::tear_down);
                let ending = self.through_qp(ending);
                (self.holds_qp, self.owned) = (false, false);
                Next::EndAll(ending)
            }
            Next::EndAll(ending) => {
                log.require(Promise::ProviderInStep, self.provider.end(ending));
                Next::AwaitHandler(true)
            }
            Next::AwaitHandler(first) => {
                let running = self.machine.running();
                running.is_none_or(|it| it == task(index)).then_some(())?;
                if first {
                    self.refuse_backlog();
                }
                if in_handler {
                    return Some(Next::Leave);
                }
                let is_quiet = self.tasks[DISPATCHER] == Next::Rest;
                log.require(Promise::NothingAfterDestroy, is_quiet);
                self.witness.destroyed = true;
                Next::Rest
            }
        })
    }

    /// `Id::end` can close a connection only while it has the QP.
    fn through_qp(&self, ending: Ending) -> Ending {
        match ending {
            Ending::Drain | Ending::Abort if !self.holds_qp => Ending::Nothing,
            _ => ending,
        }
    }

    /// `Id::deliver_own_event`, or else `Id::announce_request`.
    fn fetch(&mut self, log: &mut Log<Sight>) -> Next {
        log.require(Promise::NothingAfterDestroy, !self.witness.destroyed);
        let Some(event) = self.machine.next_event() else {
            if let (true, Some(waiting @ 1..)) = (self.owned, &mut self.backlog) {
                *waiting -= 1;
                self.unanswered -= 1;
            }
            return Next::Leave;
        };
        self.holds_qp &= self.machine.state() != State::Closed;

        let witness = &mut self.witness;
        log.require(Promise::NothingAfterDestroy, !witness.destroying);
        if event == Upcall::Close {
            let is_next = witness.owed.first() == Some(&event);
            log.require(Promise::EstablishedFirst, is_next && !witness.closed);
            witness.closed = true;
        } else {
            log.require(Promise::EstablishedOnce, !witness.opened && !witness.closed);
            witness.opened = true;
        }
        witness.owed.retain(|&owed| owed != event);
        Next::Handle
    }

    /// Checks that what the consumer is owed is in the machine, and that someone will deliver it.
    pub(super) fn check_events(&self, log: &mut Log<Sight>) {
        let mut machine = self.machine.clone();
        let kept: Vec<_> = std::iter::from_fn(|| machine.next_event()).collect();
        let owed = &self.witness.owed;
        log.require(Promise::Room, kept.len() >= owed.len());
        log.require(Promise::Reported, kept.len() <= owed.len());

        let is_calling = |it: &Next| {
            matches!(
                it,
                Next::CallProvider(_) | Next::Return(_) | Next::Finish(..)
            )
        };
        let will_look = self.queued
            || self.tasks[DISPATCHER] != Next::Rest
            || self.tasks.iter().any(is_calling);
        let waits = self.has_work() && !self.witness.destroying;
        log.require(Promise::Reported, !waits || will_look);
    }
}
