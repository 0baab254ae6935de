// SPDX-License-Identifier: GPL-2.0

//! Events as they are queued, and as each interface shows them.

use super::abi::{
    ioctl::{
        self,
        *, //
    },
    v5, //
};
use crate::{
    ib::{
        Info,
        Notice, //
    },
    uapi::{
        shared::PathRec,
        Be,
        Plain, //
    },
    wire::ServiceId, //
};

/// What can happen to a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// No message came; with the status of the send, if that failed.
    Notice(Notice, u32),
    /// A REP came.
    Rep(v5::RepEventResp, [u8; 196]),
    /// An RTU came.
    Rtu([u8; 224]),
    /// A DREQ came.
    Dreq([u8; 220]),
    /// A DREP came.
    Drep([u8; 224]),
    /// An MRA came, with this service timeout.
    Mra(u8, [u8; 222]),
    /// A REJ came, with this reason.
    Rej(u32, Info, [u8; 148]),
    /// A LAP came.
    Lap(PathRec, [u8; 168]),
    /// An APR came, with this status.
    Apr(u32, Info, [u8; 148]),
    /// A SIDR_REP came.
    SidrRep(v5::SidrRepEventResp, Info, [u8; 136]),
}

/// What makes a new handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// A REQ.
    Connect {
        /// The service that it asks for.
        service_id: ServiceId,
        /// What it offers.
        params: v5::ReqEventResp,
        /// Whether that includes an alternate path.
        has_alternate: bool,
        /// The peer's data.
        data: [u8; 92],
    },
    /// A SIDR_REQ.
    Resolve(ServiceId, v5::SidrReqEventResp, [u8; 216]),
}

/// An event on its way to a caller, with the ioctl's outputs filled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery(pub(super) ioctl::Event);

/// Copies the fields that two structures name alike.
macro_rules! copy_fields {
    ($to:expr, $from:expr, $($field:ident)*) => {{ $($to.$field = $from.$field;)* }};
}

/// Copies what a REQ and a REP both say about the peer's QP.
macro_rules! copy_offer {
    ($to:expr, $from:expr) => {
        copy_fields!($to, $from, remote_ca_guid remote_qkey remote_qpn starting_psn
            responder_resources initiator_depth flow_control rnr_retry_count srq)
    };
}

/// Copies what only a REQ says, as far as it has one type in both interfaces.
macro_rules! copy_request {
    ($to:expr, $from:expr) => {
        copy_fields!($to, $from, primary_path alternate_path port retry_count
            local_cm_response_timeout remote_cm_response_timeout)
    };
}

impl Delivery {
    /// Addresses `event` to the handle `id`, whose cookie is `uid`.
    pub fn of_event(id: u32, uid: u64, event: &Event) -> Self {
        let mut out = ioctl::Event::ZERO;
        let none = &Info::default();
        let (number, info, data): (_, _, &[u8]) = match event {
            Event::Notice(notice, status) => {
                out.status = *status;
                (number_of(*notice), none, &[])
            }
            Event::Rep(params, data) => {
                copy_offer!(out, params);
                copy_fields!(out, params, target_ack_delay failover_accepted);
                (EVENT_REP_RECEIVED, none, data)
            }
            Event::Rtu(data) => (EVENT_RTU_RECEIVED, none, data),
            Event::Dreq(data) => (EVENT_DREQ_RECEIVED, none, data),
            Event::Drep(data) => (EVENT_DREP_RECEIVED, none, data),
            Event::Mra(timeout, data) => {
                out.service_timeout = *timeout;
                (EVENT_MRA_RECEIVED, none, data)
            }
            Event::Rej(reason, info, data) => {
                out.status = *reason;
                (EVENT_REJ_RECEIVED, info, data)
            }
            Event::Lap(path, data) => {
                (out.present, out.alternate_path) = (EVENT_HAS_ALTERNATE, *path);
                (EVENT_LAP_RECEIVED, none, data)
            }
            Event::Apr(status, info, data) => {
                out.status = *status;
                (EVENT_APR_RECEIVED, info, data)
            }
            Event::SidrRep(params, info, data) => {
                out.status = params.status;
                (out.remote_qkey, out.remote_qpn) = (params.qkey, params.qpn);
                (EVENT_SIDR_REP_RECEIVED, info, data)
            }
        };
        (out.id, out.uid, out.event) = (id, uid, number);
        (out.info, out.info_len) = padded(info.as_slice());
        (out.data, out.data_len) = padded(data);
        Self(out)
    }

