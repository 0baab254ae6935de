// SPDX-License-Identifier: GPL-2.0

//! Bringing all that belongs to an id into line with its machine. Context: any.

use super::{
    Id,
    Inner,
    DISPATCH, //
};
use crate::{
    peer::Locked,
    route::Route,
    tables::Conflict, //
};
use core::{
    mem,
    num::NonZeroU32, //
};
use kernel::{
    alloc::flags::__GFP_NOWARN,
    prelude::*,
    sync::Arc, //
};
use rdma::{
    device::DeviceKey,
    proto::{
        ib::{
            make_replay,
            Claims,
            State,
            Whereabouts, //
        },
        liveness::Member,
        time::Instant,
        wire::Mad, //
    },
};

impl Inner {
    pub(super) fn route(&self) -> Option<&Arc<Route>> {
        self.routes.as_ref().map(|it| &*it.primary)
    }

    /// Returns the route that its QP can migrate to.
    pub(super) fn alternate(&self) -> Option<&Arc<Route>> {
        let route = self.routes.as_ref()?.alternate.as_deref();
        route.filter(|_| self.machine.connection().has_alternate())
    }

    /// Returns whether its local address has been removed. One that has an alternate path stays
    /// put.
    pub(super) fn is_adrift(&self) -> bool {
        self.route().is_some_and(|it| it.to.is_source_removed())
            && !self.machine.connection().has_alternate()
    }

    /// Describes it as its roll has counted it, if it is in one.
    pub(super) fn member(&self) -> Option<Member> {
        self.enrolled
            .map(|it| self.machine.connection().member(it, self.peer_timeout))
    }

    pub(super) fn has_its_turn(&self) -> bool {
        let has_slot = |(route, place): (&Arc<Route>, _)| route.peer().lock().has_slot(place);
        self.machine.connection().awaits_slot()
            && self.route().zip(self.place).is_some_and(has_slot)
    }

    pub(super) fn whereabouts(&self) -> Whereabouts {
        (self.route()).map_or_else(Whereabouts::default, |it| {
            it.port().whereabouts(it.peer().address())
        })
    }
}

/// Copies the answer for a copy of a request. It is not the id's, and so is charged to nobody.
#[inline(never)]
fn replay_of(kept: &Mad) -> Option<KBox<Mad>> {
    let mut answer = KBox::new(*kept, GFP_ATOMIC | __GFP_NOWARN).ok()?;
    make_replay(&mut answer);
    Some(answer)
}

impl Id {
    /// Takes all of `wanted`, or none.
    pub(super) fn claim(
        &self,
        inner: &mut Inner,
        wanted: &Claims<DeviceKey>,
    ) -> Result<(), Conflict> {
        if wanted[0].is_some() {
            self.manager.tables.lock().claim(&self.claimant, wanted)?;
            inner.has_claims = true;
        }
        Ok(())
    }

    pub(super) fn release_claims(&self, inner: &mut Inner) {
        if mem::take(&mut inner.has_claims) {
            self.manager.tables.lock().release(&self.claimant);
        }
    }

    /// Takes it out of its roll, if it is in one. The caller must clear `enrolled`.
    #[inline]
    pub(super) fn leave_roll(self: &Arc<Self>, inner: &Inner, peer: &mut Locked<'_>) {
        if let Some((member, route)) = inner.member().zip(inner.route()) {
            peer.strike(route.near(), self, &member);
        }
    }

    /// Gives up its timer and its places in the window and the roll. That must come before its
    /// route changes.
    pub(super) fn leave_peer(self: &Arc<Self>, inner: &mut Inner) {
        let (place, armed) = (inner.place.take(), inner.armed.take());
        let is_there = place.is_some() || armed.is_some() || inner.enrolled.is_some();
        if let Some(route) = inner.route().filter(|_| is_there) {
            let mut peer = route.peer().lock();
            self.leave_roll(inner, &mut peer);
            place.into_iter().for_each(|it| peer.leave_window(it, None));
            peer.set_timer(self, None, Instant(0));
        }
        inner.enrolled = None;
    }

    pub(super) fn drop_routes(self: &Arc<Self>, inner: &mut Inner) {
        self.leave_peer(inner);
        inner.routes = None;
    }

    /// Makes the C structure, the tables, the window, the timer, the roll and the dispatcher agree
    /// with the machine. Nothing here can fail.
    #[inline(never)]
    pub(super) fn settle(self: &Arc<Self>, inner: &mut Inner) {
        self.settle_at(inner, self.manager.now(), None);
    }

