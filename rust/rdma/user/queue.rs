// SPDX-License-Identifier: GPL-2.0

//! The order of a file's events.
//!
//! Each handle keeps its own events. Every event draws a ticket, and the file's queue holds each
//! handle under the ticket of the event that it has next. So nothing that is done to one handle
//! depends on the events of others.

use crate::os::memcg;
use core::mem;
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
};

/// An event's place in its file's order. The default comes before any that is drawn.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

/// Context: any.
impl Ticket {
    /// It comes after any that is drawn.
    pub const NEVER: Self = Self(u64::MAX);

    /// Steps to the next ticket, and returns that.
    #[inline]
    pub fn draw(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

/// A handle's entry in a [`Queue`]: the memory for it, or else where it is.
pub struct Turn(Result<RBTreeNodeReservation<Ticket, u32>, Ticket>);

impl Turn {
    /// Allocates the memory.
    ///
    /// Context: may sleep.
    pub fn new() -> Result<Self> {
        RBTreeNodeReservation::new(memcg::flags()).map(|room| Self(Ok(room)))
    }
}

/// The handles of one file that have an event.
#[derive(Default)]
pub struct Queue {
    handles: RBTree<Ticket, u32>,
    last: Ticket,
}

/// Context: any.
impl Queue {
    /// Returns a ticket that comes after all before it.
    pub fn draw(&mut self) -> Ticket {
        self.last.draw()
    }

    /// Has further tickets come after `other` too, which is of another file.
    pub fn catch_up(&mut self, other: Ticket) {
        self.last = self.last.max(other);
    }

    /// Returns whether no handle has an event.
    pub fn is_empty(&self) -> bool {
        self.handles.is_empty()
    }

    /// Returns the handle whose turn it is.
    pub fn first(&self) -> Option<(Ticket, u32)> {
        self.handles
            .iter()
            .next()
            .map(|(&ticket, &handle)| (ticket, handle))
    }

    /// Returns the handle that comes next after `ticket`.
    pub fn after(&self, ticket: Ticket) -> Option<(Ticket, u32)> {
        let cursor = self.handles.cursor_lower_bound(&Ticket(ticket.0 + 1))?;
        let (&ticket, &handle) = cursor.current();
        Some((ticket, handle))
    }

    /// Returns the handle that is queued under `ticket`.
    pub fn holder(&self, ticket: Ticket) -> Option<u32> {
        self.handles.get(&ticket).copied()
    }

    /// Moves a handle to the ticket of its `next` event, or without one out of the queue.
    pub fn place(&mut self, handle: u32, turn: &mut Turn, next: Option<Ticket>) {
        if let Err(ticket) = turn.0 {
            if next == Some(ticket) {
                return;
            }
            let node = self.handles.remove_node(&ticket);
            turn.0 = node.map(|node| node.into_reservation()).ok_or(ticket);
        }
        if let Some(ticket) = next {
            if let Ok(room) = mem::replace(&mut turn.0, Err(ticket)) {
                self.handles.insert(room.into_node(ticket, handle));
            }
        }
    }
}
