// SPDX-License-Identifier: GPL-2.0

//! Reading a C consumer's parameters. Context: any.
//!
//! A flag is its lowest bit, which is all that reaches the wire.

use crate::id::Paths;
use kernel::prelude::*;
use rdma::{
    bindings,
    export::bytes,
    gid::GidEntry,
    ib_cm::ece_from_raw,
    path::PathRec,
    proto::{
        ib::*,
        pacing::Timing,
        time::{
            Millis,
            TimeCode, //
        },
        wire::*, //
    },
};

pub(super) fn info(data: &[u8]) -> Result<Info> {
    Info::new(data).ok_or(EINVAL)
}

/// The C structures of a REQ and a REP name these fields alike.
macro_rules! offer {
    ($param:expr) => {
        Offer {
            qpn: Qpn::new($param.qp_num),
            starting_psn: Psn::new($param.starting_psn),
            responder_resources: $param.responder_resources,
            initiator_depth: $param.initiator_depth,
            flow_control: $param.flow_control & 1 != 0,
            rnr_retry_count: $param.rnr_retry_count,
            srq: $param.srq & 1 != 0,
            ece: ece_from_raw(&$param.ece),
        }
    };
}

/// # Safety
///
/// Each pointer in `param` must be null or valid while `param` is borrowed.
#[inline(never)]
pub(super) unsafe fn req(
    param: &bindings::ib_cm_req_param,
) -> Result<(ReqParam<&[u8]>, Paths<'_>)> {
    let [primary, alternate, inbound, outbound] = [
        param.primary_path,
        param.alternate_path,
        param.primary_path_inbound,
        param.primary_path_outbound,
    ]
    // SAFETY: The record is null, or filled in.
    .map(|rec| unsafe { PathRec::from_raw(rec) });
    let dlid = |rec: &PathRec| rec.path().dlid as u16;
    let paths = Paths {
        primary: primary.ok_or(EINVAL)?,
        // SAFETY: The entry is null, or held by the consumer.
        source: unsafe { GidEntry::from_raw(param.ppath_sgid_attr) },
        alternate,
        data_lid: outbound.map(dlid),
    };
    let req = ReqParam {
        service_id: ServiceId(u64::from_be(param.service_id)),
        transport: match param.qp_type {
            bindings::IB_QPT_RC => Transport::Rc,
            bindings::IB_QPT_UC => Transport::Uc,
            bindings::IB_QPT_XRC_INI => Transport::XrcInitiator,
            _ => return Err(EINVAL),
        },
        offer: offer!(param),
        primary: paths.primary.path(),
        alternate: alternate.map(PathRec::path),
        inbound_lid: inbound.map(dlid),
        remote_response_timeout: TimeCode::new(param.remote_cm_response_timeout),
        local_response_timeout: TimeCode::new(param.local_cm_response_timeout),
        retry_count: param.retry_count,
        max_cm_retries: param.max_cm_retries,
        // SAFETY: The data is null, or valid for its length.
        private_data: unsafe { bytes(param.private_data, param.private_data_len) },
    };
    Ok((req, paths))
}

/// # Safety
///
/// Each pointer in `param` must be null or valid.
#[inline(always)]
pub(super) unsafe fn rep(param: &bindings::ib_cm_rep_param) -> Result<RepParam<&[u8]>> {
    Ok(RepParam {
        offer: offer!(param),
        failover_accepted: param.failover_accepted,
        // SAFETY: The data is null, or valid for its length.
        private_data: unsafe { bytes(param.private_data, param.private_data_len) },
    })
}

/// # Safety
///
/// Each pointer in `param` must be null or valid while `param` is borrowed.
#[inline(always)]
pub(super) unsafe fn sidr_req(
    param: &bindings::ib_cm_sidr_req_param,
) -> Result<(SidrReqParam<&[u8]>, Paths<'_>)> {
    let paths = Paths {
        // SAFETY: The record is null, or filled in.
        primary: unsafe { PathRec::from_raw(param.path) }.ok_or(EINVAL)?,
        // SAFETY: The entry is null, or held by the consumer.
        source: unsafe { GidEntry::from_raw(param.sgid_attr) },
        alternate: None,
        data_lid: None,
    };
    let sidr_req = SidrReqParam {
        service_id: ServiceId(u64::from_be(param.service_id)),
        pkey: paths.primary.path().pkey,
        timing: Timing {
            interval: Millis(param.timeout_ms.try_into().unwrap_or(u32::MAX)),
            retries: param.max_cm_retries,
        },
        // SAFETY: The data is null, or valid for its length.
        private_data: unsafe { bytes(param.private_data, param.private_data_len) },
    };
    Ok((sidr_req, paths))
}

/// # Safety
///
/// Each pointer in `param` must be null or valid.
#[inline(always)]
pub(super) unsafe fn sidr_rep(
    param: &bindings::ib_cm_sidr_rep_param,
) -> Result<SidrRepParam<&[u8]>> {
    Ok(SidrRepParam {
        status: SidrStatus(param.status as u8),
        qpn: Qpn::new(param.qp_num),
        qkey: param.qkey,
        ece: ece_from_raw(&param.ece),
        // SAFETY: The information is null, or valid for its length.
        info: info(unsafe { bytes(param.info, param.info_length) })?,
        // SAFETY: The data is null, or valid for its length.
        private_data: unsafe { bytes(param.private_data, param.private_data_len) },
    })
}
