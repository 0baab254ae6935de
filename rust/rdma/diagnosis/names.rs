// SPDX-License-Identifier: GPL-2.0

//! What things are called in listings and traces. Context: any.

use crate::bindings;
use kernel::prelude::*;
use rdma_proto::{
    cma,
    iw, //
};

macro_rules! c_names {
    ($value:expr, $($constant:ident)*) => {
        match $value {
            $(bindings::$constant => const {
                after_prefix(kernel::c_str!(stringify!($constant)))
            },)*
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
