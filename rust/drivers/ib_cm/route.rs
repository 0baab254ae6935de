// SPDX-License-Identifier: GPL-2.0

//! Paths, resolved to a port and an address vector.

use crate::{
    manager::Manager,
    peer::{
        Handle,
        Peer, //
    },
    port::{
        Port,
        CM_QPN, //
    },
    sender::{
        FarEnd,
        FormerEnds,
        Source, //
    }, //
};
use core::ops::Deref;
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
    mad::{
        Agent,
        Ah,
        SendBuf, //
    },
    os::{
        hop::{
            Hop,
            HopMemo, //
        },
        memcg,
        net::NetKey, //
    },
    path::PathRec,
    proto::{
        ib::{
            self,
            Purpose, //
        },
        wire::{
            Gid,
            Mad, //
        }, //
    }, //
};

/// The MAD layer would queue sends without end for an adapter that has stopped taking them.
const MAX_BUFFERS: usize = 16384;
/// Answers that anyone on the wire can provoke stop earlier, which leaves room for consumers.
const MAX_BUFFERS_FOR_ANSWERS: usize = 4096;

/// Tells apart the GID entries that routes hold. Two VLANs or namespaces can have the same address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SourceKey(usize);

/// The local end of a route, which is still known once its address is removed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Near {
    /// On RoCE, the namespace and the interface.
    place: Option<(NetKey, i32)>,
    gid: Option<Gid>,
    pkey_index: u16,
    path_bits: u8,
}

impl Near {
    /// Returns the index of the interface on RoCE, or else zero.
    pub(crate) fn interface(&self) -> i32 {
        self.place.map_or(0, |it| it.1)
    }
}

/// What a path has been resolved to, but for its port.
pub(crate) struct Course {
    pub(crate) to: AhAttr,
    pub(crate) pkey_index: u16,
    /// Across a router, the LID for the QP's packets where it differs from ours.
    pub(crate) data_lid: Option<u16>,
}

/// A course to a peer, which connections may share. Each of them has a flow label of its own then.
///
/// It keeps its device registered, and may be dropped in any context.
pub(crate) struct Route {
    peer: Arc<Peer>,
    course: Course,
    near: Near,
    /// Where else the peer may send from. A shared route has none.
    former_ends: Option<KBox<FormerEnds>>,
    /// Only for an adapter that sends through the network stack.
    hop: Option<HopMemo>,
}

impl Deref for Route {
    type Target = Course;

    fn deref(&self) -> &Course {
        &self.course
    }
}

/// One user's hold on a route. It may be dropped in any context, but not with the peer locked.
pub(crate) struct Way(Arc<Route>);

impl Deref for Way {
    type Target = Arc<Route>;

    fn deref(&self) -> &Arc<Route> {
        &self.0
    }
}

impl Drop for Way {
    fn drop(&mut self) {
        let mut peer = self.peer.lock();
        if peer.unshare(self) {
            peer.leave_roll(&self.near);
        }
        peer.leave();
    }
}

/// The routes of one connection.
pub(crate) type Routes = ib::Routes<Way>;

/// Those of an exchange that begins, with its flow label.
pub(crate) struct Opening(pub(crate) Routes, pub(crate) u32);

/// Context: may sleep.
impl Course {
    /// Resolves `path`, from the port of `source` or else the first that has the path's GID.
    pub(crate) fn resolve(
        manager: &Manager,
        path: &mut PathRec,
        source: Option<&GidEntry>,
        data_lid: Option<u16>,
    ) -> Result<(Arc<Port>, Self)> {
        let wanted = path.path();
        let is_start = |port: &Port| {
            let (device, number) = (port.hardware().device(), port.hardware().number());
            match source {
                Some(entry) => entry.owner() == (device.key(), number),
                None => device.port_with_gid(wanted.sgid, wanted.kind) == Some(number),
            }
        };
        let port = manager.find_port(is_start).ok_or(EINVAL)?;
        let course = Self {
            pkey_index: port.hardware().find_pkey(wanted.pkey)?,
            to: AhAttr::from_path(port.hardware(), path, source)?,
            data_lid,
        };
        Ok((port, course))
    }

