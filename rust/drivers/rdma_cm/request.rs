// SPDX-License-Identifier: GPL-2.0

//! Taking a peer's request to its listener, in a new id. Context: may sleep.

use crate::{
    abi::{
        HandlerLock,
        IdParams, //
    },
    bind::check_link,
    destroy::begin_destroy,
    event::Detail,
    failures,
    id::Id,
    index::IndexReservation,
    lower::{
        self,
        Lower,
        Running, //
    },
    manager::{
        Manager,
        MANAGER, //
    },
    port::{
        Addressing,
        DeviceAttachment,
        Port, //
    },
    registry::Number, //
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
    diagnosis::{
        Cause,
        Step, //
    },
    gid::GidEntry,
    ib_cm::{
        self,
        RequestKind, //
    },
    iw_cm,
    os::net::Net,
    path::Paths,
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
    },
    rdma_cm::ConnParam,
    verbs::QpType, //
};

/// A REQ or a SIDR_REQ.
struct IbRequest<'a> {
    service_id: ServiceId,
    pkey: u16,
    /// The local address that it came to, if it had a global header.
    source: Option<&'a GidEntry>,
    /// A SIDR_REQ has none.
    paths: Option<Paths>,
    qp_type: QpType,
    param: ConnParam<'a>,
}

/// What a request's id starts with.
struct Arrival<'a> {
    params: IdParams,
    addressing: Addressing,
    attachment: DeviceAttachment,
    paths: Option<&'a Paths>,
    param: ConnParam<'a>,
}

/// The interface that a request for an IP address came in on.
struct Ingress {
    net: ARef<Net>,
    link: Link,
}

