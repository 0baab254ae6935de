// SPDX-License-Identifier: GPL-2.0

//! Taking a peer's request to its listener, in a new id. Context: may sleep.

use crate::{
    abi::{
        HandlerLock,
        IdParams, //
    },
    bind::check_link,
    destroy::begin_destroy,
    event::{
        Detail,
        Event, //
    },
    failures,
    id::Id,
    lower::{
        self,
        Lower,
        Running, //
    },
    manager::{
        Manager, //
        MANAGER,
    },
    mtu,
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
        aref::ARef, //
        Arc,
        ArcBorrow,
    }, //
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
    path::PathRec,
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
    rdma_cm::{
        ConnParam,
        EventType, //
    },
    verbs::QpType, //
};

/// A REQ or a SIDR_REQ.
struct IbRequest<'a> {
    service_id: ServiceId,
    pkey: u16,
    /// The local address that it came to, if it had a global header.
    source: Option<&'a GidEntry>,
    /// The primary path and the alternate. A SIDR_REQ has none.
    paths: [Option<&'a PathRec>; 2],
    qp_type: QpType,
    param: ConnParam<'a>,
}

/// What a request's id starts with.
#[derive(Default)]
struct Arrival<'a> {
    params: IdParams,
    addressing: Addressing,
    /// Until the id takes it.
    attachment: Option<DeviceAttachment>,
    paths: [Option<&'a PathRec>; 2],
    /// The MTU of the paths and the largest that fits, if that is less.
    mtus: Option<(u8, u8)>,
    param: ConnParam<'a>,
}

impl<'a> IbRequest<'a> {
    fn new(request: &ib_cm::Request<'a>) -> Self {
        let (service_id, source) = (request.service_id, request.source);
        match request.kind {
            RequestKind::Req(ref req, data) => Self {
                service_id,
                pkey: req.primary_path.path().pkey,
                source,
                paths: [Some(req.primary_path), req.alternate_path],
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
                paths: [None; 2],
                qp_type: QpType::UD,
                param: ConnParam {
                    private_data,
                    ..ConnParam::default()
                },
            },
        }
    }

    /// The addresses are only the sender's word, so they are checked against the routes.
    ///
    /// Returns the namespace of the interface that it came in on, and leaves that in `link`.
    #[inline(never)]
    fn ingress(&self, port: &Port, ends: &Ends, link: &mut Link) -> Result<ARef<Net>> {
        let interface = if port.hardware.is_roce() {
            self.source.and_then(GidEntry::net_device)
        } else {
            let gid = self.paths[0].map(|it| it.path().sgid);
            port.hardware.ipoib_device(self.pkey, gid, &ends.local)
        };
        let interface = interface.ok_or(ENODEV)?;
        let net = interface.net_while_up().ok_or(EHOSTUNREACH)?;
        let (local, remote) = ends.local.ip().zip(ends.remote.ip()).ok_or(EINVAL)?;
        let link_local = ends.remote.link_scope().is_some();
        if !ends.are_plausible() || !interface.leads_to(&net, local, remote, link_local) {
            return Err(EHOSTUNREACH);
        }
        *link = addr::link_of_device(&interface);
        Ok(net)
    }

