// SPDX-License-Identifier: GPL-2.0

//! The consumer's calls that make and end a connection. Context: may sleep, unless stated.

use crate::{
    abi::{
        trace::Point,
        HandlerLock, //
    },
    failures,
    id::Id,
    lower::{
        self,
        Lower,
        MAX_QP_RETRIES, //
    },
    migration,
    port::DeviceAttachment,
    qp_attr, story,
    withdraw::withdraw,
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    diagnosis::Step,
    ib_cm::{
        self,
        ReqParam,
        SidrRepParam,
        SidrReqParam, //
    },
    iw_cm,
    proto::{
        cma::{
            Call,
            Depths,
            Machine,
            RequestData,
            State, //
        },
        ib::Timeout,
        liveness::PeerTimeout,
        pacing::Timing,
        wire::{
            Kind,
            Qpn,
            RejectReason,
            ServiceId,
            SidrStatus,
            MAD_SIZE, //
        },
    },
    rdma_cm::ConnParam, //
};

/// How much private data a REQ holds.
const REQ_DATA: usize = MAD_SIZE - Kind::Req.private_data().start;

pub(crate) fn connect(
    id: &Arc<Id>,
    _held: &HandlerLock<'_>,
    param: Option<ConnParam<'_>>,
) -> Result {
    id.attempt(Call::Connect, |_| {
        let attachment = id.attachment().ok_or(EINVAL)?;
        let (port, given) = (attachment.hardware(), param.is_some());
        let mut param = param.unwrap_or_default();
        let managed = speak_for_qp(id, &mut param)?;
        if managed {
            param.depths = param.depths.within(port.device().read_depths());
        }
        if !given && (!managed || port.cap_ib_cm()) {
            return Err(EINVAL);
        }
        id.with_depths(|it| it.own = param.depths);
        id.manager().openings.wait_for(|| id.ends().remote.port());
        story::note_question(id);
        // The handler mutex keeps the answer out until the lower id is in its place.
        let sent = if port.cap_ib_cm() && id.is_for_datagrams() {
            id.set_lower(|| ask_for_service(id, &attachment, param.private_data).map(Lower::Ib))
        } else if port.cap_ib_cm() {
            id.set_lower(|| connect_ib(id, &attachment, &param).map(Lower::Ib))
        } else if port.cap_iw_cm() {
            id.set_lower(|| connect_iw(id, &attachment, &param))
        } else {
            Err(ENOSYS)
        };
        pass_peer_timeout_down(id);
        sent.inspect_err(|&error| failures::note_failed_connect(id, error))
    })
}

/// Puts the id's QP in `param`, and returns whether there is one. It must not have been freed.
fn speak_for_qp(id: &Id, param: &mut ConnParam<'_>) -> Result<bool> {
    let identity = match id.handle.may_have_qp() {
        true => id.qp().identity()?,
        false => None,
    };
    if let Some((qpn, has_srq)) = identity {
        (param.qpn, param.srq) = (qpn, has_srq.into());
    }
    id.handle.show_qpn(param.qpn);
    Ok(identity.is_some())
}

#[inline(never)]
fn connect_ib(
    id: &Arc<Id>,
    attachment: &DeviceAttachment,
    param: &ConnParam<'_>,
) -> Result<ib_cm::Id<Id>> {
    let data = &mut [0; REQ_DATA];
    let (private_data, service_id) = request_of(id, param.private_data, data)?;
    let mut primary = id.handle.primary_path();
    let primary = primary.as_mut().ok_or(EINVAL)?;
    let lower = new_lower(id, attachment)?;
    lower.allow_lower_mtu();
    let source = attachment.source.as_deref();
    let Timeout { response, retries } = id.options().chosen_timeout().unwrap_or(Timeout::USUAL);
    if id.handle.may_have_qp() {
        initialise_qp(id)?;
    }
    let mut others = id.handle.other_paths()?;
    let [alternate, inbound, outbound] =
        (others.as_deref_mut()).map_or([None, None, None], |it| it.each_mut().map(Option::as_mut));
    id.handle.trace(Point::SendReq);
    lower.send_req(ReqParam {
        primary,
        alternate,
        one_way: [inbound, outbound],
        source,
        service_id,
        qp_type: id.handle.qp_type(),
        offer: lower::offer(param, id.handle.psn()),
        remote_cm_response_timeout: response,
        local_cm_response_timeout: response,
        retry_count: param.retry_count.min(MAX_QP_RETRIES),
        max_cm_retries: retries,
        private_data,
    })?;
    Ok(lower)
}

#[inline(never)]
fn connect_iw(
    id: &Arc<Id>,
    attachment: &DeviceAttachment,
    param: &ConnParam<'_>,
) -> Result<Lower<Id>> {
    let (device, ends) = (attachment.hardware().device(), id.ends());
    let mut lower = Lower::Iw(iw_cm::Id::new(
        device,
        id.clone(),
        &ends,
        id.options().tos,
        false,
    )?);
    make_qp_ready(id, &lower, param.depths)?;
    if let Lower::Iw(iw) = &mut lower {
        iw.connect(&lower::iw_param(param))?;
    }
    Ok(lower)
}

