// SPDX-License-Identifier: GPL-2.0

//! An id's part in probing. Context: any, unless said otherwise.

use super::{
    Id,
    InputContext, //
};
use crate::{
    counters::Probing,
    peer::system_timeout,
    route::{
        self,
        Route, //
    },
    sender::Source, //
};
use kernel::sync::Arc;
use rdma::proto::{
    ib::{
        Input,
        Loss,
        Purpose, //
    },
    liveness::{
        Pair,
        PeerTimeout, //
    },
    wire::{
        CommId,
        Guid, //
    }, //
};

impl Id {
    pub(crate) fn set_peer_timeout(self: &Arc<Self>, timeout: PeerTimeout) {
        let inner = &mut *self.inner.lock();
        // Its roll has counted it by its former time.
        if inner.enrolled.is_some() {
            self.leave_peer(inner);
        }
        inner.peer_timeout = timeout;
        self.settle(inner);
    }

    /// Returns whether it is, or may yet be, the other end of what the id `peer` has established.
    pub(crate) fn has_peer(&self, peer: CommId) -> bool {
        self.inner.lock().machine.connection().has_peer(peer)
    }

    /// Returns its ids, if the peer can be asked whether it still has them.
    pub(crate) fn compared_pair(&self) -> Option<Pair> {
        self.inner
            .lock()
            .member()
            .filter(|it| it.is_compared)
            .map(|it| it.pair)
    }

    /// Returns its primary route, if its peer has this id and is `source`, where that is given.
    pub(crate) fn route_with(&self, peer: CommId, source: Option<&Source>) -> Option<Arc<Route>> {
        let inner = self.inner.lock();
        let routes = inner
            .routes
            .as_ref()
            .filter(|_| inner.machine.connection().peer().id == peer)?;
        source
            .is_none_or(|it| route::lead_to(routes, it))
            .then(|| routes.primary.clone())
    }

    /// Returns a route of its own that leads to `source`.
    pub(crate) fn route_back_to(&self, source: &Source) -> Option<Arc<Route>> {
        let inner = self.inner.lock();
        let mut routes = inner.routes.as_ref()?.iter();
        routes
            .find(|it| source.is(it.far_end()) && !it.to.is_source_removed())
            .map(|it| (**it).clone())
    }

    /// Returns its alternate route if a probe `detours` and there is one, or else the primary.
    pub(crate) fn route_to_probe(&self, detours: bool) -> Option<Arc<Route>> {
        let inner = self.inner.lock();
        (inner.alternate().filter(|_| detours))
            .or(inner.route())
            .cloned()
    }

    /// Ends the connection if its peer has been silent for its time. Its roll is being counted
    /// anew.
    ///
    /// Context: may sleep.
    pub(crate) fn end_if_outlasted(self: &Arc<Self>) {
        let outlasted = || {
            let inner = self.inner.lock();
            let (member, route) = inner.member().zip(inner.route())?;
            let mut peer = route.peer().lock();
            let roll = peer.roll(route.near())?;
            if roll
                .vigil
                .has_outlasted(member.timeout.limit(system_timeout()))
            {
                return Some((member.pair.remote, route.clone()));
            }
            roll.census.include(member.timeout.limit(PeerTimeout::NONE));
            None
        };
        if let Some((peer, route)) = outlasted() {
            self.lose(Loss::Silence, peer, &route);
        }
    }

    /// Ends the connection with the id `peer`, which the adapter `guid` at the end of `asked`
    /// lacks.
    ///
    /// Context: may sleep.
    pub(crate) fn end_as_forgotten(self: &Arc<Self>, peer: CommId, guid: Guid, asked: &Route) {
        let is_believed = || {
            let inner = self.inner.lock();
            let (member, route) = inner.member().zip(inner.route())?;
            (Arc::ptr_eq(route.peer(), asked.peer()) && route.near() == asked.near())
                .then_some(())?;
            if guid == inner.machine.connection().peer().guid {
                return Some(true);
            }
            // Whoever has the primary path's address now, the QPs may be on the other path.
            (!member.has_alternate).then_some(())?;
            let mut peer = route.peer().lock();
            Some(peer.roll(route.near())?.vigil.doubt(self.manager.now()))
        };
        if is_believed() == Some(true) {
            self.lose(Loss::Forgotten, peer, asked);
        }
    }

    /// Ends an established connection for an administrator.
    ///
    /// The consumer is told as of the peer's DREQ, and so the id is in no state to resend ours.
    ///
    /// Context: may sleep.
    pub(super) fn kill(self: &Arc<Self>) -> Option<()> {
        let (connection, route) = self.paired()?;
        let killed = Input::Lost(Loss::Killed, connection.peer().id);
        self.feed(&killed, &mut InputContext::sleeping()).ok()?;
        let _counts_as_lost = route.send_unasked(&connection.goodbye().emit(), Purpose::First);
        Some(())
    }

    fn lose(self: &Arc<Self>, loss: Loss, peer: CommId, route: &Route) {
        if self
            .feed(&Input::Lost(loss, peer), &mut InputContext::sleeping())
            .is_ok()
        {
            route.port().counters().count_probing(Probing::Lost(loss));
        }
    }
}
