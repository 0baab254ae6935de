// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of the system `rdma_cma`, fired where they mean what they do in the C module.
//!
//! Context: any.

use super::Handle;
use rdma::{
    bindings,
    device::Device, //
};

macro_rules! points {
    ($($point:ident $call:ident,)*) => {
        /// The tracepoints that take only an id.
        #[derive(Clone, Copy)]
        pub(crate) enum Point {
            $($point,)*
        }

        impl Handle {
            pub(crate) fn trace(&self, point: Point) {
                let tracepoint = match point {
                    $(Point::$point => bindings::$call,)*
                };
                // SAFETY: The structure is valid.
                unsafe { tracepoint(self.as_private()) }
            }
        }
    };
}

points! {
    SendReq call_cm_send_req,
    SendRep call_cm_send_rep,
    SendRtu call_cm_send_rtu,
    SendRej call_cm_send_rej,
    PrepareMra call_cm_prepare_mra,
    SendSidrReq call_cm_send_sidr_req,
    SendSidrRep call_cm_send_sidr_rep,
    Disconnect call_cm_disconnect,
    SentDreq call_cm_sent_dreq,
    SentDrep call_cm_sent_drep,
    QpDestroy call_cm_qp_destroy,
    IdDestroy call_cm_id_destroy,
}

impl Handle {
    pub(super) fn trace_attach(&self, device: &Device) {
        // SAFETY: Both are valid.
        unsafe { bindings::call_cm_id_attach(self.as_private(), device.as_raw()) }
    }

    /// A REQ or SIDR_REQ has found this listener.
    pub(crate) fn trace_request(&self, datagram: bool) {
        let event = match datagram {
            true => bindings::IB_CM_SIDR_REQ_RECEIVED,
            false => bindings::IB_CM_REQ_RECEIVED,
        };
        // SAFETY: The structure is valid.
        unsafe { bindings::call_cm_req_handler(self.as_private(), event) }
    }
}

pub(crate) fn device_added(device: &Device) {
    // SAFETY: The device is valid.
    unsafe { bindings::call_cm_add_one(device.as_raw()) }
}

pub(crate) fn device_removed(device: &Device) {
    // SAFETY: The device is valid.
    unsafe { bindings::call_cm_remove_one(device.as_raw()) }
}
