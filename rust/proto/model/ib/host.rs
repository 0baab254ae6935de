// SPDX-License-Identifier: GPL-2.0

//! A host's ids, and running them as `exchange.rs` and `dispatch.rs` of `ib_cm` do.

use super::{
    bounds::{
        Bounds,
        Pacing, //
    },
    channel::Datagram,
    consumer::Call,
    id::{
        Claim,
        Core,
        Id, //
    },
    Cause,
    Fate,
    Side,
    Sight, //
};
use crate::explore::{
    Log,
    Promise, //
};
use rdma_proto::{
    ib::*,
    pacing::Eagerness,
    time::Millis,
    wire::*, //
};
use std::{
    collections::BTreeMap,
    sync::Arc, //
};

const DISPATCHER: Task = Task(1);

const EAGERNESS: Eagerness = Eagerness {
    timeout: Millis(6),
    mra_limit: Millis(24),
};

/// The surroundings of one action.
pub(super) struct Turn<'a> {
    pub(super) bounds: &'a Bounds,
    pub(super) log: &'a mut Log<Sight>,
    /// What becomes of the next send. It is back at `Sent` once it has been used.
    pub(super) fate: Fate,
    pub(super) sent: Vec<Datagram>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(super) struct Host {
    pub(super) side: Side,
    /// Oldest first. One stays until it is finished and its handler has returned.
    pub(super) ids: Vec<Arc<Id>>,
    /// The requests that are over, with the answer for a copy.
    pub(super) history: BTreeMap<Fingerprint, Option<Datagram>>,
    /// How many ids it has made, and how many requests and LAPs it has sent.
    pub(super) made: u8,
    pub(super) requests: u8,
    pub(super) laps: u8,
}

impl Host {
    pub(super) fn new(side: Side) -> Self {
        Self {
            side,
            ids: Vec::new(),
            history: BTreeMap::new(),
            made: 0,
            requests: 0,
            laps: 0,
        }
    }

    pub(super) fn id_mut(&mut self, index: usize) -> &mut Id {
        Arc::make_mut(&mut self.ids[index])
    }

    pub(super) fn comm_id(&self, number: u8) -> CommId {
        CommId(0x100 * (1 + self.side as u32) + u32::from(number))
    }

    /// Makes an id, with a number that none has had.
    pub(super) fn publish(&mut self, machine: impl FnOnce(CommId) -> Core) -> &mut Id {
        self.made += 1;
        let id = Id::new(machine(self.comm_id(self.made)));
        self.ids.push(Arc::new(id));
        self.id_mut(self.ids.len() - 1)
    }

    pub(super) fn listen(&mut self) {
        let mut machine = Core::new(self.comm_id(0));
        let listen = Input::Command(Command::Listen(ServiceId::default()));
        let step = machine.plan(listen, Default::default());
        machine.commit(&step.expect("a new id can listen"), &mut None);
        self.ids.push(Arc::new(Id::new(machine)));
    }

    pub(super) fn holder(&self, claim: Claim) -> Option<usize> {
        self.ids.iter().position(|id| id.claims.contains(&claim))
    }

    /// `Id::feed` and `Id::perform`, for an input that finds no conflict and is no repeat.
    ///
    /// A step that is cancelled because its send fails counts as invalid.
    pub(super) fn feed(
        &mut self,
        index: usize,
        input: Input<'_>,
        cause: Cause,
        turn: &mut Turn<'_>,
    ) -> Result<(), Refusal> {
        let id = self.id_mut(index);
        let planned = id.plan(input);
        if planned == Err(Refusal::NoRoom) {
            turn.log.sights.push(Sight::NoRoom(cause));
            turn.log.require(Promise::Room, cause.opens_exchange());
        }
        let mut step = planned?;
        if let Some(refusal) = step.refusal() {
            (id.witness).commit(&mut id.machine, &step, cause, turn.log);
            return Err(refusal);
        }
        match (step.outgoing(), turn.fate) {
            (None, _) => (),
            (Some(_), Fate::Held) if step.errand().is_some() => {
                turn.fate = Fate::Sent;
                step.hold();
            }
            (Some(_), Fate::Failed) => {
                turn.fate = Fate::Sent;
                step = step.unsent(id.time_of(&input)).ok_or(Refusal::Invalid)?;
            }
            (Some(outgoing), _) => {
                let datagram = Datagram::new(&outgoing.mad, id.routes.primary.slid);
                id.witness.sends(datagram.packet.message.kind(), turn.log);
                turn.sent.push(datagram);
            }
        }
        if turn.bounds.pacing == Pacing::Early {
            step.hasten(|| EAGERNESS);
        }
        if id.claims.is_empty() {
            id.claims = Claim::needed_by(step.next());
        }
        (id.witness).commit(&mut id.machine, &step, cause, turn.log);
        id.reroute(input, &step);
        self.settle(index);
        Ok(())
    }

