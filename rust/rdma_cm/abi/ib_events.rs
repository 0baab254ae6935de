// SPDX-License-Identifier: GPL-2.0

//! The callbacks of `ib_cm`. Context: may sleep.
//!
//! Their safety contract is the same throughout: the event is one that `ib_cm` is reporting, so its
//! type names the member of its union, and its pointers are valid while it is borrowed.

#![expect(clippy::missing_safety_doc)]

use super::{
    callbacks::Callback,
    event::{
        bytes,
        terms, //
    },
    lower::{
        from_context,
        Calling, //
    },
    Newcomer, QpType,
};
use crate::{
    event::Terms,
    manager::Manager,
    migration::PathEvent,
    receive::IbEvent,
    request::IbRequest,
    route::Paths, //
};
use kernel::prelude::*;
use rdma::{
    bindings::{
        self,
        ib_cm_event,
        ib_cm_id,
        rdma_conn_param, //
    },
    device::DeviceKey,
    gid::GidEntry,
    path::PathRec,
    proto::wire::{
        AprStatus,
        ServiceId, //
    },
};

/// The handler of an [`IbId`](super::IbId) that is no listener.
pub(super) unsafe extern "C" fn on_event(raw: *mut ib_cm_id, event: *const ib_cm_event) -> c_int {
    let _running = Callback::enter();
    // SAFETY: The id is valid during its callback.
    let context = unsafe { (*raw).context };
    // SAFETY: This is its callback.
    let id = unsafe { from_context(context) };
    // SAFETY: The contract above.
    let event = unsafe { &*event };
    // SAFETY: The contract above.
    let doom = unsafe { decode(event) }.and_then(|event| id.take_ib_event(event));
    Calling::Ib(raw).conclude(&id, doom)
}

/// The handler of every listener.
pub(super) unsafe extern "C" fn on_request(raw: *mut ib_cm_id, event: *const ib_cm_event) -> c_int {
    let _running = Callback::enter();
    // SAFETY: The id is valid during its callback.
    let device = DeviceKey::of(unsafe { (*raw).device });
    // SAFETY: The contract above.
    let event = unsafe { &*event };
    // SAFETY: The contract above.
    let Some(request) = (unsafe { decode_request(device, event) }) else {
        return EINVAL.to_errno();
    };
    // SAFETY: This is the callback that announces it.
    let mut newcomer = unsafe { Newcomer::new(Calling::Ib(raw)) };
    let outcome = Manager::get().and_then(|it| it.take_ib_request(&request, &mut newcomer));
    newcomer.conclude(outcome)
}

unsafe fn private_data(event: &ib_cm_event, size: bindings::ib_cm_data_size) -> &[u8] {
    // SAFETY: The contract above, and each caller gives the size for its type of event.
    unsafe { bytes(event.private_data, size as usize) }
}

unsafe fn decode(event: &ib_cm_event) -> Option<IbEvent<'_>> {
    Some(match event.event {
        bindings::IB_CM_REQ_ERROR | bindings::IB_CM_REP_ERROR | bindings::IB_CM_SIDR_REQ_ERROR => {
            IbEvent::TimedOut
        }
        bindings::IB_CM_RTU_RECEIVED | bindings::IB_CM_USER_ESTABLISHED => IbEvent::Established,
        bindings::IB_CM_DREQ_RECEIVED | bindings::IB_CM_DREP_RECEIVED => {
            IbEvent::Disconnected(Ok(()))
        }
        bindings::IB_CM_DREQ_ERROR => IbEvent::Disconnected(Err(ETIMEDOUT)),
        bindings::IB_CM_TIMEWAIT_EXIT => IbEvent::TimewaitExit,
        bindings::IB_CM_LAP_RECEIVED => IbEvent::Path(PathEvent::Proposed),
        bindings::IB_CM_APR_RECEIVED => {
            // SAFETY: The contract above.
            let status = unsafe { event.param.apr_rcvd.ap_status };
            IbEvent::Path(PathEvent::Answered(AprStatus(status as u8)))
        }
        bindings::IB_CM_LAP_ERROR => IbEvent::Path(PathEvent::TimedOut),
        bindings::IB_CM_REJ_RECEIVED => IbEvent::Rejected(
            // SAFETY: The contract above.
            unsafe { event.param.rej_rcvd.reason } as c_int,
            // SAFETY: The contract above.
            unsafe { private_data(event, bindings::IB_CM_REJ_PRIVATE_DATA_SIZE) },
        ),
        // SAFETY: The contract above.
        bindings::IB_CM_REP_RECEIVED => IbEvent::Reply(unsafe { reply_terms(event) }),
        // SAFETY: The contract above.
        bindings::IB_CM_SIDR_REP_RECEIVED => unsafe { service_answer(event) },
        _ => return None,
    })
}

