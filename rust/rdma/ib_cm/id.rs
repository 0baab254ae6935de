// SPDX-License-Identifier: GPL-2.0

//! Making an id, and the calls that send nothing.

use super::{
    callback::callback,
    state_from_raw,
    Functions,
    Handler,
    EXTENSIONS, //
};
use crate::{
    bindings::{
        self,
        ib_cm_id, //
    },
    cm_id::{
        self,
        CmId, //
    },
    device::Device,
    diagnosis::WireInfo,
    proto::{
        ib::{
            Services,
            State,
            Timeout, //
        },
        wire::{
            CommId,
            ServiceId, //
        },
    },
    verbs::{
        EventType,
        QpAttr,
        QpState, //
    },
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            atomic_load,
            Relaxed, //
        },
        Arc, //
    },
};

impl CmId for ib_cm_id {
    type Extra = ARef<Device>;
    const DESTROY: unsafe extern "C" fn(*mut Self) = bindings::ib_destroy_cm_id;
}

/// An id, which keeps its device registered.
#[doc(alias = "ib_cm_id")]
pub type Id<H> = cm_id::Id<ib_cm_id, H>;

/// Whose an id is said to be in the listings of `rdma-cm`. By default it is its module's.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Listing {
    /// The calling process's.
    AsProcess = bindings::IB_CM_LIST_AS_PROCESS,
    /// Its owner shows it.
    Hidden = bindings::IB_CM_UNLISTED,
}

macro_rules! field {
    ($id:expr, $field:ident) => {{
        let raw = $id.as_raw();
        // SAFETY: The id is live, and `ib_cm` stores each of its fields whole.
        unsafe { atomic_load(&raw mut (*raw).$field, Relaxed) }
    }};
}

/// Context: may sleep.
impl<H: Handler> Id<H> {
    /// Creates an idle id.
    #[doc(alias = "ib_create_cm_id")]
    pub fn new(device: &Device, handler: Arc<H>) -> Result<Self> {
        // SAFETY: The device is registered.
        let create = |context| unsafe {
            bindings::ib_create_cm_id(device.as_raw(), Some(callback::<H>), context)
        };
        // SAFETY: That returns an error, or a new id with this callback and the context.
        unsafe { Self::create(Some(handler), device.into(), create) }
    }

    /// Returns a share of the listener that all `H` have on a service; see
    /// [`Handler::shared_request`].
    #[doc(alias = "ib_cm_insert_listen")]
    pub fn insert_listen(device: &Device, service_id: ServiceId) -> Result<Self> {
        let (raw, service_id) = (device.as_raw(), service_id.0.to_be());
        let handler: bindings::ib_cm_handler = Some(callback::<H>);
        // SAFETY: The device is registered.
        let insert = |_| unsafe { bindings::ib_cm_insert_listen(raw, handler, service_id) };
        // SAFETY: That returns an error, or a share of an id with this callback and no context.
        unsafe { Self::create(None, device.into(), insert) }
    }

    /// Says how the id and its requests are listed. The C manager lists none.
    pub fn set_listing(&self, listing: Listing) -> Result {
        let Ok(functions) = self.extensions() else {
            return Ok(());
        };
        // SAFETY: The id is live.
        to_result(unsafe { (functions.set_listing)(self.as_raw(), listing as u32) })
    }
}

/// Context: any, unless stated.
impl<H: Handler> Id<H> {
    pub(super) fn extensions(&self) -> Result<&Functions> {
        // SAFETY: The module that has made this id links against `ib_cm`, which keeps that loaded.
        unsafe { EXTENSIONS.get() }
    }

    /// Returns the device.
    pub fn device(&self) -> &Device {
        &self.extra
    }

    /// Returns the state, which a message or a timer can change at any time.
    pub fn state(&self) -> State {
        state_from_raw(field!(self, state))
    }

    /// Returns the service that is listened on, asked for or provided.
    pub fn service_id(&self) -> ServiceId {
        ServiceId(u64::from_be(field!(self, service_id)))
    }

