// SPDX-License-Identifier: GPL-2.0

//! The calls that move an id.
//!
//! Each is safe for the same reasons: the id is live by the invariant of [`CmId`], and every pointer
//! is null or borrowed for the call, with the length that goes with it.

use super::{
    extensions,
    CmId,
    Handler, //
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*, //
};
use rdma::{
    bindings,
    gid::{
        GidEntry,
        GidRef, //
    },
    path::PathRec,
    proto::ib::*,
};

/// A path that is ready for `ib_cm`, and the address that it must start from.
pub(crate) struct Route {
    pub(crate) path: PathRec,
    pub(crate) source: GidRef,
}

/// No field of a message has more than 224 bytes.
fn parts(bytes: &[u8]) -> (*const c_void, u8) {
    (bytes.as_ptr().cast(), bytes.len() as u8)
}

type SendData = unsafe extern "C" fn(*mut bindings::ib_cm_id, *const c_void, u8) -> c_int;

impl<H: Handler> CmId<H> {
    pub(crate) fn listen(&self, services: Services) -> Result {
        let (service_id, mask) = (services.first().0.to_be(), services.mask().to_be());
        if services.is_single() {
            // SAFETY: See above.
            return to_result(unsafe { bindings::ib_cm_listen(self.as_raw(), service_id) });
        }
        let listen = extensions::ib_cm_listen_mask().ok_or(EOPNOTSUPP)?;
        // SAFETY: See above.
        to_result(unsafe { listen(self.as_raw(), service_id, mask) })
    }

    pub(crate) fn connect(
        &self,
        params: &Connect,
        mut primary: Route,
        mut alternate: Option<PathRec>,
    ) -> Result {
        let (offer, (private_data, private_data_len)) =
            (&params.offer, parts(&params.private_data.0));
        let mut param = bindings::ib_cm_req_param {
            primary_path: primary.path.as_raw(),
            alternate_path: alternate.as_mut().map_or(ptr::null_mut(), PathRec::as_raw),
            ppath_sgid_attr: GidEntry::as_raw(Some(&primary.source)),
            service_id: params.service_id.0.to_be(),
            qp_num: offer.qpn.get(),
            qp_type: match params.transport {
                Transport::Rc => bindings::IB_QPT_RC,
                Transport::Uc => bindings::IB_QPT_UC,
                Transport::XrcInitiator => bindings::IB_QPT_XRC_INI,
                Transport::XrcTarget => bindings::IB_QPT_XRC_TGT,
            },
            starting_psn: offer.starting_psn.get(),
            private_data,
            private_data_len,
            responder_resources: offer.responder_resources,
            initiator_depth: offer.initiator_depth,
            remote_cm_response_timeout: params.remote_response_timeout.get(),
            local_cm_response_timeout: params.local_response_timeout.get(),
            flow_control: offer.flow_control.into(),
            retry_count: params.retry_count,
            rnr_retry_count: offer.rnr_retry_count,
            max_cm_retries: params.max_cm_retries,
            srq: offer.srq.into(),
            ..Default::default()
        };
        // SAFETY: See above.
        to_result(unsafe { bindings::ib_send_cm_req(self.as_raw(), &mut param) })
    }

    pub(crate) fn accept(&self, params: &Accept) -> Result {
        let (offer, (private_data, private_data_len)) =
            (&params.offer, parts(&params.private_data.0));
        let mut param = bindings::ib_cm_rep_param {
            qp_num: offer.qpn.get(),
            starting_psn: offer.starting_psn.get(),
            private_data,
            private_data_len,
            responder_resources: offer.responder_resources,
            initiator_depth: offer.initiator_depth,
            failover_accepted: params.failover_accepted,
            flow_control: offer.flow_control.into(),
            rnr_retry_count: offer.rnr_retry_count,
            srq: offer.srq.into(),
            ..Default::default()
        };
        // SAFETY: See above.
        to_result(unsafe { bindings::ib_send_cm_rep(self.as_raw(), &mut param) })
    }

    pub(crate) fn confirm(&self, data: &[u8]) -> Result {
        self.send_data(bindings::ib_send_cm_rtu, data)
    }

    pub(crate) fn disconnect(&self, data: &[u8]) -> Result {
        self.send_data(bindings::ib_send_cm_dreq, data)
    }

