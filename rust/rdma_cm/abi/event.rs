// SPDX-License-Identifier: GPL-2.0

//! Events as a C handler takes them.

use crate::event::{
    Destination,
    Detail,
    Event,
    Kind,
    Terms, //
};
use core::{
    ptr,
    slice, //
};
use kernel::prelude::*;
use rdma::{
    bindings::{
        self,
        rdma_conn_param,
        rdma_ucm_ece, //
    },
    proto::{
        cma::Depths,
        ib::Ece, //
    },
};

/// A consumer's pointer, which is only ever given back.
#[derive(Clone, Copy)]
pub(crate) struct Cookie(pub(super) *mut c_void);

// SAFETY: The pointer is never followed.
unsafe impl Send for Cookie {}

/// Borrows private data. A null pointer stands for none, whatever the length.
///
/// # Safety
///
/// `data` must be null, or point to `len` bytes that last for `'a`.
pub(super) unsafe fn bytes<'a>(data: *const c_void, len: impl Into<usize>) -> &'a [u8] {
    if data.is_null() {
        return &[];
    }
    // SAFETY: The caller's promise.
    unsafe { slice::from_raw_parts(data.cast(), len.into()) }
}

/// Undoes [`bytes`]. Private data never exceeds its length byte, and would be cut if it did.
pub(super) fn raw_bytes(data: &[u8]) -> (*const c_void, u8) {
    match data {
        [] => (ptr::null(), 0),
        _ => (
            data.as_ptr().cast(),
            data.len().try_into().unwrap_or(u8::MAX),
        ),
    }
}

/// # Safety
///
/// The private data of `param` must be as [`bytes`] needs it.
pub(super) unsafe fn terms<'a>(param: &rdma_conn_param, ece: &rdma_ucm_ece) -> Terms<'a> {
    Terms {
        // SAFETY: The caller's promise.
        private_data: unsafe { bytes(param.private_data, param.private_data_len) },
        depths: Depths {
            initiator: param.initiator_depth,
            responder: param.responder_resources,
        },
        flow_control: param.flow_control,
        retry_count: param.retry_count,
        rnr_retry_count: param.rnr_retry_count,
        srq: param.srq,
        qpn: param.qp_num,
        qkey: param.qkey,
        ece: Ece {
            vendor_id: ece.vendor_id,
            options: ece.attr_mod,
        },
    }
}

pub(super) fn raw_ece(ece: Ece) -> rdma_ucm_ece {
    rdma_ucm_ece {
        vendor_id: ece.vendor_id,
        attr_mod: ece.options,
    }
}

/// The fields are set one by one, so that the rest of the union stays zero.
pub(super) fn c_event(event: &Event<'_>) -> bindings::rdma_cm_event {
    let mut raw = bindings::rdma_cm_event::default();
    (raw.event, raw.status) = (c_kind(event.kind), event.status);
    let to = match &event.detail {
        Detail::None => &None,
        Detail::Connection(terms) => {
            (raw.param.conn.private_data, raw.param.conn.private_data_len) =
                raw_bytes(terms.private_data);
            raw.param.conn.initiator_depth = terms.depths.initiator;
            raw.param.conn.responder_resources = terms.depths.responder;
            raw.param.conn.flow_control = terms.flow_control;
            raw.param.conn.retry_count = terms.retry_count;
            raw.param.conn.rnr_retry_count = terms.rnr_retry_count;
            raw.param.conn.srq = terms.srq;
            raw.param.conn.qp_num = terms.qpn;
            raw.ece = raw_ece(terms.ece);
            &None
        }
        Detail::Datagram(data, to) => {
            (raw.param.ud.private_data, raw.param.ud.private_data_len) = raw_bytes(data);
            to
        }
        Detail::Group(cookie, to) => {
            raw.param.ud.private_data = cookie.0;
            to
        }
    };
    if let Some(Destination { way, qpn, qkey }) = to {
        raw.param.ud.ah_attr = way.to_raw();
        raw.param.ud.qp_num = *qpn;
        raw.param.ud.qkey = *qkey;
    }
    raw
}

macro_rules! kinds {
    ($($kind:ident $number:ident $($text:literal)?,)*) => {
        fn c_kind(kind: Kind) -> bindings::rdma_cm_event_type {
            match kind {
                $(Kind::$kind => bindings::$number,)*
            }
        }

        /// Log scrapers match these, so they are ABI, down to the stray space.
        pub(super) fn event_text(kind: bindings::rdma_cm_event_type) -> &'static CStr {
            match kind {
                $($(bindings::$number => $text,)?)*
                _ => c"unrecognized event",
            }
        }
    };
}

kinds! {
    AddrResolved RDMA_CM_EVENT_ADDR_RESOLVED c"address resolved",
    AddrError RDMA_CM_EVENT_ADDR_ERROR c"address error",
    RouteResolved RDMA_CM_EVENT_ROUTE_RESOLVED c"route resolved ",
    RouteError RDMA_CM_EVENT_ROUTE_ERROR c"route error",
    ConnectRequest RDMA_CM_EVENT_CONNECT_REQUEST c"connect request",
    ConnectResponse RDMA_CM_EVENT_CONNECT_RESPONSE c"connect response",
    ConnectError RDMA_CM_EVENT_CONNECT_ERROR c"connect error",
    Unreachable RDMA_CM_EVENT_UNREACHABLE c"unreachable",
    Rejected RDMA_CM_EVENT_REJECTED c"rejected",
    Established RDMA_CM_EVENT_ESTABLISHED c"established",
    Disconnected RDMA_CM_EVENT_DISCONNECTED c"disconnected",
    DeviceRemoval RDMA_CM_EVENT_DEVICE_REMOVAL c"device removal",
    MulticastJoin RDMA_CM_EVENT_MULTICAST_JOIN c"multicast join",
    MulticastError RDMA_CM_EVENT_MULTICAST_ERROR c"multicast error",
    AddrChange RDMA_CM_EVENT_ADDR_CHANGE c"address change",
    TimewaitExit RDMA_CM_EVENT_TIMEWAIT_EXIT c"timewait exit",
    AddrInfoResolved RDMA_CM_EVENT_ADDRINFO_RESOLVED,
    AddrInfoError RDMA_CM_EVENT_ADDRINFO_ERROR,
    AltPathLoaded RDMA_CM_EVENT_ALT_PATH_LOADED c"alternate path loaded",
    AltPathError RDMA_CM_EVENT_ALT_PATH_ERROR c"alternate path error",
}