    /// Returns the addresses for a listener on the native address `own`.
    #[inline(never)]
    fn native_ends(&self, own: &IbAddress) -> (IbAddress, IbAddress) {
        let (mut local, mut remote) = (*own, IbAddress::default());
        if let Some(path) = self.paths[0].map(PathRec::path) {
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

    /// Completes `addressing`, which has the link of the ingress if the target is an IP address.
    fn address(&self, own: &Address, target: &Target, addressing: &mut Addressing) -> Result {
        let Addressing { ends, link } = addressing;
        match (own, target) {
            (Address::Ib(own), _) => {
                let (local, remote) = self.native_ends(own);
                if *target == Target::Native {
                    link.set_ib_source(&local);
                }
                (ends.local, ends.remote) = (Address::Ib(local), Address::Ib(remote));
            }
            (_, Target::Ip(named)) => *ends = *named,
            (_, Target::Native) => return Err(EINVAL),
        }
        if let Some(path) = self.paths[0] {
            link.set_destination_gid(path.path().dgid);
        }
        Ok(())
    }
}

pub(crate) fn take_ib_request(new: &ib_cm::NewId<'_, Id>, request: &ib_cm::Request<'_>) -> Result {
    let (mut listener, mut id) = (None, None);
    prepare_ib(new, request, &mut listener, &mut id)
        .and_then(|it| it.announce(Running::Ib(new.running())))
        .inspect_err(|&error| {
            if error == ENOBUFS {
                let _is_ours = new.drop_request();
            }
        })
}

/// Out of line, so that the [`Arrival`] is off the stack while the consumer runs.
#[inline(never)]
fn prepare_ib<'a>(
    new: &ib_cm::NewId<'_, Id>,
    request: &ib_cm::Request<'a>,
    listener: &'a mut Option<Arc<Id>>,
    id: &'a mut Option<Arc<Id>>,
) -> Result<Newcomer<'a>> {
    let arrival = &mut Arrival::default();
    let listener = &*listener.insert(look_up(new, request, arrival)?);
    let listening = match new.may_wait() {
        true => listener.front().handle.lock_handler(),
        false => listener.front().handle.try_lock_handler().ok_or(EAGAIN)?,
    };
    let adopt = |id: Arc<Id>| {
        let is_nowait = id.handle.is_nowait();
        let lower = new.adopt(id)?;
        if is_nowait {
            lower.set_nowait();
        }
        Ok(Lower::Ib(lower))
    };
    listener
        .handle
        .trace_request(arrival.params.qp_type == QpType::UD);
    Newcomer::new(
        listener,
        listening,
        arrival,
        Running::Ib(new.running()),
        adopt,
        id,
    )
}

/// Finds the listener for a request, and fills in `arrival`.
#[inline(never)]
fn look_up<'a>(
    new: &ib_cm::NewId<'_, Id>,
    request: &ib_cm::Request<'a>,
    arrival: &mut Arrival<'a>,
) -> Result<Arc<Id>> {
    let (manager, device) = (MANAGER.get()?, new.device().key());
    let port = manager
        .registry
        .lock()
        .port(device, request.port.into())
        .cloned();
    let request = IbRequest::new(request);
    let port = port.ok_or(ENODEV)?;
    let (space, number) = PortSpace::of_service(request.service_id);
    let target = Target::parse(request.param.private_data, number);
    let (target, addressing) = (target.as_ref().ok_or(EINVAL)?, &mut arrival.addressing);
    let refuse = |cause, net: &Net, error| {
        failures::note_refusal(cause, net, target, request.service_id);
        error
    };
    // IPoIB names the interface under locks that it holds while it waits for the fabric.
    if !new.may_wait() && !port.hardware.is_roce() && matches!(target, Target::Ip(_)) {
        return Err(EAGAIN);
    }
    let ingress = match target {
        Target::Ip(ends) => Some(request.ingress(&port, ends, &mut addressing.link).map_err(
            |error| {
                let cause = match error {
                    ENODEV => Cause::NoGid(None),
                    _ => Cause::WrongInterface,
                };
                refuse(cause, Net::initial(), error)
            },
        )?),
        Target::Native => None,
    };
    let net = ingress.as_deref().unwrap_or(Net::initial());
    let number = Number::new(net.key(), space, number);
    let listener = find_listener(&manager, number, target, &port, addressing.link.interface)
        .filter(|it| [QpType::ANY, request.qp_type].contains(&it.handle.qp_type()))
        .ok_or_else(|| refuse(Cause::NoListener(request.service_id.into()), net, EINVAL))?;
    // Another who shares the lower listener may have allowed this call.
    if !new.may_wait() && !listener.front().handle.is_nowait() {
        return Err(EAGAIN);
    }

    let (space, own) = (listener.handle.space(), &listener.ends().local);
    request.address(own, target, addressing)?;
    check_link(space, &addressing.link)?;
    let attachment = port.attachment_for(listener.handle.net(), addressing);
    arrival.attachment =
        Some(attachment.ok_or_else(|| failures::note_no_gid(&listener, addressing))?);
    arrival.mtus = request.paths[0]
        .and_then(|it| Some((it.mtu(), mtu::largest(&port, request.source)?)))
        .filter(|(asked, most)| asked > most);
    let (qp_type, data) = (request.qp_type, request.param.private_data);
    (arrival.params, arrival.paths, arrival.param) =
        (IdParams { space, qp_type }, request.paths, request.param);
    arrival.param.private_data = data
        .get(RequestData::header_size(own)..)
        .unwrap_or_default();
    Ok(listener)
}

