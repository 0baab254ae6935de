// SPDX-License-Identifier: GPL-2.0

//! The exported functions. `include/rdma/ib_cm.h` and `ib_cm_ext.h` say what each does.

use super::{
    consumer::Consumer,
    params,
    trace, //
    Handle,
};
use crate::{
    id::Id,
    manager::MANAGER,
    record::Listing, //
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed, //
        Arc,
    }, //
};
use rdma::{
    bindings::{
        self,
        ib_cm_id, //
    },
    cm_id::Offered,
    device::Device,
    export::{
        in_any_context,
        Mut,
        Out, //
    },
    ib_cm::{
        Functions, //
        EXTENSIONS,
    },
    path::PathRec,
    proto::{
        ib::{
            AprParam,
            Command,
            MraParam,
            RejParam,
            Services,
            Timeout, //
        },
        liveness::PeerTimeout,
        time::TimeCode,
        wire::{
            AprStatus,
            RejectReason,
            ServiceId, //
        }, //
    },
    verbs::{
        QpAttr,
        QpState, //
    }, //
};

/// Lets Rust modules call what the C manager lacks. Context: any.
pub(crate) fn offer_extensions() -> Offered<Functions> {
    static FUNCTIONS: Functions = Functions {
        listen_mask: ib_cm_listen_mask,
        drop_request: ib_cm_drop_request,
        set_nowait: ib_cm_set_nowait,
        is_nowait_call: ib_cm_is_nowait_call,
        set_timeout: ib_cm_set_timeout,
        set_peer_timeout: ib_cm_set_peer_timeout,
        allow_lower_mtu: ib_cm_allow_lower_mtu,
        lower_mtu: ib_cm_lower_mtu,
        set_listing: ib_cm_set_listing,
        get_info: ib_cm_get_info,
        send_mra: ib_send_cm_mra,
        send_lap: ib_send_cm_lap,
        send_apr: ib_send_cm_apr,
    };
    // SAFETY: They are this module's, which keeps the result until it is unloaded.
    unsafe { EXTENSIONS.offer(&FUNCTIONS) }
}

/// For `parameters.c`. Context: may sleep.
#[no_mangle]
extern "C" fn ib_cm_review_probing() {
    if let Ok(manager) = MANAGER.get() {
        manager.review_probing();
    }
}

fn create(device: &Device, consumer: Consumer) -> Result<Arc<Id>> {
    Id::create(device).inspect(|id| _ = Handle::hand_over(id, consumer))
}

/// # Safety
///
/// A consumer of the id must be letting go of it.
unsafe fn destroy(id: &Arc<Id>) {
    id.destroy(false);
    // SAFETY: The hold is this id's, and that consumer has let go of it.
    unsafe { id.handle.hold.give_up(id) }
}

