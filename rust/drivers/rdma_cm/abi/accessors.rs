// SPDX-License-Identifier: GPL-2.0

//! The exported functions that set an option or look something up. Context: any, unless stated.

use crate::{
    connect,
    id::Id,
    lower::Lower,
    options::InitTime,
    qp_attr,
    resolve, //
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    bindings::{
        self,
        ib_gid,
        rdma_cm_event, //
    },
    export::Out,
    proto::cma::Address,
    rdma_cm::EventType, //
};

rdma::c_functions! {
    unsafe fn rdma_set_service_type(id: Arc<Id>, tos: c_int) {
        id.configure(|it, _| it.tos = Some(tos as u8));
        id.handle.show_tos(tos as u8);
    }

    unsafe fn rdma_set_ack_timeout(id: Arc<Id>, timeout: u8) -> Result {
        id.configure(|it, _| it.set_ack_timeout(id.handle.qp_type(), timeout))
    }

    unsafe fn rdma_set_min_rnr_timer(id: Arc<Id>, timer: u8) -> Result {
        id.configure(|it, _| it.set_min_rnr_timer(id.handle.qp_type(), timer))
    }

    unsafe fn rdma_set_reuseaddr(id: Arc<Id>, reuse: c_int) -> Result {
        id.configure(|it, state| it.set_reuseaddr(state, reuse != 0))
    }

    unsafe fn rdma_set_afonly(id: Arc<Id>, only: c_int) -> Result {
        id.configure(|it, state| it.set_afonly(state, only != 0))
    }

    unsafe fn rdma_set_cm_timeout(id: Arc<Id>, response_timeout: u8, retries: u8) -> Result {
        connect::set_cm_timeout(&id, response_timeout, retries)
    }

    unsafe fn rdma_set_peer_timeout(id: Arc<Id>, seconds: u32) -> Result {
        connect::set_peer_timeout(&id, seconds)
    }

    unsafe fn rdma_set_freebind(id: Arc<Id>, on: u32) -> Result {
        id.configure(|it, state| it.set_freebind(state, on))
    }

    unsafe fn rdma_set_nowait(id: Arc<Id>) {
        id.handle.set_nowait()
    }

    unsafe fn rdma_restrict_node_type(id: Arc<Id>, node_type: u8) -> Result {
        id.configure(|it, state| it.restrict_node_type(state, node_type))
    }

    /// Context: may sleep.
    unsafe fn "rust_" rdma_set_qp_init_time(
        id: Arc<Id>,
        time: bindings::rdma_qp_init_time,
    ) -> Result {
        let time = match time {
            bindings::RDMA_QP_INIT_ON_CREATE => InitTime::OnCreate,
            bindings::RDMA_QP_INIT_ON_CONNECT => InitTime::OnConnect,
            _ => return Err(EINVAL),
        };
        qp_attr::set_init_time(&id, time)
    }

    unsafe fn rdma_get_read_depths(
        id: Arc<Id>,
        issued: Out<'_, u8>,
        served: Out<'_, u8>,
    ) -> Result {
        let depths = id.read_depths()?;
        issued.write(depths.initiator);
        served.write(depths.responder);
        Ok(())
    }

    unsafe fn rdma_get_service_id(id: Arc<Id>, address: Address) -> u64 {
        id.handle.space().service_id(&address).0.to_be()
    }

    unsafe fn rdma_read_gids(id: Arc<Id>, local: Out<'_, ib_gid>, remote: Out<'_, ib_gid>) {
        for (to, gid) in [local, remote].into_iter().zip(resolve::gids(&id)) {
            to.write(ib_gid { raw: gid.0 });
        }
    }

    /// The result lasts as long as the id does.
    unsafe fn rdma_iw_cm_id(id: Arc<Id>) -> *mut bindings::iw_cm_id {
        match id.lower().as_deref() {
            Some(Lower::Iw(lower)) => lower.as_raw(),
            _ => ptr::null_mut(),
        }
    }

    unsafe fn "rust_" rdma_event_msg(event: bindings::rdma_cm_event_type) -> &'static CStr {
        EventType::text(event)
    }

    unsafe fn rdma_reject_msg(id: Arc<Id>, reason: c_int) -> &'static CStr {
        connect::reject_msg(&id, reason)
    }

    unsafe fn rdma_consumer_reject_data(
        id: Arc<Id>,
        event: &rdma_cm_event,
        len: Out<'_, u8>,
    ) -> *const c_void {
        let mut param = bindings::rdma_conn_param::default();
        if connect::is_consumer_reject(&id, event.status) {
            // SAFETY: A rejection is an event of a connection.
            param = unsafe { event.param.conn };
        }
        len.write(param.private_data_len);
        param.private_data
    }
}
