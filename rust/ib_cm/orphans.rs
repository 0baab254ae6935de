// SPDX-License-Identifier: GPL-2.0

//! The bound on destroyed ids that have yet to tell their peer. Context: any, unless said otherwise.

use crate::{
    exchange::Cargo,
    id::{
        Id,
        Inner, //
    },
    port::Port,
    route::Route,
};
use kernel::{
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
    },
    time::Delta,
};
use rdma::{
    os::wait,
    proto::{
        ib::Input,
        time::Instant, //
    },
};

/// With this many orphans, ids that are made from then on send their DREQ once, out of turn.
///
/// Older ids still linger, since that takes no more memory than they had. So however many
/// connections a process leaves behind, each peer is told, but churn cannot pile up orphans.
const CROWD: usize = 16384;

/// How long a destroy waits for its DREQ's turn: a few times what a slot lasts.
const LONGEST_WAIT: Delta = Delta::from_millis(100);

/// With more DREQs waiting than this, those waits have been in vain, and so there are no more.
const MAX_WAITS: usize = 4;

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

impl Id {
    /// Gives the DREQ of this destroyed id a moment to get its turn.
    ///
    /// So what follows an exit, be it a new request or the removal of the address, comes after all
    /// its DREQs, as with the C manager.
    ///
    /// Context: may sleep.
    pub(crate) fn wait_for_farewell(&self) {
        let inner = self.inner.lock();
        let waits = |inner: &Inner| inner.orphan && inner.machine.connection().awaits_slot();
        let window = |route: &Route| route.port.windows.lock().of(&route.to.peer());
        let routes = inner.routes.as_ref().filter(|_| waits(&inner));
        if routes.is_none_or(|it| window(&it.primary).farewells_waiting() > MAX_WAITS) {
            return;
        }
        drop(wait::at_most(LONGEST_WAIT, &self.changed, inner, waits));
    }

    /// Sends the DREQs of the orphans that still wait for their turn at a port which is going away.
    ///
    /// Context: may sleep.
    pub(crate) fn hurry_farewells(port: &Arc<Port>) {
        let waits = |id: &Arc<Id>| {
            let inner = id.inner.lock();
            inner.orphan
                && inner.machine.connection().awaits_slot()
                && (inner.routes.as_ref()).is_some_and(|it| Arc::ptr_eq(&it.primary.port, port))
        };
        for id in port.manager.ids().filter(waits) {
            // A refusal means that its turn has come meanwhile.
            let _ = id.feed(Input::Slot, &mut Cargo::sleeping());
        }
    }
}
