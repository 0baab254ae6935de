// SPDX-License-Identifier: GPL-2.0

//! Calling the iWARP connection manager, be it ours or the C one, and what it needs of a device.
//!
//! C headers: `include/rdma/iw_cm.h`, `include/rdma/iw_cm_ext.h`

mod callback;
mod id;
mod provider;

pub use callback::{
    Event,
    EventType,
    Handler,
    NewId,
    Running, //
};
pub use id::{
    ConnParam,
    Id, //
};
pub use provider::{
    Provider,
    ProviderQp, //
};

use crate::{
    bindings::iw_cm_id,
    cm_id::Extensions, //
};
use kernel::prelude::*;

/// The functions of `iw_cm_ext.h`.
#[expect(missing_docs)]
pub struct Functions {
    pub state_name: unsafe extern "C" fn(*mut iw_cm_id) -> *const c_char,
}

/// Those functions. With the C manager, a call that needs one fails with `EOPNOTSUPP`.
pub static EXTENSIONS: Extensions<Functions> = Extensions::new();

/// Describes the reason for a rejection.
///
/// Context: any.
// Inline, so that it is the user's module that imports the function.
#[inline]
#[doc(alias = "iwcm_reject_msg")]
pub fn reject_msg(reason: c_int) -> &'static CStr {
    // SAFETY: There are no requirements.
    let text = unsafe { crate::bindings::iwcm_reject_msg(reason) };
    // SAFETY: It is a constant string, of a module that outlasts the caller's.
    unsafe { CStr::from_char_ptr(text) }
}
