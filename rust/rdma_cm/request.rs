// SPDX-License-Identifier: GPL-2.0

//! Taking a peer's request to its listener, in a new id. Context: may sleep.

use crate::{
    abi::{
        Blueprint,
        Lower,
        Newcomer,
        QpType, //
    },
    bind::check_link,
    destroy::Doom,
    event::{
        Detail,
        Terms, //
    },
    failures,
    id::{
        Addressing,
        Id, //
    },
    index::Room,
    manager::Manager,
    port::{
        Port,
        Seat, //
    },
    registry::Number,
    route::Paths, //
};
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
};
use rdma::{
    addr,
    device::DeviceKey,
    diagnosis::Cause,
    gid::GidEntry,
    os::net::Net,
    proto::{
        cma::{
            Address,
            Call,
            Ends,
            IbAddress,
            Link,
            PortSpace,
            RequestData,
            State,
            Target, //
        },
        wire::ServiceId, //
    }, //
};

/// A REQ or a SIDR_REQ.
pub(crate) struct IbRequest<'a> {
    pub(crate) device: DeviceKey,
    pub(crate) port: u32,
    pub(crate) service_id: ServiceId,
    pub(crate) pkey: u16,
    /// The local address that it came to, if it had a global header.
    pub(crate) source: Option<&'a GidEntry>,
    /// A SIDR_REQ has none.
    pub(crate) paths: Option<Paths>,
    pub(crate) qp_type: QpType,
    pub(crate) terms: Terms<'a>,
}

/// What a request's id starts with.
struct Arrival<'a> {
    space: PortSpace,
    qp_type: QpType,
    addressing: Addressing,
    seat: Seat,
    paths: Option<&'a Paths>,
    terms: Terms<'a>,
}

/// The interface that a request for an IP address came in on.
struct Ingress {
    net: ARef<Net>,
    link: Link,
}

impl IbRequest<'_> {
    /// The addresses are only the sender's word, so they are checked against the routes.
    fn ingress(&self, port: &Port, ends: &Ends) -> Result<Ingress> {
        let interface = if port.hardware.is_roce() {
            self.source.and_then(GidEntry::net_device)
        } else {
            let gid = self.paths.as_ref().map(|paths| paths.primary.path().sgid);
            port.hardware.ipoib_device(self.pkey, gid, &ends.local)
        };
        let interface = interface.ok_or(ENODEV)?;
        let net = interface.net_while_up().ok_or(EHOSTUNREACH)?;
        let (local, remote) = ends.local.ip().zip(ends.remote.ip()).ok_or(EINVAL)?;
        let link_local = ends.remote.link_scope().is_some();
        if !ends.are_plausible() || !interface.leads_to(&net, local, remote, link_local) {
            return Err(EHOSTUNREACH);
        }
        let link = addr::link_of_device(&interface);
        Ok(Ingress { net, link })
    }

    /// Returns the addresses for a listener on the native address `own`.
    fn native_ends(&self, own: &IbAddress) -> (IbAddress, IbAddress) {
        let (mut local, mut remote) = (*own, IbAddress::default());
        if let Some(path) = self.paths.as_ref().map(|paths| paths.primary.path()) {
            remote = IbAddress {
                pkey: path.pkey,
                flow_info: path.flow_label,
                gid: path.dgid,
                ..remote
            };
            local = IbAddress {
                gid: path.sgid,
                service_id: self.service_id.0,
                ..remote
            };
        }
        local.service_mask = u64::MAX;
        (local, remote)
    }

    fn addressing(
        &self,
        own: &Address,
        target: &Target,
        ingress: Option<Link>,
    ) -> Result<Addressing> {
        let mut link = ingress.unwrap_or_default();
        let ends = match (own, target) {
            (Address::Ib(own), _) => {
                let (local, remote) = self.native_ends(own);
                if ingress.is_none() {
                    link.set_ib_source(&local);
                }
                Ends {
                    local: Address::Ib(local),
                    remote: Address::Ib(remote),
                }
            }
            (_, Target::Ip(ends)) => *ends,
            (_, Target::Native) => return Err(EINVAL),
        };
        if let Some(paths) = &self.paths {
            link.set_destination_gid(paths.primary.path().dgid);
        }
        Ok(Addressing { ends, link })
    }
}

