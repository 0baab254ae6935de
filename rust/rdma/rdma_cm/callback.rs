// SPDX-License-Identifier: GPL-2.0

//! Being called back.

use super::{
    ConnParam,
    Event,
    EventType,
    Id, //
};
use crate::{
    addr::read_address,
    ah,
    bindings::{
        self,
        rdma_cm_event,
        rdma_cm_id, //
    },
    cm_id,
    device::Device,
    ib_cm::ece_from_raw,
    proto::{
        cma::Address,
        uapi::Plain, //
    },
    verbs::QpType, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::AtomicFlag,
        Arc, //
    },
};

/// The callback of one id, while it runs.
pub type Running<'a> = cm_id::Running<'a, rdma_cm_id>;

/// Takes the events of an id, one at a time and under its handler mutex.
///
/// Context: may sleep, for all methods.
pub trait Handler: Sized + Send + Sync + 'static {
    /// Takes any event but a request.
    fn event(self: &Arc<Self>, running: &Running<'_>, event: &Event<'_>);

    /// Takes a request for a listener. Unless `new` is adopted, the request is turned away: with
    /// `ENOMEM` so that the peer sends it again. For an id of a process, our manager takes that for
    /// a full backlog, and `ENOBUFS` likewise for a lack of memory.
    fn request(self: &Arc<Self>, _new: &NewId<'_>, _request: &ConnParam<'_>) -> Result {
        Err(EINVAL)
    }
}

/// The id of a request, during the callback that announces it.
pub struct NewId<'a> {
    running: &'a Running<'a>,
    /// Its own address, and the peer's.
    ends: &'a [Address; 2],
    qp_type: QpType,
}

/// Context: any.
impl NewId<'_> {
    /// Returns the address that the peer has asked for.
    pub fn local(&self) -> Address {
        self.ends[0]
    }

    /// Returns the address that the peer says it has.
    pub fn peer(&self) -> Address {
        self.ends[1]
    }

    /// Returns the kind of QP that the peer has.
    pub fn qp_type(&self) -> QpType {
        self.qp_type
    }

    /// Returns the callback, which takes an adopted id back.
    pub fn running(&self) -> &Running<'_> {
        self.running
    }

    /// Takes the id over, the first time that it is called. Its later events go to `handler`.
    pub fn adopt<H: Handler>(&self, handler: Arc<H>) -> Result<Id<H>> {
        let handler_function: bindings::rdma_cm_event_handler = Some(callback::<H>);
        let redirect = |raw: *mut rdma_cm_id, context| {
            // SAFETY: The id is live, the fields are the consumer's, and no other callback can run
            // now.
            unsafe { ((*raw).context, (*raw).event_handler) = (context, handler_function) }
        };
        // SAFETY: That gives the id the context, and the callback for `H`.
        unsafe { self.running.adopt(handler, AtomicFlag::new(true), redirect) }
    }
}

/// Out of line, so that its addresses are off the stack for other events.
///
/// # Safety
///
/// Only for the callback that announces `raw`, which must return the result.
#[inline(never)]
unsafe fn take_request<H: Handler>(
    raw: *mut rdma_cm_id,
    handler: Option<&Arc<H>>,
    param: &ConnParam<'_>,
) -> c_int {
    // SAFETY: The id is live, and only its owner writes these fields.
    let (addresses, qp_type) = unsafe { (&raw const (*raw).route.addr, QpType((*raw).qp_type)) };
    // SAFETY: They are valid, and their storage fits any address.
    let ends = &unsafe {
        [
            read_address((&raw const (*addresses).src_addr).cast()),
            read_address((&raw const (*addresses).dst_addr).cast()),
        ]
    };
    let handle = |running: &Running<'_>| {
        let new = NewId {
            running,
            ends,
            qp_type,
        };
        handler.ok_or(EINVAL)?.request(&new, param)
    };
    // SAFETY: The caller is that callback, and returns the result.
    unsafe { Running::request(raw, handle) }
}

/// # Safety
///
/// Only for `rdma_cm` to call, for an [`Id<H>`] or for a request to one.
pub(super) unsafe extern "C" fn callback<H: Handler>(
    raw: *mut rdma_cm_id,
    event: *mut rdma_cm_event,
) -> c_int {
    // SAFETY: The id is live during its callback, and only its owner writes these fields.
    let (context, qp_type) = unsafe { ((*raw).context, (*raw).qp_type) };
    // SAFETY: It is the context of an `Id<H>`, or for a request that of the listener.
    let handler = unsafe { cm_id::handler::<H>(context) };
    // SAFETY: The event is valid during the callback.
    let reported = unsafe { &*event };
    let Some(kind) = EventType::from_raw(reported.event) else {
        return 0;
    };
    // SAFETY: The parameters start as zeros, and any bytes suit this member.
    let conn = unsafe { &reported.param.conn };
    // SAFETY: Both members start with the private data, which lasts as long as the event.
    let mut param = unsafe { ConnParam::from_raw(conn, ece_from_raw(&reported.ece)) };
    let mut destination = Plain::ZERO;
    if qp_type == bindings::IB_QPT_UD {
        // SAFETY: The parameters start as zeros, and any bytes suit this member too.
        let ud = unsafe { &reported.param.ud };
        param = ConnParam {
            private_data: param.private_data,
            qpn: ud.qp_num,
            qkey: ud.qkey,
            ece: param.ece,
            ..Default::default()
        };
        if matches!(kind, EventType::Established | EventType::MulticastJoin) {
            // SAFETY: The id is live, and has a device by the time of these events.
            let device = unsafe { (*raw).device };
            // SAFETY: The removal of the device waits for the id.
            destination = ah::to_user(unsafe { Device::from_raw(device) }, &ud.ah_attr);
        }
    }
    if kind == EventType::ConnectRequest {
        // SAFETY: This is the callback that announces the id, and returns the result.
        return unsafe { take_request(raw, handler.as_ref(), &param) };
    }
    let is_of_group = matches!(kind, EventType::MulticastJoin | EventType::MulticastError);
    let event = Event {
        kind,
        status: reported.status,
        param,
        destination,
        cookie: is_of_group.then(|| conn.private_data.addr()),
    };
    let handle = |running: &Running<'_>| _ = handler.map(|it| it.event(running, &event));
    // No id is destroyed over news of a group, so a surrender would leave it to nobody.
    if is_of_group {
        // SAFETY: No id has this address, so the result is zero.
        return unsafe { Running::event(core::ptr::null_mut(), handle) };
    }
    // SAFETY: This is the id's callback, and returns the result.
    unsafe { Running::event(raw, handle) }
}
