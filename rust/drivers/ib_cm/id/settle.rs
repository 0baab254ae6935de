// SPDX-License-Identifier: GPL-2.0

//! Bringing all that belongs to an id into line with its machine.

use super::{
    Id,
    Inner,
    DISPATCH,
    TIMER, //
};
use crate::{
    port::{
        Place,
        Waiter, //
    },
    route,
    tables::Conflict, //
};
use core::num::NonZeroU32;
use kernel::sync::Arc;
use rdma::{
    device::DeviceKey,
    os::workqueue::{
        self,
        Timer,
        WorkQueue, //
    },
    proto::{
        ib::{
            Claims,
            Whereabouts, //
        },
        time::Instant, //
    },
};

/// Context: any.
impl Inner {
    pub(super) fn has_its_turn(&self) -> bool {
        self.machine.connection().awaits_slot() && self.place.as_ref().is_some_and(Place::has_slot)
    }

    pub(super) fn whereabouts(&self) -> Whereabouts {
        let route = self.routes.as_ref().map(|it| &it.primary);
        route.map_or_else(Whereabouts::default, |it| it.port.whereabouts(it.to.peer()))
    }
}

impl Timer<TIMER> for Id {
    fn queue(&self) -> &WorkQueue {
        &self.manager.timers
    }
}

impl Waiter for Id {
    /// The timer looks at the place, since the id cannot be locked here.
    fn has_turn(self: Arc<Self>) {
        workqueue::arm(&self, 0);
    }
}

impl Id {
    /// Takes all of `wanted`, or none.
    ///
    /// Context: any.
    pub(super) fn claim(
        self: &Arc<Self>,
        inner: &mut Inner,
        wanted: &Claims<DeviceKey>,
    ) -> Result<(), Conflict<Self>> {
        match wanted {
            [None, None] => Ok(()),
            _ => self
                .manager
                .tables
                .lock()
                .claim(self, &mut inner.claims, wanted),
        }
    }

    /// Makes the C structure, the tables, the window, the timer and the dispatcher agree with the
    /// machine. Nothing here can fail.
    ///
    /// Context: any.
    pub(super) fn settle(self: &Arc<Self>, inner: &mut Inner) {
        inner.version = inner.version.wrapping_add(1);
        let connection = inner.machine.connection();
        let destroyed = inner.machine.mailbox.is_closed();
        self.handle.mirror(connection);

        if !connection.state().is_pending_request() {
            inner.pending = None;
        }
        if inner.claims.any_held() && !inner.machine.holds_claims() {
            // First, so that a copy of the request finds the claim or else the history.
            if let Some((request, routes)) = inner.request.take().zip(inner.routes.as_ref()) {
                routes
                    .primary
                    .port
                    .remember(request, inner.machine.replay());
            }
            self.manager.tables.lock().release(&mut inner.claims);
        }
        let finished = inner.machine.is_finished();
        inner.routes = (inner.routes.take().and_then(route::without_detached))
            // An orphan must not hold the GID index that a removed address would get back.
            .filter(|routes| !(finished || destroyed && routes.primary.to.is_source_removed()));
        let on_the_wire = inner.routes.is_some();
        if !on_the_wire || !connection.needs_slot() {
            inner.place = None;
        }
        // An adapter has only so many handles. An idle connection needs none, and an orphan seldom.
        let needless = !on_the_wire || !connection.will_send_again();
        inner
            .ah
            .take_if(|it| needless || destroyed && !it.is_shared());

        let deadline = connection.deadline().filter(|_| on_the_wire);
        self.set_timer(inner, deadline);
        let done = destroyed || !inner.machine.mailbox.is_busy();
        if let Some(busy) = inner.busy.take_if(|_| done) {
            self.manager.order.end(busy);
        }
        if inner.machine.mailbox.is_ready() || inner.listener.has_requests() {
            match inner.machine.mailbox.next_is_timeout() {
                true => self.manager.timeouts.enqueue::<_, DISPATCH>(self),
                false => self.manager.events.enqueue::<_, DISPATCH>(self),
            }
        }
        if destroyed {
            self.settle_destroyed(inner, on_the_wire);
        }
    }

    fn settle_destroyed(&self, inner: &mut Inner, on_the_wire: bool) {
        match (
            core::mem::replace(&mut inner.orphan, on_the_wire),
            on_the_wire,
        ) {
            (false, true) => self.manager.orphans.add(self.manager.now()),
            (true, false) => self.manager.orphans.remove(),
            _ => (),
        }
        if !on_the_wire || !inner.machine.connection().awaits_slot() {
            self.changed.notify_all();
        }
        if !on_the_wire && core::mem::take(&mut inner.published) {
            self.manager.tables.lock().remove(self.local_id);
        }
    }

    /// Sets the timer for `deadline`, or stops it.
    ///
    /// Context: any.
    fn set_timer(self: &Arc<Self>, inner: &mut Inner, deadline: Option<Instant>) {
        // No two deadlines of an id are weeks apart.
        let armed = deadline.map(|it| NonZeroU32::MIN | (it.0 << 1) as u32);
        if core::mem::replace(&mut inner.armed, armed) == armed {
            return;
        }
        match deadline {
            Some(deadline) => self.arm(deadline),
            None => workqueue::disarm(self),
        }
        // A slot that was handed over just now has had its wake-up cancelled with the timer.
        if inner.has_its_turn() {
            workqueue::arm(self, 0);
        }
    }

    pub(super) fn arm(self: &Arc<Self>, deadline: Instant) {
        workqueue::arm(self, self.manager.now().until(deadline).0);
    }
}