    /// Announces the new handle `id` of a request for `listener`, whose cookie is `uid`.
    pub fn of_request(id: u32, listener: u32, uid: u64, request: &Request) -> Self {
        let mut out = ioctl::Event::ZERO;
        let (number, service_id, data): (_, _, &[u8]) = match request {
            Request::Connect {
                service_id,
                params,
                has_alternate,
                data,
            } => {
                copy_offer!(out, params);
                copy_request!(out, params);
                out.qp_type = params.qp_type as u8;
                out.pkey = params.primary_path.pkey.0;
                out.present = EVENT_HAS_PRIMARY;
                if *has_alternate {
                    out.present |= EVENT_HAS_ALTERNATE;
                }
                (EVENT_REQ_RECEIVED, service_id, data)
            }
            Request::Resolve(service_id, params, data) => {
                copy_fields!(out, params, pkey port);
                (EVENT_SIDR_REQ_RECEIVED, service_id, data)
            }
        };
        (out.id, out.listen_id, out.uid, out.event) = (id, listener, uid, number);
        out.service_id = Be(service_id.0);
        (out.data, out.data_len) = padded(data);
        Self(out)
    }

    pub(super) fn data(&self) -> &[u8] {
        let len = self.0.data_len.into();
        self.0.data.get(..len).unwrap_or_default()
    }

    pub(super) fn info(&self) -> &[u8] {
        let len = self.0.info_len.into();
        self.0.info.get(..len).unwrap_or_default()
    }

    pub(super) fn to_v5(self) -> v5::EventResp {
        let event = &self.0;
        let bit = |len, bit| if len == 0 { 0 } else { bit };
        let mut out = v5::EventResp {
            // The bits for the paths are the same in both.
            present: event.present
                | bit(event.data_len, v5::PRES_DATA)
                | bit(event.info_len, v5::PRES_INFO),
            ..Plain::ZERO
        };
        copy_fields!(out, event, uid id event);
        match event.event {
            EVENT_REQ_RECEIVED => {
                let mut params = v5::ReqEventResp::ZERO;
                copy_offer!(params, event);
                copy_request!(params, event);
                params.qp_type = event.qp_type.into();
                params.put(&mut out.u);
            }
            EVENT_REP_RECEIVED => {
                let mut params = v5::RepEventResp::ZERO;
                copy_offer!(params, event);
                copy_fields!(params, event, target_ack_delay failover_accepted);
                params.put(&mut out.u);
            }
            EVENT_SIDR_REQ_RECEIVED => {
                let mut params = v5::SidrReqEventResp::ZERO;
                copy_fields!(params, event, pkey port);
                params.put(&mut out.u);
            }
            EVENT_SIDR_REP_RECEIVED => {
                let params = v5::SidrRepEventResp {
                    status: event.status,
                    qkey: event.remote_qkey,
                    qpn: event.remote_qpn,
                };
                params.put(&mut out.u);
            }
            // Each remaining member of the union is one field.
            EVENT_MRA_RECEIVED => event.service_timeout.put(&mut out.u),
            EVENT_LAP_RECEIVED => event.alternate_path.put(&mut out.u),
            _ => event.status.put(&mut out.u),
        }
        out
    }
}

/// Returns a field and its length. No message has more bytes than the field for them.
fn padded<const N: usize>(bytes: &[u8]) -> ([u8; N], u8) {
    (Plain::get(bytes), bytes.len().min(N) as u8)
}

fn number_of(notice: Notice) -> u32 {
    match notice {
        Notice::ReqTimedOut => EVENT_REQ_ERROR,
        Notice::RepTimedOut => EVENT_REP_ERROR,
        Notice::DreqTimedOut => EVENT_DREQ_ERROR,
        Notice::SidrReqTimedOut => EVENT_SIDR_REQ_ERROR,
        Notice::LapTimedOut => EVENT_LAP_ERROR,
        Notice::UserEstablished => EVENT_USER_ESTABLISHED,
        Notice::TimewaitExit => EVENT_TIMEWAIT_EXIT,
    }
}