#[inline(never)]
fn find_listener(
    manager: &Manager,
    number: Number,
    target: &Target,
    port: &Port,
    ingress: i32,
) -> Option<Arc<Id>> {
    let registry = manager.registry.lock();
    let listening_here = |id: ArcBorrow<'_, Id>| match id
        .attachment()
        .filter(|_| !registry.listeners.has_wildcard(&id))
    {
        None => registry
            .listeners
            .per_device(&id)
            .find(|it| it.is_on(port.device_key())),
        Some(attachment) => {
            // An IP address may be reached through any port of its device.
            let port_fits = *target != Target::Native || attachment.port.serial == port.serial;
            (port_fits && attachment.port.device_key() == port.device_key()).then(|| id.into())
        }
    };
    let holders = registry.holders(number);
    holders
        .filter(|id| id.state() == State::Listen)
        .filter(|id| target.suits(&id.claim(), id.handle.interface(), ingress))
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
    // A wildcard socket also gets requests for the addresses of other devices. Those are
    // refused: the provider would take a QP number of that device for one of its own.
    let mut own = listener
        .manager()
        .ports()
        .filter(|it| listener.is_on(it.device_key()));
    let attachment = own.find_map(|port| port.attachment_for(net, &addressing));
    let arrival = &mut Arrival {
        params: IdParams::default(),
        addressing,
        attachment: Some(attachment.ok_or_else(|| failures::note_no_gid(listener, &addressing))?),
        paths: [None; 2],
        mtus: None,
        param: ConnParam {
            private_data: request.private_data,
            depths: request.depths,
            ..ConnParam::default()
        },
    };
    let (running, mut id) = (Running::Iw(new.running()), None);
    let (listening, adopt) = (listener.front().handle.lock_handler(), |id| {
        new.adopt(id).map(Lower::Iw)
    });
    let newcomer = Newcomer::new(listener, listening, arrival, running, adopt, &mut id)?;
    newcomer.announce(running)
}

/// The id of a request, until its consumer has been told.
///
/// The handler mutex of the consumer's listener is held throughout, since its context is in use.
/// That of a per-device one would not do: the C `rdma_ucm` changes the context under
/// `rdma_lock_handler`.
struct Newcomer<'a> {
    id: &'a Arc<Id>,
    held: HandlerLock<'a>,
    listener: &'a Id,
    listening: HandlerLock<'a>,
    /// What the peer has said, unless the id could not be made ready.
    param: Result<ConnParam<'a>>,
}

