// SPDX-License-Identifier: GPL-2.0

//! The `struct iw_cm_id` that a consumer and a provider share. Context: any.

use super::{
    consumer::{
        Consumer,
        Hold, //
    },
    fields::{
        load,
        store, //
    },
    Address,
    Claim,
    Provider,
    Raised, //
};
use crate::id::Id;
use kernel::{
    container_of,
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Release, //
        },
        Arc,
        ArcBorrow, //
    },
    types::Opaque,
};
use rdma::{
    bindings::{
        self,
        iw_cm_id, //
    },
    device::DeviceKey,
};

/// What the provider knows an id as, and so what it may be asked to do with it.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(super) enum Role {
    Unknown,
    Listener,
    Request,
    /// A connection, or busy with a call, or done with.
    Other,
}

/// The C structure is the only copy of its fields: consumers and providers both write to it, so
/// each is loaded when it is used.
///
/// # Invariants
///
/// The structure is initialised, and its provider's data suits `role`. C learns of it only by way of
/// the `Arc<Id>` around it.
#[pin_data]
pub(crate) struct Handle {
    #[pin]
    raw: Opaque<iw_cm_id>,
    role: Atomic<u32>,
    is_on_siw: bool,
    #[pin]
    pub(super) hold: Hold,
}

// SAFETY: The fields are plain values that any thread may load and store, or have their own lock.
unsafe impl Send for Handle {}
// SAFETY: As above; no Rust reference to a field of the C structure is ever made.
unsafe impl Sync for Handle {}

impl Handle {
    /// Creates a handle with no consumer.
    pub(crate) fn new(provider: &Provider) -> impl PinInit<Self> + '_ {
        pin_init!(Self {
            raw: Opaque::new(iw_cm_id {
                device: provider.as_raw(),
                event_handler: Some(event_handler),
                add_ref: Some(add_ref),
                rem_ref: Some(rem_ref),
                ..Default::default()
            }),
            role: Atomic::new(Role::Unknown as u32),
            is_on_siw: provider.driver() == bindings::RDMA_DRIVER_SIW,
            hold <- Hold::new(),
        })
    }

    pub(super) fn as_raw(&self) -> *mut iw_cm_id {
        self.raw.get()
    }

    pub(super) fn device(&self) -> DeviceKey {
        DeviceKey::of(load!(self, device))
    }

    /// Runs `change` if the id is in the role `from`, and gives it the role that is returned.
    pub(super) fn recast(&self, from: Role, change: impl FnOnce() -> (Role, Result)) -> Result {
        let taken = self.role.cmpxchg(from as u32, Role::Other as u32, Acquire);
        taken.or(Err(EINVAL))?;
        let (to, result) = change();
        self.role.store(to as u32, Release);
        result
    }

    /// # Safety
    ///
    /// `raw` must have come from this module, and must not have been freed.
    unsafe fn container(raw: *mut iw_cm_id) -> *const Id {
        // SAFETY: Every `iw_cm_id` that we hand out is within a `Handle`.
        let handle = unsafe { container_of!(Opaque::cast_from(raw), Self, raw) };
        // SAFETY: That is within an `Id` by the invariant.
        unsafe { container_of!(handle, Id, handle) }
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
        // SAFETY: The caller's promise.
        let id = unsafe { Self::container(raw) };
        // SAFETY: It is in an `Arc`, which the consumer's hold or the provider's reference keeps.
        unsafe { ArcBorrow::from_raw(id) }.into()
    }

    pub(super) fn consumer(&self) -> Consumer {
        Consumer {
            handler: load!(self, cm_handler),
            context: load!(self, context),
        }
    }

    pub(super) fn set_consumer(&self, consumer: Consumer) {
        store!(self, cm_handler, consumer.handler);
        store!(self, context, consumer.context);
    }

    /// Makes this unused id the one by which its provider takes the answer to `request`.
    pub(crate) fn adopt(&self, request: Option<Claim>) -> Result {
        self.recast(Role::Unknown, || {
            let Some(provider_data) = request.and_then(|it| it.redeem(self.device())) else {
                return (Role::Unknown, Err(EINVAL));
            };
            store!(self, provider_data, provider_data);
            (Role::Request, Ok(()))
        })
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
    // SAFETY: The caller is the id's provider, and the private data of a valid event is readable.
    let raised = unsafe { Raised::new(event, id.handle.device(), id.handle.is_on_siw) };
    match id.upcall(&raised) {
        // An error has the provider free a request.
        Err(error) if !raised.is_kept_request() => error.to_errno(),
        _ => 0,
    }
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
    // SAFETY: The provider holds the id until this call.
    let id = unsafe { Handle::container(id) };
    // The last reference lets unloading go on before the drop is over. Its grace period covers that.
    let _text = kernel::sync::rcu::read_lock();
    // SAFETY: This takes back the reference that `add_ref` gave away.
    drop(unsafe { Arc::from_raw(id) });
}
