// SPDX-License-Identifier: GPL-2.0

//! Finding the path to the peer, or a service by its name. Context: may sleep.

use crate::{
    dispatch::Outcome,
    id::{
        Addressing,
        Id, //
    },
    index::Room,
    port::Seat, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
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
        wire::ServiceId,
    },
    sa::{
        self,
        Asker,
        PathQuestion,
        ServiceQuestion,
        ServiceRec, //
    },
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
                return self.ask(|sa| sa.find_path(port, &question, timeout_ms, self.clone()));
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
            self.ask(|sa| sa.find_service(seat.hardware(), question, self.clone()))
        })
    }

    /// Starts a query, and keeps its name for as long as it may have to be cancelled.
    fn ask(&self, start: impl FnOnce(&sa::Client) -> Result<sa::Query>) -> Result {
        let query = start(&*self.manager.sa.borrow().ok_or(ENODEV)?)?;
        let mut inner = self.inner.lock();
        match inner.machine.state() {
            State::RouteQuery | State::AddrInfoQuery if !inner.pending.has_outcome() => {
                inner.query = Some(query);
            }
            State::Destroying => {
                drop(inner);
                query.cancel();
            }
            _ => (),
        }
        Ok(())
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
    fn paths_found(self: &Arc<Self>, paths: Result<&[PathRec]>) {
        let paths = paths.and_then(Paths::from_answer);
        self.conclude(Outcome::Route(
            paths.and_then(|it| self.handle.set_paths(&it)),
        ));
    }

    fn services_found(self: &Arc<Self>, services: Result<&[ServiceRec]>) {
        self.conclude(Outcome::Service(
            services.and_then(|it| self.adopt_services(it)),
        ));
    }
}