    /// Returns the routes of a connection that has this for its first, and shares it if it can.
    pub(crate) fn open(self, port: &Arc<Port>) -> Result<Opening> {
        let flow_label = self.to.flow_label();
        let fits = |it: &Route| {
            (it.pkey_index, it.data_lid) == (self.pkey_index, self.data_lid)
                && it.to.is_like(&self.to)
        };
        let found = Peer::join(port, self.to.peer(), |peer| {
            peer.share(fits).ok_or_else(|| peer.peer().clone())
        })?;
        let way = match found {
            Ok(route) => Way(route),
            Err(peer) => self
                .lead_to(peer, None)
                .inspect(|way| way.peer.lock().offer(way))?,
        };
        Ok(Opening(Routes::new(way, None), flow_label))
    }

    /// As [`Course::open`], for a connection whose peer may also send from `end`.
    #[inline(never)]
    pub(crate) fn open_also_to(self, port: &Arc<Port>, end: FarEnd) -> Result<Opening> {
        let (flow_label, mut ends) = (self.to.flow_label(), FormerEnds::new()?);
        ends.add(end);
        Ok(Opening(
            Routes::new(self.alone(port, Some(ends))?, None),
            flow_label,
        ))
    }

    /// Returns a route that is not shared, for a connection whose peer may also send from
    /// `former_ends`.
    #[inline(never)]
    pub(crate) fn alone(
        self,
        port: &Arc<Port>,
        former_ends: Option<KBox<FormerEnds>>,
    ) -> Result<Way> {
        let peer = Peer::join(port, self.to.peer(), |peer| peer.peer().clone())?;
        self.lead_to(peer, former_ends)
    }

    /// `peer` has counted its user.
    #[inline(never)]
    fn lead_to(self, peer: Arc<Peer>, former_ends: Option<KBox<FormerEnds>>) -> Result<Way> {
        let port = peer.port().hardware();
        let source = self.to.source().filter(|_| port.is_roce());
        let near = Near {
            place: source
                .and_then(GidEntry::net_device)
                .map(|it| (it.net_key(), it.index())),
            gid: self.to.source().map(GidEntry::gid),
            pkey_index: self.pkey_index,
            path_bits: self.to.path_bits(),
        };
        peer.join_roll(&near).inspect_err(|_| peer.lock().leave())?;
        let route = Route {
            near,
            hop: (source.is_some() && port.routes_each_packet()).then(HopMemo::default),
            peer: peer.clone(),
            course: self,
            former_ends,
        };
        let route = Arc::new(route, memcg::flags()).inspect_err(|_| {
            let mut peer = peer.lock();
            peer.leave_roll(&near);
            peer.leave();
        })?;
        Ok(Way(route))
    }
}

/// Context: any, unless stated.
impl Route {
    pub(crate) fn peer(&self) -> &Arc<Peer> {
        &self.peer
    }

    pub(crate) fn port(&self) -> &Arc<Port> {
        self.peer.port()
    }

    pub(crate) fn source_key(&self) -> SourceKey {
        SourceKey(GidEntry::as_raw(self.to.source()).addr())
    }

    pub(crate) fn near(&self) -> &Near {
        &self.near
    }

    pub(crate) fn far_end(&self) -> FarEnd {
        FarEnd::new(self.port().hardware(), self.peer.address())
    }