    /// As [`Id::settle`]. If given, `heir` gets the id that has this one's slot now, and must ring
    /// it.
    #[inline(always)]
    pub(super) fn settle_at(
        self: &Arc<Self>,
        inner: &mut Inner,
        now: Instant,
        heir: Option<&mut Option<Arc<Self>>>,
    ) {
        let connection = inner.machine.connection();
        let (state, destroyed) = (connection.state(), inner.machine.mailbox.is_closed());
        self.handle.mirror(connection);

        if !state.is_pending_request() {
            inner.pending = None;
        }
        if matches!(state, State::Established | State::Listen) && !connection.needs_kept() {
            inner.kept = None;
        }
        if inner.has_claims && !inner.machine.holds_claims() {
            // First, so that a copy of the request finds the claim or else the history.
            if let Some((request, route)) = inner.request.take().zip(inner.route()) {
                // Without memory for its answer, a copy is at least not taken for a new request.
                let answer = inner.kept.as_deref().filter(|_| connection.is_replayed());
                route
                    .port()
                    .remember(request, answer.and_then(replay_of), now);
            }
            self.release_claims(inner);
        }
        if let Some(routes) = &mut inner.routes {
            routes
                .alternate
                .take_if(|it| it.port().is_detached() || destroyed && it.to.is_source_removed());
            routes.proposed.take_if(|it| it.port().is_detached());
            if routes.primary.port().is_detached() {
                self.return_to_first_route(inner);
            }
        }
        if let Some(routes) = &inner.routes {
            // An orphan must not hold the GID index that a removed address would get back.
            let is_done =
                destroyed && (state == State::Idle || routes.primary.to.is_source_removed());
            match is_done || routes.primary.port().is_detached() {
                true => self.drop_routes(inner),
                false => self.settle_waits(inner, now, heir),
            }
        }
        self.latch.show(inner, 0);
        self.settle_events(inner);
        if destroyed {
            self.settle_destroyed(inner, now);
        }
    }

    fn settle_waits(
        self: &Arc<Self>,
        inner: &mut Inner,
        now: Instant,
        heir: Option<&mut Option<Arc<Self>>>,
    ) {
        let connection = inner.machine.connection();
        let (deadline, place) = (
            connection.deadline(),
            inner.place.take_if(|_| !connection.needs_slot()),
        );
        // No two deadlines of an id are weeks apart.
        let armed = deadline.map(|it| NonZeroU32::MIN | (it.0 << 1) as u32);
        let enrolled = connection.is_watched().then(|| inner.alternate().is_some());
        if mem::replace(&mut inner.armed, armed) == armed
            && place.is_none()
            && inner.enrolled == enrolled
        {
            return;
        }
        if let Some(routes) = &inner.routes {
            let mut peer = routes.primary.peer().lock();
            self.leave_roll(inner, &mut peer);
            // It cannot wait for both, and an id that is destroyed while in the queue has a
            // deadline.
            let queued = || {
                inner
                    .place
                    .take_if(|it| deadline.is_some() && !peer.has_slot(*it))
            };
            if let Some(place) = place.or_else(queued) {
                peer.leave_window(place, heir);
            }
            peer.set_timer(self, deadline, now);
            let member = |has_alternate| connection.member(has_alternate, inner.peer_timeout);
            inner.enrolled =
                enrolled.filter(|&it| peer.enrol(routes.primary.near(), self, &member(it), now));
        }
    }

    /// The part of settling that a handler's return calls for.
    #[inline]
    pub(super) fn settle_events(self: &Arc<Self>, inner: &mut Inner) {
        let mailbox = &inner.machine.mailbox;
        if let Some(busy) = inner
            .busy
            .take_if(|_| mailbox.is_closed() || !mailbox.is_busy())
        {
            self.manager.order.end(busy);
        }
        if mailbox.is_ready() || inner.listener.has_requests() {
            match mailbox.next_is_timeout() {
                true => self.manager.timeouts.enqueue::<_, DISPATCH>(self),
                false => self.manager.events.enqueue::<_, DISPATCH>(self),
            }
        }
    }

    fn settle_destroyed(&self, inner: &mut Inner, now: Instant) {
        let on_the_wire = inner.routes.is_some();
        inner.received.take();
        match (mem::replace(&mut inner.orphan, on_the_wire), on_the_wire) {
            (false, true) => self.manager.orphans.add(now),
            (true, false) => self.manager.orphans.remove(),
            _ => (),
        }
        if inner.awaited && !(on_the_wire && inner.machine.connection().awaits_slot()) {
            self.manager.changed.notify_all();
        }
        if !on_the_wire && mem::take(&mut inner.published) {
            self.manager.tables.lock().remove(self.local_id());
        }
    }
}
