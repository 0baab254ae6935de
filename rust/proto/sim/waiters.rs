// SPDX-License-Identifier: GPL-2.0

//! The queue of a window's lane.

use rdma_proto::{
    pacing::Queue,
    wire::CommId, //
};
use std::collections::VecDeque;

/// An id that waits, and which of the two places that it can have at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ticket(pub(crate) CommId, pub(crate) bool);

/// Those who wait, the oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Waiters(VecDeque<Ticket>);

impl Queue for Waiters {
    type Waiter = Ticket;
    type Ticket = Ticket;

    fn push(&mut self, ticket: Ticket) -> Option<Ticket> {
        self.0.push_back(ticket);
        Some(ticket)
    }

    fn pop(&mut self) -> Option<Ticket> {
        self.0.pop_front()
    }

    fn remove(&mut self, ticket: Ticket) -> bool {
        let index = self.0.iter().position(|&it| it == ticket);
        index.and_then(|it| self.0.remove(it)).is_some()
    }

    fn contains(&self, ticket: Ticket) -> bool {
        self.0.contains(&ticket)
    }
}
