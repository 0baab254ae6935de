// SPDX-License-Identifier: GPL-2.0

//! Owning an id of `ib_cm`, and being called back for it.

use super::{
    event::{
        self,
        Arrival, //
    },
    extensions,
};
use core::{
    marker::PhantomData,
    ptr::{
        self,
        NonNull, //
    },
};
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::{
        aref::ARef,
        Arc,
        ArcBorrow, //
    }, //
};
use rdma::{
    bindings::{
        self,
        ib_cm_event,
        ib_cm_id, //
    },
    device::Device,
    gid::GidEntry,
    proto::ucm::{
        abi::{
            v5::AttrIdResp,
            Be, //
        },
        Event, Request,
    },
};

/// Why a listener does not take a request.
#[derive(Clone, Copy)]
pub(crate) enum Unwanted {
    /// The peer is told nothing, and so asks again.
    ForNow,
    /// The peer is told what it would be if nobody listened.
    NoSuchService,
    BadAlternatePath,
    ListenerGone,
}

/// Takes the events of an id.
///
/// Destroying an id waits for its callback, so neither method may drop the [`CmId`] that it is
/// called for, nor one that it has adopted.
pub(crate) trait Handler: Sized + Send + Sync + 'static {
    fn event(&self, event: &Event);

    /// Unless this adopts `id`, the request is turned away.
    fn request(&self, id: &mut NewId<'_, Self>, request: &Request) -> Result<(), Unwanted>;
}

/// An id, which dropping destroys. That waits for a running handler.
///
/// # Invariants
///
/// `raw` is a live id on `device` that nobody else destroys. Its callback is [`callback`] for `H`,
/// and its context points into `handler`.
pub(crate) struct CmId<H: Handler> {
    raw: NonNull<ib_cm_id>,
    handler: Arc<H>,
    device: ARef<Device>,
}

// SAFETY: Any thread may use or destroy an id, and the handler is `Send` and `Sync`.
unsafe impl<H: Handler> Send for CmId<H> {}

macro_rules! load {
    ($raw:expr, $field:ident) => {{
        let raw: *mut ib_cm_id = $raw;
        // SAFETY: The id is live. `ib_cm` may change the field, so this is a `READ_ONCE`.
        unsafe { (&raw const (*raw).$field).read_volatile() }
    }};
}

impl<H: Handler> CmId<H> {
    pub(crate) fn new(device: &Device, handler: Arc<H>) -> Result<Self> {
        // SAFETY: The device is registered. An idle id is not called back, so it needs no context.
        let raw = unsafe {
            bindings::ib_create_cm_id(device.as_raw(), Some(callback::<H>), ptr::null_mut())
        };
        let raw = NonNull::new(from_err_ptr(raw)?).ok_or(ENOMEM)?;
        // SAFETY: The id is new and ours.
        let id = unsafe { Self::own(raw, device, handler) };
        if let Some(set_listing) = extensions::ib_cm_set_listing() {
            // SAFETY: The id is live.
            to_result(unsafe { set_listing(id.as_raw(), bindings::IB_CM_LIST_AS_PROCESS) })?;
        }
        Ok(id)
    }

    /// # Safety
    ///
    /// `raw` must be a live id on `device` with [`callback`] for `H`, which nobody else destroys and
    /// whose context no other task reads now.
    unsafe fn own(raw: NonNull<ib_cm_id>, device: &Device, handler: Arc<H>) -> Self {
        let context = Arc::as_ptr(&handler).cast_mut().cast();
        // SAFETY: The caller's promise.
        unsafe { (*raw.as_ptr()).context = context };
        // INVARIANT: The caller's promise, and the line above.
        Self {
            raw,
            handler,
            device: device.into(),
        }
    }

    pub(super) fn as_raw(&self) -> *mut ib_cm_id {
        self.raw.as_ptr()
    }

    pub(crate) fn handler(&self) -> &H {
        &self.handler
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    pub(crate) fn is_idle(&self) -> bool {
        load!(self.as_raw(), state) == bindings::IB_CM_IDLE
    }

    /// Returns whether the id's REQ or REP is unanswered.
    pub(super) fn awaits_answer(&self) -> bool {
        matches!(
            load!(self.as_raw(), state),
            bindings::IB_CM_REQ_SENT
                | bindings::IB_CM_MRA_REQ_RCVD
                | bindings::IB_CM_REP_SENT
                | bindings::IB_CM_MRA_REP_RCVD
        )
    }

    pub(crate) fn attributes(&self, service_mask: u64) -> AttrIdResp {
        AttrIdResp {
            service_id: Be(u64::from_be(load!(self.as_raw(), service_id))),
            service_mask: Be(service_mask),
            local_id: Be(u32::from_be(load!(self.as_raw(), local_id))),
            remote_id: Be(u32::from_be(load!(self.as_raw(), remote_id))),
        }
    }
}

impl<H: Handler> Drop for CmId<H> {
    fn drop(&mut self) {
        // SAFETY: The id is ours by the invariant. The handler and the device go afterwards.
        unsafe { bindings::ib_destroy_cm_id(self.as_raw()) }
    }
}

/// The id of a request, during the callback that announces it.
///
/// # Invariants
///
/// Unless it has been adopted, `raw` is that id, it holds `source`, and `ib_cm` destroys it if the
/// callback fails.
pub(crate) struct NewId<'a, H> {
    raw: Option<NonNull<ib_cm_id>>,
    device: ARef<Device>,
    source: *const bindings::ib_gid_attr,
    _listener: PhantomData<&'a H>,
}

