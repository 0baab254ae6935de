// SPDX-License-Identifier: GPL-2.0

//! A map for what the network may fill: its entries are few, and do not last.

use super::sparse::{
    Spare,
    Sparse, //
};
use crate::proto::time::{
    Instant,
    Millis, //
};
use kernel::{
    alloc::flags::__GFP_NOWARN,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
};

/// A map that drops each entry a fixed time after it was made, or earlier to make room.
///
/// Context: any, for all methods.
pub struct Aging<K, V> {
    entries: RBTree<K, (V, u64)>,
    /// By their numbers, with the end of their time.
    order: Sparse<(K, Instant), 8>,
    made: u64,
    len: usize,
    capacity: usize,
    lifetime: Millis,
}

impl<K: Ord + Copy, V> Aging<K, V> {
    /// Creates an empty map.
    pub fn new(capacity: usize, lifetime: Millis) -> Self {
        Self {
            entries: RBTree::new(),
            order: Sparse::default(),
            made: 0,
            len: 0,
            capacity,
            lifetime,
        }
    }

    /// Returns whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.len == 0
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
        let (value, number) = self.entries.remove(key)?;
        self.order.remove(number);
        self.len -= 1;
        Some(value)
    }

    /// Returns the key of the oldest entry whose number is at least `from`, and that number.
    pub fn first_from(&self, from: u64) -> Option<(u64, K)> {
        let (number, &(key, _)) = self.order.first_from(from)?;
        Some((number, key))
    }

    /// Makes an entry in place of any that `key` has, unless no memory is at hand.
    pub fn insert(&mut self, key: K, now: Instant, value: V) -> Result {
        let flags = GFP_ATOMIC | __GFP_NOWARN;
        let (number, place) = (self.made, || (key, now + self.lifetime));
        let node = RBTreeNode::new(key, (value, number), flags)?;
        if self
            .order
            .insert(number, &mut Spare::default(), place)
            .is_err()
        {
            self.order.insert(number, &mut Spare::new(flags)?, place)?;
        }
        self.made += 1;
        match self.entries.insert(node) {
            Some(former) => _ = self.order.remove(former.to_key_value().1 .1),
            None => self.len += 1,
        }
        if self.len > self.capacity {
            self.expire_one(Instant::NEVER);
        }
        Ok(())
    }

    /// Drops one entry whose time is over, and returns whether there was one.
    pub fn expire_one(&mut self, now: Instant) -> bool {
        let over = self.order.first_from(0).filter(|(_, it)| it.1 <= now);
        let key = over.map(|(_, it)| it.0);
        key.and_then(|it| self.remove(&it)).is_some()
    }
}