#[inline(never)]
fn ask_for_service(
    id: &Arc<Id>,
    attachment: &DeviceAttachment,
    data: &[u8],
) -> Result<ib_cm::Id<Id>> {
    let room = &mut [0; u8::MAX as usize];
    let (private_data, service_id) = request_of(id, data, room)?;
    let path = &mut id.handle.primary_path().ok_or(EINVAL)?;
    let lower = new_lower(id, attachment)?;
    let Timeout { response, retries } = id.options().chosen_timeout().unwrap_or(Timeout::USUAL);
    id.handle.trace(Point::SendSidrReq);
    lower.send_sidr_req(SidrReqParam {
        path,
        source: attachment.source.as_deref(),
        service_id,
        timing: Timing {
            interval: response.millis(),
            retries,
        },
        private_data,
    })?;
    Ok(lower)
}

fn new_lower(id: &Arc<Id>, attachment: &DeviceAttachment) -> Result<ib_cm::Id<Id>> {
    let lower = ib_cm::Id::new(attachment.hardware().device(), id.clone())?;
    Lower::hidden(lower, &id.handle)
}

/// Returns the private data of a request, which it writes to `room`, and the service that it is
/// for.
#[inline(never)]
fn request_of<'a>(id: &Id, data: &[u8], room: &'a mut [u8]) -> Result<(&'a [u8], ServiceId)> {
    let ends = id.ends();
    let whole = RequestData::new(&ends, data);
    let whole = whole.as_ref().ok_or(EINVAL)?.bytes();
    let room = room.get_mut(..whole.len()).ok_or(EINVAL)?;
    room.copy_from_slice(whole);
    Ok((room, id.handle.space().service_id(&ends.remote)))
}

#[inline(never)]
fn make_qp_ready(id: &Id, lower: &Lower<Id>, depths: Depths) -> Result {
    if !id.handle.may_have_qp() {
        return Ok(());
    }
    let choose = |state| qp_attr::choose(id, Some(lower), state);
    id.qp().make_ready(&choose, depths, lower.as_ib().is_some())
}

/// Accepts a request with `param`, or without them confirms a reply. A failure rejects either.
pub(crate) fn accept(id: &Id, _held: &HandlerLock<'_>, param: Option<ConnParam<'_>>) -> Result {
    let lower = id
        .lower()
        .filter(|_| id.state() == State::Connect)
        .ok_or(EINVAL)?;
    let accepted = match (&*lower, param) {
        (Lower::Ib(ib), _) if id.is_for_datagrams() => offer_service(id, ib, param),
        (_, None) => send_rtu(id, &lower).map(drop),
        (_, Some(param)) => reply(id, &lower, param),
    };
    accepted.inspect_err(|&error| {
        failures::note(id, failures::of_error(id, Step::Accept, error));
        give_up(id);
    })
}

fn reply(id: &Id, lower: &Lower<Id>, mut param: ConnParam<'_>) -> Result {
    if speak_for_qp(id, &mut param)? {
        let (wanted, device) = (param.depths, device_depths(id));
        param.depths = match lower {
            Lower::Ib(_) => wanted.answering(id.with_depths(|it| it.peer), device),
            // The provider negotiates. With the first version of MPA, the peer has said nothing.
            Lower::Iw(_) => wanted.within(device),
        };
        make_qp_ready(id, lower, wanted.serving(param.depths, device))?;
    }
    match lower {
        Lower::Ib(ib) => {
            pass_timeout_down(id);
            pass_peer_timeout_down(id);
            id.handle.trace(Point::SendRep);
            ib.send_rep(
                &lower::offer(&param, id.handle.psn()),
                0,
                param.private_data,
            )?;
            id.with_depths(|it| it.agreed = Some(param.depths));
        }
        Lower::Iw(iw) => {
            iw.accept(&lower::iw_param(&param))?;
            id.with_depths(|it| it.own = param.depths);
        }
    }
    Ok(())
}

/// Readies the QP after a reply and sends the RTU. Returns the depths that hold from now on.
pub(crate) fn send_rtu(id: &Id, lower: &Lower<Id>) -> Result<Depths> {
    let ib = lower.as_ib().ok_or(EINVAL)?;
    let device = id.has_qp().then(|| device_depths(id));
    let depths =
        id.with_depths(|said| device.map_or(said.peer, |it| said.own.after_reply(said.peer, it)));
    make_qp_ready(id, lower, depths)?;
    pass_timeout_down(id);
    id.handle.trace(Point::SendRtu);
    ib.send_rtu(&[])?;
    id.step(Machine::confirm)
        .then_some(())
        .ok_or(ECONNABORTED)?;
    id.with_depths(|it| it.agreed = Some(depths));
    Ok(depths)
}

