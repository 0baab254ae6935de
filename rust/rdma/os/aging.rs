// SPDX-License-Identifier: GPL-2.0

//! A map for what the network may fill: its entries are few, and do not last.

use super::fifo::{
    Fifo,
    FifoReservation, //
};
use crate::{
    os::fifo::Ticket,
    proto::time::{
        Instant,
        Millis, //
    },
};
use kernel::{
    alloc::flags::__GFP_NOWARN,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
};

/// A map that drops each entry a fixed time after it was made, or earlier to make room.
///
/// Context: any, for all methods.
pub struct Aging<K, V> {
    entries: RBTree<K, (V, Ticket)>,
    /// Oldest first, with the end of its time.
    order: Fifo<(K, Instant)>,
    capacity: usize,
    lifetime: Millis,
}

impl<K: Ord + Copy, V> Aging<K, V> {
    /// Creates an empty map.
    pub fn new(capacity: usize, lifetime: Millis) -> Self {
        Self {
            entries: RBTree::new(),
            order: Fifo::default(),
            capacity,
            lifetime,
        }
    }

    /// Returns whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// Returns the entry for `key`.
    pub fn get(&self, key: &K) -> Option<&V> {
        Some(&self.entries.get(key)?.0)
    }

    /// Returns the entry for `key`, to be changed.
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        Some(&mut self.entries.get_mut(key)?.0)
    }

    /// Takes out the entry for `key`.
    pub fn remove(&mut self, key: &K) -> Option<V> {
        let (value, ticket) = self.entries.remove(key)?;
        self.order.remove(ticket);
        Some(value)
    }

    /// Returns the key of the oldest entry whose number is at least `from`, and that number.
    pub fn first_from(&self, from: u64) -> Option<(u64, K)> {
        let (number, (key, _)) = self.order.first_from(from)?;
        Some((number, key))
    }

    /// Returns the entry for `key`, which `make` makes if it is missing and memory is at hand.
    pub fn entry(&mut self, key: K, now: Instant, make: impl FnOnce() -> V) -> Option<&mut V> {
        if self.entries.get(&key).is_none() {
            if self.order.len() >= self.capacity {
                self.drop_oldest();
            }
            let flags = GFP_ATOMIC | __GFP_NOWARN;
            let room = FifoReservation::new(flags).ok()?;
            let node = RBTreeNodeReservation::new(flags).ok()?;
            let ticket = self.order.push(room, (key, now + self.lifetime));
            self.entries.insert(node.into_node(key, (make(), ticket)));
        }
        self.get_mut(&key)
    }

    /// Drops one entry whose time is over, and returns whether there was one.
    pub fn expire_one(&mut self, now: Instant) -> bool {
        let over = self.order.first().is_some_and(|&(_, end)| end <= now);
        if over {
            self.drop_oldest();
        }
        over
    }

    fn drop_oldest(&mut self) {
        if let Some((key, _)) = self.order.pop() {
            self.entries.remove(&key);
        }
    }
}