impl<'a> IbRequest<'a> {
    fn new(request: &ib_cm::Request<'a>) -> Self {
        let (service_id, source) = (request.service_id, request.source);
        match request.kind {
            RequestKind::Req(ref req, data) => Self {
                service_id,
                pkey: req.primary_path.path().pkey,
                source,
                paths: Some(Paths {
                    alternate: req.alternate_path.copied(),
                    ..Paths::new(*req.primary_path)
                }),
                qp_type: req.qp_type,
                param: ConnParam {
                    retry_count: req.retry_count,
                    ..lower::conn_param(&req.offer, data)
                },
            },
            RequestKind::SidrReq(pkey, private_data) => Self {
                service_id,
                pkey,
                source,
                paths: None,
                qp_type: QpType::UD,
                param: ConnParam {
                    private_data,
                    ..ConnParam::default()
                },
            },
        }
    }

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

pub(crate) fn take_ib_request(new: &ib_cm::NewId<'_, Id>, request: &ib_cm::Request<'_>) -> Result {
    let (manager, device) = (MANAGER.get()?, new.device().key());
    let port = manager
        .registry
        .lock()
        .port(device, request.port.into())
        .cloned();
    let request = IbRequest::new(request);
    let port = port.ok_or(ENODEV)?;
    let (space, number) = PortSpace::of_service(request.service_id);
    let target = Target::parse(request.param.private_data, number).ok_or(EINVAL)?;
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
    let listener = find_listener(&manager, number, &target, &port, interface)
        .filter(|it| [QpType::ANY, request.qp_type].contains(&it.handle.qp_type()))
        .ok_or_else(|| refuse(Cause::NoListener(request.service_id.into()), net, EINVAL))?;
    listener.handle.trace_request(request.qp_type == QpType::UD);

    let (space, own) = (listener.handle.space(), listener.claim().local);
    let addressing = request.addressing(&own, &target, link)?;
    check_link(space, &addressing.link)?;
    let mut param = request.param;
    let header = RequestData::header_size(&own);
    param.private_data = param.private_data.get(header..).unwrap_or_default();
    let arrival = Arrival {
        params: IdParams {
            space,
            qp_type: request.qp_type,
        },
        attachment: port
            .attachment_for(listener.handle.net(), &addressing)
            .ok_or_else(|| failures::note_no_gid(&listener, &addressing))?,
        addressing,
        paths: request.paths.as_ref(),
        param,
    };
    let running = Running::Ib(new.running());
    let announced = announce(&listener, &arrival, running, |id| {
        new.adopt(id).map(Lower::Ib)
    });
    announced.inspect_err(|&error| {
        if error == ENOBUFS {
            let _is_ours = new.drop_request();
        }
    })
}

fn find_listener(
    manager: &Manager,
    number: Number,
    target: &Target,
    port: &Port,
    ingress: i32,
) -> Option<Arc<Id>> {
    let registry = manager.registry.lock();
    let listening_here = |id: Arc<Id>| match id.attachment() {
        None => registry
            .listeners
            .per_device(&id)
            .find(|it| it.is_on(port.device_key())),
        Some(attachment) => {
            // An IP address may be reached through any port of its device.
            let port_fits = *target != Target::Native || attachment.port.serial == port.serial;
            (port_fits && attachment.port.device_key() == port.device_key()).then_some(id)
        }
    };
    let holders = registry.holders(number);
    holders
        .filter(|id| id.state() == State::Listen)
        .filter(|id| target.suits(&id.claim(), id.addressing().link.interface, ingress))
        .filter_map(listening_here)
        .last()
}

pub(crate) fn take_iw_request(
    listener: &Id,
    new: &iw_cm::NewId<'_, Id>,
    request: &iw_cm::Event<'_>,
) -> Result {
    let net = listener.handle.net();
    let link = addr::link_of_address(net, &request.ends.local, 0)?;
    let addressing = Addressing {
        ends: request.ends,
        link,
    };
    let attachment = {
        let registry = listener.manager().registry.lock();
        // A wildcard socket also gets requests for the addresses of other devices. Those are
        // refused: the provider would take a QP number of that device for one of its own.
        let mut own = registry
            .ports()
            .filter(|it| listener.is_on(it.device_key()));
        own.find_map(|port| port.attachment_for(net, &addressing))
    };
    let arrival = Arrival {
        params: IdParams {
            space: PortSpace::TCP,
            qp_type: QpType::RC,
        },
        addressing,
        attachment: attachment.ok_or_else(|| failures::note_no_gid(listener, &addressing))?,
        paths: None,
        param: ConnParam {
            private_data: request.private_data,
            depths: request.depths,
            ..ConnParam::default()
        },
    };
    announce(listener, &arrival, Running::Iw(new.running()), |id| {
        new.adopt(id).map(Lower::Iw)
    })
}

/// The handler mutex of the consumer's listener is held throughout, since its context is in use.
/// That of a per-device one would not do: the C `rdma_ucm` changes the context under
/// `rdma_lock_handler`.
///
/// Fails with what [`Running::out_of_memory`] gives, also if it is the handler that has none.
fn announce(
    listener: &Id,
    arrival: &Arrival<'_>,
    running: Running<'_>,
    adopt: impl FnOnce(Arc<Id>) -> Result<Lower<Id>>,
) -> Result {
    let listening = listener.front().handle.lock_handler();
    if listener.state() != State::Listen || listener.front().state() != State::Listen {
        return Err(ECONNABORTED);
    }
    let explain = |error| match error {
        ENOMEM => {
            let cause = Cause::Failed(Step::TakeRequest, ENOMEM);
            failures::failure(listener, cause, &arrival.addressing.ends).record_and_log();
            running.out_of_memory()
        }
        other => other,
    };
    let (manager, net) = (listener.manager(), listener.handle.net());
    let payer = listener.front().with_payer(|it| it.clone());
    let create = || Id::create(manager, net, arrival.params, listener.owner(), None);
    let id = payer.charge(create).map_err(explain)?;
    let held = id.handle.lock_handler_under_listener();
    let ready = payer
        .charge(|| id.attempt(Call::TakeRequest, |_| settle_in(&id, listener, arrival)))
        .and_then(|()| id.set_lower(|| adopt(id.clone())));
    let told = ready
        .and_then(|()| tell(&id, &held, &listening, &arrival.param))
        .map_err(explain);
    let errno = told.unwrap_or_else(Error::to_errno);
    let token = (errno != 0).then(|| begin_destroy(&id, &held, errno));
    drop((held, listening));
    if let Some(token) = token.flatten() {
        token.finish_within(running);
    }
    told.map(drop)
}

/// Returns what the handler has, or `ENOMEM` if that is how our `rdma_ucm` says it has no memory.
fn tell(
    id: &Arc<Id>,
    held: &HandlerLock<'_>,
    listening: &HandlerLock<'_>,
    param: &ConnParam<'_>,
) -> Result<c_int> {
    let detail = match id.is_for_datagrams() {
        true => Detail::Datagram(param.private_data, None),
        false => Detail::Connection(*param),
    };
    let errno = held.announce(id, listening, detail);
    if errno == ENOBUFS.to_errno() && id.owner().is_process() {
        return Err(ENOMEM);
    } else if errno != 0 {
        failures::note_unwanted(id, errno);
    } else if let Some(Lower::Ib(ib)) = id.lower().as_deref().filter(|_| !id.is_for_datagrams()) {
        lower::prepare_mra(ib, &id.handle);
    }
    Ok(errno)
}

fn settle_in(id: &Arc<Id>, listener: &Id, arrival: &Arrival<'_>) -> Result {
    id.handle.name_after(&listener.handle)?;
    if let Some(paths) = arrival.paths {
        id.handle.set_paths(paths)?;
    }
    let options = listener.front().options().for_request();
    id.configure(|it, _| *it = options);
    id.with_depths(|it| it.peer = arrival.param.depths);
    id.set_addressing(&arrival.addressing);
    let (memory, attachment) = (IndexReservation::new()?, arrival.attachment.clone());
    id.attach(&mut id.manager().registry.lock(), memory, attachment)?;
    id.show_device();
    Ok(())
}
