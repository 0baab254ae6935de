// SPDX-License-Identifier: GPL-2.0

//! An id, and the calls on it.

use super::{
    callback::callback,
    ConnParam,
    Handler, //
};
use crate::{
    addr::Sockaddr,
    bindings::{
        self,
        rdma_cm_id, //
    },
    cm_id::{
        self,
        CmId, //
    },
    export::raw_bytes,
    ib_cm::ece_to_raw,
    os::net::Net,
    proto::{
        cma::{
            Address,
            PortSpace, //
        },
        wire::RejectReason, //
    },
    verbs::{
        EventType,
        QpAttr,
        QpState,
        QpType, //
    },
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        atomic::{
            atomic_load,
            Acquire,
            AtomicFlag,
            Release, //
        },
        Arc, //
    },
    types::NotThreadSafe, //
};

impl CmId for rdma_cm_id {
    /// Whether the id listens, has asked for a connection, or was made for a request.
    type Extra = AtomicFlag;
    const DESTROY: unsafe extern "C" fn(*mut Self) = bindings::rdma_destroy_id;
}

/// An id. The removal of its device waits until it is dropped.
#[doc(alias = "rdma_cm_id")]
pub type Id<H> = cm_id::Id<rdma_cm_id, H>;

/// Context: may sleep, unless stated.
impl<H: Handler> Id<H> {
    /// Creates an idle id, which is listed under `owner`.
    #[doc(alias = "rdma_create_id")]
    pub fn new(
        net: &Net,
        owner: &'static CStr,
        space: PortSpace,
        qp_type: QpType,
        handler: Arc<H>,
    ) -> Result<Self> {
        let (net, owner) = (net.as_raw(), owner.as_char_ptr());
        // SAFETY: The namespace is valid, and the name lasts.
        let create = |context| unsafe {
            bindings::__rdma_create_kernel_id(
                net,
                Some(callback::<H>),
                context,
                space.0,
                qp_type.0,
                owner,
            )
        };
        // SAFETY: That returns an error, or a new id with this callback and the context.
        unsafe { Self::create(Some(handler), AtomicFlag::new(false), create) }
    }

    /// Creates an idle id of the calling process, in its namespace.
    #[doc(alias = "rdma_create_user_id")]
    pub fn for_process(space: PortSpace, qp_type: QpType, handler: Arc<H>) -> Result<Self> {
        // SAFETY: A process that makes a call has a namespace, as has a kernel thread.
        let create = |context| unsafe {
            bindings::rdma_create_user_id(Some(callback::<H>), context, space.0, qp_type.0)
        };
        // SAFETY: That returns an error, or a new id with this callback and the context.
        unsafe { Self::create(Some(handler), AtomicFlag::new(false), create) }
    }

    /// Returns the device, once the id has one.
    ///
    /// The C manager takes it away again if the call that found it fails.
    pub(super) fn raw_device(&self) -> Result<*mut bindings::ib_device> {
        let raw = self.as_raw();
        // SAFETY: The id is live, and the managers store the field whole.
        let device = unsafe { atomic_load(&raw mut (*raw).device, Acquire) };
        Some(device).filter(|it| !it.is_null()).ok_or(EINVAL)
    }

    /// Takes a local address and port.
    pub fn bind_addr(&self, local: &Address) -> Result {
        // SAFETY: The id is live, and the address is whole.
        self.opening(|id| unsafe { bindings::rdma_bind_addr(id, Sockaddr::new(local).as_raw()) })
    }

    /// Listens.
    pub fn listen(&self, backlog: c_int) -> Result {
        // SAFETY: The id is live.
        self.opening(|id| unsafe { bindings::rdma_listen(id, backlog) })?;
        self.extra.store(true, Release);
        Ok(())
    }

    /// Starts to look for the peer's link address, and the device that reaches it.
    pub fn resolve_addr(
        &self,
        local: Option<&Address>,
        remote: &Address,
        timeout_ms: c_ulong,
    ) -> Result {
        let (mut local, mut remote) = (local.map(Sockaddr::new), Sockaddr::new(remote));
        let local = local.as_mut().map_or(ptr::null_mut(), Sockaddr::as_raw);
        // SAFETY: The id is live, and the addresses are whole, of which the first may be null.
        self.opening(|id| unsafe {
            bindings::rdma_resolve_addr(id, local, remote.as_raw(), timeout_ms)
        })
    }

