// SPDX-License-Identifier: GPL-2.0

//! The calls that send a message. More data than a message has room for gives `EINVAL`.

use super::{
    ece_to_raw, //
    Handler,
    Id,
};
use crate::{
    bindings,
    export::raw_bytes,
    gid::GidEntry,
    path::PathRec,
    proto::{
        ib::{
            Ece,
            Offer, //
        },
        pacing::Timing,
        time::TimeCode,
        wire::*, //
    },
    verbs::QpType, //
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*, //
};

/// A `struct ib_cm_req_param`.
pub struct ReqParam<'a> {
    /// On RoCE it gets marked as resolved.
    pub primary: &'a mut PathRec,
    /// The path to fall back on.
    pub alternate: Option<&'a mut PathRec>,
    /// Across a router, the paths for data from the peer and to it.
    pub one_way: [Option<&'a mut PathRec>; 2],
    /// Where the primary path starts, if it is known.
    pub source: Option<&'a GidEntry>,
    /// The service to connect to.
    pub service_id: ServiceId,
    /// The kind of QP.
    pub qp_type: QpType,
    /// The QP.
    pub offer: Offer,
    /// How long the peer may take to answer.
    pub remote_cm_response_timeout: TimeCode,
    /// How long we may take to answer.
    pub local_cm_response_timeout: TimeCode,
    /// Transport retries.
    pub retry_count: u8,
    /// How often either end may resend a message.
    pub max_cm_retries: u8,
    /// The consumer's data.
    pub private_data: &'a [u8],
}

/// A `struct ib_cm_sidr_req_param`.
pub struct SidrReqParam<'a> {
    /// On RoCE it gets marked as resolved.
    pub path: &'a mut PathRec,
    /// Where it starts, if that is known.
    pub source: Option<&'a GidEntry>,
    /// The service to look for.
    pub service_id: ServiceId,
    /// When to resend.
    pub timing: Timing,
    /// The consumer's data.
    pub private_data: &'a [u8],
}

/// A `struct ib_cm_sidr_rep_param`.
#[derive(Default)]
pub struct SidrRepParam<'a> {
    /// The outcome.
    pub status: SidrStatus,
    /// The service's QP.
    pub qpn: Qpn,
    /// Its Q_Key.
    pub qkey: u32,
    /// Vendor options.
    pub ece: Ece,
    /// Detail that depends on the status.
    pub info: &'a [u8],
    /// The consumer's data.
    pub private_data: &'a [u8],
}

impl SidrRepParam<'_> {
    pub(super) fn to_raw(&self) -> Result<bindings::ib_cm_sidr_rep_param> {
        let (info, info_length) = raw_bytes(self.info)?;
        let (private_data, private_data_len) = raw_bytes(self.private_data)?;
        Ok(bindings::ib_cm_sidr_rep_param {
            qp_num: self.qpn.get(),
            qkey: self.qkey,
            status: self.status.0.into(),
            ece: ece_to_raw(self.ece),
            info,
            info_length,
            private_data,
            private_data_len,
        })
    }
}

/// Context: may sleep.
impl<H: Handler> Id<H> {
    /// Asks for a connection.
    #[doc(alias = "ib_send_cm_req")]
    #[inline(always)]
    pub fn send_req(&self, param: ReqParam<'_>) -> Result {
        let optional = |rec: Option<&mut PathRec>| rec.map_or(ptr::null_mut(), PathRec::as_raw);
        let (private_data, private_data_len) = raw_bytes(param.private_data)?;
        let (offer, [inbound, outbound]) = (param.offer, param.one_way);
        let mut raw = bindings::ib_cm_req_param {
            primary_path: param.primary.as_raw(),
            alternate_path: optional(param.alternate),
            primary_path_inbound: optional(inbound),
            primary_path_outbound: optional(outbound),
            ppath_sgid_attr: GidEntry::as_raw(param.source),
            service_id: param.service_id.0.to_be(),
            qp_type: param.qp_type.0,
            remote_cm_response_timeout: param.remote_cm_response_timeout.get(),
            local_cm_response_timeout: param.local_cm_response_timeout.get(),
            retry_count: param.retry_count,
            max_cm_retries: param.max_cm_retries,
            qp_num: offer.qpn.get(),
            starting_psn: offer.starting_psn.get(),
            responder_resources: offer.responder_resources,
            initiator_depth: offer.initiator_depth,
            flow_control: offer.flow_control.into(),
            rnr_retry_count: offer.rnr_retry_count,
            srq: offer.srq.into(),
            ece: ece_to_raw(offer.ece),
            private_data,
            private_data_len,
        };
        // SAFETY: The id is live, and each pointer in `raw` is null or borrowed from `param`.
        self.opening(|id| unsafe { bindings::ib_send_cm_req(id, &mut raw) })
    }

