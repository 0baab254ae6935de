// SPDX-License-Identifier: GPL-2.0

//! Events. They borrow from the message, and so last only for the callback.

use super::{
    ece_from_raw,
    EXTENSIONS, //
};
use crate::{
    bindings::{
        self,
        ib_cm_event, //
    },
    gid::GidEntry,
    path::PathRec,
    proto::{
        ib::{
            Loss,
            Notice,
            Offer, //
        },
        time::TimeCode,
        wire::*, //
    },
    verbs::QpType, //
};
use kernel::prelude::*;

/// What happens to an id. Each message comes with its private data.
pub enum Event<'a> {
    /// No message came; with the status of the send, if that failed.
    Notice(Notice, u32),
    /// A REP came.
    Rep(RepEvent, &'a [u8; 196]),
    /// An RTU came.
    Rtu(&'a [u8; 224]),
    /// A DREQ came.
    Dreq(&'a [u8; 220]),
    /// The connection is over as if a DREQ had come, though none has.
    Lost(Loss),
    /// A DREP came.
    Drep(&'a [u8; 224]),
    /// An MRA came, with this service timeout.
    Mra(TimeCode, &'a [u8; 222]),
    /// A REJ came, with this reason and information.
    Rej(RejectReason, &'a [u8], &'a [u8; 148]),
    /// A LAP came.
    Lap(&'a PathRec, &'a [u8; 168]),
    /// An APR came, with this status and information.
    Apr(AprStatus, &'a [u8], &'a [u8; 148]),
    /// A SIDR_REP came.
    SidrRep(SidrRepEvent<'a>, &'a [u8; 136]),
}

/// What a REP says.
pub struct RepEvent {
    /// The peer's QP. Its depths are given from our side.
    pub offer: Offer,
    /// The peer's adapter.
    pub remote_ca_guid: Guid,
    /// The peer's Q_Key.
    pub remote_qkey: u32,
    /// How long the peer's adapter may take to acknowledge.
    pub target_ack_delay: u8,
    /// The verdict on the alternate path.
    pub failover_accepted: u8,
}

/// What a SIDR_REP says.
pub struct SidrRepEvent<'a> {
    /// The outcome.
    pub status: SidrStatus,
    /// The service's QP.
    pub qpn: u32,
    /// Its Q_Key.
    pub qkey: u32,
    /// Detail that depends on the status.
    pub info: &'a [u8],
}

/// What a REQ says. Depths and timeouts are given from our side.
pub struct ReqEvent<'a> {
    /// The peer's QP.
    pub offer: Offer,
    /// The kind of QP that this end needs.
    pub qp_type: QpType,
    /// The path to use.
    pub primary_path: &'a PathRec,
    /// The path to fall back on.
    pub alternate_path: Option<&'a PathRec>,
    /// The peer's adapter.
    pub remote_ca_guid: Guid,
    /// The peer's Q_Key.
    pub remote_qkey: u32,
    /// How long we may take to answer.
    pub local_cm_response_timeout: u8,
    /// How long the peer may take to answer.
    pub remote_cm_response_timeout: u8,
    /// Transport retries.
    pub retry_count: u8,
}

/// What makes a new id.
pub struct Request<'a> {
    /// The service that it asks for.
    pub service_id: ServiceId,
    /// The number of the port that it came to.
    pub port: u8,
    /// The local address, if the packet had a global header.
    pub source: Option<&'a GidEntry>,
    /// The message.
    pub kind: RequestKind<'a>,
}

/// The message of a [`Request`], with its private data.
pub enum RequestKind<'a> {
    /// A REQ.
    Req(ReqEvent<'a>, &'a [u8; 92]),
    /// A SIDR_REQ, for this partition.
    SidrReq(u16, &'a [u8; 216]),
}

/// An event that `ib_cm` is reporting.
///
/// # Invariants
///
/// Its type names the member of its union, and its pointers are null or valid for `'a`.
#[derive(Clone, Copy)]
pub(super) struct Reported<'a>(pub(super) &'a ib_cm_event);

/// Borrows the member of the parameters that the event's type names.
macro_rules! param {
    ($event:expr, $member:ident) => {{
        let param = &$event.0.param;
        // SAFETY: Each use is in the arm for this member's type, which by the invariant is in use.
        unsafe { &param.$member }
    }};
}

