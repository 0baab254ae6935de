// SPDX-License-Identifier: GPL-2.0

//! Handing events and requests to the consumers.

use crate::Host;
use rdma_proto::{
    ib::{
        Event,
        Task, //
    },
    wire::CommId, //
};

const DISPATCHER: Task = Task(1);

/// What a handler is called with.
#[derive(Debug, PartialEq)]
pub enum Told {
    /// An event of its own id.
    Event(Event),
    /// A listener's new request. The handler counts as running on that id too.
    Request(CommId),
}

impl<N: Clone + Default> Host<N> {
    fn next_request(&self, id: CommId) -> Option<CommId> {
        self.unannounced
            .front()
            .copied()
            .filter(|_| self.listener() == Some(id))
    }

    /// Returns whether the id's dispatcher would have been queued.
    pub fn has_work(&self, id: CommId) -> bool {
        self.id(id).machine.mailbox.is_ready() || self.next_request(id).is_some()
    }

    /// Runs the id's dispatcher up to the call of the handler, if it comes to one.
    pub fn enter_handler(&mut self, id: CommId) -> Option<Told> {
        let request = self.next_request(id);
        let mailbox = &mut self.id_mut(id).machine.mailbox;
        if let Some(event) = mailbox.enter_with_event(DISPATCHER) {
            return Some(Told::Event(event));
        }
        let request = request.filter(|_| mailbox.enter_to_announce(DISPATCHER))?;
        self.unannounced.pop_front();
        let new = self.id_mut(request);
        new.machine.mailbox.enter_to_announce(DISPATCHER);
        Some(Told::Request(request))
    }

    /// Has the id's handler return.
    pub fn leave_handler(&mut self, id: CommId) {
        self.id_mut(id).machine.mailbox.leave();
    }

    /// Takes the id's next event or request, as a handler that returns at once.
    pub fn take(&mut self, id: CommId) -> Option<Told> {
        let told = self.enter_handler(id)?;
        self.leave_handler(id);
        if let Told::Request(new) = told {
            self.leave_handler(new);
        }
        Some(told)
    }
}
