// SPDX-License-Identifier: GPL-2.0

//! The bound on destroyed ids that have yet to tell their peer. Context: any.

use kernel::sync::atomic::{
    Atomic,
    Relaxed, //
};
use rdma::proto::time::Instant;

/// With this many orphans, ids that are made from then on send their DREQ once, out of turn.
///
/// Older ids still linger, since that takes no more memory than they had. So however many
/// connections a process leaves behind, each peer is told, but churn cannot pile up orphans.
const CROWD: usize = 16384;

pub(crate) struct Orphans {
    count: Atomic<usize>,
    crowded_since: Atomic<u64>,
}

impl Orphans {
    pub(crate) fn new() -> Self {
        Self {
            count: Atomic::new(0),
            crowded_since: Atomic::new(0),
        }
    }

    pub(crate) fn add(&self, now: Instant) {
        if self.count.fetch_add(1, Relaxed) < CROWD {
            self.crowded_since.store(now.0, Relaxed);
        }
    }

    pub(crate) fn remove(&self) {
        self.count.fetch_sub(1, Relaxed);
    }

    /// Returns whether an id that was made at `born` may become one.
    pub(crate) fn has_room_for(&self, born: Instant) -> bool {
        self.count.load(Relaxed) < CROWD || born.0 <= self.crowded_since.load(Relaxed)
    }
}
