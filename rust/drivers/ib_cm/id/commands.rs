// SPDX-License-Identifier: GPL-2.0

//! The consumer's calls that take more than handing a command to the machine.

use crate::{
    id::{
        step::errno,
        Id,
        InputContext, //
    },
    route::{
        Course,
        Opening, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    gid::GidEntry,
    os::wait,
    path::PathRec,
    proto::ib::{
        Adapter,
        Command,
        Input, //
    },
};

/// The paths of a REQ or SIDR_REQ.
pub(crate) struct Paths<'a> {
    pub(crate) primary: &'a PathRec,
    /// Where `primary` starts, if the consumer knows.
    pub(crate) source: Option<&'a GidEntry>,
    pub(crate) alternate: Option<&'a PathRec>,
    pub(crate) data_lid: Option<u16>,
}

impl Id {
    /// Sends the request that `command` makes, along `paths`.
    ///
    /// Context: may sleep.
    pub(crate) fn open<'a>(
        self: &Arc<Self>,
        paths: &Paths<'_>,
        command: impl Fn(Adapter) -> Command<'a>,
    ) -> Result {
        let opening = self.resolve(paths).map_err(|no_route| {
            // A call that is wrong in itself says so, whatever its paths are.
            let input = Input::Command(command(Adapter::default()));
            self.foresee(&input, |_, _| no_route).unwrap_or_else(errno)
        })?;
        let command = command(opening.0.primary.port().adapter(self.guid));
        let mut context = InputContext {
            opening: Some(opening),
            ..InputContext::sleeping()
        };
        Ok(self.feed(&Input::Command(command), &mut context)?)
    }

    #[inline(never)]
    fn resolve(&self, paths: &Paths<'_>) -> Result<Opening> {
        let (port, primary) = Course::resolve(
            &self.manager,
            &mut { *paths.primary },
            paths.source,
            paths.data_lid,
        )?;
        let mut opening = primary.open(&port)?;
        if let Some(&(mut path)) = paths.alternate {
            let (port, alternate) = Course::resolve(&self.manager, &mut path, None, None)?;
            opening.add_alternate(&port, alternate)?;
        }
        Ok(opening)
    }

    /// Context: any.
    pub(crate) fn allow_lower_mtu(&self) {
        self.inner.lock().machine.allow_lower_mtu();
    }

    /// Context: any.
    pub(crate) fn lower_mtu(&self, most: u8) -> u8 {
        self.inner.lock().machine.lower_mtu(most)
    }

    /// Establishes a connection that awaits its RTU.
    ///
    /// Context: any. Nothing is allocated.
    pub(crate) fn establish(self: &Arc<Self>) -> Result {
        if !wait::may_take_spinlock() {
            return self.owe_establishment();
        }
        if self.inner.lock().device_gone {
            return Err(ENODEV);
        }
        self.command(Command::Establish)
    }
}