rdma::c_functions! {
    /// Context: may sleep.
    unsafe fn "rust_" ib_create_cm_id(
        device: &Device,
        handler: bindings::ib_cm_handler,
        context: *mut c_void,
    ) -> Result<*mut ib_cm_id> {
        Ok(create(device, Consumer { handler, context })?.handle.as_raw())
    }

    /// Context: may sleep.
    unsafe fn ib_destroy_cm_id(id: Arc<Id>) {
        // SAFETY: By this call the consumer lets go of it.
        unsafe { destroy(&id) }
    }

    /// Context: atomic.
    unsafe fn ib_cm_listen(id: Arc<Id>, service_id: ServiceId) -> Result {
        id.listen(Services::only(service_id))
    }

    /// Context: atomic.
    unsafe fn ib_cm_listen_mask(id: Arc<Id>, service_id: ServiceId, mask: u64) -> Result {
        id.listen(Services::masked(service_id, u64::from_be(mask)))
    }

    /// Context: may sleep.
    unsafe fn "rust_" ib_cm_insert_listen(
        device: &Device,
        handler: bindings::ib_cm_handler,
        service_id: ServiceId,
    ) -> Result<*mut ib_cm_id> {
        let new = create(device, Consumer { handler, context: ptr::null_mut() })?;
        let listener = new.listen_or_join(service_id);
        if !listener.as_ref().is_ok_and(|it| Arc::ptr_eq(it, &new)) {
            // SAFETY: The consumer never learns of it.
            unsafe { destroy(&new) };
        }
        Ok(listener?.handle.as_raw())
    }

    /// Context: any.
    unsafe fn ib_cm_set_nowait(id: Arc<Id>) {
        id.handle.nowait.store(true, Relaxed)
    }

    /// Context: any.
    unsafe fn ib_cm_is_nowait_call(id: Arc<Id>) -> bool {
        id.handle.is_nowait_call.load(Relaxed)
    }

    /// Context: any.
    unsafe fn ib_cm_set_timeout(id: Arc<Id>, response_timeout: u8, retries: u8) -> Result {
        id.command(Command::SetTimeout(Timeout::new(response_timeout, retries).ok_or(EINVAL)?))
    }

    /// Context: any.
    unsafe fn ib_cm_set_peer_timeout(id: Arc<Id>, seconds: u32) -> Result {
        PeerTimeout::new(seconds).map(|it| id.set_peer_timeout(it)).ok_or(EINVAL)
    }

    /// Context: any.
    unsafe fn ib_cm_allow_lower_mtu(id: Arc<Id>) {
        id.allow_lower_mtu()
    }

    /// Context: any.
    unsafe fn ib_cm_lower_mtu(id: Arc<Id>, most: u8) -> u8 {
        id.lower_mtu(most)
    }

    /// Context: may sleep.
    unsafe fn "rust_" ib_cm_set_listing(id: Arc<Id>, listing: bindings::ib_cm_listing) -> Result {
        id.set_listing(match listing {
            bindings::IB_CM_LIST_AS_MODULE => Listing::AsModule,
            bindings::IB_CM_LIST_AS_PROCESS => Listing::as_caller()?,
            bindings::IB_CM_UNLISTED => Listing::Hidden,
            _ => return Err(EINVAL),
        });
        Ok(())
    }

    /// Context: any.
    unsafe fn ib_cm_get_info(id: Arc<Id>, info: Out<'_, bindings::ib_cm_info>) {
        info.write(id.wire_info().to_raw())
    }

    /// Context: any.
    unsafe fn ib_cm_drop_request(id: Arc<Id>) {
        id.silence()
    }

    /// Context: may sleep.
    unsafe fn ib_send_cm_req(id: Arc<Id>, param: &bindings::ib_cm_req_param) -> Result {
        // SAFETY: What a consumer's parameters point to lasts for the call.
        let read = unsafe { params::req(param) };
        let (param, paths) = read.as_ref().map_err(|it| *it)?;
        id.open(paths, |adapter| Command::SendReq(param, adapter))
    }

    /// Context: atomic.
    unsafe fn ib_send_cm_rep(id: Arc<Id>, param: &bindings::ib_cm_rep_param) -> Result {
        // SAFETY: What a consumer's parameters point to lasts for the call.
        id.command(Command::SendRep(&unsafe { params::rep(param) }?))
    }

    /// Context: atomic.
    unsafe fn ib_send_cm_rtu(id: Arc<Id>, data[len]: &[u8]) -> Result {
        id.command(Command::SendRtu(data))
    }

    /// Context: atomic.
    unsafe fn ib_send_cm_dreq(id: Arc<Id>, data[len]: &[u8]) -> Result {
        id.command(Command::SendDreq(data))
    }

    /// Context: atomic.
    unsafe fn ib_send_cm_drep(id: Arc<Id>, data[len]: &[u8]) -> Result {
        id.command(Command::SendDrep(data))
    }

    /// Context: atomic.
    unsafe fn "rust_" ib_send_cm_rej(
        id: Arc<Id>,
        reason: bindings::ib_cm_rej_reason,
        info[info_len]: Mut<'_>,
        data[len]: &[u8],
    ) -> Result {
        id.command(Command::SendRej(&RejParam {
            reason: RejectReason(reason as u16),
            info: params::info(info.0)?,
            private_data: data,
        }))
    }

    /// Context: any.
    unsafe fn ib_prepare_cm_mra(id: Arc<Id>) -> Result {
        id.command(Command::PrepareMra)
    }

    /// Context: atomic.
    unsafe fn ib_send_cm_mra(id: Arc<Id>, timeout: u8, data[len]: &[u8]) -> Result {
        id.command(Command::SendMra(&MraParam {
            service_timeout: TimeCode::new(timeout & 0x1f),
            on_repeat_only: u32::from(timeout) & bindings::IB_CM_MRA_FLAG_DELAY != 0,
            private_data: data,
        }))
    }

    /// Context: may sleep.
    unsafe fn ib_send_cm_lap(id: Arc<Id>, path: Option<&PathRec>, data[len]: &[u8]) -> Result {
        id.send_lap(*path.ok_or(EINVAL)?, data)
    }

    /// Context: atomic.
    unsafe fn "rust_" ib_send_cm_apr(
        id: Arc<Id>,
        status: bindings::ib_cm_apr_status,
        info[info_len]: Mut<'_>,
        data[len]: &[u8],
    ) -> Result {
        id.send_apr(&AprParam {
            status: AprStatus(status.try_into()?),
            info: params::info(info.0)?,
            private_data: data,
        })
    }

    /// Context: any. Nothing is allocated.
    unsafe fn "rust_" ib_cm_notify(id: Arc<Id>, event: bindings::ib_event_type) -> Result {
        in_any_context(id, Id::wake, |id| match event {
            bindings::IB_EVENT_COMM_EST => id.establish(),
            bindings::IB_EVENT_PATH_MIG => id.migrate(),
            _ => Err(EINVAL),
        })
    }

    /// Context: any.
    unsafe fn ib_cm_init_qp_attr(
        id: Arc<Id>,
        attr: *mut bindings::ib_qp_attr,
        mask: Out<'_, c_int>,
    ) -> Result {
        // SAFETY: The consumer has set the state.
        let state = unsafe { QpState::wanted_by(attr) };
        let chosen = &mut QpAttr::to(state);
        let lender = id
            .qp_attr(state, chosen)
            .inspect_err(|_| trace::no_qp_attrs(&id.handle, state))?;
        let lent = lender.as_ref().and_then(|route| route.to.source());
        // SAFETY: The attributes are the consumer's, who lends them for the call.
        mask.write(unsafe { chosen.write_to(attr, lent) });
        Ok(())
    }

    /// Context: may sleep.
    unsafe fn ib_send_cm_sidr_req(id: Arc<Id>, param: &bindings::ib_cm_sidr_req_param) -> Result {
        // SAFETY: What a consumer's parameters point to lasts for the call.
        let (param, paths) = unsafe { params::sidr_req(param) }?;
        id.open(&paths, |adapter| Command::SendSidrReq(&param, adapter))
    }

    /// Context: atomic.
    unsafe fn ib_send_cm_sidr_rep(id: Arc<Id>, param: &bindings::ib_cm_sidr_rep_param) -> Result {
        // SAFETY: What a consumer's parameters point to lasts for the call.
        id.command(Command::SendSidrRep(&unsafe { params::sidr_rep(param) }?))
    }

    /// Context: any.
    unsafe fn ibcm_reject_msg(reason: c_int) -> &'static CStr {
        let text = u16::try_from(reason).ok().and_then(|code| RejectReason(code).text());
        text.unwrap_or(c"unrecognized reason")
    }
}
