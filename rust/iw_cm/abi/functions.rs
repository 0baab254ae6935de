// SPDX-License-Identifier: GPL-2.0

//! The exported functions. `include/rdma/iw_cm.h` and `iw_cm_ext.h` say what each does.
//!
//! Their safety contract is the same throughout: a device is registered, an id came from this
//! module and has not been destroyed, and any other pointer is valid for the call.

#![expect(clippy::missing_safety_doc)]

use super::{
    consumer::Consumer,
    event::private_data,
    Handle,
    Params,
    Provider, //
};
use crate::{
    id::Id,
    manager::Lease, //
};
use kernel::{
    error::from_result,
    prelude::*,
    sync::Arc, //
};
use rdma::{
    bindings::{
        self,
        iw_cm_conn_param,
        iw_cm_id, //
    },
    device::Device,
    diagnosis::names,
    proto::iw::Machine, //
};

/// Runs `call` on the id behind a consumer's pointer, and returns an errno or zero.
unsafe fn with_id(raw: *mut iw_cm_id, call: impl FnOnce(&Arc<Id>) -> Result) -> c_int {
    // SAFETY: The contract above.
    from_result(|| call(&unsafe { Handle::id(raw) }).map(|()| 0))
}

fn create(device: &Device, consumer: Consumer) -> Result<*mut iw_cm_id> {
    let provider = Provider::new(device)?;
    let id = Id::unowned(Lease::new()?, &provider, Machine::idle())?;
    id.attach(provider);
    Handle::hand_over(&id, consumer);
    Ok(id.handle.as_raw())
}

/// Writes only the fields of the mask that it returns, and reads only the state.
unsafe fn fill_qp_attr(id: &Id, attr: *mut bindings::ib_qp_attr) -> Result<c_int> {
    if !id.inner.lock().machine.admits_qp() {
        return Err(EINVAL);
    }
    // SAFETY: The contract above.
    match unsafe { (*attr).qp_state } {
        bindings::IB_QPS_INIT | bindings::IB_QPS_RTR => {
            let access = bindings::IB_ACCESS_REMOTE_WRITE | bindings::IB_ACCESS_REMOTE_READ;
            // SAFETY: The contract above.
            unsafe { (*attr).qp_access_flags = access as c_int };
            Ok((bindings::IB_QP_STATE | bindings::IB_QP_ACCESS_FLAGS) as c_int)
        }
        // The provider makes this move itself.
        bindings::IB_QPS_RTS => Ok(0),
        _ => Err(EINVAL),
    }
}

rdma::c_functions! {
    /// Context: may sleep.
    unsafe fn iw_create_cm_id(
        device: *mut bindings::ib_device,
        handler: bindings::iw_cm_handler,
        context: *mut c_void,
    ) -> *mut iw_cm_id {
        // SAFETY: The contract above.
        let device = unsafe { Device::from_raw(device) };
        create(device, Consumer { handler, context }).unwrap_or_else(Error::to_ptr)
    }

    /// Context: may sleep.
    unsafe fn iw_destroy_cm_id(id: *mut iw_cm_id) {
        // SAFETY: The contract above.
        let id = unsafe { Handle::id(id) };
        id.destroy();
        id.handle.dismiss()
    }

    /// Context: may sleep.
    unsafe fn iw_cm_listen(id: *mut iw_cm_id, backlog: c_int) -> c_int {
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.listen(backlog)) }
    }

    /// Context: may sleep.
    unsafe fn iw_cm_connect(id: *mut iw_cm_id, params: *mut iw_cm_conn_param) -> c_int {
        // SAFETY: The contract above.
        let params = Params(unsafe { &mut *params });
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.connect(params)) }
    }

    /// Context: may sleep.
    unsafe fn iw_cm_accept(id: *mut iw_cm_id, params: *mut iw_cm_conn_param) -> c_int {
        // SAFETY: The contract above.
        let params = Params(unsafe { &mut *params });
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.accept(params)) }
    }

    /// Context: may sleep.
    unsafe fn iw_cm_reject(id: *mut iw_cm_id, data: *const c_void, length: u8) -> c_int {
        // SAFETY: The contract above.
        let data = unsafe { private_data(data, length) };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.reject(data)) }
    }

    /// Context: may sleep.
    unsafe fn iw_cm_disconnect(id: *mut iw_cm_id, abrupt: c_int) -> c_int {
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.disconnect(abrupt != 0)) }
    }

    /// Context: any.
    unsafe fn iw_cm_init_qp_attr(
        id: *mut iw_cm_id,
        attr: *mut bindings::ib_qp_attr,
        mask: *mut c_int,
    ) -> c_int {
        // SAFETY: The contract above.
        let id = unsafe { Handle::id(id) };
        from_result(|| {
            // SAFETY: The contract above.
            let filled = unsafe { fill_qp_attr(&id, attr) }?;
            // SAFETY: The contract above.
            unsafe { mask.write(filled) };
            Ok(0)
        })
    }

    /// Context: any.
    unsafe fn iw_cm_state_name(id: *mut iw_cm_id) -> *const c_char {
        // SAFETY: The contract above.
        let state = unsafe { Handle::id(id) }.inner.lock().machine.state();
        names::iw_state(state).as_char_ptr()
    }

    /// Context: any.
    unsafe fn iwcm_reject_msg(reason: c_int) -> *const c_char {
        let known = [
            (ECONNRESET, c"reset by remote host"),
            (ECONNREFUSED, c"refused by remote application"),
            (ETIMEDOUT, c"setup timeout"),
        ];
        let found = known.iter().find(|(error, _)| error.to_errno() == reason);
        found.map_or(c"unrecognized reason", |(_, text)| text).as_char_ptr()
    }
}
