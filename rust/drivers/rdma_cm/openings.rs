// SPDX-License-Identifier: GPL-2.0

//! Keeping a connect behind a listen that is under way on this machine. Context: may sleep.
//!
//! Programs such as qperf tell their peer the port before they listen on it. On one machine they
//! get away with that, because the C manager listens under the lock that resolving an address
//! needs.

use kernel::{
    new_condvar,
    new_mutex,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Relaxed,
            Release, //
        },
        CondVar,
        Mutex, //
    },
    time::Delta, //
};
use rdma::os::wait;

/// A listen that takes longer is not waited for.
const PATIENCE: Delta = Delta::from_secs(1);

#[pin_data]
pub(crate) struct Openings {
    /// Spares a connect the lock.
    count: Atomic<usize>,
    /// The port and the serial of each id.
    #[pin]
    under_way: Mutex<RBTree<(u16, u64), ()>>,
    #[pin]
    done: CondVar,
}

impl Openings {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            count: Atomic::new(0),
            under_way <- new_mutex!(RBTree::new(), "rdma_cm::openings"),
            done <- new_condvar!("rdma_cm::opened"),
        })
    }

    /// Runs `listen` for the id that has this port and this serial.
    pub(crate) fn during(&self, port: u16, serial: u64, listen: impl FnOnce() -> Result) -> Result {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        self.under_way
            .lock()
            .insert(node.into_node((port, serial), ()));
        self.count.add(1, Relaxed);
        let result = listen();
        self.count.fetch_sub(1, Release);
        self.under_way.lock().remove(&(port, serial));
        self.done.notify_all();
        result
    }

    /// Waits for the listens on `port`, in whichever namespace.
    #[inline(never)]
    pub(crate) fn wait_for(&self, port: impl FnOnce() -> u16) {
        if self.count.load(Acquire) != 0 {
            let port = port();
            drop(wait::at_most(
                PATIENCE,
                &self.done,
                self.under_way.lock(),
                |all| {
                    all.cursor_lower_bound(&(port, 0))
                        .is_some_and(|it| it.current().0 .0 == port)
                },
            ));
        }
    }
}
