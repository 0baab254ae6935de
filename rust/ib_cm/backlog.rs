// SPDX-License-Identifier: GPL-2.0

//! A port's queue of the datagrams whose handling may sleep, and the way back to their senders.

use crate::{
    counters::Dropped,
    port::{
        Port,
        BACKLOG, //
    },
};
use core::iter;
use kernel::{
    prelude::*,
    sync::Arc,
    workqueue::WorkItem, //
};
use rdma::{
    ah::AhAttr,
    mad::{
        Origin,
        RecvMad, //
    },
    os::{
        fifo::{
            Fifo,
            Room, //
        },
        workqueue,
    },
    proto::{
        time::{
            Instant,
            Millis, //
        },
        wire::Gid,
    },
};

/// How many datagrams may wait. Further ones are dropped, to be resent.
const MAX_BACKLOG: usize = 4096;

/// How many datagrams one run of the work takes, before the timers get their turn.
const BATCH: usize = 64;

/// For how long a sender is not looked for again after a search has timed out.
///
/// A search takes a second, so one host that can send but not receive would otherwise keep the
/// queue from everyone else.
const HOLD_OFF: Millis = Millis(4000);

#[derive(Default)]
pub(crate) struct Backlog {
    mads: Fifo<RecvMad>,
    closed: bool,
    /// Source and destination of the latest senders not found, and when to try them again.
    held_off: [Option<((Gid, Gid), Instant)>; 8],
}

/// The way back to the sender of a batch's previous REQ.
///
/// On RoCE each search is a trip through another work queue. A batch has only datagrams that came
/// before its first search, so no result is older than the datagram that it is used for.
#[derive(Default)]
pub(crate) struct LatestSender(Option<(Option<Origin>, AhAttr)>);

impl LatestSender {
    /// As [`Port::way_back`], but good only for its source, its MAC address and its hop limit.
    ///
    /// Context: may sleep.
    pub(crate) fn way_back(&mut self, port: &Port, mad: &RecvMad) -> Result<&AhAttr> {
        let origin = mad.origin().filter(|_| port.hardware.is_roce());
        let known = match self.0.take() {
            Some(known) if origin.is_some() && known.0 == origin => known,
            _ => (origin, port.way_back(mad)?),
        };
        Ok(&self.0.insert(known).1)
    }
}

impl WorkItem<BACKLOG> for Port {
    type Pointer = Arc<Self>;

    fn run(port: Arc<Self>) {
        let waiting = port.backlog.lock().mads.len();
        let mut latest = LatestSender::default();
        for mad in iter::from_fn(|| port.backlog.lock().mads.pop()).take(waiting.min(BATCH)) {
            port.finish(mad, &mut latest);
        }
        let backlog = port.backlog.lock();
        if !backlog.mads.is_empty() {
            port.manager.wire.enqueue::<_, BACKLOG>(&port);
        }
    }
}

impl Port {
    /// Queues a datagram for [`Port::finish`].
    ///
    /// Context: may sleep.
    pub(crate) fn defer(self: &Arc<Self>, mad: RecvMad) -> Result<(), Dropped> {
        let room = Room::new(GFP_KERNEL).map_err(|_| Dropped::NoMemory)?;
        let mut backlog = self.backlog.lock();
        if backlog.closed || backlog.mads.len() >= MAX_BACKLOG {
            return Err(Dropped::Overrun);
        }
        backlog.mads.push(room, mad);
        self.manager.wire.enqueue::<_, BACKLOG>(self);
        Ok(())
    }

    /// Discards the backlog, and waits for the datagram that is being worked on.
    ///
    /// Context: may sleep.
    pub(crate) fn close_backlog(self: &Arc<Self>) {
        let closed = Backlog {
            closed: true,
            ..Backlog::default()
        };
        let discarded = core::mem::replace(&mut *self.backlog.lock(), closed);
        drop(discarded);
        workqueue::flush::<_, BACKLOG>(self);
    }

    /// Finds the way back to the sender of `mad`. Fails with `EHOSTDOWN` while that is held off.
    ///
    /// Context: may sleep.
    pub(crate) fn way_back(&self, mad: &RecvMad) -> Result<AhAttr> {
        let (sender, now) = (mad.addresses(), self.manager.now());
        let holds = |&(addresses, until)| Some(addresses) == sender && now < until;
        if self.backlog.lock().held_off.iter().flatten().any(holds) {
            return Err(EHOSTDOWN);
        }
        AhAttr::to_sender(&self.hardware, mad).inspect_err(|&error| {
            if error == ETIMEDOUT {
                let held_off = &mut self.backlog.lock().held_off;
                held_off.rotate_right(1);
                held_off[0] = sender.zip(Some(self.manager.now() + HOLD_OFF));
            }
        })
    }
}
