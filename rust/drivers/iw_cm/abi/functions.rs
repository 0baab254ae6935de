// SPDX-License-Identifier: GPL-2.0

//! The exported functions. `include/rdma/iw_cm.h` and `iw_cm_ext.h` say what each does.

use super::{
    consumer::Consumer,
    Handle,
    Params, //
};
use crate::id::Id;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    bindings::{
        self,
        iw_cm_id, //
    },
    cm_id::Offered,
    device::Device,
    diagnosis::names,
    export::Out,
    iw_cm::{
        Functions,
        EXTENSIONS, //
    },
    verbs::QpState, //
};

/// Lets Rust modules call what the C manager lacks. Context: any.
pub(crate) fn offer_extensions() -> Offered<Functions> {
    // SAFETY: The function is this module's, which keeps the result until it is unloaded.
    unsafe {
        EXTENSIONS.offer(&Functions {
            state_name: iw_cm_state_name,
        })
    }
}

rdma::c_functions! {
    /// Context: may sleep.
    unsafe fn "rust_" iw_create_cm_id(
        device: &Device,
        handler: bindings::iw_cm_handler,
        context: *mut c_void,
    ) -> Result<*mut iw_cm_id> {
        let id = Id::create(device)?;
        Handle::hand_over(&id, Consumer { handler, context });
        Ok(id.handle.as_raw())
    }

    /// Context: may sleep.
    unsafe fn iw_destroy_cm_id(id: Arc<Id>) {
        id.destroy();
        // SAFETY: The hold is this id's, and by this call its consumer lets go of it.
        unsafe { id.handle.hold.give_up(&id) }
    }

    /// Context: may sleep.
    unsafe fn iw_cm_listen(id: Arc<Id>, backlog: c_int) -> Result {
        id.listen(backlog)
    }

    /// Context: may sleep.
    unsafe fn iw_cm_connect(id: Arc<Id>, params: Params<'_>) -> Result {
        id.connect(params)
    }

    /// Context: may sleep.
    unsafe fn iw_cm_accept(id: Arc<Id>, params: Params<'_>) -> Result {
        id.accept(params)
    }

    /// Context: may sleep.
    unsafe fn iw_cm_reject(id: Arc<Id>, data[len]: &[u8]) -> Result {
        id.reject(data)
    }

    /// Context: may sleep.
    unsafe fn iw_cm_disconnect(id: Arc<Id>, abrupt: c_int) -> Result {
        id.disconnect(abrupt != 0)
    }

    /// Context: any.
    unsafe fn iw_cm_init_qp_attr(
        id: Arc<Id>,
        attr: *mut bindings::ib_qp_attr,
        mask: Out<'_, c_int>,
    ) -> Result {
        // SAFETY: The consumer has set the state.
        let chosen = id.qp_attr(unsafe { QpState::wanted_by(attr) })?;
        // SAFETY: The attributes are the consumer's, who lends them for the call.
        mask.write(unsafe { chosen.write_to(attr, None) });
        Ok(())
    }

    /// Context: any.
    unsafe fn iw_cm_state_name(id: Arc<Id>) -> &'static CStr {
        names::iw_state(id.state())
    }

    /// Context: any.
    unsafe fn iwcm_reject_msg(reason: c_int) -> &'static CStr {
        let known = [
            (ECONNRESET, c"reset by remote host"),
            (ECONNREFUSED, c"refused by remote application"),
            (ETIMEDOUT, c"setup timeout"),
        ];
        let found = known.iter().find(|(error, _)| error.to_errno() == reason);
        found.map_or(c"unrecognized reason", |(_, text)| text)
    }
}