    fn former_ends(&self) -> impl Iterator<Item = FarEnd> + '_ {
        self.former_ends.iter().flat_map(|it| it.iter())
    }

    /// Returns the entry that `port` has for the local RoCE address, in the same namespace.
    fn address_at(&self, port: &Port) -> Option<GidRef> {
        let (source, (net, _)) = self.to.source().zip(self.near.place)?;
        let entry = GidRef::find(port.hardware(), source.gid(), source.path_kind(), None).ok()?;
        (entry.net_device()?.net_key() == net).then_some(entry)
    }

    /// Returns whether `source` is the far end, and has found the near end moved to `port`.
    pub(crate) fn has_moved_to(&self, port: &Port, source: &Source) -> bool {
        self.address_at(port)
            .is_some_and(|it| source.went(&self.to.peer(), it.gid()))
    }

    /// Returns where the local RoCE address is now, if anywhere.
    #[cold]
    pub(crate) fn address_now(&self) -> Option<(GidRef, Arc<Port>)> {
        self.port()
            .manager()
            .ports()
            .find_map(|port| Some((self.address_at(&port)?, port)))
    }

    /// Returns the same way from there.
    ///
    /// Context: may sleep.
    pub(crate) fn moved(&self) -> Option<Opening> {
        let (source, port) = self.address_now()?;
        let course = Course {
            to: self.to.moved_to(&source)?,
            ..self.course
        };
        course.open(&port).ok()
    }

    /// Returns whether a datagram would take up room in a neighbour table that has little left.
    ///
    /// Context: atomic, with no id or peer locked.
    pub(crate) fn would_crowd_neighbours(&self) -> bool {
        let source = self.to.source().filter(|_| self.hop.is_some());
        source.is_some_and(|it| it.would_crowd_neighbours(self.peer.address().gid))
    }

    /// Returns whether a datagram can leave, as far as that is known without a look at the routes.
    pub(crate) fn is_known_to_be_clear(&self) -> bool {
        match (&self.hop, self.to.source()) {
            (Some(memo), Some(source)) => source.is_hop_known(memo),
            _ => !self.to.is_source_removed(),
        }
    }

    /// Returns where a datagram would go first. An adapter that does not route takes any.
    ///
    /// Context: atomic, with no id or peer locked.
    pub(crate) fn first_hop(&self) -> Hop {
        match (&self.hop, self.to.source()) {
            (Some(memo), Some(source)) if !source.is_hop_known(memo) => {
                source.first_hop(self.peer.address().gid, memo)
            }
            _ => Hop::Direct,
        }
    }

    /// Makes an address handle. Fails with `EINVAL` once the port is being removed.
    ///
    /// Context: atomic unless `may_sleep`; with no id or peer locked.
    pub(crate) fn new_handle(self: &Arc<Self>, flow_label: u32, may_sleep: bool) -> Result<Handle> {
        let link_changes = self.port().manager().link_changes();
        let ah = (self.port().qp()?).create_ah(&self.to, flow_label, self.clone(), may_sleep)?;
        Ok(Handle { ah, link_changes })
    }

    /// Allocates a buffer for the peer's manager at `qpn`.
    ///
    /// Context: atomic.
    pub(crate) fn new_buffer(&self, ah: Ah<Port>, qpn: u32) -> Result<SendBuf<Port>> {
        if ah.buffers() >= MAX_BUFFERS {
            return Err(ENOMEM);
        }
        (self
            .port()
            .with_agent(|it| it.prepare(ah, qpn, self.pkey_index)))
        .ok_or(EINVAL)?
    }

    /// Sends a datagram that no consumer has asked for.
    ///
    /// Context: may sleep.
    pub(crate) fn send_unasked(self: &Arc<Self>, mad: &Mad, purpose: Purpose) -> Result {
        if self.port().with_agent(Agent::buffers) >= Some(MAX_BUFFERS_FOR_ANSWERS) {
            return Err(ENOMEM);
        }
        let mut buffer =
            self.new_buffer(self.new_handle(self.to.flow_label(), true)?.ah, CM_QPN)?;
        *buffer.bytes_mut() = *mad;
        buffer.set_repeat(purpose == Purpose::Echo);
        let hop = self.first_hop();
        self.peer.lock().post(buffer, hop)
    }
}

/// Returns whether `source` is the peer.
///
/// Context: any.
pub(crate) fn lead_to(routes: &Routes, source: &Source) -> bool {
    let speaks_for =
        |it: &Way| source.is(it.far_end()) || it.former_ends().any(|end| source.is(end));
    source.is(routes.primary.far_end()) || routes.iter().any(speaks_for)
}

/// Adds to `kept` what a new alternate route must remember, since it will outlast these.
///
/// Context: any.
pub(crate) fn note_ends(routes: &Routes, kept: &mut FormerEnds) {
    for route in routes.iter() {
        route.former_ends().for_each(|end| kept.add(end));
        kept.add(route.far_end());
    }
}

impl Opening {
    /// Gives it an alternate route.
    ///
    /// Context: may sleep.
    pub(crate) fn add_alternate(&mut self, port: &Arc<Port>, course: Course) -> Result {
        let mut ends = FormerEnds::new()?;
        note_ends(&self.0, &mut ends);
        self.0.alternate = Some(course.alone(port, Some(ends))?);
        Ok(())
    }
}