/// Both fail with what [`Running::out_of_memory`] gives, also if it is the handler that has none.
impl<'a> Newcomer<'a> {
    /// Makes the id, which it leaves in `place`.
    #[inline(always)]
    fn new(
        listener: &'a Id,
        listening: HandlerLock<'a>,
        arrival: &mut Arrival<'a>,
        running: Running<'_>,
        adopt: impl FnOnce(Arc<Id>) -> Result<Lower<Id>>,
        place: &'a mut Option<Arc<Id>>,
    ) -> Result<Self> {
        if listener.state() != State::Listen
            || listener
                .wildcard()
                .is_some_and(|it| it.state() != State::Listen)
        {
            return Err(ECONNABORTED);
        }
        let (manager, net) = (listener.manager(), listener.handle.net());
        let payer = listener.front().payer();
        let create = || {
            Id::create(
                manager.clone(),
                net,
                arrival.params,
                listener.creator(),
                None,
            )
        };
        let id = payer
            .charge(create)
            .map_err(|it| explain(listener, &arrival.addressing.ends, running, it))?;
        let id = &*place.insert(id);
        let held = id.handle.lock_handler_under_listener();
        let param = payer
            .charge(|| id.attempt(Call::TakeRequest, |_| settle_in(id, listener, arrival)))
            .and_then(|()| id.set_lower(|| adopt(id.clone())))
            .inspect(|()| {
                arrival
                    .mtus
                    .into_iter()
                    .for_each(|(asked, most)| mtu::lower(id, asked, most))
            })
            .map(|()| arrival.param)
            .map_err(|it| explain(listener, &arrival.addressing.ends, running, it));
        Ok(Self {
            id,
            held,
            listener,
            listening,
            param,
        })
    }

    #[inline(always)]
    fn announce(self, running: Running<'_>) -> Result {
        let Self {
            id,
            held,
            listener,
            listening,
            param,
        } = self;
        let told = param.as_ref().map_err(|it| *it).and_then(|param| {
            tell(id, &held, &listening, param).map_err(|it| explain_for(listener, id, running, it))
        });
        let errno = told.unwrap_or_else(Error::to_errno);
        let token = (errno != 0).then(|| begin_destroy(id, &held, errno));
        drop((held, listening));
        if let Some(token) = token.flatten() {
            token.finish_within(running);
        }
        told.map(drop)
    }
}

#[inline(never)]
fn explain_for(listener: &Id, id: &Id, running: Running<'_>, error: Error) -> Error {
    explain(listener, &id.ends(), running, error)
}

#[inline(never)]
fn explain(listener: &Id, ends: &Ends, running: Running<'_>, error: Error) -> Error {
    if error != ENOMEM {
        return error;
    }
    let cause = Cause::Failed(Step::TakeRequest, ENOMEM);
    failures::note_and_log(listener, cause, ends);
    running.out_of_memory()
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
    let event = Event::new(EventType::ConnectRequest, 0, detail);
    crate::story::note_event(id, &event);
    let errno = held.announce(id, listening, &event);
    if errno == ENOBUFS.to_errno() && id.creator().is_process() {
        return Err(ENOMEM);
    } else if errno != 0 {
        failures::note_unwanted(id, errno);
    } else if let Some(Lower::Ib(ib)) = id.lower().as_deref().filter(|_| !id.is_for_datagrams()) {
        lower::prepare_mra(ib, &id.handle);
    }
    Ok(errno)
}

#[inline(never)]
fn settle_in(id: &Arc<Id>, listener: &Id, arrival: &mut Arrival<'_>) -> Result {
    id.handle.name_after(&listener.handle)?;
    if let [Some(primary), alternate] = arrival.paths {
        id.handle.set_paths(primary, alternate, [None; 2])?;
    }
    if listener.front().handle.is_nowait() {
        id.handle.set_nowait();
    }
    let attachment = arrival.attachment.take().ok_or(EINVAL)?;
    let is_classless = attachment.hardware().is_roce()
        && arrival.paths[0].is_some_and(|it| it.traffic_class() == 0);
    let options = listener.front().options().for_request(is_classless);
    id.start_as_request(options, arrival.param.depths, &arrival.addressing);
    id.attach(&mut id.manager().attaching(Some(id))?, attachment)?;
    id.show_device();
    Ok(())
}
