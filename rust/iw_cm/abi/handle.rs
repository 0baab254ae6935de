// SPDX-License-Identifier: GPL-2.0

//! The `struct iw_cm_id` that a consumer and a provider share. Context: any.

use super::{
    Address,
    Event,
    Provider,
    Raised, //
};
use crate::id::Id;
use kernel::{
    container_of,
    error::from_result,
    prelude::*,
    sync::{
        Arc,
        ArcBorrow, //
    },
    types::Opaque,
};
use rdma::bindings::{
    self,
    iw_cm_id, //
};

/// A consumer's handler and its argument.
#[derive(Clone, Copy)]
pub(crate) struct Consumer {
    pub(super) handler: bindings::iw_cm_handler,
    pub(super) context: *mut c_void,
}

/// The C structure is the only copy of its fields: consumers and providers both write to it, so
/// each is loaded when it is used.
///
/// # Invariants
///
/// The structure is initialised, and its handler is null or may be called with it. It is the handle
/// of an [`Id`] in an [`Arc`] by the time that C sees it.
#[repr(transparent)]
pub(crate) struct Handle(Opaque<iw_cm_id>);

// SAFETY: The fields are plain values that any thread may load and store.
unsafe impl Send for Handle {}
// SAFETY: As above; no Rust reference to a field is ever made.
unsafe impl Sync for Handle {}

macro_rules! load {
    ($handle:expr, $field:ident) => {{
        let raw = $handle.as_raw();
        // SAFETY: The structure is initialised by the invariant.
        unsafe { (&raw const (*raw).$field).read_volatile() }
    }};
}

macro_rules! store {
    ($handle:expr, $field:ident, $value:expr) => {{
        let (raw, value) = ($handle.as_raw(), $value);
        // SAFETY: The structure is valid by the invariant.
        unsafe { (&raw mut (*raw).$field).write_volatile(value) }
    }};
}

impl Handle {
    /// Creates a handle with no consumer.
    pub(crate) fn new(provider: &Provider) -> Self {
        Self(Opaque::new(iw_cm_id {
            device: provider.as_raw(),
            event_handler: Some(event_handler),
            add_ref: Some(add_ref),
            rem_ref: Some(rem_ref),
            ..Default::default()
        }))
    }

    pub(super) fn as_raw(&self) -> *mut iw_cm_id {
        self.0.get()
    }

    /// Returns the id behind a C pointer.
    ///
    /// The reference is counted, since the id may be destroyed by its handler during the call.
    ///
    /// # Safety
    ///
    /// `raw` must have come from this module, and the caller must be the consumer of an id that is
    /// not destroyed, or a provider that holds a reference.
    pub(super) unsafe fn id(raw: *mut iw_cm_id) -> Arc<Id> {
        // SAFETY: It is the handle of an `Id` by the invariant.
        let id = unsafe { container_of!(raw.cast::<Self>(), Id, handle) };
        // SAFETY: That is in an `Arc`, which its owner or the provider's reference keeps.
        unsafe { ArcBorrow::from_raw(id) }.into()
    }

    pub(crate) fn consumer(&self) -> Consumer {
        Consumer {
            handler: load!(self, cm_handler),
            context: load!(self, context),
        }
    }

    pub(crate) fn set_consumer(&self, consumer: Consumer) {
        // INVARIANT: A `Consumer` can only be made in this module, from what C passed in.
        store!(self, cm_handler, consumer.handler);
        store!(self, context, consumer.context);
    }

    /// Makes this the id by which the provider takes the answer to `request`.
    pub(crate) fn adopt(&self, request: &Event) {
        store!(self, provider_data, request.provider_data());
        self.set_mapped_local(request.local());
        self.set_mapped_remote(request.remote());
    }

    pub(crate) fn local(&self) -> Address {
        Address::from_raw(load!(self, local_addr))
    }

    pub(crate) fn remote(&self) -> Address {
        Address::from_raw(load!(self, remote_addr))
    }

    pub(crate) fn mapped_local(&self) -> Address {
        Address::from_raw(load!(self, m_local_addr))
    }

    pub(crate) fn set_local(&self, address: Address) {
        store!(self, local_addr, address.to_raw());
    }

    pub(crate) fn set_remote(&self, address: Address) {
        store!(self, remote_addr, address.to_raw());
    }

    pub(crate) fn set_mapped_local(&self, address: Address) {
        store!(self, m_local_addr, address.to_raw());
    }

    pub(crate) fn set_mapped_remote(&self, address: Address) {
        store!(self, m_remote_addr, address.to_raw());
    }

    /// Only during a consumer's call, since the flag shares a byte with the consumer's own.
    pub(crate) fn set_is_mapped(&self, mapped: bool) {
        // SAFETY: The structure is valid by the invariant.
        unsafe { bindings::iw_cm_set_mapped(self.as_raw(), mapped) }
    }
}

/// # Safety
///
/// Only for a provider to call, on an id that it holds, with a valid event.
unsafe extern "C" fn event_handler(id: *mut iw_cm_id, event: *mut bindings::iw_cm_event) -> c_int {
    // SAFETY: The caller's promise.
    let id = unsafe { Handle::id(id) };
    // SAFETY: The caller's promise.
    let event = unsafe { &*event };
    // SAFETY: The private data of a valid event is readable.
    let raised = unsafe { Raised::new(event) };
    from_result(|| id.upcall(&raised).map(|()| 0))
}

/// # Safety
///
/// Only for a provider to call, on an id that it holds or is being called with.
unsafe extern "C" fn add_ref(id: *mut iw_cm_id) {
    // SAFETY: The caller's promise.
    let _ = Arc::into_raw(unsafe { Handle::id(id) });
}

/// # Safety
///
/// Only for a provider to call, once for each [`add_ref`].
unsafe extern "C" fn rem_ref(id: *mut iw_cm_id) {
    // SAFETY: It is the handle of an `Id` by the invariant.
    let id = unsafe { container_of!(id.cast::<Handle>(), Id, handle) };
    // The last reference lets unloading go on before the drop is over. Its grace period covers that.
    let _text = kernel::sync::rcu::read_lock();
    // SAFETY: This takes back the reference that `add_ref` gave away.
    drop(unsafe { Arc::from_raw(id) });
}
