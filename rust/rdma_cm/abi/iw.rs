// SPDX-License-Identifier: GPL-2.0

//! An id of `iw_cm`, and its callbacks: `include/rdma/iw_cm.h`. Context: may sleep.

use super::{
    callbacks::Callback,
    event::{
        bytes,
        raw_bytes, //
    },
    lower::{
        as_context,
        from_context,
        Calling, //
    },
    Newcomer,
};
use crate::{
    event::Terms,
    id::Id,
    options::Options,
    receive::IwEvent, //
};
use core::ptr;
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
};
use rdma::{
    addr::read_address,
    bindings::{
        self,
        iw_cm_event,
        iw_cm_id, //
    },
    device::Device,
    proto::cma::{
        Address,
        Claim,
        Depths,
        Ends, //
    },
};

rdma::optional_function!(iw_cm_state_name: unsafe extern "C" fn(*mut iw_cm_id) -> *const c_char);

/// Dropping it destroys the id, and may sleep.
///
/// # Invariants
///
/// It owns `raw`, whose context is `_user` and whose device is `_device`. `raw` is null only while a
/// surrendered id is dropped.
pub(crate) struct IwId {
    raw: *mut iw_cm_id,
    _user: Arc<Id>,
    _device: ARef<Device>,
}

// SAFETY: Any thread may use and destroy an id.
unsafe impl Send for IwId {}
// SAFETY: The functions of `iw_cm` lock the id themselves.
unsafe impl Sync for IwId {}

impl Drop for IwId {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: It is ours by the invariant. The fields are dropped after the last callback.
            unsafe { bindings::iw_destroy_cm_id(self.raw) }
        }
    }
}

impl IwId {
    pub(crate) fn create(
        device: &Device,
        user: &Arc<Id>,
        ends: &Ends,
        tos: Option<u8>,
    ) -> Result<Self> {
        Self::new(device, user, Some(on_event), ends, tos, false)
    }

    pub(crate) fn listen(
        device: &Device,
        user: &Arc<Id>,
        claim: &Claim,
        options: &Options,
    ) -> Result<Self> {
        let ends = Ends {
            local: claim.local,
            remote: Address::NONE,
        };
        let id = Self::new(
            device,
            user,
            Some(on_request),
            &ends,
            options.tos,
            claim.family_only,
        )?;
        // SAFETY: The id is valid.
        to_result(unsafe { bindings::iw_cm_listen(id.raw, options.backlog) })?;
        Ok(id)
    }

    fn new(
        device: &Device,
        user: &Arc<Id>,
        handler: bindings::iw_cm_handler,
        ends: &Ends,
        tos: Option<u8>,
        family_only: bool,
    ) -> Result<Self> {
        // SAFETY: The device is registered, and the context is the one that both handlers expect.
        let raw = from_err_ptr(unsafe {
            bindings::iw_create_cm_id(device.as_raw(), handler, as_context(user))
        })?;
        // SAFETY: The id is valid.
        let local = unsafe { &raw mut (*raw).local_addr };
        // SAFETY: As above.
        let remote = unsafe { &raw mut (*raw).remote_addr };
        for (storage, address) in [(local, ends.local), (remote, ends.remote)] {
            // SAFETY: The id is not shared yet, and the storage fits any address.
            unsafe {
                storage
                    .cast::<[u8; Address::SIZE]>()
                    .write(address.encode())
            };
        }
        // SAFETY: The id is valid, and not shared yet.
        unsafe {
            bindings::iw_cm_id_set_socket_options(raw, tos.is_some(), tos.unwrap_or(0), family_only)
        };
        Ok(Self {
            raw,
            _user: user.clone(),
            _device: device.into(),
        })
    }

    /// # Safety
    ///
    /// The callback that announces `raw` must be running. If that is to return anything but zero,
    /// the result must be surrendered first.
    pub(super) unsafe fn adopt(
        raw: *mut iw_cm_id,
        device: &Device,
        user: &Arc<Id>,
    ) -> Result<Self> {
        // SAFETY: The id is valid during its callback.
        if unsafe { (*raw).device } != device.as_raw() {
            return Err(ENODEV);
        }
        // SAFETY: No other callback of the id can run now, and the field is the consumer's to set.
        unsafe { (*raw).context = as_context(user) };
        // SAFETY: As above.
        unsafe { (*raw).cm_handler = Some(on_event) };
        Ok(Self {
            raw,
            _user: user.clone(),
            _device: device.into(),
        })
    }

    /// Leaves the id to `iw_cm`, for a callback that is about to return an error.
    pub(super) fn surrender(mut self) {
        self.raw = ptr::null_mut();
    }