/// Flushes the QP and tells the peer, after a failure to accept or to confirm.
pub(crate) fn give_up(id: &Id) {
    let _may_be_unusable = id.qp().flush();
    let _may_be_too_late = reject(id, &[], RejectReason::CONSUMER_DEFINED);
}

fn device_depths(id: &Id) -> Depths {
    (id.attachment()).map_or_else(Depths::default, |it| it.hardware().device().read_depths())
}

#[inline(never)]
fn offer_service(id: &Id, lower: &ib_cm::Id<Id>, param: Option<ConnParam<'_>>) -> Result {
    let mut param = param.unwrap_or_default();
    speak_for_qp(id, &mut param)?;
    let qkey = match param.qkey {
        0 => qp_attr::use_default_qkey(id)?,
        qkey => qp_attr::agree_on_qkey(id, qkey)?,
    };
    id.handle.trace(Point::SendSidrRep);
    lower.send_sidr_rep(&SidrRepParam {
        status: SidrStatus::SUCCESS,
        qpn: Qpn::new(param.qpn),
        qkey,
        ece: param.ece,
        info: &[],
        private_data: param.private_data,
    })
}

/// Context: atomic on InfiniBand and RoCE; may sleep on iWARP.
pub(crate) fn reject(id: &Id, private_data: &[u8], reason: RejectReason) -> Result {
    match &*id.lower().ok_or(EINVAL)? {
        Lower::Ib(ib) if id.is_for_datagrams() => {
            id.handle.trace(Point::SendSidrRep);
            ib.send_sidr_rep(&SidrRepParam {
                status: SidrStatus::REJECT,
                private_data,
                ..Default::default()
            })
        }
        Lower::Ib(ib) => {
            id.handle.trace(Point::SendRej);
            ib.send_rej(reason, &[], private_data)
                .map(|()| id.step(Machine::abandon))
        }
        Lower::Iw(iw) => iw.reject(private_data),
    }
}

pub(crate) fn disconnect(id: &Arc<Id>) -> Result {
    migration::follow(id);
    match &*id.lower().ok_or(EINVAL)? {
        lower if withdraw(id, lower) => Ok(()),
        Lower::Ib(ib) => {
            // Held on, since timewait can be over before a failure has been noted.
            let mut qp = id.qp();
            qp.flush()?;
            if let Err(error) = lower::disconnect(ib, &id.handle) {
                id.with_pending(|it| it.unsent_dreq = Some(error));
            }
            Ok(())
        }
        Lower::Iw(iw) => iw.disconnect(),
    }
}

/// Context: any.
pub(crate) fn set_cm_timeout(id: &Id, response: u8, retries: u8) -> Result {
    id.configure(|it, _| it.set_cm_timeout(response, retries))?;
    pass_timeout_down(id);
    Ok(())
}

/// Has a chosen timeout prevail over that of the REQ, once the peer's REQ or REP is there.
///
/// The C `ib_cm` keeps to the REQ's.
fn pass_timeout_down(id: &Id) -> Option<()> {
    let timeout = id.options().chosen_timeout()?;
    id.lower()?.as_ib()?.set_timeout(timeout).ok()
}

/// Context: any.
pub(crate) fn set_peer_timeout(id: &Id, seconds: u32) -> Result {
    let timeout = PeerTimeout::new(seconds).ok_or(EINVAL)?;
    ib_cm::EXTENSIONS.exist().then_some(()).ok_or(EOPNOTSUPP)?;
    id.configure(|it, _| it.peer_timeout = timeout);
    pass_peer_timeout_down(id);
    Ok(())
}

/// A listener's lower id is shared, and has no peer.
fn pass_peer_timeout_down(id: &Id) -> Option<()> {
    let seconds = id
        .options()
        .peer_timeout
        .seconds()
        .filter(|_| id.state() == State::Connect)?;
    id.lower()?.as_ib()?.set_peer_timeout(seconds).ok()
}

fn is_iwarp(id: &Id) -> Option<bool> {
    Some(id.attachment()?.hardware().cap_iw_cm())
}

/// Context: any.
pub(crate) fn reject_msg(id: &Id, reason: c_int) -> &'static CStr {
    match is_iwarp(id) {
        Some(true) => iw_cm::reject_msg(reason),
        Some(false) => ib_cm::reject_msg(reason),
        None => c"unrecognized transport",
    }
}

/// Returns whether the status of a rejection says that it comes from the peer's consumer.
///
/// Context: any.
pub(crate) fn is_consumer_reject(id: &Id, status: c_int) -> bool {
    is_iwarp(id).is_some_and(|iwarp| match iwarp {
        true => status == ECONNREFUSED.to_errno(),
        false => status == RejectReason::CONSUMER_DEFINED.0.into(),
    })
}

#[inline(never)]
fn initialise_qp(id: &Id) -> Result {
    (id.qp()).initialise_if_deferred(&|state| qp_attr::choose(id, None, state))
}
