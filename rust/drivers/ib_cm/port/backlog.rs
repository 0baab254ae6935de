// SPDX-License-Identifier: GPL-2.0

//! A port's queues of the datagrams whose handling may sleep.
//!
//! Each sender has a queue and a work item of its own, so the search for one holds up no other.

use crate::{
    counters::Dropped,
    port::Port,
    way_back::WayBack, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::Arc,
    workqueue::{
        impl_has_work,
        new_work, //
        Work,
        WorkItem,
    }, //
};
use rdma::{
    mad::{
        Origin,
        RecvMad, //
    },
    os::{
        ring::Ring,
        workqueue, //
    }, //
};

/// How many datagrams may wait, and how many of one sender. Further ones are dropped, to be resent.
const MAX_BACKLOG: usize = 4096;
const MAX_PER_SENDER: usize = 1024;

/// Datagrams that queue only to keep their order leave the rest for those that must.
const MAX_FOR_ORDER: usize = MAX_PER_SENDER / 2;

/// How many datagrams one run of a work takes.
const BATCH: usize = 64;

/// Deals with the datagrams whose turn has come.
pub(crate) trait TakesBacklog {
    /// Context: may sleep.
    fn finish(self: &Arc<Self>, mad: RecvMad, back: &mut WayBack);
}

#[derive(Default)]
pub(crate) struct Backlog {
    /// A sender stays until its last datagram has been dealt with.
    senders: RBTree<Origin, Queue>,
    len: usize,
    closed: bool,
}

struct Queue {
    mads: Ring<RecvMad>,
    len: usize,
    worker: Arc<Worker>,
}

#[pin_data]
struct Worker {
    port: Arc<Port>,
    origin: Origin,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for Worker { self.work }
}

impl Backlog {
    fn waiting(&self, origin: &Origin) -> Option<usize> {
        self.senders.get(origin).map(|it| it.len)
    }

    fn pop(&mut self, origin: &Origin) -> Option<RecvMad> {
        let queue = self.senders.get_mut(origin)?;
        let mad = queue.mads.pop()?;
        queue.len -= 1;
        self.len -= 1;
        Some(mad)
    }
}

impl WorkItem for Worker {
    type Pointer = Arc<Self>;

    fn run(worker: Arc<Self>) {
        let (port, origin) = (&worker.port, &worker.origin);
        let waiting = || port.backlog.lock().waiting(origin).unwrap_or(0);
        let (mut back, mut left) = (WayBack::default(), waiting().min(BATCH));
        while left > 0 {
            let Some(mad) = port.backlog.lock().pop(origin) else {
                break;
            };
            let hopeful = !back.has_timed_out();
            port.finish(mad, &mut back);
            // A search that times out takes a second, so it stands for all that has come meanwhile.
            left = match hopeful && back.has_timed_out() {
                true => waiting(),
                false => left - 1,
            };
        }
        let mut backlog = port.backlog.lock();
        match backlog.waiting(origin) {
            Some(1..) => port.manager.wire.enqueue(&worker),
            _ => _ = backlog.senders.remove(origin),
        }
    }
}

impl Port {
    /// Returns whether `mad` would overtake an earlier datagram of its sender, and need not.
    ///
    /// Context: may sleep.
    pub(crate) fn has_earlier_datagram(&self, mad: &RecvMad) -> bool {
        let backlog = self.backlog.lock();
        !backlog.senders.is_empty()
            && (backlog.waiting(&mad.origin(&self.hardware))).is_some_and(|it| it < MAX_FOR_ORDER)
    }

    /// Queues a datagram for [`TakesBacklog::finish`]. Hands it back if it cannot.
    ///
    /// Context: may sleep.
    pub(crate) fn defer(self: &Arc<Self>, mad: RecvMad) -> Result<(), (RecvMad, Dropped)> {
        let origin = mad.origin(&self.hardware);
        let mut backlog = self.backlog.lock();
        let (mut new, mut waiting) = (None, backlog.waiting(&origin));
        if waiting.is_none() {
            drop(backlog);
            let Ok(made) = self.new_queue(origin) else {
                return Err((mad, Dropped::NoMemory));
            };
            (new, backlog) = (Some(made), self.backlog.lock());
            waiting = backlog.waiting(&origin);
        }
        // A few senders that flood must not keep out all others.
        let limit = MAX_BACKLOG / if waiting > Some(BATCH) { 2 } else { 1 };
        if backlog.closed || backlog.len >= limit || waiting >= Some(MAX_PER_SENDER) {
            return Err((mad, Dropped::Overrun));
        }
        if let Some((node, queue)) = new.filter(|_| waiting.is_none()) {
            self.manager.wire.enqueue(&queue.worker);
            backlog.senders.insert(node.into_node(origin, queue));
        }
        if let Some(queue) = backlog.senders.get_mut(&origin) {
            queue.mads.push(mad);
            queue.len += 1;
            backlog.len += 1;
        }
        Ok(())
    }

    fn new_queue(
        self: &Arc<Self>,
        origin: Origin,
    ) -> Result<(RBTreeNodeReservation<Origin, Queue>, Queue)> {
        let worker = pin_init!(Worker {
            port: self.clone(),
            origin,
            work <- new_work!("ib_cm::backlog_work"),
        });
        let queue = Queue {
            mads: Ring::default(),
            len: 0,
            worker: Arc::pin_init(worker, GFP_KERNEL)?,
        };
        Ok((RBTreeNodeReservation::new(GFP_KERNEL)?, queue))
    }

    /// Discards the backlog, and waits for the datagrams that are being worked on.
    ///
    /// Context: may sleep.
    pub(crate) fn close_backlog(&self) {
        let closed = Backlog {
            closed: true,
            ..Backlog::default()
        };
        let discarded = core::mem::replace(&mut *self.backlog.lock(), closed);
        for queue in discarded.senders.values() {
            workqueue::flush(&queue.worker);
        }
    }
}
