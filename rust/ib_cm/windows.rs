// SPDX-License-Identifier: GPL-2.0

//! Each peer's window of unanswered requests, and the queue for it.

use crate::{
    id::Id,
    route::Route, //
};
use kernel::{
    alloc::flags::__GFP_NOWARN,
    prelude::*,
    rbtree::RBTree,
    sync::Arc, //
};
use rdma::{
    os::fifo::{
        Fifo,
        Room,
        Ticket, //
    },
    proto::{
        ib::PeerAddress,
        pacing::{
            Errand,
            Lane,
            Turn,
            Window,
            LANES, //
        },
        time::Instant,
    },
};

#[derive(Default)]
struct Peer {
    window: Window,
    waiting: [Fifo<Arc<Id>>; LANES],
    spell: Spell,
}

/// The time for which a peer has had DREQs of destroyed ids in its window without a break.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spell {
    pub(crate) began: Instant,
    /// Whether a destroy has waited for a slot in vain.
    pub(crate) stalled: bool,
}

/// The peers of a port that have a request unanswered; there are no more of them than ids.
#[derive(Default)]
pub(crate) struct Windows(RBTree<PeerAddress, Peer>);

impl Windows {
    /// Context: any.
    pub(crate) fn of(&self, peer: &PeerAddress) -> Window {
        self.0
            .get(peer)
            .map(|it| it.window.clone())
            .unwrap_or_default()
    }
}

/// A slot in a peer's window, or a place in the queue for one. Dropping it passes the slot on.
///
/// Context: any, except for [`Place::take`].
pub(crate) struct Place {
    route: Arc<Route>,
    lane: Lane,
    /// `None` if the slot was free at once.
    ticket: Option<Ticket>,
}

impl Place {
    /// Takes a slot for a request of `id`, or queues for one; the id's timer runs when it is its
    /// turn. Without the memory to do either, the request had better go unpaced than fail.
    ///
    /// Context: atomic.
    pub(crate) fn take(id: &Arc<Id>, route: &Arc<Route>, errand: Errand) -> Option<Self> {
        let flags = GFP_ATOMIC | __GFP_NOWARN;
        let address = route.to.peer();
        let mut windows = route.port.windows.lock();
        if windows.0.get(&address).is_none() {
            let peers = &mut windows.0;
            peers
                .try_create_and_insert(address, Peer::default(), flags)
                .ok()?;
        }
        let peer = windows.0.get_mut(&address)?;
        if errand == Errand::Farewell && !peer.window.has_farewells() {
            peer.spell = Spell {
                began: id.manager.now(),
                stalled: false,
            };
        }
        let (lane, turn) = peer.window.enter(errand);
        let ticket = match turn {
            Turn::Now => None,
            Turn::Later => {
                let room = Room::new(flags).inspect_err(|_| peer.window.withdraw(lane));
                Some(peer.waiting[lane.index()].push(room.ok()?, id.clone()))
            }
        };
        Some(Self {
            route: route.clone(),
            lane,
            ticket,
        })
    }

    /// Returns whether the place has had to queue, even if its turn has come since.
    pub(crate) fn was_queued(&self) -> bool {
        self.ticket.is_some()
    }

    /// Lets `look` see or change the peer's spell.
    pub(crate) fn with_spell<T>(&self, look: impl FnOnce(&mut Spell) -> T) -> Option<T> {
        let mut windows = self.route.port.windows.lock();
        Some(look(&mut windows.0.get_mut(&self.route.to.peer())?.spell))
    }

    pub(crate) fn has_slot(&self) -> bool {
        let windows = self.route.port.windows.lock();
        let peer = windows.0.get(&self.route.to.peer());
        !peer
            .zip(self.ticket)
            .is_some_and(|(peer, ticket)| peer.waiting[self.lane.index()].contains(ticket))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let address = self.route.to.peer();
        let mut windows = self.route.port.windows.lock();
        let Some(peer) = windows.0.get_mut(&address) else {
            return;
        };
        let queue = &mut peer.waiting[self.lane.index()];
        if (self.ticket).is_some_and(|ticket| queue.remove(ticket).is_some()) {
            peer.window.withdraw(self.lane);
        } else if let Some(lane) = peer.window.release(self.lane) {
            if let Some(next) = peer.waiting[lane.index()].pop() {
                next.wake();
            }
        }
        if peer.window.is_idle() {
            windows.0.remove(&address);
        }
    }
}
