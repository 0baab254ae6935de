// SPDX-License-Identifier: GPL-2.0

//! What things are called in listings and traces. Context: any.

use crate::bindings;
use kernel::{
    fmt,
    prelude::*,
    str::BStr, //
};
use rdma_proto::{
    cma,
    iw, //
};

/// A name that somebody else has chosen. It is shown as printable ASCII, with escapes for the rest.
#[derive(Clone, Copy, PartialEq)]
pub struct Name<const N: usize>(pub(crate) [u8; N]);

impl<const N: usize> Name<N> {
    /// Keeps as much of `name` as fits.
    pub fn new(name: &[u8]) -> Self {
        let mut kept = [0; N];
        kept.iter_mut().zip(name).for_each(|(to, from)| *to = *from);
        Self(kept)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

impl<const N: usize> fmt::Display for Name<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(BStr::from_bytes(self.bytes()), f)
    }
}

macro_rules! c_names {
    ($value:expr, $($constant:ident)*) => {
        match $value {
            $(bindings::$constant => const { after_prefix(kernel::c_str!(stringify!($constant))) },)*
            _ => c"UNKNOWN",
        }
    };
}

const fn after_prefix(name: &CStr) -> &CStr {
    match CStr::from_bytes_with_nul(name.to_bytes_with_nul().split_at("IB_CM_".len()).1) {
        Ok(rest) => rest,
        Err(_) => name,
    }
}

/// Names the state of an id of `ib_cm`.
pub fn ib_state(state: bindings::ib_cm_state) -> &'static CStr {
    c_names!(state,
        IB_CM_IDLE IB_CM_LISTEN IB_CM_REQ_SENT IB_CM_REQ_RCVD IB_CM_MRA_REQ_SENT IB_CM_MRA_REQ_RCVD
        IB_CM_REP_SENT IB_CM_REP_RCVD IB_CM_MRA_REP_SENT IB_CM_MRA_REP_RCVD IB_CM_ESTABLISHED
        IB_CM_DREQ_SENT IB_CM_DREQ_RCVD IB_CM_TIMEWAIT IB_CM_SIDR_REQ_SENT IB_CM_SIDR_REQ_RCVD)
}

/// Names the state of its alternate path.
pub fn lap_state(state: bindings::ib_cm_lap_state) -> &'static CStr {
    c_names!(state,
        IB_CM_LAP_UNINIT IB_CM_LAP_IDLE IB_CM_LAP_SENT IB_CM_LAP_RCVD IB_CM_MRA_LAP_SENT
        IB_CM_MRA_LAP_RCVD)
}

/// Names the state of an id of `rdma_cm`.
pub fn rdma_state(state: cma::State) -> &'static CStr {
    use cma::State::*;
    match state {
        Idle => c"IDLE",
        AddrQuery => c"ADDR_QUERY",
        AddrResolved => c"ADDR_RESOLVED",
        RouteQuery => c"ROUTE_QUERY",
        RouteResolved => c"ROUTE_RESOLVED",
        Connect => c"CONNECT",
        Disconnect => c"DISCONNECT",
        AddrBound => c"ADDR_BOUND",
        Listen => c"LISTEN",
        DeviceRemoval => c"DEVICE_REMOVAL",
        Destroying => c"DESTROYING",
        AddrInfoQuery => c"ADDRINFO_QUERY",
        AddrInfoResolved => c"ADDRINFO_RESOLVED",
    }
}

/// Names the state of an id of `iw_cm`.
pub fn iw_state(state: iw::State) -> &'static CStr {
    use iw::State::*;
    match state {
        Idle => c"IDLE",
        Listening => c"LISTENING",
        Requested => c"REQUESTED",
        Accepting => c"ACCEPTING",
        Connecting => c"CONNECTING",
        Established => c"ESTABLISHED",
        Closing => c"CLOSING",
        Closed => c"CLOSED",
    }
}

/// Names an event of `iw_cm`.
pub fn iw_event(event: iw::Upcall) -> &'static CStr {
    use iw::Upcall::*;
    match event {
        Request => c"REQUEST",
        Granted => c"GRANTED",
        Failed => c"FAILED",
        Established => c"ESTABLISHED",
        Disconnect => c"DISCONNECT",
        Close => c"CLOSE",
    }
}
