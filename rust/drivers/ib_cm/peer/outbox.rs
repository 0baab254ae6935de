// SPDX-License-Identifier: GPL-2.0

//! The datagrams for a peer, until the adapter is done with them.
//!
//! All of a port's traffic shares one send queue. So only a few datagrams for each peer are posted
//! at a time, and the others wait here, in order. On rxe they also wait here for their neighbour,
//! and one that has no route is never posted.

use super::{
    after,
    Locked,
    Peer, //
};
use crate::{
    counters::Unsent,
    port::Port,
    route::{Route, SourceKey}, //
};
use kernel::{
    alloc::flags::__GFP_NOWARN,
    prelude::*,
    rbtree::RBTree,
    sync::Arc, //
};
use rdma::{
    mad::SendBuf,
    os::{
        hop::Hop,
        ring::Ring, //
    },
    proto::{
        pacing::MAX_POSTED,
        time::{
            Instant,
            Millis, //
        },
        wire::{
            Header, //
        },
    },
    trace, //
};

/// How long datagrams wait for a neighbour: the network stack's three tries.
const NEIGHBOUR_PATIENCE: Millis = Millis(3000);

/// The longest between two looks at such a neighbour.
const MAX_POLL: Millis = Millis(100);

/// How many may wait for one neighbour, and how many once the whole port is `CROWDED`.
const MAX_UNRESOLVED: usize = 256;
const MAX_UNRESOLVED_IN_CROWD: usize = 8;
const CROWDED: usize = 2048;

#[derive(Default)]
struct Outbox {
    waiting: Ring<SendBuf<Port>>,
    len: usize,
    /// Since when its neighbour has been unknown, and when that is looked at next.
    unresolved: Option<(Instant, Instant)>,
}

#[derive(Default)]
pub(super) struct Outboxes {
    posted: usize,
    /// By the GID entry, on which the route depends too. None is empty.
    boxes: RBTree<SourceKey, Outbox>,
    /// They take turns.
    last_served: Option<SourceKey>,
}

impl Outboxes {
    pub(super) fn are_idle(&self) -> bool {
        self.posted == 0 && self.boxes.is_empty()
    }

    pub(super) fn next_look(&self) -> Instant {
        let looks = self.boxes.values().filter_map(|it| it.unresolved);
        looks.map(|it| it.1).min().unwrap_or(Instant::NEVER)
    }
}

/// Lets go of a datagram's sender, which may then send another copy.
fn release(buffer: &mut SendBuf<Port>) {
    if let Some(id) = buffer.sender().take() {
        id.datagram_has_left();
    }
}

