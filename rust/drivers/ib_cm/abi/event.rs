// SPDX-License-Identifier: GPL-2.0

//! Events, as a C handler takes them.
//!
//! An event points into its datagram, as with the C manager, and lasts for the call.

use super::{
    trace, //
    Handle,
    Manner,
    Verdict,
};
use crate::{
    id::{
        Id,
        Request, //
    },
    route::Route, //
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    bindings,
    gid::GidEntry,
    path::PathRec,
    proto::{
        ib::{
            Loss,
            Notice,
            Transport, //
        },
        wire::*, //
    },
    verbs::QpType, //
};

type Param = bindings::ib_cm_event__bindgen_ty_1;

/// For an id that nobody would ever destroy.
const UNWANTED: Verdict = Verdict::Destroy(-1);

/// Context: may sleep.
impl Handle {
    /// Calls the handler of `id` with an event that no message has brought.
    #[inline(never)]
    pub(crate) fn report_notice(id: &Arc<Id>, notice: Notice) -> Verdict {
        trace::noticed(notice);
        // SAFETY: It points to nothing.
        unsafe { Self::call(id, &notice_event(notice), Manner::MayWait) }.unwrap_or(Verdict::Keep)
    }

    /// Calls the handler of `id` as for a DREQ that has no data.
    #[inline(never)]
    pub(crate) fn report_loss(id: &Arc<Id>, loss: Loss) -> Verdict {
        let blank = [0; MAD_SIZE];
        let mut event = event_in(&blank, Kind::Dreq);
        event.param.send_status = match loss {
            Loss::Forgotten => bindings::IB_WC_REM_ABORT_ERR,
            Loss::Silence => bindings::IB_WC_RESP_TIMEOUT_ERR,
            Loss::Killed => bindings::IB_WC_SUCCESS,
        };
        // SAFETY: It points into `blank`.
        unsafe { Self::call(id, &event, Manner::MayWait) }.unwrap_or(Verdict::Keep)
    }

    /// Calls the handler of `id` with the message in `mad`, unless that is a LAP.
    pub(crate) fn report(
        id: &Arc<Id>,
        packet: &Packet,
        mad: &Mad,
        transport: Transport,
        route: Option<&Route>,
        manner: Manner,
    ) -> Verdict {
        let mut event = event_in(mad, packet.message.kind());
        let verdict = describe(&mut event, packet, transport, route).and_then(|()| {
            // SAFETY: It points into `packet`, `mad` and `route`.
            unsafe { Self::call(id, &event, manner) }
        });
        verdict.unwrap_or(Verdict::Keep)
    }

    /// Calls the handler of `id` with the LAP in `mad`, which proposes `path`.
    pub(crate) fn report_lap(id: &Arc<Id>, mad: &Mad, path: &mut PathRec) -> Verdict {
        let mut event = event_in(mad, Kind::Lap);
        event.param.lap_rcvd.alternate_path = path.as_raw();
        // SAFETY: It points to `path`, and into `mad`.
        unsafe { Self::call(id, &event, Manner::MayWait) }.unwrap_or(Verdict::Keep)
    }

    /// Gives the new id of `request` to this listener's consumer.
    pub(crate) fn announce(
        &self,
        request: &mut Request<'_>,
        route: &Route,
        manner: Manner,
    ) -> Verdict {
        let mut event = event_in(request.mad, request.packet.message.kind());
        let mut announce = || {
            // The listener's destroy waits, since its id and its context are in use.
            let _in_handler = self.hold.enter()?;
            let consumer = Some(self.consumer()).filter(|it| it.handler.is_some())?;
            describe_request(&mut event.param, self, request, route)?;
            Self::hand_over(request.id, consumer)?;
            // SAFETY: It points to this listener, and into `request` and `route`.
            unsafe { Self::call(request.id, &event, manner) }
        };
        let verdict = announce().unwrap_or(UNWANTED);
        if let Verdict::Later = verdict {
            // SAFETY: The consumer has just put the request off.
            unsafe { Self::take_back(request.id) };
        }
        verdict
    }
}

