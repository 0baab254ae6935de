// SPDX-License-Identifier: GPL-2.0

//! The numbers of handles. All files draw on one pool, since the ABI tells an unknown handle from
//! another file's.

use kernel::{
    alloc::Flags,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    static_lock_class, //
};
use rdma::os::global::GlobalMutex;

static NUMBERS: GlobalMutex<Numbers> =
    GlobalMutex::new(c"ib_ucm::numbers", || static_lock_class!());

#[derive(Default)]
pub(crate) struct Numbers {
    taken: RBTree<u32, ()>,
    last: u32,
}

impl Numbers {
    /// Warns if a handle has outlived every file.
    pub(crate) fn check_all_free() {
        let numbers = NUMBERS.lock().take();
        kernel::warn_on!(numbers.is_some_and(|it| !it.taken.is_empty()));
    }
}

/// A number, which is free again once this is dropped.
pub(crate) struct Number(u32);

impl Number {
    /// Takes a number other than zero, as late as possible after its last use.
    pub(crate) fn take(flags: Flags) -> Result<Self> {
        let node = RBTreeNodeReservation::new(flags)?;
        let mut numbers = NUMBERS.lock();
        let Numbers { taken, last } = numbers.get_or_insert_default();
        // Memory runs out long before the numbers do, so this ends.
        loop {
            *last = last.wrapping_add(1);
            if *last != 0 && taken.get(last).is_none() {
                taken.insert(node.into_node(*last, ()));
                return Ok(Self(*last));
            }
        }
    }

    pub(crate) fn is_taken(number: u32) -> bool {
        let numbers = NUMBERS.lock();
        (numbers.as_ref()).is_some_and(|it| it.taken.get(&number).is_some())
    }

    pub(crate) fn get(&self) -> u32 {
        self.0
    }
}

impl Drop for Number {
    fn drop(&mut self) {
        if let Some(numbers) = (*NUMBERS.lock()).as_mut() {
            numbers.taken.remove(&self.0);
        }
    }
}
