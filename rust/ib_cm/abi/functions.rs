// SPDX-License-Identifier: GPL-2.0

//! The exported functions. `include/rdma/ib_cm.h` and `ib_cm_ext.h` say what each does.
//!
//! Their safety contract is the same throughout: a device is registered, an id came from this
//! module and has not been destroyed, and any other pointer is valid for the call.

#![expect(clippy::missing_safety_doc)]

use super::{
    params,
    qp_attr,
    trace,
    Consumer,
    Handle, //
};
use crate::{
    id::Id,
    listing::Listing, //
};
use core::ptr;
use kernel::{
    error::from_result,
    prelude::*,
    sync::Arc, //
};
use rdma::{
    bindings::{
        self,
        ib_cm_id, //
    },
    device::Device,
    proto::{
        ib::{
            Command,
            Delay,
            LoadOutcome,
            Reject,
            Services,
            Timeout, //
        },
        time::TimeCode,
        wire::{
            AprStatus,
            RejectReason,
            ServiceId, //
        },
    },
};

/// Runs `call` on the id behind a consumer's pointer, and returns an errno or zero.
unsafe fn with_id(raw: *mut ib_cm_id, call: impl FnOnce(&Arc<Id>) -> Result) -> c_int {
    // SAFETY: The contract above.
    from_result(|| call(&unsafe { Handle::id(raw) }).map(|()| 0))
}

/// The tables keep the id alive once this reference is gone.
fn to_pointer(id: Result<Arc<Id>>) -> *mut ib_cm_id {
    id.map_or_else(Error::to_ptr, |id| id.handle.as_raw())
}

