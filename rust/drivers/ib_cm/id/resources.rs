// SPDX-License-Identifier: GPL-2.0

//! What the send of a step takes: a slot in the window, an address handle and a buffer.

use crate::{
    port::{
        Parcel,
        Place,
        Port,
        Waiter, //
    },
    route::Route, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    mad::Ah,
    proto::{
        ib::Step,
        time::Instant, //
    },
};

/// An attempt to get ready for a send along a route.
struct Prepared {
    route: Arc<Route>,
    parcel: Result<Parcel>,
}

/// It may be dropped in any context.
#[derive(Default)]
pub(super) struct SendResources {
    prepared: Option<Prepared>,
    place: Option<Place>,
}

impl SendResources {
    /// Returns whether the step needs a buffer for `route`, whose handle the id may have `kept`.
    ///
    /// A request that has to queue for the peer's window is held back instead. And an id has only
    /// one copy of a message under way.
    ///
    /// Context: atomic; any, for a step that sends nothing.
    pub(super) fn lacks_buffer(
        &mut self,

        step: &mut Step,
        route: &Arc<Route>,
        kept: Option<&Ah<Port>>,
        now: Instant,
        waiter: impl FnOnce() -> Arc<dyn Waiter>,
    ) -> bool {
        if let Some(errand) = step.errand().filter(|_| self.place.is_none()) {
            self.place = Place::take(route, errand, now, waiter);
            if self.place.as_ref().is_some_and(Place::was_queued) {
                step.hold();
            }
        }
        let ready = (self.prepared.as_ref()).is_some_and(|it| Arc::ptr_eq(&it.route, route));
        if !ready && kept.is_some_and(Ah::is_shared) {
            step.skip_resend();
        }
        step.outgoing().is_some() && !ready
    }

    /// Returns the place in the window, if one was taken.
    pub(super) fn take_place(&mut self) -> Option<Place> {
        self.place.take()
    }

    /// Gets a buffer for the peer's manager at `qpn`, and a handle unless one was `kept`.
    ///
    /// Context: atomic unless `may_sleep`; with no id locked.
    pub(super) fn prepare(
        &mut self,
        route: Arc<Route>,
        kept: Option<Ah<Port>>,
        qpn: u32,
        may_sleep: bool,
    ) {
        let port = &route.port;
        let to = match kept.filter(|_| !route.to.is_source_removed()) {
            Some(kept) => Ok(kept),
            None => port.qp().and_then(|qp| qp.create_ah(&route.to, may_sleep)),
        };
        let parcel = to.and_then(|to| port.prepare(to, qpn, route.pkey_index));
        self.prepared = Some(Prepared { route, parcel });
    }

    /// Posts the step's datagram, if it has one, and returns the handle that it went with.
    ///
    /// Context: atomic; any, for a step that sends nothing.
    pub(super) fn send(&mut self, step: &Step, routed: bool) -> Result<Option<Ah<Port>>> {
        let Some(outgoing) = step.outgoing() else {
            return Ok(None);
        };
        let Prepared { route, parcel } = self.prepared.take().filter(|_| routed).ok_or(EINVAL)?;
        let parcel = parcel?;
        let to = parcel.buffer.to().clone();
        route.port.post(parcel, &outgoing.mad, outgoing.purpose)?;
        Ok(Some(to))
    }
}
