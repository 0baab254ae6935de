// SPDX-License-Identifier: GPL-2.0

//! All that the ids which talk to one address at one port have in common, under one lock.
//!
//! A peer lasts for as long as a route leads to it, or a datagram is on its way there.

mod agenda;
mod outbox;
mod roll;
mod stock;

pub(crate) use agenda::{
    Place,
    Spell, //
};
pub(crate) use roll::{
    system_timeout,
    Roll, //
};
pub(crate) use stock::Handle;

use crate::{
    port::Port,
    probing, //
};
use agenda::Agenda;
use kernel::{
    new_spinlock_irq,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::{
        Arc,
        SpinLockIrq,
        SpinLockIrqGuard, //
    },
    workqueue::{
        impl_has_delayed_work,
        new_delayed_work,
        DelayedWork,
        WorkItem, //
    },
};
use outbox::Outboxes;
use rdma::{
    os::{
        memcg,
        workqueue::{
            self,
            Timer,
            WorkQueue, //
        },
    },
    proto::{
        ib::PeerAddress,
        time::{
            Instant,
            Millis, //
        },
    },
};
use roll::Rolls;
use stock::Stocks;

/// How long an unused peer may stay, in case another connection follows.
const LINGER: Millis = Millis(32);

struct Books {
    /// How many [`Way`](crate::route::Way)s lead here.
    users: usize,
    agenda: Agenda,
    outboxes: Outboxes,
    rolls: Rolls,
    stocks: Stocks,
    /// When the work is to run. While it runs this is zero, which keeps it from being armed.
    due: Instant,
    closed: bool,
}

#[pin_data]
pub(crate) struct Peer {
    port: Arc<Port>,
    address: PeerAddress,
    #[pin]
    books: SpinLockIrq<Books>,
    /// The one timer of all its ids. It is never cancelled for them, but finds nothing to do.
    #[pin]
    work: DelayedWork<Peer>,
}

impl_has_delayed_work! {
    impl HasDelayedWork<Self> for Peer { self.work }
}

/// A peer that is locked. Context: any, for all its methods but those that send.
pub(crate) struct Locked<'a> {
    peer: &'a Arc<Peer>,
    books: SpinLockIrqGuard<'a, Books>,
}

/// The peers of a port.
#[derive(Default)]
pub(crate) struct Peers {
    all: RBTree<PeerAddress, Arc<Peer>>,
    closed: bool,
}

impl Peers {
    /// Context: any.
    pub(crate) fn get(&self, address: &PeerAddress) -> Option<&Arc<Peer>> {
        self.all.get(address)
    }
}

impl Peer {
    /// Counts a user of the peer at `address`, and lets `look` see that. Fails with `EINVAL` once
    /// the port is being removed.
    ///
    /// Context: may sleep.
    pub(crate) fn join<T>(
        port: &Arc<Port>,
        address: PeerAddress,
        look: impl FnOnce(&mut Locked<'_>) -> T,
    ) -> Result<T> {
        let mut new = None;
        loop {
            let mut peers = port.peers.lock();
            if let Some(peer) = peers.all.get(&address) {
                let mut peer = peer.lock();
                peer.books.users += 1;
                return Ok(look(&mut peer));
            }
            match new.take() {
                _ if peers.closed => return Err(EINVAL),
                Some(node) => _ = peers.all.insert(node),
                None => {
                    drop(peers);
                    let node = RBTreeNodeReservation::new(memcg::flags())?;
                    new = Some(node.into_node(address, Self::new(port, address)?));
                }
            }
        }
    }

    #[inline(never)]
    fn new(port: &Arc<Port>, address: PeerAddress) -> Result<Arc<Self>> {
        let books = init!(Books {
            users: 0,
            agenda: Agenda::default(),
            outboxes: Outboxes::default(),
            rolls: Rolls::default(),
            stocks: Stocks::default(),
            due: Instant::NEVER,
            closed: false,
        });
        let peer = pin_init!(Self {
            port: port.clone(),
            address,
            books <- new_spinlock_irq!(books, "ib_cm::peer"),
            work <- new_delayed_work!("ib_cm::timer"),
        });
        Arc::pin_init(peer, memcg::flags())
    }

    /// Context: any.
    pub(crate) fn lock(self: &Arc<Self>) -> Locked<'_> {
        Locked {
            peer: self,
            books: self.books.lock(),
        }
    }

    /// Context: any.
    pub(crate) fn port(&self) -> &Arc<Port> {
        &self.port
    }

