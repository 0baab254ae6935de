// SPDX-License-Identifier: GPL-2.0

//! Being called back.

use super::{
    event::Reported,
    Event,
    Id,
    Request,
    SidrRepParam,
    EXTENSIONS, //
};
use crate::{
    bindings::{
        self,
        ib_cm_event,
        ib_cm_id, //
    },
    cm_id,
    device::Device,
    gid::GidEntry,
    proto::wire::{
        RejectReason,
        ServiceId,
        SidrStatus, //
    },
};
use core::{
    marker::PhantomData,
    ptr, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
};

/// The callback of one id, while it runs.
pub type Running<'a> = cm_id::Running<'a, ib_cm_id>;

/// Takes the events of an id, one at a time.
///
/// Context: may sleep, for all methods.
pub trait Handler: Sized + Send + Sync + 'static {
    /// Whether any of its ids may call [`Id::set_nowait`].
    const CAN_TRY: bool = false;

    /// Takes an event without waiting for anything. If it cannot, it changes nothing and returns
    /// `None`, and the event comes to [`Handler::event`].
    fn try_event(self: &Arc<Self>, _event: &Event<'_>) -> Option<()> {
        None
    }

    /// Takes any event but a request.
    fn event(self: &Arc<Self>, running: &Running<'_>, event: &Event<'_>);

    /// Takes a request for a listener. Unless `new` is adopted, the request is turned away: with
    /// `ENOMEM` a REQ gets no answer, so that the peer sends it again.
    fn request(self: &Arc<Self>, _new: &NewId<'_, Self>, _request: &Request<'_>) -> Result {
        Err(EINVAL)
    }

    /// Takes a request for a listener of [`Id::insert_listen`], which has no handler of its own.
    fn shared_request(_new: &NewId<'_, Self>, _request: &Request<'_>) -> Result {
        Err(EINVAL)
    }
}

/// The id of a request, during the callback that announces it.
///
/// Once it is adopted, only [`NewId::running`] and [`NewId::device`] serve; the rest give `EINVAL`.
pub struct NewId<'a, H> {
    running: &'a Running<'a>,
    /// Counted, since the handler may destroy the listener.
    device: ARef<Device>,
    may_wait: bool,
    /// Invariant, since the id keeps the callback for its listener's very type.
    _handler: PhantomData<fn(H) -> H>,
}

/// Context: atomic.
impl<H: Handler> NewId<'_, H> {
    /// Returns the device that the request came to.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Returns whether the handler may wait for its locks. If not, failing with `EAGAIN` has the
    /// request come again, in a call that may.
    pub fn may_wait(&self) -> bool {
        self.may_wait
    }

    /// Returns the callback, which takes an adopted id back.
    pub fn running(&self) -> &Running<'_> {
        self.running
    }

    /// Takes the id over. Its later events go to `handler`.
    pub fn adopt(&self, handler: Arc<H>) -> Result<Id<H>> {
        // SAFETY: The id is live, the field is the consumer's, and no other callback can run now.
        let redirect = |raw: *mut ib_cm_id, context| unsafe { (*raw).context = context };
        // SAFETY: The id has its listener's callback already, which is the one for `H`.
        unsafe { self.running.adopt(handler, self.device.clone(), redirect) }
    }

    /// Rejects a REQ with a reason of the handler's choice.
    pub fn send_rej(&self, reason: RejectReason) -> Result {
        let (raw, reason) = (self.running.unowned()?, reason.0.into());
        // SAFETY: The id is live, and null stands for no data.
        to_result(unsafe {
            bindings::ib_send_cm_rej(raw, reason, ptr::null_mut(), 0, ptr::null(), 0)
        })
    }

    /// Turns a SIDR_REQ away with a status of the handler's choice.
    pub fn send_sidr_rep(&self, status: SidrStatus) -> Result {
        let raw = self.running.unowned()?;
        let mut param = SidrRepParam {
            status,
            ..Default::default()
        }
        .to_raw()?;
        // SAFETY: The id is live, and the parameters point to nothing.
        to_result(unsafe { bindings::ib_send_cm_sidr_rep(raw, &mut param) })
    }

    /// Leaves a request of either kind without any answer, also one that was adopted and
    /// surrendered.
    ///
    /// It is counted as a lack of memory if the callback then returns `ENOBUFS`.
    #[doc(alias = "ib_cm_drop_request")]
    pub fn drop_request(&self) -> Result {
        let raw = self.running.doomed()?;
        // SAFETY: `ib_cm` is calling us, and so is loaded.
        let drop_request = unsafe { EXTENSIONS.get() }?.drop_request;
        // SAFETY: The id is live, and this is the callback that announces it.
        unsafe { drop_request(raw) };
        Ok(())
    }
}