/// Borrows the private data. The build fails unless the array has the header's size.
macro_rules! data {
    ($event:expr, $size:ident) => {{
        const SIZE: usize = bindings::$size as usize;
        let data = $event.0.private_data.cast::<[u8; SIZE]>();
        // SAFETY: Each use names the size for its arm's type, and by the invariant that is valid.
        unsafe { data.as_ref() }.unwrap_or(&[0; SIZE])
    }};
}

/// The C structures of a REQ and a REP name these fields alike.
macro_rules! offer {
    ($param:expr, $bits:expr) => {
        Offer {
            qpn: Qpn::new($param.remote_qpn),
            starting_psn: Psn::new($param.starting_psn),
            responder_resources: $param.responder_resources,
            initiator_depth: $param.initiator_depth,
            flow_control: $bits.flow_control,
            rnr_retry_count: $bits.rnr_retry_count,
            srq: $bits.srq,
            ece: ece_from_raw(&$param.ece),
        }
    };
}

const _: () = {
    assert!(INFO_SIZE == bindings::IB_CM_REJ_ARI_LENGTH as usize);
    assert!(INFO_SIZE == bindings::IB_CM_APR_INFO_LENGTH as usize);
    assert!(INFO_SIZE == bindings::IB_CM_SIDR_REP_INFO_LENGTH as usize);
};

impl<'a> Reported<'a> {
    pub(super) fn is_request(self) -> bool {
        matches!(
            self.0.event,
            bindings::IB_CM_REQ_RECEIVED | bindings::IB_CM_SIDR_REQ_RECEIVED
        )
    }