/// The structure has no `const`, but consumers only read.
fn pointer(bytes: &[u8]) -> *mut c_void {
    bytes.as_ptr().cast_mut().cast()
}

/// Returns the event for a datagram, with parameters that are all zeros.
#[inline(never)]
fn event_in(mad: &Mad, kind: Kind) -> bindings::ib_cm_event {
    // SAFETY: Zeros suit every field.
    let mut event: bindings::ib_cm_event = unsafe { core::mem::zeroed() };
    event.event = match kind {
        Kind::Req => bindings::IB_CM_REQ_RECEIVED,
        Kind::Mra => bindings::IB_CM_MRA_RECEIVED,
        Kind::Rej => bindings::IB_CM_REJ_RECEIVED,
        Kind::Rep => bindings::IB_CM_REP_RECEIVED,
        Kind::Rtu => bindings::IB_CM_RTU_RECEIVED,
        Kind::Dreq => bindings::IB_CM_DREQ_RECEIVED,
        Kind::Drep => bindings::IB_CM_DREP_RECEIVED,
        Kind::SidrReq => bindings::IB_CM_SIDR_REQ_RECEIVED,
        Kind::SidrRep => bindings::IB_CM_SIDR_REP_RECEIVED,
        Kind::Lap => bindings::IB_CM_LAP_RECEIVED,
        Kind::Apr => bindings::IB_CM_APR_RECEIVED,
    };
    event.private_data = pointer(&mad[kind.private_data()]);
    event
}

fn notice_event(notice: Notice) -> bindings::ib_cm_event {
    let timed_out = bindings::IB_WC_RESP_TIMEOUT_ERR;
    let (kind, status) = match notice {
        Notice::ReqTimedOut => (bindings::IB_CM_REQ_ERROR, timed_out),
        Notice::RepTimedOut => (bindings::IB_CM_REP_ERROR, timed_out),
        Notice::DreqTimedOut => (bindings::IB_CM_DREQ_ERROR, timed_out),
        Notice::SidrReqTimedOut => (bindings::IB_CM_SIDR_REQ_ERROR, timed_out),
        Notice::LapTimedOut => (bindings::IB_CM_LAP_ERROR, timed_out),
        Notice::UserEstablished => (bindings::IB_CM_USER_ESTABLISHED, bindings::IB_WC_SUCCESS),
        Notice::TimewaitExit => (bindings::IB_CM_TIMEWAIT_EXIT, bindings::IB_WC_SUCCESS),
    };
    let mut event = bindings::ib_cm_event {
        event: kind,
        ..Default::default()
    };
    event.param.send_status = status;
    event
}

/// Sets the member of the parameters that is for this message. The rest of them stay zero.
#[inline(never)]
fn describe(
    event: &mut bindings::ib_cm_event,
    packet: &Packet,
    transport: Transport,
    route: Option<&Route>,
) -> Option<()> {
    let param = &mut event.param;
    match &packet.message {
        Message::Rtu(_) | Message::Dreq(_) | Message::Drep(_) => (),
        Message::Mra(mra) => param.mra_rcvd.service_timeout = mra.service_timeout.get(),
        Message::Rej(rej) => {
            param.rej_rcvd.reason = rej.reason.0.into();
            param.rej_rcvd.ari = pointer(&rej.info.0);
            param.rej_rcvd.ari_length = rej.info_len;
        }
        Message::Rep(rep) => param.rep_rcvd = rep_param(rep, packet.modifier, transport),
        Message::SidrRep(rep) => {
            param.sidr_rep_rcvd = bindings::ib_cm_sidr_rep_event_param {
                status: rep.status.0.into(),
                qkey: rep.qkey,
                qpn: rep.qpn.get(),
                info: pointer(&rep.info.0),
                info_len: rep.info_len,
                sgid_attr: GidEntry::as_raw(route.and_then(|route| route.to.source())),
            }
        }
        Message::Apr(apr) => {
            param.apr_rcvd.ap_status = apr.status.0.into();
            param.apr_rcvd.apr_info = pointer(&apr.info.0);
            param.apr_rcvd.info_len = apr.info_len;
        }
        Message::Req(_) | Message::SidrReq(_) | Message::Lap(_) => return None,
    }
    Some(())
}