    /// Starts to look for a path.
    pub fn resolve_route(&self, timeout_ms: c_ulong) -> Result {
        // The C manager takes the address for resolved a moment before it has a device.
        self.raw_device()?;
        // SAFETY: The id is live, and has a device.
        to_result(unsafe { bindings::rdma_resolve_route(self.as_raw(), timeout_ms) })
    }

    /// Takes the handler mutex, which keeps the id's events out.
    pub fn lock_handler(&self) -> HandlerLock<'_, H> {
        // SAFETY: The id is live.
        unsafe { bindings::rdma_lock_handler(self.as_raw()) };
        HandlerLock(self, NotThreadSafe)
    }

    /// Returns the id for a call on its connection.
    ///
    /// While a connect is failing, the C manager destroys the lower id that such a call uses.
    pub(super) fn connected(&self) -> Result<*mut rdma_cm_id> {
        self.raw_device()?;
        self.extra
            .load(Acquire)
            .then(|| self.as_raw())
            .ok_or(EINVAL)
    }

    /// Rejects a request or a reply.
    pub fn reject(&self, data: &[u8], reason: RejectReason) -> Result {
        let (raw, (data, len)) = (self.connected()?, raw_bytes(data)?);
        let reason = reason.0.try_into()?;
        // SAFETY: The id is live, and the data is borrowed.
        to_result(unsafe { bindings::rdma_reject(raw, data, len, reason) })
    }

    /// Ends the connection, or confirms that the peer has.
    pub fn disconnect(&self) -> Result {
        let raw = self.connected()?;
        // SAFETY: The id is live.
        to_result(unsafe { bindings::rdma_disconnect(raw) })
    }

    /// Passes on what the adapter has said of the QP.
    ///
    /// Context: any. Nothing is allocated.
    pub fn notify(&self, event: EventType) -> Result {
        let raw = self.connected()?;
        // SAFETY: The id is live, and both outputs are writable.
        let fill = |attr, mask| unsafe { bindings::rdma_init_qp_attr(raw, attr, mask) };
        crate::ib_cm::check_notify(event, || QpAttr::filled(QpState::Rtr, fill))?;
        // SAFETY: The id is live.
        to_result(unsafe { bindings::rdma_notify(raw, event.0) })
    }
}

/// An id's handler mutex, held.
///
/// # Invariants
///
/// This task holds the mutex.
pub struct HandlerLock<'a, H: Handler>(&'a Id<H>, NotThreadSafe);

/// Context: may sleep.
impl<H: Handler> HandlerLock<'_, H> {
    /// Asks for a connection, once the route is known. Vendor options are left out.
    #[doc(alias = "rdma_connect_locked")]
    pub fn connect(&self, param: &ConnParam<'_>) -> Result {
        let mut raw = Default::default();
        param.write_to(&mut raw)?;
        // SAFETY: The id is live, the mutex is held by the invariant, and the data is borrowed.
        to_result(unsafe { bindings::rdma_connect_locked(self.0.as_raw(), &mut raw) })?;
        self.0.extra.store(true, Release);
        Ok(())
    }

    /// Accepts the request that made the id.
    #[doc(alias = "rdma_accept_ece")]
    pub fn accept(&self, param: &ConnParam<'_>) -> Result {
        let (id, mut raw, mut ece) = (
            self.0.connected()?,
            Default::default(),
            ece_to_raw(param.ece),
        );
        param.write_to(&mut raw)?;
        // SAFETY: The id is live, the mutex is held by the invariant, and the data is borrowed.
        to_result(unsafe { bindings::rdma_accept_ece(id, &mut raw, &mut ece) })
    }

    /// Accepts the peer's reply, on an id that has no QP of the manager's.
    pub fn confirm(&self) -> Result {
        let (id, mut ece) = (self.0.connected()?, Default::default());
        // SAFETY: The id is live, the mutex is held by the invariant, and the parameters may be
        // null.
        to_result(unsafe { bindings::rdma_accept_ece(id, ptr::null_mut(), &mut ece) })
    }
}

impl<H: Handler> Drop for HandlerLock<'_, H> {
    fn drop(&mut self) {
        // SAFETY: This task holds the mutex by the invariant.
        unsafe { bindings::rdma_unlock_handler(self.0.as_raw()) }
    }
}