/// Context: atomic.
impl Locked<'_> {
    fn may_post(&self) -> bool {
        self.books.closed || self.books.outboxes.posted < MAX_POSTED && !self.peer.port.is_paused()
    }

    /// Sends a datagram, now or in its turn. One that the network would lose counts as lost.
    pub(crate) fn post(&mut self, buffer: SendBuf<Port>, hop: Hop) -> Result {
        let can_leave = matches!(hop, Hop::Direct | Hop::Gateway) && self.may_post();
        match can_leave && self.books.outboxes.boxes.is_empty() {
            true => self.transmit(buffer),
            false => self.post_or_queue(buffer, hop),
        }
    }

    #[inline(never)]
    fn post_or_queue(&mut self, mut buffer: SendBuf<Port>, hop: Hop) -> Result {
        let (source, closed) = (buffer.to().route().source_key(), self.books.closed);
        let ahead = self
            .books
            .outboxes
            .boxes
            .get(&source)
            .map_or(0, |it| it.len);
        let limit = match buffer.to().buffers() {
            _ if closed => 0,
            CROWDED.. => MAX_UNRESOLVED_IN_CROWD,
            _ => MAX_UNRESOLVED,
        };
        match hop {
            Hop::Nowhere => return self.lose(buffer, Unsent::NoRoute),
            Hop::Unresolved if ahead >= limit => return self.lose(buffer, Unsent::NoNeighbour),
            Hop::Direct | Hop::Gateway if self.may_post() && (ahead == 0 || closed) => {
                return self.transmit(buffer)
            }
            _ => (),
        }
        let boxes = &mut self.books.outboxes.boxes;
        if ahead == 0 {
            let _is_seen_below =
                boxes.try_create_and_insert(source, Outbox::default(), GFP_ATOMIC | __GFP_NOWARN);
        }
        let Some(outbox) = boxes.get_mut(&source) else {
            release(&mut buffer);
            return Err(ENOMEM);
        };
        outbox.waiting.push(buffer);
        outbox.len += 1;
        if ahead == 0 && hop == Hop::Unresolved {
            let now = self.peer.port.manager().now();
            outbox.unresolved = Some((now, now));
            self.run_by(now, now);
        }
        Ok(())
    }

    fn lose(&mut self, mut buffer: SendBuf<Port>, reason: Unsent) -> Result {
        self.peer.port.counters().count_unsent(reason);
        release(&mut buffer);
        Ok(())
    }

    /// Hands a datagram to the adapter, and counts it.
    fn transmit(&mut self, buffer: SendBuf<Port>) -> Result {
        let (port, is_repeat) = (&self.peer.port, buffer.is_repeat());
        let (counters, kind) = (port.counters(), Header::parse(buffer.bytes()).kind());
        match is_repeat {
            true => trace::ib_resend(port.hardware(), buffer.bytes()),
            false => trace::ib_send(port.hardware(), buffer.bytes()),
        }
        if let Err((error, buffer)) = buffer.post() {
            return self.lose(buffer, Unsent::Failed).and(Err(error));
        }
        self.books.outboxes.posted += 1;
        counters.sent.count(kind);
        if is_repeat {
            counters.resent.count(kind);
        }
        Ok(())
    }

    /// Returns the route of the datagram whose turn it is, if one can go or is to be looked at by
    /// `now`.
    fn next_in_line(&mut self, now: Instant) -> Option<Arc<Route>> {
        let may_post = self.may_post();
        let Outboxes {
            boxes, last_served, ..
        } = &mut self.books.outboxes;
        let (mut source, mut first) = (*last_served, None);
        loop {
            source = after(boxes, source).or_else(|| after(boxes, None));
            if source == first {
                return None;
            }
            first = first.or(source);
            let outbox = boxes.get_mut(&source?)?;
            if outbox.unresolved.map_or(may_post, |it| it.1 <= now) {
                *last_served = source;
                return outbox.waiting.peek(|it| it.to().route().clone());
            }
        }
    }

    /// Posts or drops the first datagram from `source`. Returns `None` if there is no more to do.
    fn take_from_outbox(&mut self, source: SourceKey, hop: Hop) -> Option<()> {
        let (may_post, closed) = (self.may_post(), self.books.closed);
        let boxes = &mut self.books.outboxes.boxes;
        let outbox = boxes.get_mut(&source)?;
        if hop != Hop::Unresolved {
            outbox.unresolved = None;
            (may_post || hop == Hop::Nowhere).then_some(())?;
        } else if !closed {
            let now = self.peer.port.manager().now();
            let since = outbox.unresolved.map_or(now, |it| it.0);
            if since.until(now) < NEIGHBOUR_PATIENCE {
                let next_look = now + Millis(since.until(now).0 / 2 + 1).min(MAX_POLL);
                outbox.unresolved = Some((since, next_look));
                self.run_by(next_look, now);
                return None;
            }
        }
        let buffer = outbox.waiting.pop()?;
        outbox.len -= 1;
        let more = outbox.len > 0;
        if !more {
            boxes.remove(&source);
        }
        let _is_counted = match hop {
            Hop::Nowhere => self.lose(buffer, Unsent::NoRoute),
            Hop::Unresolved => self.lose(buffer, Unsent::NoNeighbour),
            Hop::Direct | Hop::Gateway => self.transmit(buffer),
        };
        (more && (self.may_post() || matches!(hop, Hop::Nowhere | Hop::Unresolved))).then_some(())
    }
}

/// Context: may sleep.
impl Peer {
    /// Posts or drops as many of the waiting datagrams as can be. Those that wait for their
    /// neighbour are looked at only if their time has come by `now`.
    pub(super) fn empty_outboxes(self: &Arc<Self>, now: Instant) {
        // The lock is taken anew for each, since it keeps interrupts off.
        let next = || self.lock().next_in_line(now);
        while let Some(route) = next() {
            let (source, hop) = (route.source_key(), route.first_hop());
            while self.lock().take_from_outbox(source, hop).is_some() {}
        }
    }

    /// Notes that the adapter is done with a datagram, which makes room for the next.
    pub(crate) fn complete_send(mut buffer: SendBuf<Port>, success: bool) {
        release(&mut buffer);
        let route = buffer.to().route().clone();
        let peer = route.peer();
        if !success {
            peer.port.counters().count_unsent(Unsent::Failed);
            peer.port.suspect_qp();
        }
        let mut locked = peer.lock();
        locked.books.outboxes.posted -= 1;
        locked.books.stocks.shelve(buffer);
        let mut waiting = locked.books.outboxes.boxes.keys().copied();
        let (Some(source), other) = (waiting.next(), waiting.next()) else {
            return;
        };
        drop(waiting);
        // Mostly there is one local address, whose route is known.
        if other.is_some()
            || source != route.source_key()
            || !route.is_known_to_be_clear()
            || locked.take_from_outbox(source, Hop::Direct).is_some()
        {
            drop(locked);
            peer.empty_outboxes(Instant(0));
        }
    }
}
