// SPDX-License-Identifier: GPL-2.0

//! What operators are shown of an id.

use crate::{
    id::{
        Id,
        Inner, //
    },
    manager::{
        Manager, //
        MANAGER,
    },
    port::Port,
    record::Listing,
    route::Route, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    diagnosis::{
        self,
        obstacle,
        put_depths,
        Attr,
        Endpoint,
        Host,
        Message,
        Owner,
        PathInfo,
        Refusal,
        Service,
        Slot,
        Subject,
        Table,
        Viewer,
        WireInfo, //
    },
    proto::{
        ib::State,
        wire::CommId, //
    }, //
};

/// Context: any.
impl Inner {
    pub(super) fn wire_info(&self) -> WireInfo {
        let ends = |route: &Route| PathInfo {
            port: route.port().hardware().number(),
            peer: route.to.peer(),
        };
        let (routes, (resends, tries)) = (self.routes.as_ref(), self.record.resends_and_tries());
        let watched = self.route().filter(|_| self.enrolled.is_some());
        let silence = watched.and_then(|it| it.peer().lock().silent_for(Some(it.near())));
        WireInfo {
            primary: routes.map(|it| ends(&it.primary)),
            alternate: self.alternate().map(|it| ends(it)),
            remote_qpn: self.machine.connection().peer().qpn.get(),
            resends,
            tries,
            silent_ms: silence.map_or(0, |it| it.0),
        }
    }

    /// Returns the local and the remote end.
    pub(super) fn endpoints(&self) -> (Endpoint, Endpoint) {
        let Some(route) = self.routes.as_ref().map(|it| &it.primary) else {
            return Default::default();
        };
        let local = route.to.source().map_or(Host::Any, |it| it.gid().into());
        (
            Endpoint(local, None),
            Endpoint(route.to.peer().into(), None),
        )
    }
}

impl Id {
    /// Context: any.
    pub(crate) fn wire_info(&self) -> WireInfo {
        self.inner.lock().wire_info()
    }

    /// Context: any.
    pub(crate) fn set_listing(&self, listing: Listing) {
        self.inner.lock().record.set_listing(listing);
    }

    /// Returns whose the id is, unless it is not to be shown.
    ///
    /// Context: any.
    pub(super) fn owner(&self) -> Option<Owner> {
        let inner = self.inner.lock();
        if inner.orphan {
            return Some(Manager::owner());
        }
        let listing = inner.record.listing();
        drop(inner);
        match listing {
            Listing::AsModule => self.handle.handler_address().map(Owner::of_code),
            Listing::AsProcess(owner) => Some(*owner),
            Listing::Hidden => None,
        }
    }

    /// Returns a port of its device.
    fn any_port(&self) -> Option<Arc<Port>> {
        (self.manager).find_port(|it| it.hardware().device().key() == self.handle.device())
    }

    /// Describes it, unless it is not to be shown.
    ///
    /// Context: may sleep.
    #[inline(never)]
    pub(super) fn subject(&self) -> Option<Subject> {
        let owner = self.owner()?;
        let inner = self.inner.lock();
        let ((mut local, remote), connection) = (inner.endpoints(), inner.machine.connection());
        if connection.state() == State::Listen {
            local.1 = Some(Service::Id(connection.service_id()));
        }
        let interface = inner.route().map_or(0, |it| it.near().interface());
        drop(inner);
        let mut subject = Subject::new(owner, local, remote);
        subject.device = self.any_port().map(|it| it.hardware().device().name());
        subject.interface = interface;
        Some(subject)
    }

    #[inline(never)]
    fn describe(&self, row: &Message, is_thorough: bool) {
        let inner = self.inner.lock();
        let (it, info) = (inner.machine.connection(), inner.wire_info());
        let (state, service, qpn, depths) =
            (it.state(), it.service_id(), it.qpn(), it.read_depths());
        let lap_state = it
            .lap_state()
            .is_under_way()
            .then(|| self.handle.lap_state_name());
        let age = inner.record.age_ms(self.manager.now());
        drop(inner);

        row.number(Attr::Layer, Slot::IbIds as u8);
        row.number(Attr::Id, self.local_id().0);
        row.number(Attr::Cookie, self.local_id().0);
        row.number(Attr::AgeMs, age);
        if !matches!(state, State::Idle | State::Listen) {
            row.number(Attr::Service, service.0);
            put_depths(row, depths);
            info.show(row);
        }
        if let Some(name) = lap_state {
            row.text(Attr::LapState, &name);
        }
        let port = (is_thorough && state == State::Established).then(|| self.any_port());
        if let Some(cause) =
            (port.flatten()).and_then(|it| obstacle::on_qp(it.hardware().device(), qpn.get()))
        {
            row.text(Attr::Cause, &cause);
        }
    }
}

fn find(key: u64) -> Option<Arc<Id>> {
    MANAGER
        .get()
        .ok()?
        .tables
        .lock()
        .get(CommId(key.try_into().ok()?))
}

impl Table for Id {
    fn first_from(from: u64) -> Option<u64> {
        let id = MANAGER.get().ok()?.tables.lock().first_from(from)?;
        Some(id.local_id().0.into())
    }

    fn show(key: u64, listing: &mut diagnosis::Listing<'_>) -> Result {
        let Some(id) = find(key) else { return Ok(()) };
        let Some(subject) = &mut id.subject() else {
            return Ok(());
        };
        subject.set_states(id.handle.state_name(), None);
        let is_thorough = listing.is_thorough();
        listing.add(subject, |row| id.describe(row, is_thorough))
    }

    fn kill(key: u64, viewer: &Viewer) -> Result<(), Refusal> {
        let id = find(key).filter(|id| id.owner().is_some_and(|it| viewer.may_see(&it)));
        id.ok_or(Refusal::Gone)?
            .kill()
            .ok_or(Refusal::NotEstablished)
    }
}
