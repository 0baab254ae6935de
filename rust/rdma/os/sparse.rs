// SPDX-License-Identifier: GPL-2.0

//! A map for keys that are counted up. Neighbours share a node, so most entries need no memory.

use kernel::{
    alloc::Flags,
    prelude::*,
    rbtree::{
        Entry,
        RBTree,
        RBTreeNodeReservation, //
    },
};

type Row<V, const N: usize> = [Option<V>; N];

/// The memory for one node, so that it can be allocated while no lock is held.
pub struct Spare<V, const N: usize>(Option<RBTreeNodeReservation<u64, Row<V, N>>>);

impl<V, const N: usize> Default for Spare<V, N> {
    fn default() -> Self {
        Self(None)
    }
}

impl<V, const N: usize> Spare<V, N> {
    /// Allocates the memory. By default there is none.
    ///
    /// Context: as `flags` allow.
    pub fn new(flags: Flags) -> Result<Self> {
        RBTreeNodeReservation::new(flags).map(|it| Self(Some(it)))
    }
}

/// Values by number, with `N` numbers to a node.
///
/// Context: any, for all methods.
pub struct Sparse<V, const N: usize>(RBTree<u64, Row<V, N>>);

impl<V, const N: usize> Default for Sparse<V, N> {
    fn default() -> Self {
        Self(RBTree::new())
    }
}

impl<V, const N: usize> Sparse<V, N> {
    fn split(key: u64) -> (u64, usize) {
        (key / N as u64, (key % N as u64) as usize)
    }

    /// Returns whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns whether `key` can be entered without a further node.
    pub fn has_room_for(&self, key: u64) -> bool {
        self.0.get(&Self::split(key).0).is_some()
    }

    /// Returns the value of `key`.
    pub fn get(&self, key: u64) -> Option<&V> {
        let (row, column) = Self::split(key);
        self.0.get(&row)?[column].as_ref()
    }

    /// Returns the first entry whose key is not below `from`.
    pub fn first_from(&self, from: u64) -> Option<(u64, &V)> {
        let mut from = Self::split(from);
        // Only the first row can lack such an entry, since none is empty.
        loop {
            let row = *self.0.cursor_lower_bound(&from.0)?.current().0;
            let skip = if row == from.0 { from.1 } else { 0 };
            let mut entries = self.0.get(&row)?.iter().enumerate().skip(skip);
            match entries.find_map(|(column, it)| Some((column, it.as_ref()?))) {
                Some((column, value)) => return Some((row * N as u64 + column as u64, value)),
                None => from = (row + 1, 0),
            }
        }
    }

    /// Gives `key` the value that `make` returns.
    ///
    /// Fails with `EEXIST` if it has one, and with `ENOMEM` if it needs a node that `spare` lacks.
    pub fn insert(
        &mut self,
        key: u64,
        spare: &mut Spare<V, N>,
        make: impl FnOnce() -> V,
    ) -> Result {
        let (row, column) = Self::split(key);
        let row = match self.0.entry(row) {
            Entry::Occupied(it) => it.into_mut(),
            Entry::Vacant(it) => it.insert([const { None }; N], spare.0.take().ok_or(ENOMEM)?),
        };
        if row[column].is_some() {
            return Err(EEXIST);
        }
        row[column] = Some(make());
        Ok(())
    }

    /// Takes out the value of `key`.
    pub fn remove(&mut self, key: u64) -> Option<V> {
        let (row, column) = Self::split(key);
        let mut row = self.0.find_mut(&row)?;
        let value = row.get_mut()[column].take();
        if row.get().iter().rev().all(Option::is_none) {
            row.remove_node();
        }
        value
    }
}
