// SPDX-License-Identifier: GPL-2.0

//! Paths, resolved to a port and an address vector.

use crate::{
    manager::Manager,
    port::Port,
    sender::FormerEnds, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    ah::AhAttr,
    gid::GidEntry,
    os::net::NetKey,
    path::PathRec, //
};

/// The way to a peer. It keeps its device registered, and may be dropped in any context.
pub(crate) struct Route {
    pub(crate) port: Arc<Port>,
    pub(crate) to: AhAttr,
    pub(crate) pkey_index: u16,
    /// Across a router, the LID for the QP's packets where it differs from ours.
    pub(crate) data_lid: Option<u16>,
    /// On RoCE, the namespace of the local address, which is still known if that is removed.
    pub(crate) net: Option<NetKey>,
    /// Where else the peer may send from. Most routes have none.
    pub(crate) former_ends: Option<KBox<FormerEnds>>,
}

/// The routes of one connection.
#[derive(Clone)]
pub(crate) struct Routes {
    pub(crate) primary: Arc<Route>,
    pub(crate) alternate: Option<Arc<Route>>,
    /// That of a LAP which has not been answered yet.
    pub(crate) proposed: Option<Arc<Route>>,
}

impl Route {
    /// Resolves `path`, from the port of `source` or else the first that has the path's GID.
    ///
    /// Context: may sleep.
    pub(crate) fn resolve(
        manager: &Manager,
        path: &mut PathRec,
        source: Option<&GidEntry>,
        data_lid: Option<u16>,
    ) -> Result<Self> {
        let wanted = path.path();
        let is_start = |port: &Port| {
            let (device, number) = (port.hardware.device(), port.hardware.number());
            match source {
                Some(entry) => entry.owner() == (device.key(), number),
                None => device.port_with_gid(wanted.sgid, wanted.kind) == Some(number),
            }
        };
        let port = manager.find_port(is_start).ok_or(EINVAL)?;
        let pkey_index = port.hardware.find_pkey(wanted.pkey)?;
        let to = AhAttr::from_path(&port.hardware, path, source)?;
        Ok(Self {
            data_lid,
            ..Self::new(port, to, pkey_index)
        })
    }

    /// Context: any.
    pub(crate) fn new(port: Arc<Port>, to: AhAttr, pkey_index: u16) -> Self {
        let source = to.source().filter(|_| port.hardware.is_roce());
        Self {
            net: source.and_then(GidEntry::net_device).map(|it| it.net_key()),
            port,
            to,
            pkey_index,
            data_lid: None,
            former_ends: None,
        }
    }

    /// Makes this an alternate route, which may outlast those that lead to `ends`.
    ///
    /// Context: may sleep.
    pub(crate) fn succeeding(mut self, ends: FormerEnds) -> Result<Arc<Self>> {
        self.former_ends = Some(KBox::new(ends, GFP_KERNEL)?);
        Ok(Arc::new(self, GFP_KERNEL)?)
    }
}

impl Routes {
    /// Context: may sleep.
    pub(crate) fn new(primary: Route, alternate: Option<Route>) -> Result<Self> {
        let mut routes = Self {
            primary: Arc::new(primary, GFP_KERNEL)?,
            alternate: None,
            proposed: None,
        };
        if let Some(route) = alternate {
            routes.alternate = Some(route.succeeding(routes.former_ends())?);
        }
        Ok(routes)
    }

    /// Returns what is left without the routes through ports that are going away.
    ///
    /// Context: any.
    pub(crate) fn without_detached(mut self) -> Option<Self> {
        self.alternate.take_if(|route| route.port.is_detached());
        self.proposed.take_if(|route| route.port.is_detached());
        (!self.primary.port.is_detached()).then_some(self)
    }
}
