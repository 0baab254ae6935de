// SPDX-License-Identifier: GPL-2.0

//! Copying an event of `ib_cm`, which lasts only for its callback.

use kernel::prelude::*;
use rdma::{
    bindings::{
        self,
        ib_cm_event, //
    },
    path::PathRec,
    proto::{
        ib::Info,
        ucm::{
            abi::{
                shared,
                v5,
                Be,
                Plain, //
            },
            Event, Request,
        },
        wire::{
            ServiceId,
            INFO_SIZE, //
        },
    },
};

const _: () = {
    assert!(INFO_SIZE == bindings::IB_CM_REJ_ARI_LENGTH as usize);
    assert!(INFO_SIZE == bindings::IB_CM_APR_INFO_LENGTH as usize);
    assert!(INFO_SIZE == bindings::IB_CM_SIDR_REP_INFO_LENGTH as usize);
};

/// A request, and where it came in.
pub(super) struct Arrival {
    pub(super) request: Request,
    /// The local address, or null. Only the request's id holds it.
    pub(super) source: *const bindings::ib_gid_attr,
}

/// # Safety
///
/// `bytes` must be null or point to `N` bytes.
unsafe fn array<const N: usize>(bytes: *const c_void) -> [u8; N] {
    // SAFETY: The caller's promise.
    unsafe { bytes.cast::<[u8; N]>().as_ref() }.map_or([0; N], |bytes| *bytes)
}

/// The C module passes on whatever length the peer states.
///
/// # Safety
///
/// `field` must be null or point to the information field of a message.
unsafe fn info(field: *const c_void, len: u8) -> Info {
    // SAFETY: The caller's promise.
    let field = unsafe { array::<INFO_SIZE>(field) };
    Info::new(field.get(..len.into()).unwrap_or(&field)).unwrap_or_default()
}

/// # Safety
///
/// `rec` must be null or point to a filled record.
unsafe fn path(rec: *const bindings::sa_path_rec) -> Option<shared::PathRec> {
    // SAFETY: The caller's promise.
    unsafe { PathRec::from_raw(rec) }.map(|rec| rec.path().into())
}

/// Borrows the member of an event's parameters that its type names.
macro_rules! param {
    ($event:expr, $member:ident) => {{
        let param = &$event.param;
        // SAFETY: The event is `ib_cm`'s, and each use is in the arm for the member's event.
        unsafe { &param.$member }
    }};
}

/// Copies the private data. The build fails unless the array that takes it has the header's size.
macro_rules! data {
    ($event:expr, $size:ident) => {{
        let data = $event.private_data;
        // SAFETY: The event is `ib_cm`'s, and each use names the size for its arm's event.
        unsafe { array::<{ bindings::$size as usize }>(data) }
    }};
}

/// Copies any event but a request.
///
/// # Safety
///
/// `event` must be that of a running callback.
#[inline(never)]
pub(super) unsafe fn read(event: &ib_cm_event) -> Option<Event> {
    Some(match event.event {
        bindings::IB_CM_REQ_ERROR
        | bindings::IB_CM_REP_ERROR
        | bindings::IB_CM_DREQ_ERROR
        | bindings::IB_CM_LAP_ERROR
        | bindings::IB_CM_SIDR_REQ_ERROR => Event::Notice(event.event, *param!(event, send_status)),
        bindings::IB_CM_USER_ESTABLISHED | bindings::IB_CM_TIMEWAIT_EXIT => {
            Event::Notice(event.event, 0)
        }
        bindings::IB_CM_REP_RECEIVED => Event::Rep(
            rep(param!(event, rep_rcvd)),
            data!(event, IB_CM_REP_PRIVATE_DATA_SIZE),
        ),
        bindings::IB_CM_RTU_RECEIVED => Event::Rtu(data!(event, IB_CM_RTU_PRIVATE_DATA_SIZE)),
        bindings::IB_CM_DREQ_RECEIVED => Event::Dreq(data!(event, IB_CM_DREQ_PRIVATE_DATA_SIZE)),
        bindings::IB_CM_DREP_RECEIVED => Event::Drep(data!(event, IB_CM_DREP_PRIVATE_DATA_SIZE)),
        bindings::IB_CM_MRA_RECEIVED => Event::Mra(
            param!(event, mra_rcvd).service_timeout,
            data!(event, IB_CM_MRA_PRIVATE_DATA_SIZE),
        ),
        bindings::IB_CM_REJ_RECEIVED => {
            let rej = param!(event, rej_rcvd);
            // SAFETY: The caller's promise.
            let info = unsafe { info(rej.ari, rej.ari_length) };
            Event::Rej(rej.reason, info, data!(event, IB_CM_REJ_PRIVATE_DATA_SIZE))
        }
        bindings::IB_CM_LAP_RECEIVED => {
            let lap = param!(event, lap_rcvd);
            // SAFETY: The caller's promise.
            let path = unsafe { path(lap.alternate_path) }?;
            Event::Lap(path, data!(event, IB_CM_LAP_PRIVATE_DATA_SIZE))
        }
        bindings::IB_CM_APR_RECEIVED => {
            let apr = param!(event, apr_rcvd);
            // SAFETY: The caller's promise.
            let info = unsafe { info(apr.apr_info, apr.info_len) };
            Event::Apr(
                apr.ap_status,
                info,
                data!(event, IB_CM_APR_PRIVATE_DATA_SIZE),
            )
        }
        bindings::IB_CM_SIDR_REP_RECEIVED => {
            let rep = param!(event, sidr_rep_rcvd);
            let params = v5::SidrRepEventResp {
                status: rep.status,
                qkey: rep.qkey,
                qpn: rep.qpn,
            };
            // SAFETY: The caller's promise.
            let info = unsafe { info(rep.info, rep.info_len) };
            Event::SidrRep(params, info, data!(event, IB_CM_SIDR_REP_PRIVATE_DATA_SIZE))
        }
        _ => return None,
    })
}