/// # Safety
///
/// Only for `ib_cm` to call, for an [`Id<H>`] or for a request to one.
pub(super) unsafe extern "C" fn callback<H: Handler>(
    raw: *mut ib_cm_id,
    event: *const ib_cm_event,
) -> c_int {
    // SAFETY: The event is valid during the callback.
    // INVARIANT: It is `ib_cm`'s, and its source is held below whatever the handler does to the id.
    let event = Reported(unsafe { &*event });
    let _source = event.source().map(GidEntry::hold);
    // SAFETY: The id is live during its callback, and only its owner writes the field.
    let context = unsafe { (*raw).context };
    // SAFETY: It is the context of an `Id<H>`, or for a request that of the listener.
    let handler = unsafe { cm_id::handler::<H>(context) };
    let may_wait = !H::CAN_TRY || {
        // SAFETY: `ib_cm` is calling us, and so is loaded.
        let functions = unsafe { EXTENSIONS.get() };
        // SAFETY: The id is live, and this is its callback.
        !functions.is_ok_and(|it| unsafe { (it.is_nowait_call)(raw) })
    };
    if event.is_request() {
        // SAFETY: This is the callback that announces the id.
        return unsafe { announce(handler, raw, event, may_wait) };
    }
    // SAFETY: This is the id's callback, and returns the result.
    unsafe { report(handler, raw, event, may_wait) }
}

/// # Safety
///
/// The caller must be the callback of `raw`, and return the result. Unless `may_wait`, that must be
/// a call after which `EAGAIN` leaves the id alone.
#[inline(never)]
unsafe fn report<H: Handler>(
    handler: Option<Arc<H>>,
    raw: *mut ib_cm_id,
    event: Reported<'_>,
    may_wait: bool,
) -> c_int {
    let (Some(handler), Some(event)) = (handler, &event.event()) else {
        return 0;
    };
    if !may_wait {
        return handler.try_event(event).map_or(EAGAIN.to_errno(), |()| 0);
    }
    // SAFETY: The caller is that callback, and returns the result.
    unsafe { Running::event(raw, move |running| { handler }.event(running, event)) }
}

/// # Safety
///
/// The caller must be the callback that announces `raw`, and return the result.
#[inline(never)]
unsafe fn announce<H: Handler>(
    listener: Option<Arc<H>>,
    raw: *mut ib_cm_id,
    event: Reported<'_>,
    may_wait: bool,
) -> c_int {
    // SAFETY: The id is live, and these fields of a new one do not change.
    let (service_id, device) = unsafe { ((*raw).service_id, (*raw).device) };
    // SAFETY: It is the listener's device, which the listener keeps registered.
    let device = unsafe { Device::from_raw(device) }.into();
    let handle = |running: &Running<'_>| {
        let request = event.request(ServiceId(u64::from_be(service_id)));
        let request = request.as_ref().ok_or(EINVAL)?;
        let new = NewId {
            running,
            device,
            may_wait,
            _handler: PhantomData,
        };
        match listener {
            Some(listener) => listener.request(&new, request),
            None => H::shared_request(&new, request),
        }
    };
    // SAFETY: The caller is that callback, and returns the result.
    unsafe { Running::request(raw, handle) }
}
