// SPDX-License-Identifier: GPL-2.0

//! Alternate paths: proposing one, judging the peer's, and migrating.

use crate::{
    backlog::WayBack,
    counters::Dropped,
    exchange::{
        errno,
        Cargo,
        Failure, //
    },
    id::{
        Id,
        Inner, //
    },
    port::Port,
    route::{
        Route,
        Routes, //
    },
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
            stray,
            Command,
            Input,
            LapState,
            Load,
            LoadOutcome,
            Purpose,
            Refusal, //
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
    pub(crate) fn load(self: &Arc<Self>, mut path: PathRec, private_data: Bytes<168>) -> Result {
        let load = Load {
            path: path.path(),
            private_data,
        };
        let input = Input::Command(Command::Load(&load));
        // A call that is wrong in itself says so, whatever its path is.
        let _allowed = self
            .inner
            .lock()
            .machine
            .plan(input, self.manager.now())
            .map_err(errno)?;
        let mut cargo = Cargo {
            proposed: Some(self.resolve_alternate(&mut path)?),
            may_sleep: true,
            ..Cargo::default()
        };
        Ok(self.feed(input, &mut cargo)?)
    }

    /// Sends an APR. One that cannot be sent counts as lost, and the repeated LAP gets it.
    ///
    /// Context: atomic.
    pub(crate) fn answer_load(self: &Arc<Self>, outcome: &LoadOutcome) -> Result {
        match self.feed(
            Input::Command(Command::AnswerLoad(outcome)),
            &mut Cargo::default(),
        ) {
            Ok(()) | Err(Failure::Unsent(_)) => Ok(()),
            Err(failure) => Err(failure.into()),
        }
    }

    /// A QP cannot migrate to another device.
    fn resolve_alternate(&self, path: &mut PathRec) -> Result<Arc<Route>> {
        let route = Route::resolve(&self.manager, path, None, None)?;
        if route.port.hardware.device().key() != self.device.key {
            return Err(EINVAL);
        }
        let former = self.inner.lock().routes.as_ref().map(Routes::former_ends);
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
        let routes = inner.routes.as_mut().ok_or(EINVAL)?;
        routes.primary = routes.alternate.take().ok_or(EINVAL)?;
        inner.ah = None;
        inner.machine.commit(&step, &mut None);
        self.settle(inner);
        Ok(())
    }

    /// A new LAP that comes along the alternate path shows that the QPs have migrated. Not every
    /// consumer says so, and the APR must not take the dead path.
    fn follow_sender(self: &Arc<Self>, port: &Arc<Port>, packet: &Packet, mad: &RecvMad) {
        // Omni-Path's adapters report only the low half of a LID.
        let same_lid = |route: &Route| (route.to.dlid() ^ mad.slid()) & 0xffff == 0;
        let came_by = |route: &Route| Arc::ptr_eq(&route.port, port) && same_lid(route);
        let source = port.source_of(mad);
        let mut inner = self.inner.lock();
        let step = inner
            .machine
            .plan(Input::Received(packet), self.manager.now());
        let moved = step.is_ok_and(|step| step.next().lap_state() == LapState::Rcvd)
            && inner.routes.as_ref().is_some_and(|routes| {
                source.is_none_or(|it| routes.lead_to(&it))
                    && !came_by(&routes.primary)
                    && routes.alternate.as_deref().is_some_and(came_by)
            });
        if moved && self.switch_paths(&mut inner).is_ok() {
            inner.migrated_unasked = true;
        }
    }

    /// Returns the route for the path of `lap`, or why there is none. An error means no memory.
    fn judge(&self, port: &Port, lap: &Lap) -> Result<Result<Arc<Route>, AprStatus>> {
        let connection = *self.inner.lock().machine.connection();
        let path = match connection.proposed_path(lap, port.hardware.is_opa()) {
            Ok(path) => path,
            Err(status) => return Ok(Err(status)),
        };
        let mut rec = PathRec::new(&path, connection.service_id(), [0; 6]);
        let route = match self.resolve_alternate(&mut rec) {
            Ok(route) => route,
            Err(ENOMEM) => return Err(ENOMEM),
            Err(_) => return Ok(Err(AprStatus::INVALID_GID)),
        };
        if !route.port.hardware.has_lid(path.slid)? {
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

impl Port {
    /// Gives a LAP to its id, or tells its sender why not.
    ///
    /// Context: may sleep.
    pub(crate) fn take_lap(
        self: &Arc<Self>,
        packet: &Packet,
        lap: &Lap,
        mad: RecvMad,
        back: &mut WayBack,
    ) {
        let mut refuse = |mad: &RecvMad, reason, status| {
            self.refuse(mad, back, reason, Some(stray::apr(packet.tid, lap, status)))
        };
        // The RDMA core gives no QP an alternate path there.
        if self.hardware.is_roce() {
            return refuse(&mad, Dropped::Unsupported, AprStatus::UNSUPPORTED);
        }
        let Some(id) = self.manager.tables.lock().get(lap.remote_id) else {
            return refuse(&mad, Dropped::UnknownId, AprStatus::INVALID_COMM_ID);
        };
        id.follow_sender(self, packet, &mad);
        let Ok(route) = id.judge(self, lap) else {
            return self.count_drop(Dropped::NoMemory);
        };

        let input = Input::Proposed(packet, route.as_ref().map(drop).map_err(|status| *status));
        let mut cargo = Cargo {
            proposed: route.ok(),
            source: self.source_of(&mad),
            received: Some(mad),
            ..Cargo::default()
        };
        let result = id.feed(input, &mut cargo);
        let Some(mad) = cargo.received else { return };
        if let Err(Failure::Stranger) = result {
            return refuse(&mad, Dropped::WrongSender, AprStatus::INVALID_COMM_ID);
        }
        let Err(Failure::Refused(refusal)) = result else {
            if let Some(answer) = cargo.echo {
                self.counters.duplicates.count(mad.bytes());
                back.answer(self, &mad, &answer, Purpose::Echo);
            }
            return;
        };
        match refusal {
            Refusal::Path(status) => refuse(&mad, Dropped::BadPath, status),
            Refusal::Stray => refuse(&mad, Dropped::UnknownId, AprStatus::INVALID_COMM_ID),
            Refusal::Duplicate => self.counters.duplicates.count(mad.bytes()),
            Refusal::NoRoom => self.count_drop(Dropped::Overrun),
            _ => self.count_drop(Dropped::WrongState),
        }
    }
}