fn rep(from: &bindings::ib_cm_rep_event_param) -> v5::RepEventResp {
    let mut bits = bindings::ib_ucm_rep_event_resp::default();
    // SAFETY: Both are references.
    unsafe { bindings::ib_ucm_copy_rep_bits(&mut bits, from) };
    v5::RepEventResp {
        remote_ca_guid: Be(u64::from_be(from.remote_ca_guid)),
        remote_qkey: from.remote_qkey,
        remote_qpn: from.remote_qpn,
        starting_psn: from.starting_psn,
        responder_resources: from.responder_resources,
        initiator_depth: from.initiator_depth,
        target_ack_delay: bits.target_ack_delay,
        failover_accepted: bits.failover_accepted,
        flow_control: bits.flow_control,
        rnr_retry_count: bits.rnr_retry_count,
        srq: bits.srq,
        reserved: Plain::ZERO,
    }
}

/// Leaves the paths zero.
fn req(from: &bindings::ib_cm_req_event_param) -> v5::ReqEventResp {
    let mut bits = bindings::ib_ucm_req_event_resp::default();
    // SAFETY: Both are references.
    unsafe { bindings::ib_ucm_copy_req_bits(&mut bits, from) };
    v5::ReqEventResp {
        remote_ca_guid: Be(u64::from_be(from.remote_ca_guid)),
        remote_qkey: from.remote_qkey,
        remote_qpn: from.remote_qpn,
        qp_type: from.qp_type,
        starting_psn: from.starting_psn,
        responder_resources: from.responder_resources,
        initiator_depth: from.initiator_depth,
        local_cm_response_timeout: bits.local_cm_response_timeout,
        remote_cm_response_timeout: bits.remote_cm_response_timeout,
        flow_control: bits.flow_control,
        retry_count: bits.retry_count,
        rnr_retry_count: bits.rnr_retry_count,
        srq: bits.srq,
        port: from.port,
        ..Plain::ZERO
    }
}

impl Arrival {
    /// Copies a request for the big-endian `service_id`.
    ///
    /// # Safety
    ///
    /// `event` must be that of a running callback.
    #[inline(never)]
    pub(super) unsafe fn read(event: &ib_cm_event, service_id: u64) -> Option<Self> {
        let service_id = ServiceId(u64::from_be(service_id));
        let (request, source) = match event.event {
            bindings::IB_CM_REQ_RECEIVED => {
                let from = param!(event, req_rcvd);
                let paths = [from.primary_path, from.alternate_path];
                // SAFETY: The caller's promise.
                let [primary, alternate] = paths.map(|rec| unsafe { path(rec) });
                let request = Request::Connect {
                    service_id,
                    params: v5::ReqEventResp {
                        primary_path: primary?,
                        alternate_path: alternate.unwrap_or(Plain::ZERO),
                        ..req(from)
                    },
                    has_alternate: alternate.is_some(),
                    data: data!(event, IB_CM_REQ_PRIVATE_DATA_SIZE),
                };
                (request, from.ppath_sgid_attr)
            }
            bindings::IB_CM_SIDR_REQ_RECEIVED => {
                let from = param!(event, sidr_req_rcvd);
                let params = v5::SidrReqEventResp {
                    pkey: from.pkey,
                    port: from.port,
                    reserved: Plain::ZERO,
                };
                let request = Request::Resolve(
                    service_id,
                    params,
                    data!(event, IB_CM_SIDR_REQ_PRIVATE_DATA_SIZE),
                );
                (request, from.sgid_attr)
            }
            _ => return None,
        };
        Some(Self { request, source })
    }
}
