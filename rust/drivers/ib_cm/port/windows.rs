// SPDX-License-Identifier: GPL-2.0

//! Each peer's window of unanswered requests.

use crate::route::Route;
use kernel::{
    alloc::{
        flags::__GFP_NOWARN,
        Flags, //
    },
    prelude::*,
    rbtree::RBTree,
    sync::Arc, //
};
use rdma::{
    os::fifo::{
        Fifo,
        FifoReservation,
        Ticket, //
    },
    proto::{
        ib::PeerAddress,
        pacing::{
            self,
            Errand,
            PeerWindow,
            Queue,
            Window, //
        },
        time::Instant, //
    },
};

fn flags() -> Flags {
    GFP_ATOMIC | __GFP_NOWARN
}

/// Who waits for a slot.
pub(crate) trait Waiter: Send + Sync {
    /// Says that its place has become a slot.
    ///
    /// Context: any, with the windows locked.
    fn has_turn(self: Arc<Self>);
}

#[derive(Default)]
struct Waiters(Fifo<Arc<dyn Waiter>>);

impl Queue for Waiters {
    type Waiter = Arc<dyn Waiter>;
    type Ticket = Ticket;

    fn push(&mut self, waiter: Self::Waiter) -> Option<Ticket> {
        Some(self.0.push(FifoReservation::new(flags()).ok()?, waiter))
    }

    fn pop(&mut self) -> Option<Self::Waiter> {
        self.0.pop()
    }

    fn remove(&mut self, ticket: Ticket) -> bool {
        self.0.remove(ticket).is_some()
    }

    fn contains(&self, ticket: Ticket) -> bool {
        self.0.contains(ticket)
    }
}

#[derive(Default)]
struct Peer {
    window: PeerWindow<Waiters>,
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
            .map(|it| it.window.window().clone())
            .unwrap_or_default()
    }
}

/// A slot in a peer's window, or a place in the queue for one. Dropping it passes the slot on.
///
/// Context: any, except for [`Place::take`].
pub(crate) struct Place {
    route: Arc<Route>,
    place: pacing::Place<Ticket>,
}

impl Place {
    /// Takes a slot for a request, or queues for one. Without the memory to do either, the request
    /// had better go unpaced than fail.
    ///
    /// Context: atomic.
    pub(crate) fn take(
        route: &Arc<Route>,
        errand: Errand,
        now: Instant,
        waiter: impl FnOnce() -> Arc<dyn Waiter>,
    ) -> Option<Self> {
        let address = route.to.peer();
        let peers = &mut route.port.windows.lock().0;
        if peers.get(&address).is_none() {
            peers
                .try_create_and_insert(address, Peer::default(), flags())
                .ok()?;
        }
        let peer = peers.get_mut(&address)?;
        if errand == Errand::Farewell && !peer.window.window().has_farewells() {
            peer.spell = Spell {
                began: now,
                stalled: false,
            };
        }
        let place = peer.window.enter(errand, waiter)?;
        Some(Self {
            route: route.clone(),
            place,
        })
    }

    fn with_peer<T>(&self, look: impl FnOnce(&mut Peer) -> T) -> Option<T> {
        let mut windows = self.route.port.windows.lock();
        windows.0.get_mut(&self.route.to.peer()).map(look)
    }

    /// Returns whether the place has had to queue, even if its turn has come since.
    pub(crate) fn was_queued(&self) -> bool {
        self.place.ticket.is_some()
    }

    /// Lets `look` see or change the peer's spell.
    pub(crate) fn with_spell<T>(&self, look: impl FnOnce(&mut Spell) -> T) -> Option<T> {
        self.with_peer(|peer| look(&mut peer.spell))
    }

    pub(crate) fn has_slot(&self) -> bool {
        self.with_peer(|peer| peer.window.has_slot(self.place)) != Some(false)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let address = self.route.to.peer();
        let peers = &mut self.route.port.windows.lock().0;
        let Some(peer) = peers.get_mut(&address) else {
            return;
        };
        if let Some(next) = peer.window.leave(self.place) {
            next.has_turn();
        }
        if peer.window.window().is_idle() {
            peers.remove(&address);
        }
    }
}