    /// Returns this end's number and the peer's.
    pub fn comm_ids(&self) -> [CommId; 2] {
        [field!(self, local_id), field!(self, remote_id)].map(|it| CommId(u32::from_be(it)))
    }

    /// Returns the paths and the resends.
    pub fn info(&self) -> Result<WireInfo> {
        let (get_info, mut info) = (self.extensions()?.get_info, Default::default());
        // SAFETY: The id is live, and `info` is writable.
        unsafe { get_info(self.as_raw(), &mut info) };
        Ok(WireInfo::from_raw(&info))
    }

    /// Listens.
    ///
    /// Context: atomic.
    pub fn listen(&self, services: Services) -> Result {
        let (first, mask) = (services.first().0.to_be(), services.mask().to_be());
        if services.is_single() {
            // SAFETY: The id is live.
            return to_result(unsafe { bindings::ib_cm_listen(self.as_raw(), first) });
        }
        let listen_mask = self.extensions()?.listen_mask;
        // SAFETY: The id is live.
        to_result(unsafe { listen_mask(self.as_raw(), first, mask) })
    }

    /// Lets [`Handler::try_event`] be called, and for a listener
    /// [`NewId::may_wait`](super::NewId::may_wait) be false. The C manager does neither.
    pub fn set_nowait(&self) {
        const { assert!(H::CAN_TRY) };
        if let Ok(functions) = self.extensions() {
            // SAFETY: The id is live.
            unsafe { (functions.set_nowait)(self.as_raw()) }
        }
    }

    /// Replaces the timeout of the REQ. Fails while the id has no peer.
    pub fn set_timeout(&self, timeout: Timeout) -> Result {
        let set_timeout = self.extensions()?.set_timeout;
        // SAFETY: The id is live.
        to_result(unsafe { set_timeout(self.as_raw(), timeout.response.get(), timeout.retries) })
    }

    /// Chooses for how many seconds the peer of the connection may be silent. Zero means for ever.
    pub fn set_peer_timeout(&self, seconds: u32) -> Result {
        let set_peer_timeout = self.extensions()?.set_peer_timeout;
        // SAFETY: The id is live.
        to_result(unsafe { set_peer_timeout(self.as_raw(), seconds) })
    }

    /// Lets the peer lower the MTU of its requests. With the C manager, none does.
    pub fn allow_lower_mtu(&self) {
        if let Ok(functions) = self.extensions() {
            // SAFETY: The id is live.
            unsafe { (functions.allow_lower_mtu)(self.as_raw()) }
        }
    }

    /// Lowers the MTU of a request that allows it to `most`, if that is given, and returns the MTU.
    pub fn lower_mtu(&self, most: Option<u8>) -> Result<u8> {
        let lower_mtu = self.extensions()?.lower_mtu;
        // SAFETY: The id is live.
        Ok(unsafe { lower_mtu(self.as_raw(), most.unwrap_or(0)) })
    }

    /// Passes on what the adapter has said of the QP. Nothing is allocated.
    pub fn notify(&self, event: EventType) -> Result {
        check_notify(event, || self.init_qp_attr(QpState::Rtr))?;
        // SAFETY: The id is live.
        to_result(unsafe { bindings::ib_cm_notify(self.as_raw(), event.0) })
    }

    /// Returns what the QP needs to enter `state`.
    #[inline(always)]
    pub fn init_qp_attr(&self, state: QpState) -> Result<QpAttr> {
        // SAFETY: The id is live, and both outputs are writable.
        QpAttr::filled(state, |attr, mask| unsafe {
            bindings::ib_cm_init_qp_attr(self.as_raw(), attr, mask)
        })
    }
}

/// Refuses a migration that the C manager would not survive. `rtr` asks it for the id's paths.
///
/// It copies the alternate path, even if there is none, and later puts that path's GID entry twice.
///
/// Context: any.
pub(crate) fn check_notify(event: EventType, rtr: impl FnOnce() -> Result<QpAttr>) -> Result {
    if event == EventType::PATH_MIG && !EXTENSIONS.exist() && !rtr()?.has_local_alt_path() {
        return Err(EOPNOTSUPP);
    }
    Ok(())
}
