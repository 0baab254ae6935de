// SPDX-License-Identifier: GPL-2.0

//! Finding ids by a key that many may have.

use core::iter;
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::Arc, //
};
use rdma::os::memcg;

/// Has a number that is greater than those of all that came before it.
pub(crate) trait Serial {
    fn serial(&self) -> u64;
}

/// The memory for one entry, so that adding it cannot fail.
pub(crate) struct IndexReservation<K, T>(RBTreeNodeReservation<(K, u64), Arc<T>>);

impl<K, T> IndexReservation<K, T> {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Self> {
        RBTreeNodeReservation::new(memcg::flags()).map(Self)
    }
}

/// Ids by key, and within a key by age. Context: any.
pub(crate) struct Index<K, T>(RBTree<(K, u64), Arc<T>>);

impl<K, T> Default for Index<K, T> {
    fn default() -> Self {
        Self(RBTree::new())
    }
}

impl<K: Copy + Ord, T: Serial> Index<K, T> {
    pub(crate) fn insert(&mut self, room: IndexReservation<K, T>, key: K, id: &Arc<T>) {
        self.0
            .insert(room.0.into_node((key, id.serial()), id.clone()));
    }

    pub(crate) fn remove(&mut self, key: K, id: &T) {
        self.0.remove(&(key, id.serial()));
    }

    pub(crate) fn contains(&self, key: K, id: &T) -> bool {
        self.0.get(&(key, id.serial())).is_some()
    }

    /// Returns the oldest id of `key` that is younger than `previous`.
    ///
    /// This lets a caller walk the ids and drop the lock between two.
    pub(crate) fn next(&self, key: K, previous: Option<&T>) -> Option<Arc<T>> {
        self.first_from(key, previous.map_or(0, |id| id.serial() + 1))
    }

    /// Returns the oldest id of any key whose serial is not below `from`. The keys must be few.
    pub(crate) fn oldest_from(&self, from: u64) -> Option<Arc<T>> {
        let first = self.0.keys().next().map(|&(key, _)| key);
        let keys = iter::successors(first, |&key| {
            let cursor = self.0.cursor_lower_bound(&(key, u64::MAX))?;
            Some(cursor.current().0 .0)
        });
        keys.filter_map(|key| self.first_from(key, from))
            .min_by_key(|id| id.serial())
    }

    fn first_from(&self, key: K, from: u64) -> Option<Arc<T>> {
        let (found, id) = self.entry_from(key, from)?;
        (found == key).then_some(id)
    }

    /// Returns the first entry of `key` whose serial is not below `from`, or else of a later key.
    pub(crate) fn entry_from(&self, key: K, from: u64) -> Option<(K, Arc<T>)> {
        let cursor = self.0.cursor_lower_bound(&(key, from))?;
        let (&(found, _), id) = cursor.current();
        Some((found, id.clone()))
    }

    /// Returns the ids of `key`, the oldest first.
    pub(crate) fn ids(&self, key: K) -> impl Iterator<Item = Arc<T>> + '_ {
        iter::successors(self.next(key, None), move |id| self.next(key, Some(id)))
    }
}
