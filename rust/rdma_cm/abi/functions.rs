// SPDX-License-Identifier: GPL-2.0

//! The exported functions that act. The headers in `include/rdma` say what each does.
//!
//! Their safety contract is the same throughout: an id came from this module and has not been
//! destroyed, and any other pointer is valid for the call, or null where the header allows it.

#![expect(clippy::missing_safety_doc)]

use super::{
    consumer::Consumer,
    event,
    trace::Point,
    Blueprint,
    Cookie,
    Handle,
    HandlerLock,
    QpAttrs,
    QpEvent,
    QpRecipe,
    QpType, //
};
use crate::{
    event::Terms,
    id::Id,
    manager::Manager,
    multicast::GroupName, //
};
use core::{
    mem::{
        self,
        ManuallyDrop, //
    },
    ptr,
};
use kernel::{
    error::from_result,
    prelude::*,
    sync::Arc, //
};
use rdma::{
    addr::read_address,
    bindings::{
        self,
        rdma_cm_event_handler,
        rdma_cm_id,
        rdma_conn_param,
        rdma_ucm_ece,
        sockaddr, //
    },
    diagnosis::Owner,
    os::net::Net,
    path::PathRec,
    proto::{
        cma::{
            Address,
            PortSpace, //
        },
        wire::{
            RejectReason,
            ServiceId, //
        }, //
    },
    sa::ServiceQuestion, //
};

/// Runs `call` on the id behind a consumer's pointer, and returns an errno or zero.
pub(super) unsafe fn with_id(raw: *mut rdma_cm_id, call: impl FnOnce(&Arc<Id>) -> Result) -> c_int {
    // SAFETY: The contract above.
    from_result(|| call(&unsafe { Handle::id(raw) }).map(|()| 0))
}

unsafe fn create(
    net: &Net,
    consumer: Consumer,
    space: bindings::rdma_ucm_port_space,
    qp_type: bindings::ib_qp_type,
    module: *const c_char,
) -> *mut rdma_cm_id {
    let blueprint = Blueprint {
        space: PortSpace(space),
        qp_type: QpType(qp_type),
    };
    let owner = match module.is_null() {
        true => Owner::process(net),
        // SAFETY: The contract above.
        false => Owner::module(unsafe { CStr::from_char_ptr(module) }.to_bytes(), net),
    };
    let id = Manager::get().and_then(|manager| Id::create(&manager, net, blueprint, owner, None));
    id.map_or_else(Error::to_ptr, |id| {
        // SAFETY: The id is new, and a module destroys its ids before it goes.
        unsafe { id.handle.name(module) };
        id.handle.lock_new_handler().hand_over(&id, consumer);
        id.handle.as_raw()
    })
}

unsafe fn terms<'a>(param: *const rdma_conn_param, ece: *const rdma_ucm_ece) -> Option<Terms<'a>> {
    // SAFETY: The contract above.
    let ece = unsafe { ece.as_ref() }.copied().unwrap_or_default();
    // SAFETY: The contract above.
    let param = unsafe { param.as_ref() }?;
    // SAFETY: The contract above.
    Some(unsafe { event::terms(param, &ece) })
}

unsafe fn group_name(raw: *const sockaddr) -> GroupName {
    GroupName {
        // SAFETY: The contract above.
        address: unsafe { read_address(raw) },
        kept_at: raw.addr(),
    }
}