    /// `Id::settle`, as far as the tables and the history go.
    fn settle(&mut self, index: usize) {
        let id = self.id_mut(index);
        if id.machine.mailbox.is_closed() || Claim::needed_by(id.connection()).is_empty() {
            id.claims.clear();
            if let Some(request) = id.request.take() {
                let answer = id.machine.replay().map(|mad| Datagram::new(&mad, 0));
                self.history.entry(request).or_insert(answer);
            }
        }
    }

    /// Makes a consumer's call.
    pub(super) fn call(&mut self, index: usize, call: Call, turn: &mut Turn<'_>) {
        let before = self.clone();
        let id = &before.ids[index];
        if call == Call::Migrate && id.migrated_unasked {
            let id = self.id_mut(index);
            (id.migrated_unasked, id.witness.owes_migration) = (false, false);
            return;
        }
        if call == Call::DropRequest && id.state() == State::ReqRcvd {
            self.id_mut(index).request = None;
        }
        let made = before.with_command(turn.bounds, id, call, |command| {
            self.feed(index, Input::Command(command), Cause::Call(call), turn)
        });
        if made.is_err() {
            return;
        }
        self.requests += u8::from(matches!(call, Call::Connect | Call::Resolve));
        self.laps += u8::from(call == Call::Load);
        let qpn = before.offer(turn.bounds, id, call).qpn;
        self.id_mut(index).witness.called(call, qpn);

        // `Id::refuse_requests`. A listener can only have been destroyed.
        if id.state() == State::Listen {
            while let Some(request) = self.ids.iter().position(|it| it.unannounced) {
                self.id_mut(request).unannounced = false;
                self.call(request, Call::Destroy, turn);
            }
        }
    }

    /// Returns the request that the id at `index` would announce, if it is a listener.
    fn next_request(&self, index: usize) -> Option<usize> {
        let request = self.ids.iter().position(|id| id.unannounced);
        request.filter(|_| self.ids[index].state() == State::Listen)
    }

    /// Returns whether `Id::settle` would have queued the dispatcher.
    pub(super) fn has_work(&self, index: usize) -> bool {
        self.ids[index].machine.mailbox.is_ready() || self.next_request(index).is_some()
    }

    /// The dispatcher, up to the call of the handler.
    pub(super) fn enter_handler(&mut self, index: usize, log: &mut Log<Sight>) {
        let request = self.next_request(index);
        let id = self.id_mut(index);
        if let Some(event) = id.machine.mailbox.enter_with_event(DISPATCHER) {
            id.witness.enters(log);
            id.witness.is_told(&event, log);
        } else if let Some(request) =
            request.filter(|_| id.machine.mailbox.enter_to_announce(DISPATCHER))
        {
            id.witness.enters(log);
            let new = self.id_mut(request);
            new.unannounced = false;
            new.machine.mailbox.enter_to_announce(DISPATCHER);
            new.witness.enters(log);
        }
    }

    pub(super) fn leave_handler(&mut self, index: usize) {
        let id = self.id_mut(index);
        id.machine.mailbox.leave();
        id.witness.in_handler = false;
    }

    /// Delivers all events, to handlers that return at once.
    pub(super) fn deliver_all(&mut self, log: &mut Log<Sight>) {
        while let Some(index) = (0..self.ids.len()).find(|&index| self.has_work(index)) {
            self.enter_handler(index, log);
            while let Some(index) = self.ids.iter().position(|id| id.witness.in_handler) {
                self.leave_handler(index);
            }
        }
    }

    pub(super) fn free_finished(&mut self) {
        (self.ids).retain(|id| !id.machine.is_finished() || id.witness.in_handler);
    }
}
