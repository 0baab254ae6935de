// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of the system `rust_rdma`. Context: any.

use crate::{
    bindings,
    device::Port, //
};
use kernel::prelude::*;
use rdma_proto::wire::Mad;

macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident = $call:ident;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name(port: &Port, mad: &Mad) {
            // SAFETY: The device is valid, and the datagram is whole.
            unsafe { bindings::$call(port.device().as_raw(), port.number(), mad.as_ptr().cast()) }
        }
    )*};
}

messages! {
    /// A datagram goes out for the first time.
    ib_send = trace_ib_send;
    /// It goes out again.
    ib_resend = trace_ib_resend;
    /// A datagram has come.
    ib_receive = trace_ib_receive;
}

macro_rules! transitions {
    ($($(#[$doc:meta])* $name:ident = $call:ident;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name(id: u32, from: &CStr, to: &CStr) {
            // SAFETY: Both are strings, and are copied.
            unsafe { bindings::$call(id, from.as_char_ptr(), to.as_char_ptr()) }
        }
    )*};
}

transitions! {
    /// An id of `ib_cm`, or its alternate path, has a new state.
    ib_transition = trace_ib_transition;
    /// An id of `iw_cm` has a new state.
    iw_transition = trace_iw_transition;
    /// An id of `rdma_cm` has a new state.
    rdma_transition = trace_rdma_transition;
}

/// A datagram has had no effect.
#[inline]
pub fn ib_drop(port: &Port, reason: &CStr) {
    // SAFETY: The device is valid, and the string is copied.
    unsafe { bindings::trace_ib_drop(port.device().as_raw(), port.number(), reason.as_char_ptr()) }
}

/// The handler of an id of `ib_cm` is called.
#[inline]
pub fn ib_event(id: u32, event: bindings::ib_cm_event_type) {
    // SAFETY: There are no requirements.
    unsafe { bindings::trace_ib_event(id, event) }
}

/// The handler of an id of `iw_cm` is called.
#[inline]
pub fn iw_event(id: u32, event: &CStr) {
    // SAFETY: The string is copied.
    unsafe { bindings::trace_iw_event(id, event.as_char_ptr()) }
}
