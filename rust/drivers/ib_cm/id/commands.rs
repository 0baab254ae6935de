// SPDX-License-Identifier: GPL-2.0

//! The consumer's calls that take more than handing a command to the machine.

use crate::{
    id::{
        step::errno,
        Id,
        InputContext, //
    },
    route::{
        self,
        Route,
        Routes, //
    },
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    gid::GidEntry,
    path::PathRec,
    proto::ib::{
        Adapter,
        Command,
        Input, //
    },
};

/// The paths of a REQ or SIDR_REQ.
pub(crate) struct Paths<'a> {
    pub(crate) primary: PathRec,
    /// Where `primary` starts, if the consumer knows.
    pub(crate) source: Option<&'a GidEntry>,
    pub(crate) alternate: Option<PathRec>,
    pub(crate) data_lid: Option<u16>,
}

impl Id {
    /// Sends the request that `command` makes, along `paths`.
    ///
    /// Context: may sleep.
    pub(crate) fn open<'a>(
        self: &Arc<Self>,
        paths: Paths<'_>,
        command: impl Fn(Adapter) -> Command<'a>,
    ) -> Result {
        let routes = self.resolve(paths).map_err(|no_route| {
            // A call that is wrong in itself says so, whatever its paths are.
            let input = Input::Command(command(Adapter::default()));
            let plan = self.inner.lock().machine.plan(input, self.manager.now());
            plan.map_or_else(errno, |_| no_route)
        })?;
        let command = command(routes.primary.port.adapter(self.guid));
        let mut context = InputContext {
            routes: Some(routes),
            may_sleep: true,
            ..InputContext::default()
        };
        Ok(self.feed(Input::Command(command), &mut context)?)
    }

    fn resolve(&self, mut paths: Paths<'_>) -> Result<Routes> {
        let manager = &self.manager;
        let primary = Route::resolve(manager, &mut paths.primary, paths.source, paths.data_lid)?;
        let alternate =
            (paths.alternate.as_mut()).map(|path| Route::resolve(manager, path, None, None));
        route::routes(primary, alternate.transpose()?)
    }

    /// Establishes a connection that awaits its RTU.
    ///
    /// Context: any. Nothing is allocated.
    pub(crate) fn establish(self: &Arc<Self>) -> Result {
        if self.inner.lock().device_gone {
            return Err(ENODEV);
        }
        self.command(Command::Establish)
    }
}
