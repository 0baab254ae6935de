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
    ah::PeerAddress,
    os::fifo::{
        Fifo,
        Room,
        Ticket, //
    },
    proto::pacing::Window,
};

#[derive(Default)]
struct Peer {
    window: Window,
    /// Empty unless the window is full.
    waiting: Fifo<Arc<Id>>,
}

/// The peers of a port that have a request unanswered; there are no more of them than ids.
#[derive(Default)]
pub(crate) struct Windows(RBTree<PeerAddress, Peer>);

/// A slot in a peer's window, or a place in the queue for one. Dropping it passes the slot on.
///
/// Context: any, except for [`Place::take`].
pub(crate) struct Place {
    route: Arc<Route>,
    /// `None` if the slot was free at once.
    ticket: Option<Ticket>,
}

impl Place {
    /// Takes a slot for a request of `id`, or queues for one; the id's timer runs when it is its
    /// turn. Without the memory to do either, the request had better go unpaced than fail.
    ///
    /// Context: atomic.
    pub(crate) fn take(id: &Arc<Id>, route: &Arc<Route>) -> Option<Self> {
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
        let ticket = if peer.window.try_acquire() {
            None
        } else {
            Some(peer.waiting.push(Room::new(flags).ok()?, id.clone()))
        };
        Some(Self {
            route: route.clone(),
            ticket,
        })
    }

    /// Returns whether the place has had to queue, even if its turn has come since.
    pub(crate) fn was_queued(&self) -> bool {
        self.ticket.is_some()
    }

    pub(crate) fn has_slot(&self) -> bool {
        let windows = self.route.port.windows.lock();
        let peer = windows.0.get(&self.route.to.peer());
        !peer
            .zip(self.ticket)
            .is_some_and(|(peer, ticket)| peer.waiting.contains(ticket))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let address = self.route.to.peer();
        let mut windows = self.route.port.windows.lock();
        let Some(peer) = windows.0.get_mut(&address) else {
            return;
        };
        if self
            .ticket
            .and_then(|ticket| peer.waiting.remove(ticket))
            .is_some()
        {
            return;
        }
        if let Some(next) = peer.waiting.pop() {
            next.wake();
            return;
        }
        peer.window.release();
        if peer.window.is_idle() {
            windows.0.remove(&address);
        }
    }
}
