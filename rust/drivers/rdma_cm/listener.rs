// SPDX-License-Identifier: GPL-2.0

//! The listeners that have no device, and those that listen for them on one device each.
//!
//! No consumer ever sees a per-device listener. Context: any.

use crate::index::{
    Index,
    IndexReservation,
    Serial, //
};
use kernel::sync::Arc;

pub(crate) struct Listeners<T> {
    /// Those that follow devices as they come.
    wildcards: Index<(), T>,
    /// By the serial of their wildcard.
    per_device: Index<u64, T>,
}

impl<T> Default for Listeners<T> {
    fn default() -> Self {
        Self {
            wildcards: Index::default(),
            per_device: Index::default(),
        }
    }
}

impl<T: Serial> Listeners<T> {
    pub(crate) fn add_wildcard(&mut self, memory: IndexReservation<(), T>, wildcard: &Arc<T>) {
        self.wildcards.insert(memory, (), wildcard);
    }

    /// Its per-device listeners stay until they are removed themselves.
    pub(crate) fn remove_wildcard(&mut self, wildcard: &T) {
        self.wildcards.remove((), wildcard);
    }

    pub(crate) fn has_wildcard(&self, wildcard: &T) -> bool {
        self.wildcards.contains((), wildcard)
    }

    /// Returns the oldest wildcard whose serial is not below `from`.
    pub(crate) fn wildcard_from(&self, from: u64) -> Option<Arc<T>> {
        self.wildcards.oldest_from(from)
    }

    pub(crate) fn add_per_device(
        &mut self,
        memory: IndexReservation<u64, T>,
        wildcard: &T,
        listener: &Arc<T>,
    ) {
        self.per_device.insert(memory, wildcard.serial(), listener);
    }

    pub(crate) fn remove_per_device(&mut self, wildcard: &T, listener: &T) {
        self.per_device.remove(wildcard.serial(), listener);
    }

    pub(crate) fn has_per_device(&self, wildcard: &T, listener: &T) -> bool {
        self.per_device.contains(wildcard.serial(), listener)
    }

    /// Returns the per-device listeners of `wildcard`, the oldest first.
    pub(crate) fn per_device(&self, wildcard: &T) -> impl Iterator<Item = Arc<T>> + '_ {
        self.per_device.ids(wildcard.serial())
    }
}
