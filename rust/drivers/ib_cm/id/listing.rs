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
    record::Listing,
    route::Route, //
};
use kernel::{
    fs::LocalFile,
    prelude::*,
    seq_file::SeqFile, //
};
use rdma::{
    diagnosis::{
        Endpoint,
        Host,
        Owner,
        PathInfo,
        Row,
        Service,
        WireInfo, //
    },
    os::proc,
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

    fn describe(&self, row: &Row<'_>) {
        let inner = self.inner.lock();
        let (connection, info, age) = (
            *inner.machine.connection(),
            inner.wire_info(),
            inner.record.age_ms(self.manager.now()),
        );
        let (mut local, remote) = inner.endpoints();
        let (state, lap_state) = (self.handle.state_name(), self.handle.lap_state_name());
        drop(inner);

        row.number("id", self.local_id().0);
        row.text("state", state);

        row.number("age_ms", age);
        let on_device = self
            .manager
            .find_port(|it| it.hardware().device().key() == self.handle.device());
        if let Some(port) = on_device {
            row.text("device", port.hardware().device().name());
        }
        let service = connection.service_id();
        match connection.state() {
            State::Idle => (),
            State::Listen => local.1 = Some(Service::Id(service)),
            _ => {
                row.text("service", fmt!("{:#x}", service.0));
                row.depths(connection.read_depths());
                info.show(row);
            }
        }
        if connection.lap_state().is_under_way() {
            row.text("lap_state", lap_state);
        }
        row.text("local", local);
        row.text("remote", remote);
    }
}

impl proc::Table for Id {
    fn first_from(from: u64) -> Option<u64> {
        let id = MANAGER.get().ok()?.tables.lock().first_from(from)?;
        Some(id.local_id().0.into())
    }

    fn show(key: u64, file: &LocalFile, out: &SeqFile) {
        let Ok(manager) = MANAGER.get() else { return };
        let Some(id) = manager.tables.lock().get(CommId(key as u32)) else {
            return;
        };
        if let Some(row) = id.owner().and_then(|owner| owner.row(file, out)) {
            id.describe(&row);
        }
    }
}