    /// Returns a request's local address. Only the id holds it, and a call on the id can end that.
    pub(super) fn source(self) -> Option<&'a GidEntry> {
        let entry = match self.0.event {
            bindings::IB_CM_REQ_RECEIVED => param!(self, req_rcvd).ppath_sgid_attr,
            bindings::IB_CM_SIDR_REQ_RECEIVED => param!(self, sidr_req_rcvd).sgid_attr,

            _ => return None,
        };
        // SAFETY: By the invariant it is null or held.
        unsafe { GidEntry::from_raw(entry) }
    }

    /// `rec` is one of the event's.
    fn path(self, rec: *const bindings::sa_path_rec) -> Option<&'a PathRec> {
        // SAFETY: By the invariant it is null or valid, and `ib_cm` fills in what it reports.
        unsafe { PathRec::from_raw(rec) }
    }

    /// `field` is one of the event's. The C manager passes on whatever length the peer states.
    fn info(self, field: *const c_void, len: u8) -> &'a [u8] {
        // SAFETY: By the invariant it is null or the message's field, which has this size.
        unsafe { crate::export::bytes(field, len.min(INFO_SIZE as u8)) }
    }

    /// Reads any event but a request.
    pub(super) fn event(self) -> Option<Event<'a>> {
        let failed = |notice| Event::Notice(notice, *param!(self, send_status));
        Some(match self.0.event {
            bindings::IB_CM_REQ_ERROR => failed(Notice::ReqTimedOut),
            bindings::IB_CM_REP_ERROR => failed(Notice::RepTimedOut),
            bindings::IB_CM_DREQ_ERROR => failed(Notice::DreqTimedOut),
            bindings::IB_CM_LAP_ERROR => failed(Notice::LapTimedOut),
            bindings::IB_CM_SIDR_REQ_ERROR => failed(Notice::SidrReqTimedOut),
            bindings::IB_CM_USER_ESTABLISHED => Event::Notice(Notice::UserEstablished, 0),
            bindings::IB_CM_TIMEWAIT_EXIT => Event::Notice(Notice::TimewaitExit, 0),
            bindings::IB_CM_REP_RECEIVED => Event::Rep(
                rep(param!(self, rep_rcvd)),
                data!(self, IB_CM_REP_PRIVATE_DATA_SIZE),
            ),
            bindings::IB_CM_RTU_RECEIVED => Event::Rtu(data!(self, IB_CM_RTU_PRIVATE_DATA_SIZE)),
            // The C manager leaves the parameters of this event unset.
            bindings::IB_CM_DREQ_RECEIVED => {
                match EXTENSIONS.exist().then(|| *param!(self, send_status)) {
                    Some(bindings::IB_WC_REM_ABORT_ERR) => Event::Lost(Loss::Forgotten),
                    Some(bindings::IB_WC_RESP_TIMEOUT_ERR) => Event::Lost(Loss::Silence),
                    _ => Event::Dreq(data!(self, IB_CM_DREQ_PRIVATE_DATA_SIZE)),
                }
            }
            bindings::IB_CM_DREP_RECEIVED => Event::Drep(data!(self, IB_CM_DREP_PRIVATE_DATA_SIZE)),
            bindings::IB_CM_MRA_RECEIVED => Event::Mra(
                TimeCode::new(param!(self, mra_rcvd).service_timeout),
                data!(self, IB_CM_MRA_PRIVATE_DATA_SIZE),
            ),
            bindings::IB_CM_REJ_RECEIVED => {
                let rej = param!(self, rej_rcvd);
                Event::Rej(
                    RejectReason(rej.reason as u16),
                    self.info(rej.ari, rej.ari_length),
                    data!(self, IB_CM_REJ_PRIVATE_DATA_SIZE),
                )
            }
            bindings::IB_CM_LAP_RECEIVED => Event::Lap(
                self.path(param!(self, lap_rcvd).alternate_path)?,
                data!(self, IB_CM_LAP_PRIVATE_DATA_SIZE),
            ),
            bindings::IB_CM_APR_RECEIVED => {
                let apr = param!(self, apr_rcvd);
                Event::Apr(
                    AprStatus(apr.ap_status as u8),
                    self.info(apr.apr_info, apr.info_len),
                    data!(self, IB_CM_APR_PRIVATE_DATA_SIZE),
                )
            }
            bindings::IB_CM_SIDR_REP_RECEIVED => {
                let rep = param!(self, sidr_rep_rcvd);
                let event = SidrRepEvent {
                    status: SidrStatus(rep.status as u8),
                    qpn: rep.qpn,
                    qkey: rep.qkey,
                    info: self.info(rep.info, rep.info_len),
                };
                Event::SidrRep(event, data!(self, IB_CM_SIDR_REP_PRIVATE_DATA_SIZE))
            }
            _ => return None,
        })
    }

    /// Reads a request.
    pub(super) fn request(self, service_id: ServiceId) -> Option<Request<'a>> {
        let (port, kind) = match self.0.event {
            bindings::IB_CM_REQ_RECEIVED => {
                let req = param!(self, req_rcvd);
                (
                    req.port,
                    RequestKind::Req(self.req(req)?, data!(self, IB_CM_REQ_PRIVATE_DATA_SIZE)),
                )
            }
            bindings::IB_CM_SIDR_REQ_RECEIVED => {
                let req = param!(self, sidr_req_rcvd);
                (
                    req.port,
                    RequestKind::SidrReq(req.pkey, data!(self, IB_CM_SIDR_REQ_PRIVATE_DATA_SIZE)),
                )
            }
            _ => return None,
        };
        Some(Request {
            service_id,
            port,
            source: self.source(),
            kind,
        })
    }

    fn req(self, req: &bindings::ib_cm_req_event_param) -> Option<ReqEvent<'a>> {
        let mut bits = bindings::ib_cm_event_bits::default();
        // SAFETY: Both are references.
        unsafe { bindings::ib_cm_get_req_bits(req, &mut bits) };
        Some(ReqEvent {
            offer: offer!(req, bits),
            qp_type: QpType(req.qp_type),
            primary_path: self.path(req.primary_path)?,
            alternate_path: self.path(req.alternate_path),
            remote_ca_guid: Guid(u64::from_be(req.remote_ca_guid)),
            remote_qkey: req.remote_qkey,
            local_cm_response_timeout: bits.local_cm_response_timeout,
            remote_cm_response_timeout: bits.remote_cm_response_timeout,
            retry_count: bits.retry_count,
        })
    }
}

fn rep(rep: &bindings::ib_cm_rep_event_param) -> RepEvent {
    let mut bits = bindings::ib_cm_event_bits::default();
    // SAFETY: Both are references.
    unsafe { bindings::ib_cm_get_rep_bits(rep, &mut bits) };
    RepEvent {
        offer: offer!(rep, bits),
        remote_ca_guid: Guid(u64::from_be(rep.remote_ca_guid)),
        remote_qkey: rep.remote_qkey,
        target_ack_delay: bits.target_ack_delay,
        failover_accepted: bits.failover_accepted,
    }
}
