// SPDX-License-Identifier: GPL-2.0

//! Events, as a C handler takes them.
//!
//! An event points into the parsed message on the dispatcher's stack, so it lasts for the call.

use super::{
    trace,
    Handle,
    Verdict, //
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
    mad::RecvMad,
    path::PathRec,
    proto::{
        ib::{
            Connection,
            Event,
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
    /// Calls the handler of `id` with one of its events.
    pub(crate) fn report(
        id: &Arc<Id>,
        event: &Event<RecvMad>,
        connection: &Connection,
        route: Option<&Route>,
    ) -> Verdict {
        let verdict = match event {
            Event::Notice(notice) => {
                trace::noticed(*notice);
                // SAFETY: It points to nothing.
                unsafe { Self::call(id, &notice_event(*notice)) }
            }
            Event::Received(mad) => Packet::parse(mad.bytes()).ok().and_then(|mut packet| {
                let mut rec;
                let event = match &mut packet.message {
                    Message::Lap(lap) => {
                        let path = connection.proposed_path(lap, route?.port.hardware().is_opa());
                        rec = PathRec::new(&path.ok()?, connection.service_id(), [0; 6]);
                        lap_event(lap, &mut rec)
                    }
                    _ => message_event(&mut packet, connection.transport(), route)?,
                };
                // SAFETY: It points into `packet`, `rec` and `route`.
                unsafe { Self::call(id, &event) }
            }),
        };
        verdict.unwrap_or(Verdict::Keep)
    }

    /// Gives the new id of `request` to this listener's consumer.
    pub(crate) fn announce(&self, request: &mut Request, route: &Route) -> Verdict {
        let mut announce = || {
            // The listener's destroy waits, since its id and its context are in use.
            let _in_handler = self.hold.enter()?;
            let consumer = Some(self.consumer()).filter(|it| it.handler.is_some())?;
            let event = request_event(self, request, route)?;
            Self::hand_over(&request.id, consumer)?;
            // SAFETY: It points to this listener, and into `request` and `route`.
            unsafe { Self::call(&request.id, &event) }
        };
        announce().unwrap_or(UNWANTED)
    }
}

fn lap_event(lap: &mut Lap, path: &mut PathRec) -> bindings::ib_cm_event {
    event(
        bindings::IB_CM_LAP_RECEIVED,
        pointer(&mut lap.private_data),
        |param| {
            param.lap_rcvd.alternate_path = path.as_raw();
        },
    )
}

fn pointer<const N: usize>(bytes: &mut Bytes<N>) -> *mut c_void {
    bytes.0.as_mut_ptr().cast()
}

/// `fill` sets one member of the parameters; the rest of them stay zero.
fn event(
    event: bindings::ib_cm_event_type,
    private_data: *mut c_void,
    fill: impl FnOnce(&mut Param),
) -> bindings::ib_cm_event {
    let mut event = bindings::ib_cm_event {
        event,
        private_data,
        ..Default::default()
    };
    fill(&mut event.param);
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
    event(kind, ptr::null_mut(), |param| param.send_status = status)
}

fn message_event(
    packet: &mut Packet,
    transport: Transport,
    route: Option<&Route>,
) -> Option<bindings::ib_cm_event> {
    let plain = |kind, private_data| event(kind, private_data, |_| ());
    Some(match &mut packet.message {
        Message::Rtu(rtu) => plain(bindings::IB_CM_RTU_RECEIVED, pointer(&mut rtu.private_data)),
        Message::Dreq(dreq) => plain(
            bindings::IB_CM_DREQ_RECEIVED,
            pointer(&mut dreq.private_data),
        ),
        Message::Drep(drep) => plain(
            bindings::IB_CM_DREP_RECEIVED,
            pointer(&mut drep.private_data),
        ),
        Message::Mra(mra) => {
            let data = pointer(&mut mra.private_data);
            event(bindings::IB_CM_MRA_RECEIVED, data, |param| {
                param.mra_rcvd.service_timeout = mra.service_timeout.get();
            })
        }
        Message::Rej(rej) => {
            let data = pointer(&mut rej.private_data);
            event(bindings::IB_CM_REJ_RECEIVED, data, |param| {
                param.rej_rcvd.reason = rej.reason.0.into();
                param.rej_rcvd.ari = pointer(&mut rej.info);
                param.rej_rcvd.ari_length = rej.info_len;
            })
        }
        Message::Rep(rep) => {
            let rep_rcvd = rep_param(rep, packet.modifier, transport);
            let data = pointer(&mut rep.private_data);
            event(bindings::IB_CM_REP_RECEIVED, data, |param| {
                param.rep_rcvd = rep_rcvd
            })
        }
        Message::SidrRep(rep) => {
            let data = pointer(&mut rep.private_data);
            event(bindings::IB_CM_SIDR_REP_RECEIVED, data, |param| {
                param.sidr_rep_rcvd = bindings::ib_cm_sidr_rep_event_param {
                    status: rep.status.0.into(),
                    qkey: rep.qkey,
                    qpn: rep.qpn.get(),
                    info: pointer(&mut rep.info),
                    info_len: rep.info_len,
                    sgid_attr: GidEntry::as_raw(route.and_then(|route| route.to.source())),
                };
            })
        }
        Message::Apr(apr) => {
            let data = pointer(&mut apr.private_data);
            event(bindings::IB_CM_APR_RECEIVED, data, |param| {
                param.apr_rcvd.ap_status = apr.status.0.into();
                param.apr_rcvd.apr_info = pointer(&mut apr.info);
                param.apr_rcvd.info_len = apr.info_len;
            })
        }
        Message::Req(_) | Message::SidrReq(_) | Message::Lap(_) => return None,
    })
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

fn request_event(
    listener: &Handle,
    request: &mut Request,
    route: &Route,
) -> Option<bindings::ib_cm_event> {
    let port = route.port.hardware();
    let bth_pkey = port.pkey(request.pkey_index).unwrap_or(0);
    let packet = &mut request.packet;
    let sgid_attr = GidEntry::as_raw(route.to.source());
    let path = |rec: &mut Option<PathRec>| rec.as_mut().map_or(ptr::null_mut(), PathRec::as_raw);
    match &mut packet.message {
        Message::Req(req) => {
            let req_rcvd = bindings::ib_cm_req_event_param {
                listen_id: listener.as_raw(),
                bth_pkey,
                port: port.number() as u8,
                primary_path: path(&mut request.primary),
                alternate_path: path(&mut request.alternate),
                ppath_sgid_attr: sgid_attr,
                ..req_param(req, packet.modifier)?
            };
            let data = pointer(&mut req.private_data);
            Some(event(bindings::IB_CM_REQ_RECEIVED, data, |param| {
                param.req_rcvd = req_rcvd
            }))
        }
        Message::SidrReq(req) => {
            let data = pointer(&mut req.private_data);
            Some(event(bindings::IB_CM_SIDR_REQ_RECEIVED, data, |param| {
                param.sidr_req_rcvd = bindings::ib_cm_sidr_req_event_param {
                    listen_id: listener.as_raw(),
                    service_id: req.service_id.0.to_be(),
                    sgid_attr,
                    bth_pkey,
                    port: port.number() as u8,
                    pkey: req.pkey,
                };
            }))
        }
        _ => None,
    }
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
