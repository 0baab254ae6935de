// SPDX-License-Identifier: GPL-2.0

//! The exported functions that set an option or look something up. Context: any, unless stated.
//!
//! Their safety contract is that of [`super::functions`].

#![expect(clippy::missing_safety_doc)]

use super::{
    event::event_text,
    functions::with_id,
    Handle,
    Lower, //
};
use crate::{
    id::Id,
    options::InitTime, //
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    addr::read_address,
    bindings::{
        self,
        rdma_cm_id, //
    },
    proto::wire::{
        Gid,
        RejectReason, //
    },
};

/// Returns whether the id's transport is iWARP, if it has one.
unsafe fn is_iwarp(id: *mut rdma_cm_id) -> Option<bool> {
    // SAFETY: The contract above.
    let seat = unsafe { Handle::id(id) }.seat()?;
    Some(seat.hardware().speaks_iw_cm())
}

rdma::c_functions! {
    unsafe fn rdma_set_service_type(id: *mut rdma_cm_id, tos: c_int) {
        // SAFETY: The contract above.
        unsafe { Handle::id(id) }.set_tos(tos as u8)
    }

    unsafe fn rdma_set_ack_timeout(id: *mut rdma_cm_id, timeout: u8) -> c_int {
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.set_ack_timeout(timeout)) }
    }

    unsafe fn rdma_set_min_rnr_timer(id: *mut rdma_cm_id, timer: u8) -> c_int {
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.set_min_rnr_timer(timer)) }
    }

    unsafe fn rdma_set_reuseaddr(id: *mut rdma_cm_id, reuse: c_int) -> c_int {
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.set_reusable(reuse != 0)) }
    }

    unsafe fn rdma_set_afonly(id: *mut rdma_cm_id, only: c_int) -> c_int {
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.set_family_only(only != 0)) }
    }

    unsafe fn rdma_set_cm_timeout(id: *mut rdma_cm_id, response_timeout: u8, retries: u8) -> c_int {
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.set_cm_timeout(response_timeout, retries)) }
    }

    unsafe fn rdma_restrict_node_type(id: *mut rdma_cm_id, node_type: u8) -> c_int {
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.restrict_node_type(node_type)) }
    }

    /// Context: may sleep.
    unsafe fn rdma_set_qp_init_time(id: *mut rdma_cm_id, time: bindings::rdma_qp_init_time) -> c_int {
        let set = |id: &Arc<Id>| match time {
            bindings::RDMA_QP_INIT_ON_CREATE => id.set_init_time(InitTime::OnCreate),
            bindings::RDMA_QP_INIT_ON_CONNECT => id.set_init_time(InitTime::OnConnect),
            _ => Err(EINVAL),
        };
        // SAFETY: The contract above.
        unsafe { with_id(id, set) }
    }

    unsafe fn rdma_get_read_depths(id: *mut rdma_cm_id, issued: *mut u8, served: *mut u8) -> c_int {
        let get = |id: &Arc<Id>| {
            let depths = id.read_depths()?;
            // SAFETY: The contract above.
            unsafe { issued.write(depths.initiator) };
            // SAFETY: The contract above.
            unsafe { served.write(depths.responder) };
            Ok(())
        };
        // SAFETY: The contract above.
        unsafe { with_id(id, get) }
    }

    unsafe fn rdma_get_service_id(id: *mut rdma_cm_id, address: *mut bindings::sockaddr) -> u64 {
        // SAFETY: The contract above.
        let address = unsafe { read_address(address) };
        // SAFETY: The contract above.
        unsafe { Handle::id(id) }.handle.space().service_id(&address).0.to_be()
    }

    unsafe fn rdma_read_gids(
        id: *mut rdma_cm_id,
        local: *mut bindings::ib_gid,
        remote: *mut bindings::ib_gid,
    ) {
        // SAFETY: The contract above.
        let id = unsafe { Handle::id(id) };
        let it = id.addressing();
        let gids = match id.seat() {
            None => [Gid::default(); 2],
            Some(seat) if seat.hardware().is_roce() => {
                [it.ends.local, it.ends.remote].map(|end| end.roce_gid().unwrap_or_default())
            }
            Some(_) => [it.link.source_gid(), it.link.destination_gid()],
        };
        for (to, gid) in [local, remote].into_iter().zip(gids).filter(|(to, _)| !to.is_null()) {
            // SAFETY: The contract above. `rdma_ucm` passes fields that are aligned only as bytes.
            unsafe { to.cast::<[u8; 16]>().write(gid.0) };
        }
    }

    /// The result lasts as long as the id does.
    unsafe fn rdma_iw_cm_id(id: *mut rdma_cm_id) -> *mut bindings::iw_cm_id {
        // SAFETY: The contract above.
        match unsafe { Handle::id(id) }.lower.borrow().as_deref() {
            Some(Lower::Iw(lower)) => lower.as_raw(),
            _ => ptr::null_mut(),
        }
    }

    unsafe fn rdma_event_msg(event: bindings::rdma_cm_event_type) -> *const c_char {
        event_text(event).as_char_ptr()
    }

    unsafe fn rdma_reject_msg(id: *mut rdma_cm_id, reason: c_int) -> *const c_char {
        // SAFETY: The contract above.
        match unsafe { is_iwarp(id) } {
            // SAFETY: There are no requirements.
            Some(true) => unsafe { bindings::iwcm_reject_msg(reason) },
            // SAFETY: There are no requirements.
            Some(false) => unsafe { bindings::ibcm_reject_msg(reason) },
            None => c"unrecognized transport".as_char_ptr(),
        }
    }

    unsafe fn rdma_consumer_reject_data(
        id: *mut rdma_cm_id,
        event: *mut bindings::rdma_cm_event,
        len: *mut u8,
    ) -> *const c_void {
        // SAFETY: The contract above.
        let by_consumer = unsafe { is_iwarp(id) }.map(|iwarp| match iwarp {
            true => ECONNREFUSED.to_errno(),
            false => RejectReason::CONSUMER_DEFINED.0.into(),
        });
        // SAFETY: The contract above.
        let event = unsafe { &*event };
        let mut param = bindings::rdma_conn_param::default();
        if by_consumer == Some(event.status) {
            // SAFETY: A rejection is an event of a connection.
            param = unsafe { event.param.conn };
        }
        // SAFETY: The contract above.
        unsafe { len.write(param.private_data_len) };
        param.private_data
    }
}