/// For the calls that the consumer makes under the handler mutex.
unsafe fn with_held(
    raw: *mut rdma_cm_id,
    call: impl FnOnce(&Arc<Id>, &HandlerLock<'_>) -> Result,
) -> c_int {
    // SAFETY: The consumer holds the mutex.
    let call = |id: &Arc<Id>| call(id, &*unsafe { id.handle.handler_locked_by_consumer() });
    // SAFETY: The contract above.
    unsafe { with_id(raw, call) }
}

rdma::c_functions! {
    /// Context: may sleep.
    unsafe fn __rdma_create_kernel_id(
        net: *mut bindings::net,
        handler: rdma_cm_event_handler,
        context: *mut c_void,
        space: bindings::rdma_ucm_port_space,
        qp_type: bindings::ib_qp_type,
        module: *const c_char,
    ) -> *mut rdma_cm_id {
        // SAFETY: The contract above.
        let net = unsafe { Net::from_raw(net) };
        // SAFETY: The contract above.
        unsafe { create(net, Consumer { handler, context }, space, qp_type, module) }
    }

    /// Context: may sleep.
    unsafe fn rdma_create_user_id(
        handler: rdma_cm_event_handler,
        context: *mut c_void,
        space: bindings::rdma_ucm_port_space,
        qp_type: bindings::ib_qp_type,
    ) -> *mut rdma_cm_id {
        let consumer = Consumer { handler, context };
        match Net::current() {
            // SAFETY: The contract above.
            Ok(net) => unsafe { create(&net, consumer, space, qp_type, ptr::null()) },
            Err(error) => error.to_ptr(),
        }
    }

    /// Context: may sleep; not from the id's handler.
    unsafe fn rdma_destroy_id(id: *mut rdma_cm_id) {
        // SAFETY: The contract above.
        let id = unsafe { Handle::id(id) };
        let held = id.handle.lock_handler();
        id.follow_migration();
        held.dismiss();
        id.destroy_under(held)
    }

    /// Context: may sleep.
    unsafe fn rdma_lock_handler(id: *mut rdma_cm_id) {
        // SAFETY: The contract above.
        mem::forget(unsafe { Handle::id(id) }.handle.lock_handler())
    }

    /// Context: may sleep.
    unsafe fn rdma_unlock_handler(id: *mut rdma_cm_id) {
        // SAFETY: The contract above.
        let id = unsafe { Handle::id(id) };
        // SAFETY: The consumer has called `rdma_lock_handler`.
        drop(ManuallyDrop::into_inner(unsafe { id.handle.handler_locked_by_consumer() }))
    }

    /// Context: may sleep.
    unsafe fn rdma_bind_addr(id: *mut rdma_cm_id, local: *mut sockaddr) -> c_int {
        // SAFETY: The contract above.
        let local = unsafe { read_address(local) };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.bind(&local)) }
    }

    /// Context: may sleep.
    unsafe fn rdma_resolve_addr(
        id: *mut rdma_cm_id,
        local: *mut sockaddr,
        remote: *const sockaddr,
        timeout_ms: c_ulong,
    ) -> c_int {
        // SAFETY: The contract above.
        let local = (!local.is_null()).then(|| unsafe { read_address(local) });
        let local = local.filter(|&local| local != Address::NONE);
        // SAFETY: The contract above.
        let remote = unsafe { read_address(remote) };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.resolve_address(local.as_ref(), &remote, timeout_ms)) }
    }

    /// Context: may sleep.
    unsafe fn rdma_resolve_route(id: *mut rdma_cm_id, timeout_ms: c_ulong) -> c_int {
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.resolve_route(timeout_ms)) }
    }

    /// Context: may sleep.
    unsafe fn rdma_set_ib_path(id: *mut rdma_cm_id, path: *mut bindings::sa_path_rec) -> c_int {
        // SAFETY: The contract above.
        let path = unsafe { PathRec::from_raw(path) };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.set_path(*path.ok_or(EINVAL)?)) }
    }

    /// Context: may sleep.
    unsafe fn rdma_set_alt_path(id: *mut rdma_cm_id, path: *mut bindings::sa_path_rec) -> c_int {
        // SAFETY: The contract above.
        let path = unsafe { PathRec::from_raw(path) };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.set_alternate_path(path.copied())) }
    }

    /// Context: may sleep.
    unsafe fn rdma_resolve_ib_service(
        id: *mut rdma_cm_id,
        service: *mut bindings::rdma_ucm_ib_service,
    ) -> c_int {
        // SAFETY: The contract above.
        let service = unsafe { &*service };
        let mut name = [0; 64];
        let given = service.service_name.iter().take(name.len() - 1).take_while(|&&c| c != 0);
        name.iter_mut().zip(given).for_each(|(to, from)| *to = *from);
        let has = |flag: u32| service.flags & flag != 0;
        let question = ServiceQuestion {
            id: has(bindings::RDMA_USER_CM_IB_SERVICE_FLAG_ID)
                .then_some(ServiceId(service.service_id)),
            name: has(bindings::RDMA_USER_CM_IB_SERVICE_FLAG_NAME).then_some(name),
        };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.resolve_service(&question)) }
    }

    /// Context: may sleep.
    unsafe fn rdma_listen(id: *mut rdma_cm_id, backlog: c_int) -> c_int {
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.listen(backlog)) }
    }

    /// Context: may sleep.
    unsafe fn rdma_create_qp(
        id: *mut rdma_cm_id,
        pd: *mut bindings::ib_pd,
        attrs: *mut bindings::ib_qp_init_attr,
    ) -> c_int {
        // SAFETY: The contract above.
        let attrs = unsafe { &mut *attrs };
        // SAFETY: The contract above.
        let id = unsafe { Handle::id(id) };
        let result = from_result(|| id.create_qp(QpRecipe { pd, attrs }).map(|()| 0));
        // SAFETY: The contract above.
        unsafe { bindings::call_cm_qp_create(id.handle.as_private(), pd, attrs, result) };
        result
    }

    /// Context: may sleep.
    unsafe fn rdma_destroy_qp(id: *mut rdma_cm_id) {
        // SAFETY: The contract above.
        let id = unsafe { Handle::id(id) };
        id.handle.trace(Point::QpDestroy);
        id.follow_migration();
        id.handle.lock_qp().destroy();
    }

    /// Context: atomic.
    unsafe fn rdma_init_qp_attr(
        id: *mut rdma_cm_id,
        attrs: *mut bindings::ib_qp_attr,
        mask: *mut c_int,
    ) -> c_int {
        let fill = |id: &Arc<Id>| {
            let lower = id.lower.borrow();
            let lower = lower.as_deref();
            // SAFETY: The contract above.
            let filled = unsafe { QpAttrs::fill(attrs, |attrs| id.fill_qp_attrs(lower, attrs)) }?;
            // SAFETY: The contract above.
            unsafe { mask.write(filled as c_int) };
            Ok(())
        };
        // SAFETY: The contract above.
        unsafe { with_id(id, fill) }
    }

    /// Context: may sleep; not from the id's handler.
    unsafe fn rdma_connect(id: *mut rdma_cm_id, param: *mut rdma_conn_param) -> c_int {
        // SAFETY: The contract above.
        unsafe { rdma_connect_ece(id, param, ptr::null_mut()) }
    }

    /// Context: may sleep; not from the id's handler.
    unsafe fn rdma_connect_ece(
        id: *mut rdma_cm_id,
        param: *mut rdma_conn_param,
        ece: *mut rdma_ucm_ece,
    ) -> c_int {
        // SAFETY: The contract above.
        let terms = unsafe { terms(param, ece) };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.connect(&id.handle.lock_handler(), terms)) }
    }

    /// Context: may sleep; under the handler mutex.
    unsafe fn rdma_connect_locked(id: *mut rdma_cm_id, param: *mut rdma_conn_param) -> c_int {
        // SAFETY: The contract above.
        let terms = unsafe { terms(param, ptr::null()) };
        // SAFETY: The contract above.
        unsafe { with_held(id, |id, held| id.connect(held, terms)) }
    }

    /// Context: may sleep; under the handler mutex.
    unsafe fn rdma_accept(id: *mut rdma_cm_id, param: *mut rdma_conn_param) -> c_int {
        // SAFETY: The contract above.
        unsafe { rdma_accept_ece(id, param, ptr::null_mut()) }
    }

    /// Context: may sleep; under the handler mutex.
    unsafe fn rdma_accept_ece(
        id: *mut rdma_cm_id,
        param: *mut rdma_conn_param,
        ece: *mut rdma_ucm_ece,
    ) -> c_int {
        // SAFETY: The contract above.
        let terms = unsafe { terms(param, ece) };
        // SAFETY: The contract above.
        unsafe { with_held(id, |id, held| id.accept(held, terms)) }
    }

    /// Context: atomic on InfiniBand and RoCE; may sleep on iWARP.
    unsafe fn rdma_reject(id: *mut rdma_cm_id, data: *const c_void, len: u8, reason: u8) -> c_int {
        // SAFETY: The contract above.
        let data = unsafe { event::bytes(data, len) };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.reject(data, RejectReason(reason.into()))) }
    }

    /// Context: may sleep.
    unsafe fn rdma_disconnect(id: *mut rdma_cm_id) -> c_int {
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.disconnect()) }
    }

    /// Context: any. Nothing is allocated.
    unsafe fn rdma_notify(id: *mut rdma_cm_id, event: bindings::ib_event_type) -> c_int {
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.notify(QpEvent(event))) }
    }

    /// Context: any. Nothing is allocated.
    unsafe fn rdma_establish(id: *mut rdma_cm_id) -> c_int {
        // SAFETY: The contract above.
        unsafe { rdma_notify(id, bindings::IB_EVENT_COMM_EST) }
    }

    /// Context: may sleep.
    unsafe fn rdma_join_multicast(
        id: *mut rdma_cm_id,
        group: *mut sockaddr,
        join_state: u8,
        context: *mut c_void,
    ) -> c_int {
        // SAFETY: The contract above.
        let group = unsafe { group_name(group) };
        // SAFETY: The contract above.
        unsafe { with_id(id, |id| id.join(group, join_state, Cookie(context))) }
    }

    /// Context: may sleep.
    unsafe fn rdma_leave_multicast(id: *mut rdma_cm_id, group: *mut sockaddr) {
        // SAFETY: The contract above.
        let group = unsafe { group_name(group) };
        // SAFETY: The contract above.
        unsafe { Handle::id(id) }.leave(group)
    }
}
