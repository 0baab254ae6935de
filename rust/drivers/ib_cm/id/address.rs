// SPDX-License-Identifier: GPL-2.0

//! Following a RoCE address that was removed, and is back on any interface or adapter of the host.
//!
//! The QP cannot follow. This is so that the connection can still be probed, and say goodbye.

use super::{
    Id,
    Inner, //
};
use crate::route::{
    Opening,
    Way, //
};
use core::mem;
use kernel::sync::Arc;
use rdma::proto::{
    ib::State,
    pacing::Errand,
    time::Instant, //
};

/// Context: may sleep.
impl Id {
    /// Gives a connection that is established or ending a new route if it needs one, and returns
    /// whether it has. A handshake is left to fail, as its QP would.
    pub(crate) fn follow_address(self: &Arc<Self>) -> bool {
        let inner = self.inner.lock();
        let is_made = matches!(
            inner.machine.connection().state(),
            State::Established | State::DreqSent
        );
        let is_needed = is_made && inner.is_adrift();
        drop(inner);
        is_needed && self.move_route().is_some()
    }

    /// Replaces the primary route, which is adrift, by one from where its address is now.
    #[cold]
    pub(super) fn move_route(self: &Arc<Self>) -> Option<()> {
        let former = self.inner.lock().route()?.clone();
        let Opening(new, _) = former.moved()?;
        let inner = &mut *self.inner.lock();
        inner.route().filter(|it| Arc::ptr_eq(it, &former))?;
        let former = self.replace_route(inner, new.primary)?;
        // The first is kept, since the consumer may have borrowed its GID entry.
        inner.routes.as_mut()?.alternate.get_or_insert(former);
        self.settle(inner);
        Some(())
    }

    /// Goes back to the first route, from which it can move again, if the adapter that it has moved
    /// to is being removed. Its owner is not told of that adapter.
    ///
    /// Context: any.
    #[cold]
    pub(super) fn return_to_first_route(self: &Arc<Self>, inner: &mut Inner) -> Option<()> {
        let has_alternate = inner.machine.connection().has_alternate();
        let is_first = |it: &mut Way| !has_alternate && it.to.is_source_removed();
        let first = inner.routes.as_mut()?.alternate.take_if(is_first)?;
        self.replace_route(inner, first).map(drop)
    }

    /// Returns the former primary route. The id must be settled next.
    fn replace_route(self: &Arc<Self>, inner: &mut Inner, new: Way) -> Option<Way> {
        self.leave_peer(inner);
        let (routes, connection) = (inner.routes.as_mut()?, inner.machine.connection());
        let former = mem::replace(&mut routes.primary, new);
        if connection.awaits_slot() {
            let errand = match inner.orphan {
                true => Errand::Farewell,
                false => Errand::Service(connection.service_id()),
            };
            let (now, mut peer) = (self.manager.now(), routes.primary.peer().lock());
            inner.place = peer.enter_window(self, errand, now);
            if inner.place.is_some_and(|it| peer.has_slot(it)) {
                peer.set_timer(self, Some(Instant(0)), now);
            }
        }
        Some(former)
    }
}