    /// Context: any.
    pub(crate) fn address(&self) -> PeerAddress {
        self.address
    }

    /// Returns the peers of `port`. Its lock is taken anew for each.
    ///
    /// Context: may sleep.
    fn all_of(port: &Port) -> impl Iterator<Item = Arc<Self>> + '_ {
        let next = |last: Option<PeerAddress>| {
            let peers = port.peers.lock();
            after(&peers.all, last)
                .and_then(|it| peers.get(&it))
                .cloned()
        };
        core::iter::successors(next(None), move |it| next(Some(it.address)))
    }

    /// Has what waits for any peer of `port` sent, since its QP works again.
    ///
    /// Context: may sleep.
    pub(crate) fn resume_all(port: &Port) {
        Self::all_of(port).for_each(|it| it.empty_outboxes(port.manager().now()));
    }

    /// Has the probing of each peer of `port` follow the parameters.
    ///
    /// Context: may sleep.
    pub(crate) fn review_all(port: &Port) {
        Self::all_of(port).for_each(|it| it.lock().review_rolls());
    }

    /// Posts all that waits and can go. From now on nothing waits, and no buffer is kept.
    ///
    /// Context: may sleep.
    pub(crate) fn close_all(port: &Port) {
        port.peers.lock().closed = true;
        for peer in Self::all_of(port) {
            let mut locked = peer.lock();
            locked.books.closed = true;
            locked.books.stocks.expire(Instant::NEVER);
            drop(locked);
            workqueue::disarm(&peer);
            workqueue::flush(&peer);
            peer.empty_outboxes(Instant::NEVER);
            port.peers.lock().all.remove(&peer.address);
        }
    }

    /// Takes it out of its port, if nothing needs it.
    fn retire(self: &Arc<Self>) {
        let mut peers = self.port.peers.lock();
        let mut books = self.books.lock();
        if books.users == 0
            && books.outboxes.are_idle()
            && !core::mem::replace(&mut books.closed, true)
        {
            // Its last user may have armed it just as this run began, and its port would not find
            // it.
            workqueue::disarm(self);
            peers.all.remove(&self.address);
        }
    }
}

/// Returns the first key after `last`.
fn after<K: Ord + Copy, V>(map: &RBTree<K, V>, last: Option<K>) -> Option<K> {
    let Some(last) = last else {
        return map.keys().next().copied();
    };
    let cursor = map.cursor_lower_bound(&last)?;
    match *cursor.current().0 {
        key if key == last => cursor.peek_next().map(|it| *it.0),
        key => Some(key),
    }
}

impl Locked<'_> {
    pub(crate) fn peer(&self) -> &Arc<Peer> {
        self.peer
    }

    /// Takes back what [`Peer::join`] has counted.
    pub(crate) fn leave(&mut self) {
        self.books.users -= 1;
        if self.books.users == 0 {
            self.run_after(LINGER);
        }
    }

    /// Has the work run by the time `when`.
    fn run_by(&mut self, when: Instant, now: Instant) {
        if when < self.books.due && !self.books.closed {
            self.books.due = when;
            // A long timer may be an eighth late, which shorter ones behind it must not be.
            let delay = now.until(when).0;
            workqueue::arm(
                self.peer,
                if delay < 64 { delay } else { delay - delay / 4 },
            );
        }
    }

    fn run_after(&mut self, delay: Millis) {
        let now = self.peer.port.manager().now();
        self.run_by(now + delay, now);
    }
}

impl Timer<0> for Peer {
    fn queue(&self) -> &WorkQueue {
        &self.port.manager().timers
    }
}

impl WorkItem for Peer {
    type Pointer = Arc<Self>;

    fn run(peer: Arc<Self>) {
        let (manager, began) = (peer.port.manager(), peer.port.manager().now());
        peer.lock().books.due = Instant(0);
        peer.ring_timers(began);
        probing::keep_vigils(&peer);
        peer.empty_outboxes(began);
        if peer.lock().books.users == 0 {
            peer.retire();
        }
        let (now, mut locked) = (manager.now(), peer.lock());
        let books = &mut *locked.books;
        let unused = if books.users == 0 {
            now + LINGER
        } else {
            Instant::NEVER
        };
        let next = [
            books.agenda.next_due(),
            books.outboxes.next_look(),
            books.rolls.next_due(),
            books.stocks.expire(now),
            unused,
        ];
        books.due = Instant::NEVER;
        locked.run_by(next.into_iter().min().unwrap_or(Instant::NEVER), now);
    }
}