unsafe fn reply_terms(event: &ib_cm_event) -> Terms<'_> {
    // SAFETY: The contract above.
    let rep = unsafe { &event.param.rep_rcvd };
    let mut param = rdma_conn_param {
        private_data: event.private_data,
        private_data_len: bindings::IB_CM_REP_PRIVATE_DATA_SIZE as u8,
        initiator_depth: rep.initiator_depth,
        responder_resources: rep.responder_resources,
        qp_num: rep.remote_qpn,
        ..Default::default()
    };
    // SAFETY: Both are references.
    unsafe { bindings::ib_cm_get_rep_bits(rep, &mut param) };
    // SAFETY: The contract above.
    unsafe { terms(&param, &rep.ece) }
}

unsafe fn service_answer(event: &ib_cm_event) -> IbEvent<'_> {
    // SAFETY: The contract above.
    let rep = unsafe { &event.param.sidr_rep_rcvd };
    // SAFETY: The contract above.
    let private_data = unsafe { private_data(event, bindings::IB_CM_SIDR_REP_PRIVATE_DATA_SIZE) };
    if rep.status != bindings::IB_SIDR_SUCCESS {
        return IbEvent::ServiceRefused(rep.status as c_int, private_data);
    }
    let terms = Terms {
        private_data,
        qpn: rep.qpn,
        qkey: rep.qkey,
        ..Terms::default()
    };
    // SAFETY: The contract above.
    IbEvent::ServiceFound(terms, unsafe { GidEntry::from_raw(rep.sgid_attr) })
}

unsafe fn decode_request(device: DeviceKey, event: &ib_cm_event) -> Option<IbRequest<'_>> {
    match event.event {
        // SAFETY: The contract above.
        bindings::IB_CM_REQ_RECEIVED => unsafe { connection_request(device, event) },
        // SAFETY: The contract above.
        bindings::IB_CM_SIDR_REQ_RECEIVED => Some(unsafe { service_request(device, event) }),
        _ => None,
    }
}

unsafe fn connection_request(device: DeviceKey, event: &ib_cm_event) -> Option<IbRequest<'_>> {
    // SAFETY: The contract above.
    let req = unsafe { &event.param.req_rcvd };
    let mut param = rdma_conn_param {
        private_data: event.private_data,
        private_data_len: bindings::IB_CM_REQ_PRIVATE_DATA_SIZE as u8,
        initiator_depth: req.initiator_depth,
        responder_resources: req.responder_resources,
        qp_num: req.remote_qpn,
        ..Default::default()
    };
    // SAFETY: Both are references.
    unsafe { bindings::ib_cm_get_req_bits(req, &mut param) };
    let [primary, alternate] = [req.primary_path, req.alternate_path]
        // SAFETY: The contract above.
        .map(|rec| unsafe { PathRec::from_raw(rec) }.copied());
    let primary = primary?;
    Some(IbRequest {
        device,
        port: req.port.into(),
        service_id: primary.service_id(),
        pkey: primary.path().pkey,
        // SAFETY: The contract above.
        source: unsafe { GidEntry::from_raw(req.ppath_sgid_attr) },
        paths: Some(Paths {
            alternate,
            ..Paths::new(primary)
        }),
        qp_type: QpType(req.qp_type),
        // SAFETY: The contract above.
        terms: unsafe { terms(&param, &req.ece) },
    })
}

unsafe fn service_request(device: DeviceKey, event: &ib_cm_event) -> IbRequest<'_> {
    // SAFETY: The contract above.
    let req = unsafe { &event.param.sidr_req_rcvd };
    IbRequest {
        device,
        port: req.port.into(),
        service_id: ServiceId(u64::from_be(req.service_id)),
        pkey: req.pkey,
        // SAFETY: The contract above.
        source: unsafe { GidEntry::from_raw(req.sgid_attr) },
        paths: None,
        qp_type: QpType::UD,
        terms: Terms {
            // SAFETY: The contract above.
            private_data: unsafe {
                private_data(event, bindings::IB_CM_SIDR_REQ_PRIVATE_DATA_SIZE)
            },
            ..Terms::default()
        },
    }
}
