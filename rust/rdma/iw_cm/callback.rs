// SPDX-License-Identifier: GPL-2.0

//! Being called back.

use super::Id;
use crate::{
    addr::SockaddrStorage,
    bindings::{
        self,
        iw_cm_event,
        iw_cm_id, //
    },
    cm_id,
    device::Device,
    export,
    proto::cma::{
        Depths,
        Ends, //
    },
};
use core::marker::PhantomData;
use kernel::{
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
};

/// The callback of one id, while it runs.
pub type Running<'a> = cm_id::Running<'a, iw_cm_id>;

/// What happens to a connection.
#[derive(Clone, Copy, PartialEq)]
pub enum EventType {
    /// The peer has answered our request, or with an error status could not be reached.
    ConnectReply,
    /// Our accept has gone through.
    Established,
    /// It is over.
    Close,
}

/// What the provider says with an event. It lasts only for the callback.
pub struct Event<'a> {
    /// Zero, or a negative errno.
    pub status: c_int,
    /// The addresses of a request or a reply.
    pub ends: Ends,
    /// The event's `ird` and `ord`, in that order. Providers disagree on what they mean.
    pub depths: Depths,
    /// The peer's data.
    pub private_data: &'a [u8],
}

/// Takes the events of an id, one at a time.
///
/// Context: may sleep, for all methods.
pub trait Handler: Sized + Send + Sync + 'static {
    /// Takes any event but a request.
    fn event(self: &Arc<Self>, running: &Running<'_>, kind: EventType, event: &Event<'_>);

    /// Takes a request for a listener. Unless `new` is adopted, the request is rejected.
    fn request(self: &Arc<Self>, _new: &NewId<'_, Self>, _request: &Event<'_>) -> Result {
        Err(EINVAL)
    }
}

/// The id of a request, during the callback that announces it.
pub struct NewId<'a, H> {
    running: &'a Running<'a>,
    /// Counted, since the handler may destroy the listener.
    device: ARef<Device>,
    /// Invariant, since the id keeps the callback for its listener's very type.
    _handler: PhantomData<fn(H) -> H>,
}

/// Context: any.
impl<H: Handler> NewId<'_, H> {
    /// Returns the callback, which takes an adopted id back.
    pub fn running(&self) -> &Running<'_> {
        self.running
    }

    /// Takes the id over, the first time that it is called. Its later events go to `handler`.
    pub fn adopt(&self, handler: Arc<H>) -> Result<Id<H>> {
        // SAFETY: The id is live, the field is the consumer's, and no other callback can run now.
        let redirect = |raw: *mut iw_cm_id, context| unsafe { (*raw).context = context };
        // SAFETY: The id has its listener's callback already, which is the one for `H`.
        unsafe { self.running.adopt(handler, self.device.clone(), redirect) }
    }
}

/// # Safety
///
/// Only for `iw_cm` to call, for an [`Id<H>`] or for a request to one.
pub(super) unsafe extern "C" fn callback<H: Handler>(
    raw: *mut iw_cm_id,
    event: *mut iw_cm_event,
) -> c_int {
    // SAFETY: The id is live during its callback, and only its owner writes these fields.
    let (context, device) = unsafe { ((*raw).context, (*raw).device) };
    // SAFETY: It is the context of an `Id<H>`, or for a request that of the listener.
    let handler = unsafe { cm_id::handler::<H>(context) };
    // SAFETY: The event is valid during the callback.
    let reported = unsafe { &*event };
    let address = |raw| SockaddrStorage::from_raw(raw).decode();
    let event = Event {
        status: reported.status,
        ends: Ends {
            local: address(reported.local_addr),
            remote: address(reported.remote_addr),
        },
        depths: Depths {
            initiator: reported.ird,
            responder: reported.ord,
        },
        // SAFETY: The data lasts as long as the event.
        private_data: unsafe { export::bytes(reported.private_data, reported.private_data_len) },
    };
    let kind = match reported.event {
        bindings::IW_CM_EVENT_CONNECT_REQUEST => {
            // SAFETY: It is the listener's device, which the listener keeps registered.
            let device = unsafe { Device::from_raw(device) }.into();
            let handle = |running: &Running<'_>| {
                let new = NewId {
                    running,
                    device,
                    _handler: PhantomData,
                };
                handler.ok_or(EINVAL)?.request(&new, &event)
            };
            // SAFETY: This is the callback that announces the id, and returns the result.
            return unsafe { Running::request(raw, handle) };
        }
        bindings::IW_CM_EVENT_CONNECT_REPLY => EventType::ConnectReply,
        bindings::IW_CM_EVENT_ESTABLISHED => EventType::Established,
        bindings::IW_CM_EVENT_CLOSE => EventType::Close,
        _ => return 0,
    };
    let handle = |running: &Running<'_>| _ = handler.map(|it| it.event(running, kind, &event));
    // SAFETY: This is the id's callback, and returns the result.
    unsafe { Running::event(raw, handle) }
}
