// SPDX-License-Identifier: GPL-2.0

//! Alternate paths: proposing one, judging the peer's, and migrating.

use crate::{
    id::{
        step::errno, //
        Failure,
        Id,
        Inner,
        InputContext,
    },
    port::Port,
    route::{
        self,
        Course,
        Route,
        Way, //
    },
    sender::{
        FormerEnds,
        Source, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    mad::RecvMad,
    os::wait,
    path::PathRec,
    proto::{
        ib::{
            AprParam,
            Command,
            Input,
            LapParam,
            Step, //
        },
        wire::{
            AprStatus,
            Lap,
            Packet, //
        }, //
    }, //
};

impl Id {
    /// Sends a LAP.
    ///
    /// Context: may sleep.
    pub(crate) fn send_lap(self: &Arc<Self>, mut path: PathRec, private_data: &[u8]) -> Result {
        let param = LapParam {
            path: path.path(),
            private_data,
        };
        let input = Input::Command(Command::SendLap(&param));
        // A call that is wrong in itself says so, whatever its path is.
        self.foresee(&input, |_, _| ()).map_err(errno)?;
        let mut context = InputContext {
            proposed: Some(self.resolve_alternate(&mut path)?),
            ..InputContext::sleeping()
        };
        Ok(self.feed(&input, &mut context)?)
    }

    /// Sends an APR. One that cannot be sent counts as lost, and the repeated LAP gets it.
    ///
    /// Context: atomic.
    pub(crate) fn send_apr(self: &Arc<Self>, outcome: &AprParam<&[u8]>) -> Result {
        match self.feed(
            &Input::Command(Command::SendApr(outcome)),
            &mut InputContext::default(),
        ) {
            Ok(()) | Err(Failure::Unsent(_)) => Ok(()),
            Err(failure) => Err(failure.into()),
        }
    }

    /// A QP cannot migrate to another device.
    fn resolve_alternate(&self, path: &mut PathRec) -> Result<Way> {
        let (port, course) = Course::resolve(&self.manager, path, None, None)?;
        if port.hardware().device().key() != self.handle.device() {
            return Err(EINVAL);
        }
        let mut ends = FormerEnds::new()?;
        if let Some(routes) = &self.inner.lock().routes {
            route::note_ends(routes, &mut ends);
        }
        course.alone(&port, Some(ends))
    }

    /// Makes the alternate path the one in use.
    ///
    /// Context: any. Nothing is allocated.
    pub(crate) fn migrate(self: &Arc<Self>) -> Result {
        if !wait::may_take_spinlock() {
            return self.owe_migration();
        }
        let mut inner = self.inner.lock();
        self.catch_up(&mut inner);
        let result = self.migrate_locked(&mut inner);
        self.catch_up(&mut inner);
        result
    }

    pub(super) fn migrate_locked(self: &Arc<Self>, inner: &mut Inner) -> Result {
        if core::mem::take(&mut inner.migrated_unasked) {
            return Ok(());
        }
        self.switch_paths(inner)
    }

    #[inline(never)]
    fn switch_paths(self: &Arc<Self>, inner: &mut Inner) -> Result {
        let (input, step) = (
            Input::Command(Command::Migrate),
            &mut Step::staying(inner.machine.connection()),
        );
        (inner.machine.plan_into(step, &input, self.manager.now())).map_err(errno)?;
        inner.alternate().ok_or(EINVAL)?;
        self.leave_peer(inner);
        let routes = inner.routes.as_mut().ok_or(EINVAL)?;
        routes.migrate().ok_or(EINVAL)?;
        inner.flow_label = routes.primary.to.flow_label();
        inner.machine.commit(step);
        self.settle(inner);
        Ok(())
    }

    /// Migrates if a new LAP shows that the QPs have.
    ///
    /// Context: any.
    #[inline(never)]
    pub(crate) fn follow_sender(
        self: &Arc<Self>,
        port: &Arc<Port>,
        packet: &Packet,
        mad: &RecvMad,
    ) {
        // Omni-Path's adapters report only the low half of a LID.
        let same_lid = |route: &Route| (route.to.dlid() ^ mad.slid()) & 0xffff == 0;
        let came_by = |route: &Way| Arc::ptr_eq(route.port(), port) && same_lid(route);
        let source = Source::of(port.hardware(), mad);
        let mut inner = self.inner.lock();
        self.catch_up(&mut inner);
        let mut step = Step::staying(inner.machine.connection());
        let planned =
            (inner.machine).plan_into(&mut step, &Input::Received(packet), self.manager.now());
        let moved = inner
            .routes
            .as_ref()
            .filter(|_| planned.is_ok())
            .is_some_and(|routes| {
                source.is_none_or(|it| route::lead_to(routes, &it))
                    && routes.are_left_by(&step, came_by)
            });
        if moved {
            // First, so that at no moment does the latch refuse the consumer's report.
            let before = core::mem::replace(&mut inner.migrated_unasked, true);
            if self.switch_paths(&mut inner).is_err() {
                inner.migrated_unasked = before;
            }
        }
    }

    /// Returns the route for the path of `lap`, or why there is none. An error means no memory.
    ///
    /// Context: may sleep.
    #[inline(never)]
    pub(crate) fn judge(&self, port: &Port, lap: &Lap) -> Result<Result<Way, AprStatus>> {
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
        if !route.port().hardware().has_lid(path.slid)? {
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
