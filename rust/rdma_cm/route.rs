// SPDX-License-Identifier: GPL-2.0

//! Finding the path to the peer, or a service by its name. Context: may sleep.

use crate::{
    dispatch::Outcome,
    id::{
        Addressing,
        Id, //
    },
    index::Room,
    manager::Manager,
    port::Seat, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    diagnosis::{
        Cause,
        Step, //
    },
    path::{
        PathRec,
        PathRole, //
    },
    proto::{
        cma::{
            Address,
            Call,
            IbAddress,
            RoceRoute,
            State, //
        },
        ib::PathKind,
        wire::ServiceId, //
    },
    sa::{
        self,
        Asker,
        PathQuestion,
        ServiceQuestion,
        ServiceRec, //
    }, //
};

/// The paths of one connection.
#[derive(Clone, Copy)]
pub(crate) struct Paths {
    pub(crate) primary: PathRec,
    pub(crate) alternate: Option<PathRec>,
    pub(crate) inbound: Option<PathRec>,
    pub(crate) outbound: Option<PathRec>,
}

impl Paths {
    pub(crate) fn new(primary: PathRec) -> Self {
        Self {
            primary,
            alternate: None,
            inbound: None,
            outbound: None,
        }
    }

    fn from_answer(records: &[PathRec]) -> Result<Self> {
        if records.iter().any(|rec| rec.role().is_none()) {
            return Err(EINVAL);
        }
        let with_role = |role| {
            records
                .iter()
                .rfind(|rec| rec.role() == Some(role))
                .copied()
        };
        Ok(Self {
            inbound: with_role(PathRole::Inbound),
            outbound: with_role(PathRole::Outbound),
            ..Self::new(with_role(PathRole::Management).ok_or(EINVAL)?)
        })
    }
}

/// A query that has not been answered.
pub(crate) struct Asking {
    token: usize,
    /// Missing while it is being sent.
    query: Option<sa::Query>,
}

impl Id {
    pub(crate) fn resolve_route(self: &Arc<Self>, timeout_ms: c_ulong) -> Result {
        if timeout_ms == 0 {
            return Err(EINVAL);
        }
        self.attempt(Call::ResolveRoute, |_| {
            let (seat, addressing) = (self.seat().ok_or(EINVAL)?, self.addressing());
            let port = seat.hardware();
            if port.has_sa() {
                let question = PathQuestion {
                    link: &addressing.link,
                    service_id: self.handle.space().service_id(&addressing.ends.remote),
                    local: &addressing.ends.local,
                    tos: self.options().tos.unwrap_or(0),
                };
                return self
                    .ask(|sa, token| sa.find_path::<Self>(port, &question, timeout_ms, token));
            }
            if port.is_roce() {
                let room = Room::new()?;
                self.handle
                    .set_paths(&Paths::new(self.roce_path(&seat, &addressing)?))?;
                self.watch_peer(room, &addressing);
            } else if !port.speaks_iw_cm() {
                return Err(ENOSYS);
            }
            self.conclude(Outcome::Route(Ok(())));
            Ok(())
        })
        .inspect_err(|&error| self.note(Cause::Failed(Step::ResolveRoute, error)))
    }

    fn roce_path(&self, seat: &Seat, addressing: &Addressing) -> Result<PathRec> {
        let Addressing { ends, link } = addressing;
        let interface = self.handle.net().device(link.interface).ok_or(ENODEV)?;
        let options = self.options();
        let tos = options.tos.unwrap_or_else(|| seat.port.defaults().tos);
        let route = RoceRoute {
            preferred: seat.kind,
            labels_flows: seat.hardware().supports(PathKind::RoceV2),
            device_mtu: interface.mtu(),
            tos,
            priority: interface.priority_for(tos),
            ack_timeout: options.ack_timeout,
        };
        let path = route.path(ends, link).ok_or(EINVAL)?;
        let mut rec = PathRec::new(&path, ServiceId(0), link.destination_mac());
        rec.set_next_hop(path.kind, link.destination_mac());
        Ok(rec)
    }

    /// Takes a path that the consumer found by other means.
    pub(crate) fn set_path(&self, mut rec: PathRec) -> Result {
        self.attempt(Call::SetPath, |_| {
            let (seat, link) = (self.seat().ok_or(EINVAL)?, self.addressing().link);
            if seat.hardware().is_roce() {
                self.handle.net().device(link.interface).ok_or(ENODEV)?;
                rec.set_next_hop(link.roce_kind(seat.kind), link.destination_mac());
            }
            self.handle.set_paths(&Paths::new(rec))
        })
    }

    pub(crate) fn resolve_service(self: &Arc<Self>, question: &ServiceQuestion) -> Result {
        let seat = self.seat().ok_or(EINVAL)?;
        self.attempt(Call::ResolveService, |_| {
            if !seat.hardware().has_sa() {
                return Err(EOPNOTSUPP);
            }
            self.ask(|sa, token| sa.find_service::<Self>(seat.hardware(), question, token))
        })
    }

    fn ask(
        self: &Arc<Self>,
        start: impl FnOnce(&sa::Client, usize) -> Result<sa::Query>,
    ) -> Result {
        let (room, token) = (Room::new()?, self.manager.next_serial() as usize);
        let sa = self.manager.sa.borrow().ok_or(ENODEV)?;
        {
            let mut registry = self.manager.registry.lock();
            self.lock_unless_destroyed()?.query = Some(Asking { token, query: None });
            registry.asking.insert(room, token, self);
        }
        let query = start(&sa, token).inspect_err(|_| self.stop_asking())?;
        let mut inner = self.inner.lock();
        if let Some(asking) = inner.query.as_mut().filter(|asking| asking.token == token) {
            asking.query = Some(query);
        } else if inner.machine.state() == State::Destroying {
            drop(inner);
            query.cancel();
        }
        Ok(())
    }

    pub(crate) fn stop_asking(&self) {
        let Some(Asking { token, query }) = self.inner.lock().query.take() else {
            return;
        };
        self.manager.registry.lock().asking.remove(token, self);
        if let Some(query) = query {
            query.cancel();
        }
    }

    /// Returns the id that awaits this answer, if it is the first.
    fn answered(token: usize) -> Option<Arc<Self>> {
        let manager = Manager::get().ok()?;
        let mut registry = manager.registry.lock();
        let id = registry.asking.next(token, None)?;
        registry.asking.remove(token, &id);
        id.inner.lock().query = None;
        Some(id)
    }

    fn adopt_services(&self, services: &[ServiceRec]) -> Result {
        let (service_id, gid, pkey) = services.first().ok_or(ENOENT)?.location();
        self.handle.set_services(services)?;
        let mut addressing = self.addressing();
        addressing.ends.remote = Address::Ib(IbAddress {
            gid,
            pkey,
            service_id: service_id.0,
            ..IbAddress::default()
        });
        addressing.link.set_destination_gid(gid);
        addressing.link.set_pkey(pkey);
        self.set_addressing(&addressing);
        Ok(())
    }
}

impl Asker for Id {
    fn paths_found(token: usize, paths: Result<&[PathRec]>) {
        if let Some(id) = Self::answered(token) {
            let paths = paths.and_then(Paths::from_answer);
            id.conclude(Outcome::Route(
                paths.and_then(|it| id.handle.set_paths(&it)),
            ));
        }
    }

    fn services_found(token: usize, services: Result<&[ServiceRec]>) {
        if let Some(id) = Self::answered(token) {
            id.conclude(Outcome::Service(
                services.and_then(|it| id.adopt_services(it)),
            ));
        }
    }
}
