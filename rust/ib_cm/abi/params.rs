// SPDX-License-Identifier: GPL-2.0

//! Reading a C consumer's parameters. Context: any.
//!
//! A flag is its lowest bit, which is all that reaches the wire.

use crate::commands::Paths;
use kernel::prelude::*;
use rdma::{
    bindings,
    gid::GidEntry,
    path::PathRec,
    proto::{
        ib::*,
        pacing::Timing,
        time::{
            Millis,
            TimeCode, //
        },
        wire::*,
    },
};

/// Borrows up to `max` bytes. A null pointer stands for none, whatever the length.
///
/// # Safety
///
/// `data` must be null, or point to `len` bytes that last for `'a` unless `len` exceeds `max`.
unsafe fn slice<'a>(data: *const c_void, len: u8, max: usize) -> Option<&'a [u8]> {
    if data.is_null() {
        return Some(&[]);
    }
    let len = usize::from(len);
    // SAFETY: The caller's promise.
    (len <= max).then(|| unsafe { core::slice::from_raw_parts(data.cast(), len) })
}

/// # Safety
///
/// `data` must be null, or point to `len` bytes unless that is more than the message takes.
pub(super) unsafe fn private_data<const N: usize>(
    data: *const c_void,
    len: u8,
) -> Result<Bytes<N>> {
    // SAFETY: The caller's promise.
    unsafe { slice(data, len, N) }
        .and_then(Bytes::padded)
        .ok_or(EINVAL)
}

/// # Safety
///
/// As for [`private_data`].
pub(super) unsafe fn info(data: *const c_void, len: u8) -> Result<Info> {
    // SAFETY: The caller's promise.
    unsafe { slice(data, len, INFO_SIZE) }
        .and_then(Info::new)
        .ok_or(EINVAL)
}

/// # Safety
///
/// `rec` must be null or point to a filled record.
pub(super) unsafe fn path(rec: *const bindings::sa_path_rec) -> Option<PathRec> {
    // SAFETY: The caller's promise.
    unsafe { PathRec::from_raw(rec) }.copied()
}

fn ece(ece: bindings::rdma_ucm_ece) -> Ece {
    Ece {
        vendor_id: ece.vendor_id,
        options: ece.attr_mod,
    }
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
            ece: ece($param.ece),
        }
    };
}

/// # Safety
///
/// Each pointer in `param` must be null or valid while `param` is borrowed.
pub(super) unsafe fn connect(param: &bindings::ib_cm_req_param) -> Result<(Connect, Paths<'_>)> {
    let [primary, alternate, inbound, outbound] = [
        param.primary_path,
        param.alternate_path,
        param.primary_path_inbound,
        param.primary_path_outbound,
    ]
    // SAFETY: The caller's promise.
    .map(|rec| unsafe { path(rec) });
    let dlid = |rec: PathRec| rec.path().dlid as u16;
    let paths = Paths {
        primary: primary.ok_or(EINVAL)?,
        // SAFETY: The caller's promise.
        source: unsafe { GidEntry::from_raw(param.ppath_sgid_attr) },
        alternate,
        data_lid: outbound.map(dlid),
    };
    let connect = Connect {
        service_id: ServiceId(u64::from_be(param.service_id)),
        transport: match param.qp_type {
            bindings::IB_QPT_RC => Transport::Rc,
            bindings::IB_QPT_UC => Transport::Uc,
            bindings::IB_QPT_XRC_INI => Transport::XrcInitiator,
            _ => return Err(EINVAL),
        },
        offer: offer!(param),
        primary: paths.primary.path(),
        alternate: alternate.map(|rec| rec.path()),
        inbound_lid: inbound.map(dlid),
        remote_response_timeout: TimeCode::new(param.remote_cm_response_timeout),
        local_response_timeout: TimeCode::new(param.local_cm_response_timeout),
        retry_count: param.retry_count,
        max_cm_retries: param.max_cm_retries,
        // SAFETY: The caller's promise.
        private_data: unsafe { private_data(param.private_data, param.private_data_len) }?,
    };
    Ok((connect, paths))
}

/// # Safety
///
/// Each pointer in `param` must be null or valid.
pub(super) unsafe fn accept(param: &bindings::ib_cm_rep_param) -> Result<Accept> {
    Ok(Accept {
        offer: offer!(param),
        failover_accepted: param.failover_accepted,
        // SAFETY: The caller's promise.
        private_data: unsafe { private_data(param.private_data, param.private_data_len) }?,
    })
}

/// # Safety
///
/// Each pointer in `param` must be null or valid while `param` is borrowed.
pub(super) unsafe fn resolve(
    param: &bindings::ib_cm_sidr_req_param,
) -> Result<(Resolve, Paths<'_>)> {
    let paths = Paths {
        // SAFETY: The caller's promise.
        primary: unsafe { path(param.path) }.ok_or(EINVAL)?,
        // SAFETY: The caller's promise.
        source: unsafe { GidEntry::from_raw(param.sgid_attr) },
        alternate: None,
        data_lid: None,
    };
    let resolve = Resolve {
        service_id: ServiceId(u64::from_be(param.service_id)),
        pkey: paths.primary.path().pkey,
        timing: Timing {
            interval: Millis(param.timeout_ms.try_into().unwrap_or(u32::MAX)),
            retries: param.max_cm_retries,
        },
        // SAFETY: The caller's promise.
        private_data: unsafe { private_data(param.private_data, param.private_data_len) }?,
    };
    Ok((resolve, paths))
}

/// # Safety
///
/// Each pointer in `param` must be null or valid.
pub(super) unsafe fn resolution(param: &bindings::ib_cm_sidr_rep_param) -> Result<Resolution> {
    Ok(Resolution {
        status: SidrStatus(param.status as u8),
        qpn: Qpn::new(param.qp_num),
        qkey: param.qkey,
        ece: ece(param.ece),
        // SAFETY: The caller's promise.
        info: unsafe { info(param.info, param.info_length) }?,
        // SAFETY: The caller's promise.
        private_data: unsafe { private_data(param.private_data, param.private_data_len) }?,
    })
}
