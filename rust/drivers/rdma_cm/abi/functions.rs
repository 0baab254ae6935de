// SPDX-License-Identifier: GPL-2.0

//! The exported functions that act. The headers in `include/rdma` say what each does.

use super::{
    consumer::Consumer,
    trace::Point,
    Cookie,
    IdParams,
    NewQp, //
};
use crate::{
    bind,
    connect,
    destroy,
    id::Id,
    join,
    listen,
    manager::MANAGER,
    migration,
    multicast::GroupName,
    qp_attr,
    resolve,
    route, //
};
use core::{
    mem::{
        self,
        ManuallyDrop, //
    },
    ptr, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    bindings::{
        self,
        rdma_cm_event_handler,
        rdma_cm_id,
        rdma_conn_param,
        rdma_ucm_ece,
        sockaddr, //
    },
    cm_id::Offered,
    diagnosis::Creator,
    export::{
        in_any_context,
        Const,
        FromC,
        IntoC,
        Out, //
    },
    ib_cm::ece_from_raw,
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
        },
    },
    rdma_cm::{
        ConnParam,
        Functions,
        EXTENSIONS, //
    },
    sa::ServiceQuestion,
    verbs::{
        EventType,
        OwnedQp,
        QpState,
        QpType, //
    },
};

/// Lets Rust modules call what the C manager lacks. Context: any.
pub(crate) fn offer_extensions() -> Offered<Functions> {
    static FUNCTIONS: Functions = Functions {
        set_cm_timeout: super::accessors::rdma_set_cm_timeout,
        set_peer_timeout: super::accessors::rdma_set_peer_timeout,
        set_freebind: super::accessors::rdma_set_freebind,
        set_nowait: super::accessors::rdma_set_nowait,
        set_alt_path: rdma_set_alt_path,
    };
    // SAFETY: They are this module's, which keeps the result until it is unloaded.
    unsafe { EXTENSIONS.offer(&FUNCTIONS) }
}

/// A module's name, or null for the calling process. It lasts until the module's ids are destroyed.
struct ModuleName(*const c_char);

fn create(
    net: &Net,
    consumer: Consumer,
    (space, qp_type): (u32, u32),
    ModuleName(module): ModuleName,
) -> Result<*mut rdma_cm_id> {
    let params = IdParams {
        space: PortSpace(space),
        qp_type: QpType(qp_type),
    };
    let owner = match module.is_null() {
        true => Creator::process(),
        // SAFETY: A module's name is a string.
        false => Creator::module(unsafe { CStr::from_char_ptr(module) }.to_bytes()),
    };
    let id = Id::create(MANAGER.get()?, net, params, owner, None)?;
    // SAFETY: The id is new, and a module destroys its ids before it goes.
    unsafe { id.handle.name(module) };
    id.handle.lock_new_handler().hand_over(&id, consumer);
    Ok(id.handle.as_raw())
}

/// `param` is an argument from C.
fn conn_param<'a>(
    param: Option<&'a rdma_conn_param>,
    ece: Option<&rdma_ucm_ece>,
) -> Option<ConnParam<'a>> {
    let (param, ece) = (param?, ece.map(ece_from_raw).unwrap_or_default());
    // SAFETY: The private data of a consumer's parameters lasts for the call.
    Some(unsafe { ConnParam::from_raw(param, ece) })
}

impl FromC for GroupName {
    type Raw = *mut sockaddr;

    unsafe fn from_c(raw: Self::Raw, len: u8) -> Self {
        Self {
            // SAFETY: The consumer passes a socket address, which lasts for the call.
            address: unsafe { Address::from_c(raw, len) },
            kept_at: raw.addr(),
        }
    }
}

