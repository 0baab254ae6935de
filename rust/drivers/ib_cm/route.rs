// SPDX-License-Identifier: GPL-2.0

//! Paths, resolved to a port and an address vector.

use crate::{
    manager::Manager,
    port::Port,
    sender::{
        FarEnd,
        FormerEnds,
        Source, //
    },
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    ah::AhAttr,
    gid::{
        GidEntry,
        GidRef, //
    },
    os::{
        memcg,
        net::NetKey, //
    },
    path::PathRec,
    proto::ib, //
};

/// The way to a peer. It keeps its device registered, and may be dropped in any context.
pub(crate) struct Route {
    pub(crate) port: Arc<Port>,
    pub(crate) to: AhAttr,
    pub(crate) pkey_index: u16,
    /// Across a router, the LID for the QP's packets where it differs from ours.
    pub(crate) data_lid: Option<u16>,
    /// On RoCE, the namespace of the local address, which is still known if that is removed.
    net: Option<NetKey>,
    /// Where else the peer may send from. Most routes have none.
    former_ends: Option<KBox<FormerEnds>>,
}

/// The routes of one connection.
pub(crate) type Routes = ib::Routes<Arc<Route>>;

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
            let (device, number) = (port.hardware().device(), port.hardware().number());
            match source {
                Some(entry) => entry.owner() == (device.key(), number),
                None => device.port_with_gid(wanted.sgid, wanted.kind) == Some(number),
            }
        };
        let port = manager.find_port(is_start).ok_or(EINVAL)?;
        let pkey_index = port.hardware().find_pkey(wanted.pkey)?;
        let to = AhAttr::from_path(port.hardware(), path, source)?;
        Ok(Self {
            data_lid,
            ..Self::new(port, to, pkey_index)
        })
    }

    /// Context: any.
    pub(crate) fn new(port: Arc<Port>, to: AhAttr, pkey_index: u16) -> Self {
        let source = to.source().filter(|_| port.hardware().is_roce());
        Self {
            net: source.and_then(GidEntry::net_device).map(|it| it.net_key()),
            port,
            to,
            pkey_index,
            data_lid: None,
            former_ends: None,
        }
    }

    fn far_end(&self) -> FarEnd {
        FarEnd::new(self.port.hardware(), self.to.peer())
    }

    fn former_ends(&self) -> impl Iterator<Item = FarEnd> + '_ {
        self.former_ends.iter().flat_map(|it| it.iter())
    }

    /// Returns whether `source` is the far end, and has found the near end moved to `port`.
    ///
    /// Context: any.
    pub(crate) fn has_moved_to(&self, port: &Port, source: &Source) -> bool {
        let Some(near) = self.to.source().filter(|_| self.net.is_some()) else {
            return false;
        };
        let net_there = || {
            let entry = GidRef::find(port.hardware(), near.gid(), near.path_kind(), None);
            entry.ok()?.net_device().map(|it| it.net_key())
        };
        source.went(&self.to.peer(), near.gid()) && net_there() == self.net
    }

    /// Lets the sender of a REQ, which `back` leads to, go on speaking for its connection. It need
    /// not be at the end of the route that it asks for.
    ///
    /// Context: may sleep.
    pub(crate) fn note_requester(&mut self, source: Option<Source>, back: &AhAttr) -> Result {
        if source.is_some_and(|it| !it.is(self.far_end())) {
            let mut ends = FormerEnds::default();
            ends.add(FarEnd::new(back.port(), back.peer()));
            self.former_ends = Some(KBox::new(ends, memcg::flags())?);
        }
        Ok(())
    }

    /// Makes this an alternate route, which may outlast those that lead to `ends`.
    ///
    /// Context: may sleep.
    pub(crate) fn succeeding(mut self, ends: FormerEnds) -> Result<Arc<Self>> {
        self.former_ends = Some(KBox::new(ends, memcg::flags())?);
        Ok(Arc::new(self, memcg::flags())?)
    }
}

/// Context: may sleep.
pub(crate) fn routes(primary: Route, alternate: Option<Route>) -> Result<Routes> {
    let mut routes = Routes::new(Arc::new(primary, memcg::flags())?, None);
    if let Some(route) = alternate {
        routes.alternate = Some(route.succeeding(former_ends(&routes))?);
    }
    Ok(routes)
}

/// Returns what is left without the routes through ports that are going away.
///
/// Context: any.
pub(crate) fn without_detached(mut routes: Routes) -> Option<Routes> {
    routes.alternate.take_if(|route| route.port.is_detached());
    routes.proposed.take_if(|route| route.port.is_detached());
    (!routes.primary.port.is_detached()).then_some(routes)
}

/// Returns whether `source` is the peer.
///
/// Context: any.
pub(crate) fn lead_to(routes: &Routes, source: &Source) -> bool {
    (routes.iter()).any(|it| source.is(it.far_end()) || it.former_ends().any(|end| source.is(end)))
}

/// Returns what a new alternate route must remember, since it will outlast these.
///
/// Context: any.
pub(crate) fn former_ends(routes: &Routes) -> FormerEnds {
    let mut kept = FormerEnds::default();
    for route in routes.iter() {
        route.former_ends().for_each(|end| kept.add(end));
        kept.add(route.far_end());
    }
    kept
}