impl Manager {
    /// Service ids are not per namespace, so one lower listener serves all who share one.
    pub(crate) fn take_ib_request(
        &self,
        request: &IbRequest<'_>,
        newcomer: &mut Newcomer,
    ) -> Result<Option<Doom>> {
        let port = self
            .registry
            .lock()
            .port(request.device, request.port)
            .cloned();
        let port = port.ok_or(ENODEV)?;
        let (space, number) = PortSpace::of_service(request.service_id);
        let target = Target::parse(request.terms.private_data, number).ok_or(EINVAL)?;
        let refuse = |cause, net: &Net, error| {
            failures::note_refusal(cause, net, &target, request.service_id);
            error
        };
        let ingress = match &target {
            Target::Ip(ends) => Some(request.ingress(&port, ends).map_err(|error| {
                let cause = match error {
                    ENODEV => Cause::NoGid(None),
                    _ => Cause::WrongInterface,
                };
                refuse(cause, Net::initial(), error)
            })?),
            Target::Native => None,
        };
        let net = ingress.as_ref().map_or(Net::initial(), |it| &it.net);
        let number = Number {
            net: net.key(),
            space,
            port: number,
        };
        let link = ingress.as_ref().map(|ingress| ingress.link);
        let interface = link.map_or(0, |link| link.interface);
        let listener = self
            .find_listener(number, &target, &port, interface)
            .filter(|it| [QpType::ANY, request.qp_type].contains(&it.handle.qp_type()))
            .ok_or_else(|| refuse(Cause::NoListener(request.service_id.into()), net, EINVAL))?;
        listener.handle.trace_request(request.qp_type == QpType::UD);

        let (space, own) = (listener.handle.space(), listener.claim().local);
        let addressing = request.addressing(&own, &target, link)?;
        check_link(space, &addressing.link)?;
        let mut terms = request.terms;
        let header = RequestData::header_size(&own);
        terms.private_data = terms.private_data.get(header..).unwrap_or_default();
        let arrival = Arrival {
            space,
            qp_type: request.qp_type,
            seat: port
                .seat_for(listener.handle.net(), &addressing)
                .ok_or_else(|| listener.note_no_gid(&addressing))?,
            addressing,
            paths: request.paths.as_ref(),
            terms,
        };
        listener.announce(arrival, newcomer)
    }

    fn find_listener(
        &self,
        number: Number,
        target: &Target,
        port: &Port,
        ingress: i32,
    ) -> Option<Arc<Id>> {
        let registry = self.registry.lock();
        let listening_here = |id: Arc<Id>| match id.seat() {
            None => id.deputy_on(&registry, port.device_key()),
            Some(seat) => {
                // An IP address may be reached through any port of its device.
                let port_fits = *target != Target::Native || seat.port.serial == port.serial;
                (port_fits && seat.port.device_key() == port.device_key()).then_some(id)
            }
        };
        let holders = registry.bound.ids(number);
        holders
            .filter(|id| id.state() == State::Listen)
            .filter(|id| target.suits(&id.claim(), id.addressing().link.interface, ingress))
            .filter_map(listening_here)
            .last()
    }
}

impl Id {
    pub(crate) fn take_iw_request(
        &self,
        ends: Ends,
        terms: Terms<'_>,
        newcomer: &mut Newcomer,
    ) -> Result<Option<Doom>> {
        let net = self.handle.net();
        let link = addr::link_of_address(net, &ends.local, 0)?;
        let addressing = Addressing { ends, link };
        let seat = {
            let registry = self.manager.registry.lock();
            // A wildcard socket also gets requests for the addresses of other devices. Those are
            // refused: the provider would take a QP number of that device for one of its own.
            let mut own = (registry.ports.iter()).filter(|port| self.is_on(port.device_key()));
            own.find_map(|port| port.seat_for(net, &addressing))
        };
        let arrival = Arrival {
            space: PortSpace::TCP,
            qp_type: QpType::RC,
            addressing,
            seat: seat.ok_or_else(|| self.note_no_gid(&addressing))?,
            paths: None,
            terms,
        };
        self.announce(arrival, newcomer)
    }

    /// The handler mutex of the consumer's listener is held throughout, since its context is in
    /// use. A deputy's would not do: `rdma_ucm` changes the context under `rdma_lock_handler`.
    fn announce(&self, arrival: Arrival<'_>, newcomer: &mut Newcomer) -> Result<Option<Doom>> {
        let listening = self.front().handle.lock_handler();
        if self.state() != State::Listen || self.front().state() != State::Listen {
            return Err(ECONNABORTED);
        }
        let blueprint = Blueprint {
            space: arrival.space,
            qp_type: arrival.qp_type,
        };
        let id = Self::create(
            &self.manager,
            self.handle.net(),
            blueprint,
            self.owner,
            None,
        )?;
        let held = id.handle.lock_handler_under_listener();
        let settled = id.attempt(Call::TakeRequest, |_| id.settle_in(self, &arrival));
        let device = arrival.seat.hardware().device();
        if let Err(error) = settled.and_then(|()| newcomer.join(&id, device)) {
            return Ok(id.condemn(&held, error.to_errno()));
        }

        let datagram = arrival.qp_type == QpType::UD;
        let detail = if datagram {
            Detail::Datagram(arrival.terms.private_data, None)
        } else {
            Detail::Connection(arrival.terms)
        };
        let doom = id.heed(&held, held.announce(&id, &listening, detail));
        if let Some(doom) = &doom {
            id.note_unwanted(doom.errno);
        } else if !datagram {
            if let Some(Lower::Ib(lower)) = id.lower.borrow().as_deref() {
                lower.ask_for_patience();
            }
        }
        Ok(doom)
    }

    fn settle_in(self: &Arc<Self>, listener: &Self, arrival: &Arrival<'_>) -> Result {
        self.handle.name_after(&listener.handle)?;
        if let Some(paths) = arrival.paths {
            self.handle.set_paths(paths)?;
        }
        let options = listener.front().options().for_request();
        {
            let mut inner = self.inner.lock();
            inner.options = options;
            inner.depths.peer = arrival.terms.depths;
            self.handle.set_addressing(&mut inner, &arrival.addressing);
        }
        let room = Room::new()?;
        self.manager
            .registry
            .lock()
            .seat(room, self, arrival.seat.clone())?;
        self.show_device();
        Ok(())
    }
}