rdma::c_functions! {
    /// Context: may sleep.
    unsafe fn "rust_" __rdma_create_kernel_id(
        net: &Net,
        handler: rdma_cm_event_handler,
        context: *mut c_void,
        space: bindings::rdma_ucm_port_space,
        qp_type: bindings::ib_qp_type,
        module: *const c_char,
    ) -> Result<*mut rdma_cm_id> {
        create(net, Consumer { handler, context }, (space, qp_type), ModuleName(module))
    }

    /// Context: may sleep.
    unsafe fn "rust_" rdma_create_user_id(
        handler: rdma_cm_event_handler,
        context: *mut c_void,
        space: bindings::rdma_ucm_port_space,
        qp_type: bindings::ib_qp_type,
    ) -> Result<*mut rdma_cm_id> {
        let consumer = Consumer { handler, context };
        create(&*Net::current()?, consumer, (space, qp_type), ModuleName(ptr::null()))
    }

    /// Context: may sleep; not from the id's handler.
    unsafe fn rdma_destroy_id(id: Arc<Id>) {
        let held = id.handle.lock_handler();
        migration::follow(&id);
        // SAFETY: This id is the one that is locked, and by this call its consumer lets go of it.
        unsafe { held.dismiss(&id) };
        destroy::destroy_under(&id, held)
    }

    /// Context: may sleep.
    unsafe fn rdma_lock_handler(id: Arc<Id>) {
        mem::forget(id.handle.lock_handler())
    }

    /// Context: may sleep.
    unsafe fn rdma_unlock_handler(id: Arc<Id>) {
        // SAFETY: The consumer has called `rdma_lock_handler`.
        drop(ManuallyDrop::into_inner(unsafe { id.handle.handler_locked_by_consumer() }))
    }

    /// Context: may sleep.
    unsafe fn rdma_bind_addr(id: Arc<Id>, local: Address) -> Result {
        bind::bind(&id, &local)
    }

    /// Context: may sleep.
    unsafe fn rdma_resolve_addr(
        id: Arc<Id>,
        local: Address,
        remote: Const<Address>,
        timeout_ms: c_ulong,
    ) -> Result {
        resolve::resolve_addr(&id, &local, &remote.0, timeout_ms)
    }

    /// Context: may sleep.
    unsafe fn rdma_resolve_route(id: Arc<Id>, timeout_ms: c_ulong) -> Result {
        route::resolve_route(&id, timeout_ms)
    }

    /// Context: may sleep.
    unsafe fn rdma_set_ib_path(id: Arc<Id>, path: Option<&PathRec>) -> Result {
        route::set_path(&id, *path.ok_or(EINVAL)?)
    }

    /// Context: may sleep.
    unsafe fn rdma_set_alt_path(id: Arc<Id>, path: Option<&PathRec>) -> Result {
        migration::set_alternate_path(&id, path.copied())
    }

    /// Context: may sleep.
    unsafe fn rdma_resolve_ib_service(
        id: Arc<Id>,
        service: &bindings::rdma_ucm_ib_service,
    ) -> Result {
        let mut name = [0; 64];
        let given = service.service_name.iter().take(name.len() - 1).take_while(|&&c| c != 0);
        name.iter_mut().zip(given).for_each(|(to, from)| *to = *from);
        let has = |flag: u32| service.flags & flag != 0;
        let question = ServiceQuestion {
            id: has(bindings::RDMA_USER_CM_IB_SERVICE_FLAG_ID)
                .then_some(ServiceId(service.service_id)),
            name: has(bindings::RDMA_USER_CM_IB_SERVICE_FLAG_NAME).then_some(name),
        };
        route::resolve_service(&id, &question)
    }

    /// Context: may sleep.
    unsafe fn rdma_listen(id: Arc<Id>, backlog: c_int) -> Result {
        listen::listen(&id, backlog)
    }

    /// Context: may sleep.
    unsafe fn rdma_create_qp(
        id: Arc<Id>,
        pd: *mut bindings::ib_pd,
        attr: *mut bindings::ib_qp_init_attr,
    ) -> Result {
        let created = qp_attr::create_qp(&id, |port| {
            // SAFETY: The attributes are the consumer's, who lends them for the call.
            let attr = unsafe { &mut *attr };
            // SAFETY: The consumer keeps the domain and the queues until it has destroyed the QP.
            NewQp::new(|name| unsafe { OwnedQp::create(port, pd, attr, name) })
        });
        // SAFETY: All three are valid, and the tracepoint only reads them.
        unsafe { bindings::call_cm_qp_create(id.handle.as_private(), pd, attr, created.into_c()) };
        created
    }

    /// Context: may sleep.
    unsafe fn rdma_destroy_qp(id: Arc<Id>) {
        id.handle.trace(Point::QpDestroy);
        migration::follow(&id);
        // SAFETY: By this call the consumer says that it has finished with the QP.
        unsafe { id.handle.lock_qp().destroy() };
    }

    /// Context: atomic.
    unsafe fn rdma_init_qp_attr(
        id: Arc<Id>,
        attr: *mut bindings::ib_qp_attr,
        mask: Out<'_, c_int>,
    ) -> Result {
        // SAFETY: The consumer has set the state.
        let state = unsafe { QpState::wanted_by(attr) };
        let chosen = &qp_attr::choose(&id, id.lower().as_deref(), state);
let chosen = chosen.as_ref().map_err(|it| *it)?;
        // The id holds its own source for as long as it lasts; the lower manager only lends its.
        let attachment = id.attachment();
        let source = attachment.as_ref().and_then(|it| it.source.as_deref());
        // SAFETY: The attributes are the consumer's, who lends them for the call.
        mask.write(unsafe { chosen.write_to(attr, source) });
        Ok(())
    }

    /// Context: may sleep; not from the id's handler.
    unsafe fn rdma_connect(id: Arc<Id>, param: Option<&rdma_conn_param>) -> Result {
        connect::connect(&id, &id.handle.lock_handler(), conn_param(param, None))
    }

    /// Context: may sleep; not from the id's handler.
    unsafe fn rdma_connect_ece(
        id: Arc<Id>,
        param: Option<&rdma_conn_param>,
        ece: Option<&rdma_ucm_ece>,
    ) -> Result {
        connect::connect(&id, &id.handle.lock_handler(), conn_param(param, ece))
    }

    /// Context: may sleep; under the handler mutex.
    unsafe fn rdma_connect_locked(id: Arc<Id>, param: Option<&rdma_conn_param>) -> Result {
        // SAFETY: The header has the consumer hold the mutex for this call.
        let held = unsafe { id.handle.handler_locked_by_consumer() };
        connect::connect(&id, &held, conn_param(param, None))
    }

    /// Context: may sleep; under the handler mutex.
    unsafe fn rdma_accept(id: Arc<Id>, param: Option<&rdma_conn_param>) -> Result {
        // SAFETY: The header has the consumer hold the mutex for this call.
        let held = unsafe { id.handle.handler_locked_by_consumer() };
        connect::accept(&id, &held, conn_param(param, None))
    }

    /// Context: may sleep; under the handler mutex.
    unsafe fn rdma_accept_ece(
        id: Arc<Id>,
        param: Option<&rdma_conn_param>,
        ece: Option<&rdma_ucm_ece>,
    ) -> Result {
        // SAFETY: The header has the consumer hold the mutex for this call.
        let held = unsafe { id.handle.handler_locked_by_consumer() };
        connect::accept(&id, &held, conn_param(param, ece))
    }

    /// Context: atomic on InfiniBand and RoCE; may sleep on iWARP.
    unsafe fn rdma_reject(id: Arc<Id>, data[len]: &[u8], reason: u8) -> Result {
        connect::reject(&id, data, RejectReason(reason.into()))
    }

    /// Context: may sleep.
    unsafe fn rdma_disconnect(id: Arc<Id>) -> Result {
        connect::disconnect(&id)
    }

    /// Context: any. Nothing is allocated.
    unsafe fn "rust_" rdma_notify(id: Arc<Id>, event: bindings::ib_event_type) -> Result {
        in_any_context(id, Id::wake, |id| id.notify(EventType(event)))
    }

    /// Context: any. Nothing is allocated.
    unsafe fn rdma_establish(id: Arc<Id>) -> Result {
        in_any_context(id, Id::wake, |id| id.notify(EventType::COMM_EST))
    }

    /// Context: may sleep.
    unsafe fn rdma_join_multicast(
        id: Arc<Id>,
        group: GroupName,
        join_state: u8,
        context: *mut c_void,
    ) -> Result {
        join::join(&id, group, join_state, Cookie(context))
    }

    /// Context: may sleep.
    unsafe fn rdma_leave_multicast(id: Arc<Id>, group: GroupName) {
        if let Some(groups) = id.groups() {
            groups.leave(group);
        }
    }
}
