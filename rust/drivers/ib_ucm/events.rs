// SPDX-License-Identifier: GPL-2.0

//! Copying what `ib_cm` reports, which lasts only for its callback, into what a handle queues.

use rdma::{
    ib_cm::{
        self,
        RequestKind, //
    },
    proto::{
        ib::Info,
        uapi::{
            Be,
            Plain, //
        },
        ucm::{
            abi::v5,
            Event,
            Request, //
        },
    },
};

/// The responses for a REQ and a REP name these fields alike.
macro_rules! response {
    ($ty:ident, $from:expr, $($field:ident: $value:expr,)*) => {
        v5::$ty {
            remote_ca_guid: Be($from.remote_ca_guid.0),
            remote_qkey: $from.remote_qkey,
            remote_qpn: $from.offer.qpn.get(),
            starting_psn: $from.offer.starting_psn.get(),
            responder_resources: $from.offer.responder_resources,
            initiator_depth: $from.offer.initiator_depth,
            flow_control: $from.offer.flow_control.into(),
            rnr_retry_count: $from.offer.rnr_retry_count,
            srq: $from.offer.srq.into(),
            $($field: $value,)*
            ..Plain::ZERO
        }
    };
}

#[inline(never)]
pub(crate) fn copy_event(event: &ib_cm::Event<'_>) -> Event {
    use ib_cm::Event::*;

    let info = |info| Info::new(info).unwrap_or_default();
    match *event {
        Notice(notice, status) => Event::Notice(notice, status),
        Rep(ref rep, data) => {
            let params = response!(
                RepEventResp,
                rep,
                target_ack_delay: rep.target_ack_delay,
                failover_accepted: rep.failover_accepted,
            );
            Event::Rep(params, *data)
        }
        Rtu(data) => Event::Rtu(*data),
        Dreq(data) => Event::Dreq(*data),
        Lost(_) => Event::Dreq(Plain::ZERO),
        Drep(data) => Event::Drep(*data),
        Mra(timeout, data) => Event::Mra(timeout.get(), *data),
        Rej(reason, detail, data) => Event::Rej(reason.0.into(), info(detail), *data),
        Lap(path, data) => Event::Lap(path.path().into(), *data),
        Apr(status, detail, data) => Event::Apr(status.0.into(), info(detail), *data),
        SidrRep(ref rep, data) => {
            let params = v5::SidrRepEventResp {
                status: rep.status.0.into(),
                qkey: rep.qkey,
                qpn: rep.qpn,
            };
            Event::SidrRep(params, info(rep.info), *data)
        }
    }
}

#[inline(never)]
pub(crate) fn copy_request(request: &ib_cm::Request<'_>) -> Request {
    let (service_id, port) = (request.service_id, request.port);
    match request.kind {
        RequestKind::Req(ref req, data) => Request::Connect {
            service_id,
            params: response!(
                ReqEventResp,
                req,
                primary_path: req.primary_path.path().into(),
                alternate_path: (req.alternate_path).map_or(Plain::ZERO, |it| it.path().into()),
                qp_type: req.qp_type.0,
                local_cm_response_timeout: req.local_cm_response_timeout,
                remote_cm_response_timeout: req.remote_cm_response_timeout,
                retry_count: req.retry_count,
                port: port,
            ),
            has_alternate: req.alternate_path.is_some(),
            data: *data,
        },
        RequestKind::SidrReq(pkey, data) => {
            let params = v5::SidrReqEventResp {
                pkey,
                port,
                reserved: Plain::ZERO,
            };
            Request::Resolve(service_id, params, *data)
        }
    }
}
