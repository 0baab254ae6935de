// SPDX-License-Identifier: GPL-2.0

//! The promises, as seen from outside the machines.

use super::{
    consumer::Call,
    Cause,
    Sight, //
};
use crate::explore::{
    Log,
    Promise, //
};
use rdma_proto::{
    ib::*,
    wire::*, //
};
use rdma_sim::Way;

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(super) enum Establishment {
    #[default]
    None,
    Owed,
    Told,
}

/// What the consumer of an id has done and been told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(super) struct Witness {
    /// The QP that it has offered.
    qpn: Option<Qpn>,
    pub(super) accepted: bool,
    pub(super) establishment: Establishment,
    pub(super) in_handler: bool,
    pub(super) destroyed: bool,
    /// A LAP has timed out, so that the peer may take its path at any time, or never.
    pub(super) in_doubt: bool,
    /// The QP has migrated, and the consumer has yet to say so.
    pub(super) owes_migration: bool,
    /// A probe's answer has ended its connection.
    pub(super) lost: bool,
}

pub(super) type Id = rdma_sim::Id<Witness>;

fn empty(mailbox: &mut Mailbox) -> usize {
    let take = || {
        mailbox.leave();
        mailbox.enter_with_event(Task(0))
    };
    std::iter::from_fn(take).count()
}

pub(super) fn queued(machine: &Machine) -> usize {
    empty(&mut machine.mailbox.clone())
}

impl Witness {
    pub(super) fn called(&mut self, call: Call, qpn: Qpn) {
        match call {
            Call::Connect | Call::Accept => {
                (self.qpn, self.accepted) = (Some(qpn), call == Call::Accept);
                (self.in_doubt, self.owes_migration, self.lost) = (false, false, false);
            }
            Call::Migrate => self.owes_migration = false,

            _ => (),
        }
    }

    pub(super) fn sends(&self, kind: Kind, log: &mut Log<Sight>) {
        let ends = matches!(kind, Kind::Dreq | Kind::Drep);
        log.require(Promise::NothingAfterDestroy, !self.destroyed || ends);
    }

    /// Commits a step, and sees that its event is neither missing nor lost.
    pub(super) fn commit(
        &mut self,
        machine: &mut Machine,
        step: &Step,
        cause: Cause,
        log: &mut Log<Sight>,
    ) {
        let (from, to) = (*machine.connection(), step.next());
        // A copy with an empty mailbox shows what the step raises.
        let mut roomy = machine.clone();
        let before = empty(&mut roomy.mailbox);
        roomy.commit(step);
        let raised = empty(&mut roomy.mailbox);
        machine.commit(step);

        let moved = (from.state(), from.lap_state()) != (to.state(), to.lap_state());
        let established = from.state() != State::Established && to.state() == State::Established;
        if self.accepted && established && self.establishment == Establishment::None {
            self.establishment = Establishment::Owed;
        }
        if !machine.mailbox.is_closed() {
            let after = queued(machine);
            let unasked = matches!(cause, Cause::Got(_) | Cause::Timer | Cause::Lost);
            let owed = self.establishment == Establishment::Owed;
            log.require(Promise::Room, after == before + raised);
            log.require(Promise::EstablishedFirst, !owed || after > 0);
            log.require(Promise::Reported, !(moved && unasked) || raised == 1);
        }
        self.lost |= cause == Cause::Lost;
        self.in_doubt |= cause == Cause::Timer && moved && from.lap_state().is_under_way();

        log.sights
            .push(Sight::Move(from.state(), cause, to.state()));
        if [from.state(), to.state()] == [State::Established; 2] && moved {
            let sight = Sight::Lap(from.lap_state(), cause, to.lap_state());
            log.sights.push(sight);
        }
    }

    pub(super) fn enters(&mut self, log: &mut Log<Sight>) {
        log.require(Promise::NothingAfterDestroy, !self.destroyed);
        log.require(Promise::OneHandler, !self.in_handler);
        self.in_handler = true;
    }

    pub(super) fn is_told(&mut self, event: &Event, log: &mut Log<Sight>) {
        let owed = self.establishment == Establishment::Owed;
        match event {
            Event::Received(Kind::Rtu) | Event::Notice(Notice::UserEstablished) => {
                log.require(Promise::EstablishedOnce, owed);
                self.establishment = Establishment::Told;
            }
            // It asks for time for the RTU, and so comes before.
            Event::Received(Kind::Mra) => (),
            _ => log.require(Promise::EstablishedFirst, !owed),
        }
    }
}

/// Returns whether the id knows as much about its paths as its QP does.
pub(super) fn has_settled_paths(id: &Id) -> bool {
    let behind = id.notes.owes_migration && !id.migrated_unasked;
    !(id.connection().lap_state().is_under_way() || id.notes.in_doubt || behind)
}

/// Sees that no two connections of a host lead to the same QP.
pub(super) fn compare_neighbours(one: &Id, other: &Id, log: &mut Log<Sight>) {
    let qp = |id: &Id| (id.state() == State::Established).then(|| id.connection().peer().qpn);
    let shared = one.local_id() != other.local_id() && qp(one).is_some() && qp(one) == qp(other);
    log.require(Promise::OneConnection, !shared);
}

/// Sees that an end which a probe has ended has no other end that is established, or on its way there.
pub(super) fn check_alarm(one: &Id, other: &Id, log: &mut Log<Sight>) {
    use State::*;
    let ids = (one.connection().pair(), other.connection().pair());
    let lives = matches!(
        other.state(),
        RepSent | MraRepRcvd | RepRcvd | MraRepSent | Established
    );
    let is_peer = (ids.0.local, ids.0.remote) == (ids.1.remote, ids.1.local);
    log.require(Promise::NoFalseAlarm, !(one.notes.lost && is_peer && lives));
}

/// Compares the ends of a connection, from the moment that the active one has taken a REP.
pub(super) fn compare(active: &Id, passive: &Id, log: &mut Log<Sight>) {
    if active.notes.accepted
        || !passive.notes.accepted
        || active.connection().peer().id != passive.connection().local_id()
    {
        return;
    }
    for (one, other) in [(active, passive), (passive, active)] {
        let (Ok(mine), Ok(theirs)) = (one.connection().rtr_attrs(), other.connection().rtr_attrs())
        else {
            return;
        };
        let paired = one.connection().peer().id == other.connection().local_id();
        let same_qp = Some(mine.remote_qpn) == other.notes.qpn;
        log.require(Promise::SameQps, paired && same_qp);

        // These are no longer to be had once the paths have changed.
        if let Ok(sender) = other.connection().rts_attrs() {
            log.require(Promise::SamePsns, mine.receive_psn == sender.send_psn);
            let issued = sender.requester.map(|it| it.initiator_depth);
            log.require(Promise::SameDepths, mine.responder_resources == issued);
        }
        if has_settled_paths(one) && has_settled_paths(other) {
            let same = mine.mtu == theirs.mtu
                && mine.alternate_ack_timeout == theirs.alternate_ack_timeout
                && mine.alternate_ack_timeout.is_some() == one.routes.alternate.is_some()
                && one.routes.primary == other.routes.primary.reversed()
                && one.routes.alternate == other.routes.alternate.map(Way::reversed);
            log.require(Promise::SamePaths, same);
        }
    }
}