rdma::c_functions! {
    /// Context: may sleep.
    unsafe fn ib_create_cm_id(
        device: *mut bindings::ib_device,
        handler: bindings::ib_cm_handler,
        context: *mut c_void,
    ) -> *mut ib_cm_id {
        // SAFETY: The contract above.
        let id = Id::create(unsafe { Device::from_raw(device) });
        to_pointer(id.inspect(|id| id.handle.set_consumer(Consumer { handler, context })))
    }

    /// Context: may sleep.
    unsafe fn ib_destroy_cm_id(id: *mut ib_cm_id) {
        // SAFETY: The contract above.
        unsafe { Handle::id(id) }.destroy(false)
    }

    /// Context: atomic.
    unsafe fn ib_cm_listen(id: *mut ib_cm_id, service_id: u64) -> c_int {
        let service = Services::only(ServiceId(u64::from_be(service_id)));
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.listen(service)) }
    }

    /// Context: atomic.
    unsafe fn ib_cm_listen_mask(id: *mut ib_cm_id, service_id: u64, mask: u64) -> c_int {
        let services = Services::masked(ServiceId(u64::from_be(service_id)), u64::from_be(mask));
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.listen(services)) }
    }

    /// Context: any.
    unsafe fn ib_cm_set_timeout(id: *mut ib_cm_id, response_timeout: u8, retries: u8) -> c_int {
        let set = |id: &Arc<Id>| {
            let timeout = Timeout::new(response_timeout, retries).ok_or(EINVAL)?;
            id.command(Command::SetTimeout(timeout))
        };
        // SAFETY: The contract above.
        unsafe { with_id(id, set) }
    }

    /// Context: may sleep.
    unsafe fn ib_cm_set_listing(id: *mut ib_cm_id, listing: bindings::ib_cm_listing) -> c_int {
        let set = |id: &Arc<Id>| {
            let listing = match listing {
                bindings::IB_CM_LIST_AS_MODULE => Listing::AsModule,
                bindings::IB_CM_LIST_AS_PROCESS => Listing::as_caller()?,
                bindings::IB_CM_UNLISTED => Listing::Hidden,
                _ => return Err(EINVAL),
            };
            id.inner.lock().record.set_listing(listing);
            Ok(())
        };
        // SAFETY: The contract above.
        unsafe { with_id(id, set) }
    }

    /// Context: any.
    unsafe fn ib_cm_get_info(id: *mut ib_cm_id, info: *mut bindings::ib_cm_info) {
        // SAFETY: The contract above.
        let known = unsafe { Handle::id(id) }.inner.lock().wire_info();
        // SAFETY: The contract above.
        unsafe { info.write(known.to_raw()) }
    }

    /// Context: any.
    unsafe fn ib_cm_drop_request(id: *mut ib_cm_id) {
        // SAFETY: The contract above.
        unsafe { Handle::id(id) }.silence()
    }

    /// Context: may sleep.
    unsafe fn ib_cm_insert_listen(
        device: *mut bindings::ib_device,
        handler: bindings::ib_cm_handler,
        service_id: u64,
    ) -> *mut ib_cm_id {
        // SAFETY: The contract above.
        let device = unsafe { Device::from_raw(device) };
        let consumer = Consumer { handler, context: ptr::null_mut() };
        to_pointer(Id::listen_shared(device, consumer, ServiceId(u64::from_be(service_id))))
    }

    /// Context: may sleep.
    unsafe fn ib_send_cm_req(id: *mut ib_cm_id, param: *mut bindings::ib_cm_req_param) -> c_int {
        let send = |id: &Arc<Id>| {
            // SAFETY: The contract above.
            let (connect, paths) = unsafe { params::connect(&*param) }?;
            id.open(paths, |adapter| Command::Connect(&connect, adapter))
        };
        // SAFETY: The contract above.
        unsafe { with_id(id, send) }
    }

    /// Context: atomic.
    unsafe fn ib_send_cm_rep(id: *mut ib_cm_id, param: *mut bindings::ib_cm_rep_param) -> c_int {
        // SAFETY: The contract above.
        let accept = unsafe { params::accept(&*param) };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.command(Command::Accept(&accept?))) }
    }

    /// Context: atomic.
    unsafe fn ib_send_cm_rtu(id: *mut ib_cm_id, data: *const c_void, len: u8) -> c_int {
        // SAFETY: The contract above.
        let data = unsafe { params::private_data(data, len) };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.command(Command::Confirm(&data?))) }
    }

    /// Context: atomic.
    unsafe fn ib_send_cm_dreq(id: *mut ib_cm_id, data: *const c_void, len: u8) -> c_int {
        // SAFETY: The contract above.
        let data = unsafe { params::private_data(data, len) };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.command(Command::Disconnect(&data?))) }
    }

    /// Context: atomic.
    unsafe fn ib_send_cm_drep(id: *mut ib_cm_id, data: *const c_void, len: u8) -> c_int {
        // SAFETY: The contract above.
        let data = unsafe { params::private_data(data, len) };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.command(Command::ConfirmDisconnect(&data?))) }
    }

    /// Context: atomic.
    unsafe fn ib_send_cm_rej(
        id: *mut ib_cm_id,
        reason: bindings::ib_cm_rej_reason,
        info: *mut c_void,
        info_len: u8,
        data: *const c_void,
        len: u8,
    ) -> c_int {
        let send = |id: &Arc<Id>| {
            id.command(Command::Reject(&Reject {
                reason: RejectReason(reason as u16),
                // SAFETY: The contract above.
                info: unsafe { params::info(info, info_len) }?,
                // SAFETY: The contract above.
                private_data: unsafe { params::private_data(data, len) }?,
            }))
        };
        // SAFETY: The contract above.
        unsafe { with_id(id, send) }
    }

    /// Context: any.
    unsafe fn ib_prepare_cm_mra(id: *mut ib_cm_id) -> c_int {
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.command(Command::PrepareMra)) }
    }

    /// Context: atomic.
    unsafe fn ib_send_cm_mra(id: *mut ib_cm_id, timeout: u8, data: *const c_void, len: u8) -> c_int {
        let send = |id: &Arc<Id>| {
            id.command(Command::Delay(&Delay {
                service_timeout: TimeCode::new(timeout & 0x1f),
                on_repeat_only: u32::from(timeout) & bindings::IB_CM_MRA_FLAG_DELAY != 0,
                // SAFETY: The contract above.
                private_data: unsafe { params::private_data(data, len) }?,
            }))
        };
        // SAFETY: The contract above.
        unsafe { with_id(id, send) }
    }

    /// Context: may sleep.
    unsafe fn ib_send_cm_lap(
        id: *mut ib_cm_id,
        path: *mut bindings::sa_path_rec,
        data: *const c_void,
        len: u8,
    ) -> c_int {
        // SAFETY: The contract above.
        let path = unsafe { params::path(path) };
        // SAFETY: The contract above.
        let data = unsafe { params::private_data(data, len) };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.load(path.ok_or(EINVAL)?, data?)) }
    }

    /// Context: atomic.
    unsafe fn ib_send_cm_apr(
        id: *mut ib_cm_id,
        status: bindings::ib_cm_apr_status,
        info: *mut c_void,
        info_len: u8,
        data: *const c_void,
        len: u8,
    ) -> c_int {
        let send = |id: &Arc<Id>| {
            id.answer_load(&LoadOutcome {
                status: AprStatus(status.try_into()?),
                // SAFETY: The contract above.
                info: unsafe { params::info(info, info_len) }?,
                // SAFETY: The contract above.
                private_data: unsafe { params::private_data(data, len) }?,
            })
        };
        // SAFETY: The contract above.
        unsafe { with_id(id, send) }
    }

    /// Context: any. Nothing is allocated.
    unsafe fn ib_cm_notify(id: *mut ib_cm_id, event: bindings::ib_event_type) -> c_int {
        let notify = |id: &Arc<Id>| match event {
            bindings::IB_EVENT_COMM_EST => id.establish(),
            bindings::IB_EVENT_PATH_MIG => id.migrate(),
            _ => Err(EINVAL),
        };
        // SAFETY: The contract above.
        unsafe { with_id(id, notify) }
    }

    /// Context: any.
    unsafe fn ib_cm_init_qp_attr(
        id: *mut ib_cm_id,
        attr: *mut bindings::ib_qp_attr,
        mask: *mut c_int,
    ) -> c_int {
        let fill = |id: &Arc<Id>| {
            // SAFETY: The contract above.
            let stage = unsafe { (*attr).qp_state };
            // SAFETY: The contract above.
            let filled = unsafe { qp_attr::fill(id, attr) };
            let filled = filled.inspect_err(|_| trace::no_qp_attrs(&id.handle, stage))?;
            // SAFETY: The contract above.
            unsafe { mask.write(filled) };
            Ok(())
        };
        // SAFETY: The contract above.
        unsafe { with_id(id, fill) }
    }

    /// Context: may sleep.
    unsafe fn ib_send_cm_sidr_req(
        id: *mut ib_cm_id,
        param: *mut bindings::ib_cm_sidr_req_param,
    ) -> c_int {
        let send = |id: &Arc<Id>| {
            // SAFETY: The contract above.
            let (resolve, paths) = unsafe { params::resolve(&*param) }?;
            id.open(paths, |adapter| Command::Resolve(&resolve, adapter))
        };
        // SAFETY: The contract above.
        unsafe { with_id(id, send) }
    }

    /// Context: atomic.
    unsafe fn ib_send_cm_sidr_rep(
        id: *mut ib_cm_id,
        param: *mut bindings::ib_cm_sidr_rep_param,
    ) -> c_int {
        // SAFETY: The contract above.
        let resolution = unsafe { params::resolution(&*param) };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.command(Command::AnswerResolve(&resolution?))) }
    }

    /// Context: any.
    unsafe fn ibcm_reject_msg(reason: c_int) -> *const c_char {
        let text = u16::try_from(reason).ok().and_then(|code| RejectReason(code).text());
        text.unwrap_or(c"unrecognized reason").as_char_ptr()
    }
}