impl<H: Handler> NewId<'_, H> {
    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    /// Returns the local address, if the packet had a global header and the id is not adopted.
    pub(crate) fn source(&self) -> Option<&GidEntry> {
        self.raw?;
        // SAFETY: The id holds the entry by the invariant, and cannot be adopted while borrowed.
        unsafe { GidEntry::from_raw(self.source) }
    }

    /// Takes the id over, the first time that it is called.
    pub(crate) fn adopt(&mut self, handler: Arc<H>) -> Option<CmId<H>> {
        let raw = self.raw.take()?;
        // SAFETY: The id has its listener's callback, which is running in this task and will now
        // return zero.
        Some(unsafe { CmId::own(raw, &self.device, handler) })
    }

    /// Answers the request if it has not been adopted, and returns what the callback must.
    fn finish(self, request: &Request, why: Unwanted) -> c_int {
        let Some(raw) = self.raw.map(NonNull::as_ptr) else {
            return 0;
        };
        let reason = match (why, request) {
            (Unwanted::ForNow, _) => {
                if let Some(drop_request) = extensions::ib_cm_drop_request() {
                    // SAFETY: This is the callback that announces the id, and it fails.
                    unsafe { drop_request(raw) };
                }
                return ENOMEM.to_errno();
            }
            (Unwanted::ListenerGone, _) => return ECONNREFUSED.to_errno(),
            (_, Request::Resolve(..)) => {
                let mut answer = bindings::ib_cm_sidr_rep_param {
                    status: bindings::IB_SIDR_UNSUPPORTED,
                    ..Default::default()
                };
                // SAFETY: The id is live by the invariant, and the answer points to nothing.
                unsafe { bindings::ib_send_cm_sidr_rep(raw, &mut answer) };
                return ECONNREFUSED.to_errno();
            }
            (Unwanted::NoSuchService, _) => bindings::IB_CM_REJ_INVALID_SERVICE_ID,
            (Unwanted::BadAlternatePath, _) => bindings::IB_CM_REJ_INVALID_ALT_GID,
        };
        // SAFETY: The id is live by the invariant, and null stands for no data.
        unsafe { bindings::ib_send_cm_rej(raw, reason, ptr::null_mut(), 0, ptr::null(), 0) };
        ECONNREFUSED.to_errno()
    }
}

/// # Safety
///
/// Only for `ib_cm` to call, for the id of a [`CmId<H>`] or for a request to one.
unsafe extern "C" fn callback<H: Handler>(raw: *mut ib_cm_id, event: *const ib_cm_event) -> c_int {
    // SAFETY: The event is valid for the call.
    let event = unsafe { &*event };
    let context = load!(raw, context).cast::<H>();
    // SAFETY: The context is the handler of the id, or of its listener. Another task that destroys
    // either waits for this call before it lets go of that. Against this task, it is counted.
    let handler: Arc<H> = unsafe { ArcBorrow::from_raw(context) }.into();
    match event.event {
        bindings::IB_CM_REQ_RECEIVED | bindings::IB_CM_SIDR_REQ_RECEIVED => {
            // SAFETY: These are the arguments of the callback for a request.
            unsafe { announce(&*handler, raw, event) }
        }
        _ => {
            // SAFETY: The event is `ib_cm`'s.
            if let Some(event) = &unsafe { event::read(event) } {
                handler.event(event);
            }
            0
        }
    }
}

/// # Safety
///
/// `raw` and `event` must be those of a running callback for a request to `listener`.
#[inline(never)]
unsafe fn announce<H: Handler>(listener: &H, raw: *mut ib_cm_id, event: &ib_cm_event) -> c_int {
    let (service_id, device) = (load!(raw, service_id), load!(raw, device));
    // SAFETY: The caller's promise.
    let arrival = unsafe { Arrival::read(event, service_id) };
    let Some(arrival) = &arrival else {
        return EINVAL.to_errno();
    };
    // INVARIANT: The caller's promise.
    let mut id = NewId {
        raw: NonNull::new(raw),
        // SAFETY: It is the listener's device, which the listener keeps registered. It is counted
        // in case the handler destroys the listener.
        device: unsafe { Device::from_raw(device) }.into(),
        source: arrival.source,
        _listener: PhantomData,
    };
    let why = listener.request(&mut id, &arrival.request).err();
    id.finish(&arrival.request, why.unwrap_or(Unwanted::ListenerGone))
}