/// Depths are given from our side: we may issue as many reads as the peer will serve.
fn rep_param(rep: &Rep, attr_mod: u32, transport: Transport) -> bindings::ib_cm_rep_event_param {
    let mut param = bindings::ib_cm_rep_event_param {
        remote_ca_guid: rep.ca_guid.0.to_be(),
        remote_qkey: rep.qkey,
        remote_qpn: transport.peer_qpn(rep).get(),
        starting_psn: rep.starting_psn.get(),
        responder_resources: rep.initiator_depth,
        initiator_depth: rep.responder_resources,
        ece: bindings::rdma_ucm_ece {
            vendor_id: rep.vendor_id(),
            attr_mod,
        },
        ..Default::default()
    };
    // SAFETY: `param` is valid.
    unsafe {
        bindings::ib_cm_set_rep_bits(
            &mut param,
            rep.target_ack_delay.get(),
            rep.failover_accepted,
            rep.rnr_retry_count,
            rep.flow_control,
            rep.srq,
        )
    };
    param
}

#[inline(never)]
fn describe_request(
    param: &mut Param,
    listener: &Handle,
    request: &mut Request<'_>,
    route: &Route,
) -> Option<()> {
    let port = route.port().hardware();
    let bth_pkey = port.pkey(request.pkey_index).unwrap_or(0);
    let sgid_attr = GidEntry::as_raw(route.to.source());
    let [primary_path, alternate_path] =
        (request.paths.each_mut()).map(|it| it.as_mut().map_or(ptr::null_mut(), PathRec::as_raw));
    match &request.packet.message {
        Message::Req(req) => {
            param.req_rcvd = bindings::ib_cm_req_event_param {
                listen_id: listener.as_raw(),
                bth_pkey,
                port: port.number() as u8,
                primary_path,
                alternate_path,
                ppath_sgid_attr: sgid_attr,
                ..req_param(req, request.packet.modifier)?
            }
        }
        Message::SidrReq(req) => {
            param.sidr_req_rcvd = bindings::ib_cm_sidr_req_event_param {
                listen_id: listener.as_raw(),
                service_id: req.service_id.0.to_be(),
                sgid_attr,
                bth_pkey,
                port: port.number() as u8,
                pkey: req.pkey,
            }
        }
        _ => return None,
    }
    Some(())
}

/// Depths and timeouts are given from our side, so the sender's "local" is our "remote".
fn req_param(req: &Req, attr_mod: u32) -> Option<bindings::ib_cm_req_event_param> {
    let mut param = bindings::ib_cm_req_event_param {
        remote_ca_guid: req.ca_guid.0.to_be(),
        remote_qkey: req.qkey,
        remote_qpn: req.qpn.get(),
        qp_type: QpType::from(Transport::requested_by(req).ok()?).0,
        starting_psn: req.starting_psn.get(),
        responder_resources: req.initiator_depth,
        initiator_depth: req.responder_resources,
        ece: bindings::rdma_ucm_ece {
            vendor_id: req.vendor_id,
            attr_mod,
        },
        ..Default::default()
    };
    // SAFETY: `param` is valid.
    unsafe {
        bindings::ib_cm_set_req_bits(
            &mut param,
            req.remote_response_timeout.get(),
            req.local_response_timeout.get(),
            req.retry_count,
            req.rnr_retry_count,
            req.flow_control,
            req.srq,
        )
    };
    Some(param)
}
