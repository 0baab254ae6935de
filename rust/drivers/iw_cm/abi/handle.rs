// SPDX-License-Identifier: GPL-2.0

//! The `struct iw_cm_id` that a consumer and a provider share. Context: any.

use super::{
    fields::shared_fields,
    Claim,
    Raised, //
};
use crate::id::Id;
use core::mem::offset_of;
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Relaxed,
            Release, //
        },
        Arc, //
    },
    types::Opaque, //
};
use rdma::{
    addr::SockaddrStorage,
    bindings::{
        self,
        iw_cm_id, //
    },
    device::DeviceKey,
    export::{
        Exported,
        FromC,
        Hold, //
    },
    iw_cm::Provider,
    os::once, //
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
/// The structure is initialised, and its provider's data suits `role`. C learns of it only by way
/// of the `Arc<Id>` around it.
#[pin_data]
pub(crate) struct Handle {
    #[pin]
    raw: Opaque<iw_cm_id>,
    role: Atomic<u32>,
    is_on_siw: bool,
    pub(super) hold: Hold,
}

// SAFETY: The fields are plain values that any thread may load and store, or have their own lock.
unsafe impl Send for Handle {}
// SAFETY: The fields of the C structure are only loaded and stored whole.
unsafe impl Sync for Handle {}

// SAFETY: The offset is that of the structure. C gets its address only along with a count, which
// the consumer's hold, a provider's reference or the call to that provider has.
unsafe impl Exported for Id {
    type Raw = iw_cm_id;
    const OFFSET: usize = offset_of!(Id, handle.raw);
}

/// The addresses of an id. The provider uses the mapped ones.
#[derive(Clone, Copy)]
pub(crate) enum End {
    Local,
    Remote,
    MappedLocal,
    MappedRemote,
}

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
            hold: Hold::default(),
        })
    }

    shared_fields! {
        raw_device: *mut bindings::ib_device = device;
        provider_data: *mut c_void = provider_data;
    }

    pub(super) fn device(&self) -> DeviceKey {
        DeviceKey::of(self.raw_device().load(Relaxed))
    }

    pub(super) fn as_raw(&self) -> *mut iw_cm_id {
        self.raw.get()
    }

    /// Runs `change` if the id is in the role `from`, and gives it the role that is returned.
    pub(super) fn recast(&self, from: Role, change: impl FnOnce() -> (Role, Result)) -> Result {
        let taken = self.role.cmpxchg(from as u32, Role::Other as u32, Acquire);
        taken.or(Err(EINVAL))?;
        let (to, result) = change();
        self.role.store(to as u32, Release);
        result
    }

    /// Makes this unused id the one by which its provider takes the answer to `request`.
    pub(crate) fn adopt(&self, request: Option<Claim>) -> Result {
        self.recast(Role::Unknown, || {
            let Some(provider_data) = request.and_then(|it| it.redeem(self.device())) else {
                return (Role::Unknown, Err(EINVAL));
            };
            self.provider_data().store(provider_data, Relaxed);
            (Role::Request, Ok(()))
        })
    }

    fn storage(&self, end: End) -> *mut bindings::__kernel_sockaddr_storage {
        let offset = match end {
            End::Local => offset_of!(iw_cm_id, local_addr),
            End::Remote => offset_of!(iw_cm_id, remote_addr),
            End::MappedLocal => offset_of!(iw_cm_id, m_local_addr),
            End::MappedRemote => offset_of!(iw_cm_id, m_remote_addr),
        };
        self.as_raw().wrapping_byte_add(offset).cast()
    }

    pub(crate) fn address(&self, end: End) -> SockaddrStorage {
        // SAFETY: The storage is initialised and aligned, and any bytes suit it.
        SockaddrStorage::from_raw(unsafe { once::read(self.storage(end)) })
    }

    pub(crate) fn set_address(&self, end: End, address: SockaddrStorage) {
        // SAFETY: The storage is valid and aligned.
        unsafe { once::write(self.storage(end), &address.to_raw()) }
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
    // SAFETY: The provider holds the id.
    let id = unsafe { Arc::<Id>::from_c(id, 0) };
    // SAFETY: The event is valid for the call.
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
    // SAFETY: The provider holds the id, or its caller does.
    let _ = Arc::into_raw(unsafe { Arc::<Id>::from_c(id, 0) });
}

/// # Safety
///
/// Only for a provider to call, once for each [`add_ref`].
unsafe extern "C" fn rem_ref(id: *mut iw_cm_id) {
    let id = id.wrapping_byte_sub(Id::OFFSET).cast::<Id>();
    // The last reference lets unloading go on before the drop is over. Its grace period covers
    // that.
    let _text = kernel::sync::rcu::read_lock();
    // SAFETY: This takes back the reference that `add_ref` gave away.
    drop(unsafe { Arc::from_raw(id) });
}
