// SPDX-License-Identifier: GPL-2.0

//! A port's datagrams from their preparation until the adapter is done with them.
//!
//! All of a port's traffic shares one send queue. So only a few datagrams for each peer are posted
//! at a time, and the others wait here, in order. On rxe they also wait here for their neighbour,
//! and one that has no route is never posted.

use crate::{
    counters::Unsent,
    port::{
        Port,
        CM_QPN,
        SEND, //
    },
};
use kernel::{
    alloc::flags::__GFP_NOWARN,
    prelude::*,
    rbtree::RBTree,
    sync::Arc,
    workqueue::WorkItem, //
};
use rdma::{
    ah::AhAttr,
    mad::{
        Agent,
        Ah,
        SendBuf, //
    },
    os::{
        fifo::{
            Fifo,
            FifoReservation, //
        },
        hop::Hop,
        net::may_log,
        workqueue::{
            self,
            Timer,
            WorkQueue, //
        },
    },
    proto::{
        ib::{
            PeerAddress,
            Purpose, //
        },
        pacing::MAX_POSTED,
        time::{
            Instant,
            Millis, //
        },
        wire::{
            Gid,
            Mad, //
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

/// How soon a failed QP1 is looked at again while its sends are being flushed.
const FLUSH_TIME: Millis = Millis(2);

/// The MAD layer would queue sends without end for an adapter that has stopped taking them.
const MAX_PENDING_SENDS: usize = 16384;
/// Answers that anyone on the wire can provoke stop earlier, which leaves room for consumers.
const MAX_PENDING_ANSWERS: usize = 4096;

const NEVER: Instant = Instant(u64::MAX);

/// The peer, and the local address, on which the route depends too.
type Ends = (PeerAddress, Gid);

fn ends_of(to: &Ah<Port>) -> Ends {
    (
        to.peer(),
        to.source().map(|it| it.gid()).unwrap_or_default(),
    )
}

/// A buffer, and where it would have gone first when it was made.
pub(crate) struct Parcel {
    pub(crate) buffer: SendBuf<Port>,
    pub(crate) hop: Hop,
}

#[derive(Default)]
struct Outbox {
    posted: usize,
    waiting: Fifo<(SendBuf<Port>, Purpose)>,
    unresolved_since: Option<Instant>,
    next_look: Instant,
}

/// The peers with a datagram under way; there are no more of them than buffers.
pub(crate) struct Outboxes {
    boxes: RBTree<Ends, Outbox>,
    waiting: usize,
    /// When the port's work is due, or [`NEVER`].
    due: Instant,
    /// Whether QP1 may have failed since it was last looked at.
    suspect: bool,
    /// Nothing is posted until QP1 has been looked at.
    paused: bool,
    /// The port is going away, so nothing waits.
    closed: bool,
}

impl Outboxes {
    pub(crate) fn new() -> Self {
        Self {
            boxes: RBTree::new(),
            waiting: 0,
            due: NEVER,
            suspect: false,
            paused: false,
            closed: false,
        }
    }

    fn may_post(&self, ends: &Ends) -> bool {
        let posted = self.boxes.get(ends).map_or(0, |it| it.posted);
        self.closed || !self.paused && posted < MAX_POSTED
    }

    fn remove_if_idle(&mut self, ends: &Ends) {
        if (self.boxes.get(ends)).is_some_and(|it| it.posted == 0 && it.waiting.is_empty()) {
            self.boxes.remove(ends);
        }
    }

    /// Returns the peer that follows `last`, and when it is to be looked at.
    fn after(&self, last: Option<Ends>) -> Option<(Ends, Instant)> {
        let cursor = match &last {
            Some(last) => self.boxes.cursor_lower_bound(last)?,
            None => self.boxes.cursor_front()?,
        };
        let (ends, outbox) = match cursor.current() {
            (ends, _) if Some(*ends) == last => cursor.peek_next()?,
            first => first,
        };
        Some((*ends, outbox.next_look))
    }
}

impl Port {
    /// Allocates what one send needs. Fails with `EINVAL` once the port is being removed.
    ///
    /// Context: atomic, with no id locked.
    pub(crate) fn prepare(&self, to: Ah<Self>, qpn: u32, pkey_index: u16) -> Result<Parcel> {
        let hop = self.first_hop(&to);
        let buffer = self.with_agent(|agent| match agent.pending_sends() {
            MAX_PENDING_SENDS.. => Err(ENOMEM),
            _ => agent.prepare(to, qpn, pkey_index),
        });
        let buffer = buffer.ok_or(EINVAL)??;
        Ok(Parcel { buffer, hop })
    }

    /// Sends a datagram that no consumer has asked for.
    ///
    /// Context: may sleep.
    pub(crate) fn send_unasked(
        self: &Arc<Self>,
        to: &AhAttr,
        pkey_index: u16,
        mad: &Mad,
        purpose: Purpose,
    ) -> Result {
        if self.with_agent(Agent::pending_sends) >= Some(MAX_PENDING_ANSWERS) {
            return Err(ENOMEM);
        }
        let to = self.qp()?.create_ah(to, true)?;
        self.post(self.prepare(to, CM_QPN, pkey_index)?, mad, purpose)
    }

    /// Returns where a datagram would go first. An adapter that does not route takes any.
    ///
    /// Context: atomic, with no id locked.
    pub(crate) fn first_hop(&self, to: &Ah<Self>) -> Hop {
        match to.source().filter(|_| self.hardware.routes_each_packet()) {
            Some(source) => source.first_hop(to.peer().gid),
            None => Hop::Direct,
        }
    }

    /// Sends `mad`, now or in its turn. One that the network would lose counts as lost.
    ///
    /// Context: atomic, under any lock.
    pub(crate) fn post(self: &Arc<Self>, parcel: Parcel, mad: &Mad, purpose: Purpose) -> Result {
        let Parcel { mut buffer, hop } = parcel;
        if hop == Hop::Nowhere {
            self.counters.count_unsent(Unsent::NoRoute);
            return Ok(());
        }
        *buffer.bytes_mut() = *mad;
        let ends = ends_of(buffer.to());
        let all = &mut *self.outboxes.lock();
        if all.boxes.get(&ends).is_none() {
            let flags = GFP_ATOMIC | __GFP_NOWARN;
            all.boxes
                .try_create_and_insert(ends, Outbox::default(), flags)?;
        }
        let result = self.post_or_queue(all, &ends, Parcel { buffer, hop }, purpose);
        all.remove_if_idle(&ends);
        result
    }

    fn post_or_queue(
        self: &Arc<Self>,
        all: &mut Outboxes,
        ends: &Ends,
        parcel: Parcel,
        purpose: Purpose,
    ) -> Result {
        let (may_post, unresolved) = (all.may_post(ends), parcel.hop == Hop::Unresolved);
        let limit = match all.waiting {
            _ if all.closed => 0,
            CROWDED.. => MAX_UNRESOLVED_IN_CROWD,
            _ => MAX_UNRESOLVED,
        };
        let outbox = all.boxes.get_mut(ends).ok_or(ENOMEM)?;
        let first = outbox.waiting.is_empty();
        if may_post && !unresolved && (first || all.closed) {
            return self.transmit(outbox, parcel.buffer, purpose);
        }
        if unresolved && outbox.waiting.len() >= limit {
            self.counters.count_unsent(Unsent::NoNeighbour);
            return Ok(());
        }
        let room = FifoReservation::new(GFP_ATOMIC | __GFP_NOWARN)?;
        outbox.waiting.push(room, (parcel.buffer, purpose));
        all.waiting += 1;
        if first && unresolved {
            self.look_after(all, Millis(0));
        }
        Ok(())
    }

    /// Hands a datagram to the adapter, and counts it.
    fn transmit(&self, outbox: &mut Outbox, buffer: SendBuf<Self>, purpose: Purpose) -> Result {
        let mad = &{ *buffer.bytes() };
        buffer
            .post()
            .inspect_err(|_| self.counters.count_unsent(Unsent::Failed))?;
        outbox.posted += 1;
        self.counters.sent.count(mad);
        if matches!(purpose, Purpose::Resend | Purpose::Echo) {
            self.counters.resent.count(mad);
            trace::ib_resend(&self.hardware, mad);
        } else {
            trace::ib_send(&self.hardware, mad);
        }
        Ok(())
    }

    /// Has the port's work run after `delay`, unless it is due sooner.
    fn look_after(self: &Arc<Self>, all: &mut Outboxes, delay: Millis) {
        let due = self.manager.now() + delay;
        if due < all.due && !all.closed {
            all.due = due;
            workqueue::arm::<_, SEND>(self, delay.0);
        }
    }

    /// Posts or drops as many of a peer's waiting datagrams as can be.
    ///
    /// Context: may sleep.
    fn empty_outbox(self: &Arc<Self>, ends: &Ends) {
        let first = |all: &Outboxes| {
            let (buffer, _) = all.boxes.get(ends)?.waiting.first()?;
            all.may_post(ends).then(|| buffer.to().clone())
        };
        let Some(to) = first(&self.outboxes.lock()) else {
            return;
        };
        let hop = self.first_hop(&to);
        // The lock is taken anew for each, since it keeps interrupts off.
        while self.take_from_outbox(ends, hop).is_some() {}
    }

    fn take_from_outbox(self: &Arc<Self>, ends: &Ends, hop: Hop) -> Option<()> {
        let all = &mut *self.outboxes.lock();
        let may_post = all.may_post(ends);
        let outbox = all.boxes.get_mut(ends).filter(|_| may_post)?;
        outbox.waiting.first()?;
        if hop == Hop::Unresolved && !all.closed {
            let now = self.manager.now();
            let waited = outbox.unresolved_since.get_or_insert(now).until(now);
            if waited < NEIGHBOUR_PATIENCE {
                let delay = Millis(waited.0 / 2 + 1).min(MAX_POLL);
                outbox.next_look = now + delay;
                self.look_after(all, delay);
                return None;
            }
        }
        let (buffer, purpose) = outbox.waiting.pop()?;
        all.waiting -= 1;
        match hop {
            Hop::Nowhere => self.counters.count_unsent(Unsent::NoRoute),
            Hop::Unresolved => self.counters.count_unsent(Unsent::NoNeighbour),
            Hop::Direct | Hop::Gateway => _ = self.transmit(outbox, buffer, purpose),
        }
        if hop != Hop::Unresolved || outbox.waiting.is_empty() {
            (outbox.unresolved_since, outbox.next_look) = (None, Instant(0));
        }
        all.remove_if_idle(ends);
        Some(())
    }

    /// Looks at each peer whose time has come by `now`.
    fn empty_outboxes(self: &Arc<Self>, now: Instant) {
        let after = |last| self.outboxes.lock().after(last);
        let mut last = None;
        while let Some((ends, next_look)) = after(last) {
            last = Some(ends);
            match next_look <= now {
                true => self.empty_outbox(&ends),
                false => self.look_after(&mut self.outboxes.lock(), now.until(next_look)),
            }
        }
    }

    /// Notes that the adapter is done with a datagram, which makes room for the next.
    ///
    /// Context: may sleep.
    pub(crate) fn complete_send(self: &Arc<Self>, to: &Ah<Self>, success: bool) {
        if !success {
            self.counters.count_unsent(Unsent::Failed);
            self.suspect_qp();
        }
        let ends = ends_of(to);
        let mut all = self.outboxes.lock();
        let Some(outbox) = all.boxes.get_mut(&ends) else {
            return;
        };
        outbox.posted = outbox.posted.saturating_sub(1);
        let more = !outbox.waiting.is_empty();
        all.remove_if_idle(&ends);
        drop(all);
        if more {
            self.empty_outbox(&ends);
        }
    }

    /// Has QP1 brought back if it has failed, on a provider where that happens.
    ///
    /// Context: any.
    pub(crate) fn suspect_qp(self: &Arc<Self>) {
        if self.hardware.routes_each_packet() {
            let all = &mut *self.outboxes.lock();
            (all.suspect, all.paused) = (true, true);
            self.look_after(all, Millis(0));
        }
    }

    fn revive_qp(self: &Arc<Self>) {
        let revived = self.qp().and_then(|qp| qp.revive());
        let name = self.hardware.device().name();
        match revived {
            Ok(true) if may_log() => pr_info!("{name}: QP1 had failed, and works again\n"),
            Ok(_) | Err(EAGAIN | EINVAL) => (),
            Err(error) => pr_err!("{name}: QP1 has failed, and cannot be reset: {error:?}\n"),
        }
        let all = &mut *self.outboxes.lock();
        if matches!(revived, Err(EAGAIN)) {
            all.suspect = true;
            self.look_after(all, FLUSH_TIME);
        }
        all.paused = all.suspect;
    }

    /// Posts all that waits and can go, and lets nothing wait from now on.
    ///
    /// Context: may sleep.
    pub(crate) fn close_outboxes(self: &Arc<Self>) {
        self.outboxes.lock().closed = true;
        workqueue::disarm::<_, SEND>(self);
        workqueue::flush::<_, SEND>(self);
        self.empty_outboxes(NEVER);
    }
}

impl Timer<SEND> for Port {
    fn queue(&self) -> &WorkQueue {
        &self.manager.timers
    }
}

impl WorkItem<SEND> for Port {
    type Pointer = Arc<Self>;

    fn run(port: Arc<Self>) {
        let suspect = {
            let mut all = port.outboxes.lock();
            all.due = NEVER;
            core::mem::take(&mut all.suspect)
        };
        if suspect {
            port.revive_qp();
        }
        port.empty_outboxes(port.manager.now());
    }
}