    /// Context: any.
    pub(super) fn as_raw(&self) -> *mut iw_cm_id {
        self.raw
    }

    /// The C `iw_cm` does not say.
    ///
    /// Context: any.
    pub(crate) fn state_name(&self) -> Option<&'static CStr> {
        let name_of = iw_cm_state_name()?;
        // SAFETY: The id is valid.
        let name = unsafe { name_of(self.raw) };
        // SAFETY: It is a constant string, of a module that outlasts this one.
        Some(unsafe { CStr::from_char_ptr(name) })
    }

    pub(crate) fn connect(&self, terms: &Terms<'_>) -> Result {
        // SAFETY: The id is valid, and so is the private data.
        to_result(unsafe { bindings::iw_cm_connect(self.raw, &mut conn_param(terms)) })
    }

    pub(crate) fn accept(&self, terms: &Terms<'_>) -> Result {
        // SAFETY: The id is valid, and so is the private data.
        to_result(unsafe { bindings::iw_cm_accept(self.raw, &mut conn_param(terms)) })
    }

    pub(crate) fn reject(&self, data: &[u8]) -> Result {
        let (data, len) = raw_bytes(data);
        // SAFETY: The id is valid, and so is the private data.
        to_result(unsafe { bindings::iw_cm_reject(self.raw, data, len) })
    }

    /// Closes the connection in good order.
    pub(crate) fn disconnect(&self) -> Result {
        // SAFETY: The id is valid.
        to_result(unsafe { bindings::iw_cm_disconnect(self.raw, 0) })
    }
}

fn conn_param(terms: &Terms<'_>) -> bindings::iw_cm_conn_param {
    let (private_data, len) = raw_bytes(terms.private_data);
    bindings::iw_cm_conn_param {
        private_data,
        private_data_len: len.into(),
        ord: terms.depths.initiator.into(),
        ird: terms.depths.responder.into(),
        qpn: terms.qpn,
    }
}

/// # Safety
///
/// `iw_cm` must be reporting `event` to a callback of `raw`, which lasts for `'a`.
unsafe fn decode<'a>(
    raw: *mut iw_cm_id,
    event: *const iw_cm_event,
) -> (Arc<Id>, &'a iw_cm_event, Ends, Terms<'a>) {
    // SAFETY: The id is valid during its callback.
    let context = unsafe { (*raw).context };
    // SAFETY: The caller's promise. A request's id starts with the context of its listener.
    let id = unsafe { from_context(context) };
    // SAFETY: The caller's promise.
    let event = unsafe { &*event };
    let [local, remote] = [&raw const event.local_addr, &raw const event.remote_addr]
        // SAFETY: The storage fits any address.
        .map(|storage| unsafe { read_address(storage.cast()) });
    let terms = Terms {
        // SAFETY: The caller's promise.
        private_data: unsafe { bytes(event.private_data, event.private_data_len) },
        depths: Depths {
            initiator: event.ird,
            responder: event.ord,
        },
        ..Terms::default()
    };
    (id, event, Ends { local, remote }, terms)
}

/// # Safety
///
/// Only for `iw_cm` to call, for an [`IwId`] that is no listener.
unsafe extern "C" fn on_event(raw: *mut iw_cm_id, event: *mut iw_cm_event) -> c_int {
    let _running = Callback::enter();
    // SAFETY: The caller's promise.
    let (id, event, ends, terms) = unsafe { decode(raw, event) };
    let kind = match event.event {
        bindings::IW_CM_EVENT_CONNECT_REPLY => IwEvent::Reply(ends),
        bindings::IW_CM_EVENT_ESTABLISHED => IwEvent::Established,
        bindings::IW_CM_EVENT_CLOSE => IwEvent::Closed,
        _ => return 0,
    };
    Calling::Iw(raw).conclude(&id, id.take_iw_event(kind, event.status, terms))
}

/// # Safety
///
/// Only for `iw_cm` to call, to announce a request to an [`IwId`] that listens.
unsafe extern "C" fn on_request(raw: *mut iw_cm_id, event: *mut iw_cm_event) -> c_int {
    let _running = Callback::enter();
    // SAFETY: The caller's promise.
    let (listener, _, ends, terms) = unsafe { decode(raw, event) };
    // SAFETY: This is the callback that announces it.
    let mut newcomer = unsafe { Newcomer::new(Calling::Iw(raw)) };
    let outcome = listener.take_iw_request(ends, terms, &mut newcomer);
    newcomer.conclude(outcome)
}