    pub(crate) fn confirm_disconnect(&self, data: &[u8]) -> Result {
        self.send_data(bindings::ib_send_cm_drep, data)
    }

    fn send_data(&self, send: SendData, data: &[u8]) -> Result {
        let (data, len) = parts(data);
        // SAFETY: See above; the function is one of the three that take just these.
        to_result(unsafe { send(self.as_raw(), data, len) })
    }

    pub(crate) fn delay(&self, params: &Delay) -> Result {
        let send = extensions::ib_send_cm_mra().ok_or(EOPNOTSUPP)?;
        let flag = u8::from(params.on_repeat_only) * bindings::IB_CM_MRA_FLAG_DELAY as u8;
        let (data, len) = parts(&params.private_data.0);
        // SAFETY: See above.
        to_result(unsafe {
            send(
                self.as_raw(),
                params.service_timeout.get() | flag,
                data,
                len,
            )
        })
    }

    pub(crate) fn load(&self, mut path: PathRec, data: &[u8]) -> Result {
        let send = extensions::ib_send_cm_lap().ok_or(EOPNOTSUPP)?;
        let (data, len) = parts(data);
        // SAFETY: See above.
        to_result(unsafe { send(self.as_raw(), path.as_raw(), data, len) })
    }

    pub(crate) fn answer_load(&self, params: &LoadOutcome) -> Result {
        let send = extensions::ib_send_cm_apr().ok_or(EOPNOTSUPP)?;
        let (info, info_len) = parts(params.info.as_slice());
        let (status, (data, len)) = (params.status.0.into(), parts(&params.private_data.0));
        // SAFETY: See above. The information is only read.
        to_result(unsafe { send(self.as_raw(), status, info.cast_mut(), info_len, data, len) })
    }

    pub(crate) fn reject(&self, params: &Reject) -> Result {
        // The C module would go on resending, and its destroy would wait for the last try.
        if self.awaits_answer() && !extensions::is_extended() {
            return Err(EOPNOTSUPP);
        }
        let (info, info_len) = parts(params.info.as_slice());
        let (data, len) = parts(&params.private_data.0);
        let reason = params.reason.0.into();
        // SAFETY: See above. The information is only read.
        to_result(unsafe {
            bindings::ib_send_cm_rej(self.as_raw(), reason, info.cast_mut(), info_len, data, len)
        })
    }

    #[inline(never)]
    pub(crate) fn resolve(&self, params: &Resolve, mut route: Route) -> Result {
        let (private_data, private_data_len) = parts(&params.private_data.0);
        let mut param = bindings::ib_cm_sidr_req_param {
            path: route.path.as_raw(),
            sgid_attr: GidEntry::as_raw(Some(&route.source)),
            service_id: params.service_id.0.to_be(),
            timeout_ms: params.timing.interval.0 as c_ulong,
            private_data,
            private_data_len,
            max_cm_retries: params.timing.retries,
        };
        // SAFETY: See above.
        to_result(unsafe { bindings::ib_send_cm_sidr_req(self.as_raw(), &mut param) })
    }

    pub(crate) fn answer_resolve(&self, params: &Resolution) -> Result {
        let (info, info_length) = parts(params.info.as_slice());
        let (private_data, private_data_len) = parts(&params.private_data.0);
        let mut param = bindings::ib_cm_sidr_rep_param {
            qp_num: params.qpn.get(),
            qkey: params.qkey,
            status: params.status.0.into(),
            info,
            info_length,
            private_data,
            private_data_len,
            ..Default::default()
        };
        // SAFETY: See above.
        to_result(unsafe { bindings::ib_send_cm_sidr_rep(self.as_raw(), &mut param) })
    }

    pub(crate) fn establish(&self) -> Result {
        // SAFETY: See above.
        to_result(unsafe { bindings::ib_cm_notify(self.as_raw(), bindings::IB_EVENT_COMM_EST) })
    }

    pub(crate) fn migrate(&self) -> Result {
        // The C module gets the references of both paths wrong, and needs no alternate one.
        if !extensions::is_extended() {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: See above.
        to_result(unsafe { bindings::ib_cm_notify(self.as_raw(), bindings::IB_EVENT_PATH_MIG) })
    }
}
