// SPDX-License-Identifier: GPL-2.0

//! The queue of a window's lane.

use rdma_proto::{
    pacing::Queue,
    wire::CommId, //
};
use std::collections::VecDeque;

/// Those who wait, the oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Waiters(VecDeque<CommId>);

impl Queue for Waiters {
    type Waiter = CommId;
    type Ticket = CommId;

    fn push(&mut self, ticket: CommId) -> Option<CommId> {
        self.0.push_back(ticket);
        Some(ticket)
    }

    fn pop(&mut self) -> Option<CommId> {
        self.0.pop_front()
    }

    fn remove(&mut self, ticket: CommId) -> bool {
        let index = self.0.iter().position(|&it| it == ticket);
        index.and_then(|it| self.0.remove(it)).is_some()
    }

    fn contains(&self, ticket: CommId) -> bool {
        self.0.contains(&ticket)
    }
}