    /// Asks for a service's QP.
    #[doc(alias = "ib_send_cm_sidr_req")]
    pub fn send_sidr_req(&self, param: SidrReqParam<'_>) -> Result {
        let (private_data, private_data_len) = raw_bytes(param.private_data)?;
        let mut raw = bindings::ib_cm_sidr_req_param {
            path: param.path.as_raw(),
            sgid_attr: GidEntry::as_raw(param.source),
            service_id: param.service_id.0.to_be(),
            timeout_ms: param.timing.interval.0 as c_ulong,
            max_cm_retries: param.timing.retries,
            private_data,
            private_data_len,
        };
        // SAFETY: The id is live, and each pointer in `raw` is null or borrowed from `param`.
        self.opening(|id| unsafe { bindings::ib_send_cm_sidr_req(id, &mut raw) })
    }

    /// Proposes an alternate path.
    #[doc(alias = "ib_send_cm_lap")]
    pub fn send_lap(&self, path: &mut PathRec, data: &[u8]) -> Result {
        let (send_lap, (data, len)) = (self.extensions()?.send_lap, raw_bytes(data)?);
        // SAFETY: The id is live, and the path and the data are borrowed.
        to_result(unsafe { send_lap(self.as_raw(), path.as_raw(), data, len) })
    }
}

macro_rules! only_data {
    ($($(#[$doc:meta])* $name:ident = $function:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, data: &[u8]) -> Result {
            let (data, len) = raw_bytes(data)?;
            // SAFETY: The id is live, and the data is borrowed.
            to_result(unsafe { bindings::$function(self.as_raw(), data, len) })
        }
    )*};
}

/// Context: atomic.
impl<H: Handler> Id<H> {
    only_data! {
        /// Confirms a REP.
        send_rtu = ib_send_cm_rtu;
        /// Starts to disconnect.
        send_dreq = ib_send_cm_dreq;
        /// Confirms a DREQ.
        send_drep = ib_send_cm_drep;
    }

    /// Accepts a REQ.
    #[doc(alias = "ib_send_cm_rep")]
    pub fn send_rep(&self, offer: &Offer, failover_accepted: u8, data: &[u8]) -> Result {
        let (private_data, private_data_len) = raw_bytes(data)?;
        let mut raw = bindings::ib_cm_rep_param {
            qp_num: offer.qpn.get(),
            starting_psn: offer.starting_psn.get(),
            responder_resources: offer.responder_resources,
            initiator_depth: offer.initiator_depth,
            flow_control: offer.flow_control.into(),
            rnr_retry_count: offer.rnr_retry_count,
            srq: offer.srq.into(),
            ece: ece_to_raw(offer.ece),
            failover_accepted,
            private_data,
            private_data_len,
        };
        // SAFETY: The id is live, and the data is borrowed.
        to_result(unsafe { bindings::ib_send_cm_rep(self.as_raw(), &mut raw) })
    }

    /// Rejects a REQ or a REP, or withdraws ours.
    #[doc(alias = "ib_send_cm_rej")]
    pub fn send_rej(&self, reason: RejectReason, info: &[u8], data: &[u8]) -> Result {
        let ((info, info_len), (data, len)) = (raw_bytes(info)?, raw_bytes(data)?);
        let (raw, reason) = (self.as_raw(), reason.0.into());
        // SAFETY: The id is live, and both buffers are borrowed and only read.
        to_result(unsafe {
            bindings::ib_send_cm_rej(raw, reason, info.cast_mut(), info_len, data, len)
        })
    }

    /// Has a repeat of the message that is being handled answered with an MRA.
    #[doc(alias = "ib_prepare_cm_mra")]
    pub fn prepare_mra(&self) -> Result {
        // SAFETY: The id is live.
        to_result(unsafe { bindings::ib_prepare_cm_mra(self.as_raw()) })
    }

    /// Asks the peer for time, now or only if it repeats itself.
    #[doc(alias = "ib_send_cm_mra")]
    pub fn send_mra(&self, time: TimeCode, on_repeat_only: bool, data: &[u8]) -> Result {
        let (send_mra, (data, len)) = (self.extensions()?.send_mra, raw_bytes(data)?);
        let flag = u8::from(on_repeat_only) * bindings::IB_CM_MRA_FLAG_DELAY as u8;
        // SAFETY: The id is live, and the data is borrowed.
        to_result(unsafe { send_mra(self.as_raw(), time.get() | flag, data, len) })
    }

    /// Answers a LAP.
    #[doc(alias = "ib_send_cm_apr")]
    pub fn send_apr(&self, status: AprStatus, info: &[u8], data: &[u8]) -> Result {
        let (send_apr, status) = (self.extensions()?.send_apr, status.0.into());
        let ((info, info_len), (data, len)) = (raw_bytes(info)?, raw_bytes(data)?);
        // SAFETY: The id is live, and both buffers are borrowed and only read.
        to_result(unsafe { send_apr(self.as_raw(), status, info.cast_mut(), info_len, data, len) })
    }

    /// Answers a SIDR_REQ.
    #[doc(alias = "ib_send_cm_sidr_rep")]
    pub fn send_sidr_rep(&self, param: &SidrRepParam<'_>) -> Result {
        let mut raw = param.to_raw()?;
        // SAFETY: The id is live, and each pointer in `raw` is null or borrowed from `param`.
        to_result(unsafe { bindings::ib_send_cm_sidr_rep(self.as_raw(), &mut raw) })
    }
}
