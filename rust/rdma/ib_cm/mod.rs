// SPDX-License-Identifier: GPL-2.0

//! Calling the InfiniBand and RoCE connection manager, be it ours or the C one.
//!
//! C headers: `include/rdma/ib_cm.h`, `include/rdma/ib_cm_ext.h`

mod callback;
mod event;
mod id;
mod send;

pub use callback::{
    Handler,
    NewId,
    Running, //
};
pub use event::{
    Event,
    RepEvent,
    ReqEvent,
    Request,
    RequestKind,
    SidrRepEvent, //
};
pub(crate) use id::check_notify;
pub use id::{
    Id,
    Listing, //
};
pub use send::{
    ReqParam,
    SidrRepParam,
    SidrReqParam, //
};

use crate::{
    bindings::{
        self,
        ib_cm_id, //
    },
    cm_id::Extensions,
    proto::ib::{
        Ece,
        State, //
    },
};
use kernel::prelude::*;

/// The functions of `ib_cm_ext.h`.
#[expect(missing_docs)]
pub struct Functions {
    pub listen_mask: unsafe extern "C" fn(*mut ib_cm_id, u64, u64) -> c_int,
    pub drop_request: unsafe extern "C" fn(*mut ib_cm_id),
    pub set_nowait: unsafe extern "C" fn(*mut ib_cm_id),
    pub is_nowait_call: unsafe extern "C" fn(*mut ib_cm_id) -> bool,
    pub set_timeout: unsafe extern "C" fn(*mut ib_cm_id, u8, u8) -> c_int,
    pub set_peer_timeout: unsafe extern "C" fn(*mut ib_cm_id, u32) -> c_int,
    pub allow_lower_mtu: unsafe extern "C" fn(*mut ib_cm_id),
    pub lower_mtu: unsafe extern "C" fn(*mut ib_cm_id, u8) -> u8,
    pub set_listing: unsafe extern "C" fn(*mut ib_cm_id, bindings::ib_cm_listing) -> c_int,
    pub get_info: unsafe extern "C" fn(*mut ib_cm_id, *mut bindings::ib_cm_info),
    pub send_mra: unsafe extern "C" fn(*mut ib_cm_id, u8, *const c_void, u8) -> c_int,
    pub send_lap:
        unsafe extern "C" fn(*mut ib_cm_id, *mut bindings::sa_path_rec, *const c_void, u8) -> c_int,
    pub send_apr:
        unsafe extern "C" fn(*mut ib_cm_id, u32, *mut c_void, u8, *const c_void, u8) -> c_int,
}

/// Those functions. With the C manager, a call that needs one fails with `EOPNOTSUPP`.
pub static EXTENSIONS: Extensions<Functions> = Extensions::new();

macro_rules! states {
    ($($state:ident $raw:ident)*) => {
        /// Returns the state's number in C.
        ///
        /// Context: any.
        pub fn state_to_raw(state: State) -> bindings::ib_cm_state {
            match state {
                $(State::$state => bindings::$raw,)*
            }
        }

        fn state_from_raw(raw: bindings::ib_cm_state) -> State {
            match raw {
                $(bindings::$raw => State::$state,)*
                _ => State::Idle,
            }
        }
    };
}

states! {
    Idle IB_CM_IDLE
    Listen IB_CM_LISTEN
    ReqSent IB_CM_REQ_SENT
    ReqRcvd IB_CM_REQ_RCVD
    MraReqSent IB_CM_MRA_REQ_SENT
    MraReqRcvd IB_CM_MRA_REQ_RCVD
    RepSent IB_CM_REP_SENT
    RepRcvd IB_CM_REP_RCVD
    MraRepSent IB_CM_MRA_REP_SENT
    MraRepRcvd IB_CM_MRA_REP_RCVD
    Established IB_CM_ESTABLISHED
    DreqSent IB_CM_DREQ_SENT
    DreqRcvd IB_CM_DREQ_RCVD
    Timewait IB_CM_TIMEWAIT
    SidrReqSent IB_CM_SIDR_REQ_SENT
    SidrReqRcvd IB_CM_SIDR_REQ_RCVD
}

/// Reads vendor options.
///
/// Context: any.
pub fn ece_from_raw(raw: &bindings::rdma_ucm_ece) -> Ece {
    Ece {
        vendor_id: raw.vendor_id,
        options: raw.attr_mod,
    }
}

/// Undoes [`ece_from_raw`].
///
/// Context: any.
pub fn ece_to_raw(ece: Ece) -> bindings::rdma_ucm_ece {
    bindings::rdma_ucm_ece {
        vendor_id: ece.vendor_id,
        attr_mod: ece.options,
    }
}

/// Describes the reason for a rejection.
///
/// Context: any.
// Inline, so that it is the user's module that imports the function.
#[inline]
#[doc(alias = "ibcm_reject_msg")]
pub fn reject_msg(reason: c_int) -> &'static CStr {
    // SAFETY: There are no requirements.
    let text = unsafe { crate::bindings::ibcm_reject_msg(reason) };
    // SAFETY: It is a constant string, of a module that outlasts the caller's.
    unsafe { CStr::from_char_ptr(text) }
}
