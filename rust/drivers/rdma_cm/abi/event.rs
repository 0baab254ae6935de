// SPDX-License-Identifier: GPL-2.0

//! Events as a C handler takes them.

use crate::event::{
    Destination,
    Detail,
    Event, //
};
use kernel::prelude::*;
use rdma::{
    bindings,
    export::raw_bytes,
    ib_cm::ece_to_raw, //
};

/// A consumer's pointer, which is only ever given back.
#[derive(Clone, Copy)]
pub(crate) struct Cookie(pub(super) *mut c_void);

// SAFETY: The pointer is never followed.
unsafe impl Send for Cookie {}

/// The fields are set one by one, so that the rest of the union stays zero.
#[inline(never)]
pub(super) fn c_event(event: &Event<'_>) -> bindings::rdma_cm_event {
    // SAFETY: Zeros suit every field.
    let mut raw: bindings::rdma_cm_event = unsafe { core::mem::zeroed() };
    (raw.event, raw.status) = (event.kind as u32, event.status);
    // Private data from a lower manager has come with a length byte, and so fits one.
    let to = match &event.detail {
        Detail::None => &None,
        Detail::Connection(param) => {
            // SAFETY: The union is all zeros, which suit this member.
            let _fits = param.write_to(unsafe { &mut raw.param.conn });
            raw.ece = ece_to_raw(param.ece);
            &None
        }
        Detail::Datagram(data, to) => {
            if let Ok((data, len)) = raw_bytes(data) {
                raw.param.ud.private_data = data;
                raw.param.ud.private_data_len = len;
            }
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
