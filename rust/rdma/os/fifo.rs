// SPDX-License-Identifier: GPL-2.0

//! A queue that entries can also leave out of turn.

use core::num::NonZeroU64;
use kernel::{
    alloc::Flags,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
};

/// Names an entry of a [`Fifo`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(NonZeroU64);

impl Ticket {
    fn numbered(number: u64) -> Self {
        Self(NonZeroU64::MIN.saturating_add(number))
    }
}

/// The memory for one entry, so that it can be allocated before a lock is taken.
pub struct FifoReservation<T>(RBTreeNodeReservation<Ticket, T>);

impl<T> FifoReservation<T> {
    /// Allocates the memory.
    ///
    /// Context: as `flags` allow.
    pub fn new(flags: Flags) -> Result<Self> {
        RBTreeNodeReservation::new(flags).map(Self)
    }
}

/// A first-in, first-out queue.
///
/// Context: any, for all methods.
pub struct Fifo<T> {
    entries: RBTree<Ticket, T>,
    len: usize,
    issued: u64,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self {
            entries: RBTree::new(),
            len: 0,
            issued: 0,
        }
    }
}

impl<T> Fifo<T> {
    /// Returns the number of entries.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Appends an entry.
    pub fn push(&mut self, room: FifoReservation<T>, value: T) -> Ticket {
        let ticket = Ticket::numbered(self.issued);
        self.issued += 1;
        self.len += 1;
        self.entries.insert(room.0.into_node(ticket, value));
        ticket
    }

    /// Returns the entries, the oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.entries.values()
    }

    /// Returns the oldest entry.
    pub fn first(&self) -> Option<&T> {
        self.iter().next()
    }

    /// Returns the oldest entry that had at least `from` others before it, and how many it had.
    pub fn first_from(&self, from: u64) -> Option<(u64, T)>
    where
        T: Copy,
    {
        let cursor = self.entries.cursor_lower_bound(&Ticket::numbered(from))?;
        let (ticket, value) = cursor.current();
        Some((ticket.0.get() - 1, *value))
    }

    /// Takes out the oldest entry.
    pub fn pop(&mut self) -> Option<T> {
        let oldest = *self.entries.keys().next()?;
        self.remove(oldest)
    }

    /// Returns whether the entry is still queued.
    pub fn contains(&self, ticket: Ticket) -> bool {
        self.entries.get(&ticket).is_some()
    }

    /// Takes out the entry, if it is still queued.
    pub fn remove(&mut self, ticket: Ticket) -> Option<T> {
        let value = self.entries.remove(&ticket)?;
        self.len -= 1;
        Some(value)
    }
}
