// SPDX-License-Identifier: GPL-2.0

//! What operators are shown of an id.

use crate::{
    id::{
        Id,
        Inner, //
    },
    manager::Manager,
    route::Route, //
};
use kernel::{
    fs::LocalFile,
    prelude::*,
    seq_file::SeqFile,
    sync::Arc, //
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
    os::{
        net::Net,
        proc, //
    },
    proto::{
        ib::{
            Purpose,
            State, //
        },
        time::Instant,
        wire::CommId, //
    }, //
};

/// Lets 32 bits hold an age of 13 years.
const MILLIS_PER_TICK: u64 = 100;

/// Whose an id is said to be.
pub(crate) enum Listing {
    AsModule,
    AsProcess(Arc<Owner>),
    /// Its consumer shows it.
    Hidden,
}

impl Listing {
    /// Context: may sleep.
    pub(crate) fn as_caller() -> Result<Self> {
        let owner = Owner::process(&*Net::current()?);
        Ok(Self::AsProcess(Arc::new(owner, GFP_KERNEL)?))
    }
}

/// The part of an id that is only for show. Context: any.
pub(crate) struct Record {
    process: Option<Arc<Owner>>,
    hidden: bool,
    born: u32,
    resends: u16,
    tries: u8,
}

fn ticks(time: Instant) -> u32 {
    (time.0 / MILLIS_PER_TICK) as u32
}

impl Record {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            process: None,
            hidden: false,
            born: ticks(now),
            resends: 0,
            tries: 0,
        }
    }

    pub(crate) fn born(&self) -> Instant {
        Instant(u64::from(self.born) * MILLIS_PER_TICK)
    }

    pub(crate) fn listing(&self) -> Listing {
        match &self.process {
            Some(owner) => Listing::AsProcess(owner.clone()),
            None if self.hidden => Listing::Hidden,
            None => Listing::AsModule,
        }
    }

    pub(crate) fn set_listing(&mut self, listing: Listing) {
        (self.process, self.hidden) = match listing {
            Listing::AsModule => (None, false),
            Listing::AsProcess(owner) => (Some(owner), false),
            Listing::Hidden => (None, true),
        };
    }

    /// Counts a datagram that the id sends.
    pub(crate) fn count(&mut self, purpose: Purpose) {
        match purpose {
            Purpose::Request | Purpose::First => return self.tries = 1,
            Purpose::Resend => self.tries = self.tries.saturating_add(1),
            Purpose::Echo => (),
        }
        self.resends = self.resends.saturating_add(1);
    }
}

/// Context: any.
impl Inner {
    pub(crate) fn wire_info(&self) -> WireInfo {
        let ends = |route: &Route| PathInfo {
            port: route.port.hardware.number(),
            peer: route.to.peer(),
        };
        let routes = self.routes.as_ref();
        WireInfo {
            primary: routes.map(|it| ends(&it.primary)),
            alternate: routes.and_then(|it| it.alternate.as_deref()).map(ends),
            remote_qpn: self.machine.connection().peer().qpn.get(),
            resends: self.record.resends.into(),
            tries: self.record.tries.into(),
        }
    }

    /// Returns the local and the remote end.
    pub(crate) fn endpoints(&self) -> (Endpoint, Endpoint) {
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
    /// Returns whose the id is, unless it is not to be shown.
    ///
    /// Context: any.
    pub(crate) fn owner(&self) -> Option<Owner> {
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
        let (connection, info, born) = (
            *inner.machine.connection(),
            inner.wire_info(),
            inner.record.born,
        );
        let (mut local, remote) = inner.endpoints();
        let (state, lap_state) = (self.handle.state_name(), self.handle.lap_state_name());
        drop(inner);

        row.number("id", self.local_id.0);
        row.text("state", state);
        let age = ticks(self.manager.now()).wrapping_sub(born);
        row.number("age_ms", u64::from(age) * MILLIS_PER_TICK);
        let on_device = self
            .manager
            .find_port(|it| it.hardware.device().key() == self.device.key);
        if let Some(port) = on_device {
            row.text("device", port.hardware.device().name());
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

impl Manager {
    /// Returns the owner of what no consumer has.
    ///
    /// Context: any.
    pub(crate) fn owner() -> Owner {
        Owner::module(b"ib_cm", Net::initial())
    }
}

impl proc::Table for Id {
    fn first_from(from: u64) -> Option<u64> {
        let (from, manager) = (CommId(from.try_into().ok()?), Manager::get().ok()?);
        let (number, _) = manager.tables.lock().first_from(from)?;
        Some(number.0.into())
    }

    fn show(key: u64, file: &LocalFile, out: &SeqFile) {
        let Ok(manager) = Manager::get() else { return };
        let Some(id) = manager.tables.lock().get(CommId(key as u32)) else {
            return;
        };
        if let Some(row) = id.owner().and_then(|owner| owner.row(file, out)) {
            id.describe(&row);
        }
    }
}
