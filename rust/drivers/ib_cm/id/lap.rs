// SPDX-License-Identifier: GPL-2.0

//! Alternate paths: proposing one, judging the peer's, and migrating.

use crate::{
    id::{
        step::errno,
        Failure,
        Id,
        Inner,
        InputContext, //
    },
    port::Port,
    route::{
        self,
        Route,
        Routes, //
    },
    sender::Source, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    mad::RecvMad,
    path::PathRec,
    proto::{
        ib::{
            AprParam,
            Command,
            Input,
            LapParam, //
        },
        wire::{
            AprStatus,
            Bytes,
            Lap,
            Packet, //
        },
    },
};

impl Id {
    /// Sends a LAP.
    ///
    /// Context: may sleep.
    pub(crate) fn send_lap(
        self: &Arc<Self>,
        mut path: PathRec,
        private_data: Bytes<168>,
    ) -> Result {
        let param = LapParam {
            path: path.path(),
            private_data,
        };
        let input = Input::Command(Command::SendLap(&param));
        // A call that is wrong in itself says so, whatever its path is.
        let _allowed = self
            .inner
            .lock()
            .machine
            .plan(input, self.manager.now())
            .map_err(errno)?;
        let mut context = InputContext {
            proposed: Some(self.resolve_alternate(&mut path)?),
            may_sleep: true,
            ..InputContext::default()
        };
        Ok(self.feed(input, &mut context)?)
    }

    /// Sends an APR. One that cannot be sent counts as lost, and the repeated LAP gets it.
    ///
    /// Context: atomic.
    pub(crate) fn send_apr(self: &Arc<Self>, outcome: &AprParam) -> Result {
        match self.feed(
            Input::Command(Command::SendApr(outcome)),
            &mut InputContext::default(),
        ) {
            Ok(()) | Err(Failure::Unsent(_)) => Ok(()),
            Err(failure) => Err(failure.into()),
        }
    }

    /// A QP cannot migrate to another device.
    fn resolve_alternate(&self, path: &mut PathRec) -> Result<Arc<Route>> {
        let route = Route::resolve(&self.manager, path, None, None)?;
        if route.port.hardware().device().key() != self.handle.device() {
            return Err(EINVAL);
        }
        let former = self.inner.lock().routes.as_ref().map(route::former_ends);
        route.succeeding(former.unwrap_or_default())
    }

    /// Makes the alternate path the one in use.
    ///
    /// Context: any. Nothing is allocated.
    pub(crate) fn migrate(self: &Arc<Self>) -> Result {
        let mut inner = self.inner.lock();
        if core::mem::take(&mut inner.migrated_unasked) {
            return Ok(());
        }
        self.switch_paths(&mut inner)
    }

    fn switch_paths(self: &Arc<Self>, inner: &mut Inner) -> Result {
        let input = Input::Command(Command::Migrate);
        let step = inner
            .machine
            .plan(input, self.manager.now())
            .map_err(errno)?;
        (inner.routes.as_mut())
            .and_then(Routes::migrate)
            .ok_or(EINVAL)?;
        inner.ah = None;
        inner.machine.commit(&step, &mut None);
        self.settle(inner);
        Ok(())
    }

    /// Migrates if a new LAP shows that the QPs have.
    ///
    /// Context: any.
    pub(crate) fn follow_sender(
        self: &Arc<Self>,
        port: &Arc<Port>,
        packet: &Packet,
        mad: &RecvMad,
    ) {
        // Omni-Path's adapters report only the low half of a LID.
        let same_lid = |route: &Route| (route.to.dlid() ^ mad.slid()) & 0xffff == 0;
        let came_by = |route: &Arc<Route>| Arc::ptr_eq(&route.port, port) && same_lid(route);
        let source = Source::of(port.hardware(), mad);
        let mut inner = self.inner.lock();
        let step = inner
            .machine
            .plan(Input::Received(packet), self.manager.now());
        let moved = inner
            .routes
            .as_ref()
            .zip(step.as_ref().ok())
            .is_some_and(|(routes, step)| {
                source.is_none_or(|it| route::lead_to(routes, &it))
                    && routes.are_left_by(step, came_by)
            });
        if moved && self.switch_paths(&mut inner).is_ok() {
            inner.migrated_unasked = true;
        }
    }

    /// Returns the route for the path of `lap`, or why there is none. An error means no memory.
    ///
    /// Context: may sleep.
    pub(crate) fn judge(&self, port: &Port, lap: &Lap) -> Result<Result<Arc<Route>, AprStatus>> {
        let connection = *self.inner.lock().machine.connection();
        let path = match connection.proposed_path(lap, port.hardware().is_opa()) {
            Ok(path) => path,
            Err(status) => return Ok(Err(status)),
        };
        let mut rec = PathRec::new(&path, connection.service_id(), [0; 6]);
        let route = match self.resolve_alternate(&mut rec) {
            Ok(route) => route,
            Err(ENOMEM) => return Err(ENOMEM),
            Err(_) => return Ok(Err(AprStatus::INVALID_GID)),
        };
        if !route.port.hardware().has_lid(path.slid)? {
            return Ok(Err(AprStatus::INVALID_LID));
        }
        let inner = self.inner.lock();
        if inner
            .routes
            .as_ref()
            .is_some_and(|routes| routes.primary.to.is_same_way(&route.to))
        {
            return Ok(Err(AprStatus::IS_CURRENT));
        }
        Ok(Ok(route))
    }
}
