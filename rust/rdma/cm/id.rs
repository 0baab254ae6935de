// SPDX-License-Identifier: GPL-2.0

//! Owning a `struct rdma_cm_id` and its QP, and being called back for it.

use super::{
    Ending,
    Options, //
};
use crate::{
    addr::{
        read_address,
        Sockaddr, //
    },
    bindings::{
        self,
        rdma_cm_event,
        rdma_cm_id, //
    },
    device::Device,
    os::net::Net,
    path::PathRec,
    verbs::{
        Observer,
        Queues, //
    }, //
};
use core::{
    mem,
    ptr,
    slice, //
};
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::{
        Arc,
        ArcBorrow,
        SetOnce, //
    }, //
};
use rdma_proto::{
    cma::Address,
    wire::RejectReason, //
};

/// For each of the two searches, of the peer's address and of the path to it.
const RESOLVE_TIMEOUT_MS: c_ulong = 2000;

/// The most that a QP can be told. For a receiver that is not ready, it means without end.
const RETRIES: u8 = 7;

/// An event of `rdma_cm`, other than a request.
pub(super) enum News<'a> {
    AddressResolved,
    RouteResolved,
    Established(&'a [u8]),
    PathLoaded(Result),
    AddressChanged,
    Ended(Ending<'a>),
}

/// Takes the events of an id. Neither method may drop a [`CmId`], which would wait for it.
///
/// Context: may sleep.
pub(super) trait User: Sized + Send + Sync + 'static {
    fn hear(self: &Arc<Self>, news: News<'_>);

    /// Unless this adopts `id`, the request is refused. With `ENOMEM` the peer sends it again.
    fn take_request(self: &Arc<Self>, _id: &mut NewId, _data: &[u8]) -> Result {
        Err(EINVAL)
    }
}

/// Dropping it destroys the id, which waits for its callback, and may sleep.
///
/// # Invariants
///
/// It owns `raw`, whose handler is [`callback`] for `T` and whose context is `user`.
pub(super) struct CmId<T: User> {
    raw: *mut rdma_cm_id,
    user: Arc<T>,
}

// SAFETY: Any thread may use and destroy an id.
unsafe impl<T: User> Send for CmId<T> {}

// SAFETY: The functions of `rdma_cm` lock the id themselves.
unsafe impl<T: User> Sync for CmId<T> {}

impl<T: User> Drop for CmId<T> {
    fn drop(&mut self) {
        // SAFETY: It is ours by the invariant. The user goes after the last callback.
        unsafe { bindings::rdma_destroy_id(self.raw) }
    }
}

/// Context: may sleep, unless stated.
impl<T: User> CmId<T> {
    pub(super) fn new(net: &Net, owner: &'static CStr, user: Arc<T>) -> Result<Self> {
        let (context, owner) = (Arc::as_ptr(&user).cast_mut().cast(), owner.as_char_ptr());
        let (space, qp_type) = (bindings::RDMA_PS_TCP, bindings::IB_QPT_RC);
        // SAFETY: The namespace is valid, the name lasts, and the context suits the handler.
        let raw = from_err_ptr(unsafe {
            bindings::__rdma_create_kernel_id(
                net.as_raw(),
                Some(callback::<T>),
                context,
                space,
                qp_type,
                owner,
            )
        })?;
        Ok(Self { raw, user })
    }

    pub(super) fn listen(&self, local: &Address, backlog: u16) -> Result {
        // SAFETY: The id is valid, and so is the address.
        to_result(unsafe { bindings::rdma_bind_addr(self.raw, Sockaddr::new(local).as_raw()) })?;
        // SAFETY: The id is valid.
        to_result(unsafe { bindings::rdma_listen(self.raw, backlog.into()) })
    }

    pub(super) fn resolve_address(&self, local: Option<&Address>, remote: &Address) -> Result {
        let (mut local, mut remote) = (local.map(Sockaddr::new), Sockaddr::new(remote));
        let local = local.as_mut().map_or(ptr::null_mut(), Sockaddr::as_raw);
        // SAFETY: The id is valid, and so are the addresses, of which the first may be null.
        to_result(unsafe {
            bindings::rdma_resolve_addr(self.raw, local, remote.as_raw(), RESOLVE_TIMEOUT_MS)
        })
    }

    pub(super) fn resolve_route(&self) -> Result {
        // SAFETY: The id is valid.
        to_result(unsafe { bindings::rdma_resolve_route(self.raw, RESOLVE_TIMEOUT_MS) })
    }

    pub(super) fn reject(&self, data: &[u8]) -> Result {
        let (len, reason) = (
            data.len().try_into()?,
            RejectReason::CONSUMER_DEFINED.0 as u8,
        );
        // SAFETY: The id is valid, and so is the data.
        to_result(unsafe { bindings::rdma_reject(self.raw, data.as_ptr().cast(), len, reason) })
    }

    pub(super) fn disconnect(&self) -> Result {
        // SAFETY: The id is valid.
        to_result(unsafe { bindings::rdma_disconnect(self.raw) })
    }

    pub(super) fn set_alternate_path(&self, mut path: PathRec) -> Result {
        // SAFETY: The id is valid, and so is the path.
        to_result(unsafe { bindings::rdma_set_alt_path(self.raw, path.as_raw()) })
    }

    /// Context: any.
    pub(super) fn notify(&self, event: bindings::ib_event_type) -> Result {
        // SAFETY: The id is valid.
        to_result(unsafe { bindings::rdma_notify(self.raw, event) })
    }

    /// Runs `call` under the id's handler mutex, which keeps its events out.
    fn locked<R>(&self, call: impl FnOnce() -> R) -> R {
        // SAFETY: The id is valid.
        unsafe { bindings::rdma_lock_handler(self.raw) };
        let result = call();
        // SAFETY: This task has just taken the mutex.
        unsafe { bindings::rdma_unlock_handler(self.raw) };
        result
    }
}

/// The id of a connection. Dropping it disconnects, and may sleep.
///
/// # Invariants
///
/// The id has a QP exactly if `queues` is filled, and it is theirs. That happens under the id's
/// handler mutex, and after its route is known.
pub(super) struct Wire<T: User + Observer> {
    /// Dropped first, since the removal of the device waits only for the id.
    queues: SetOnce<Queues<T>>,
    pub(super) id: CmId<T>,
}

impl<T: User + Observer> Drop for Wire<T> {
    fn drop(&mut self) {
        if self.queues().is_some() {
            let _may_be_over = self.id.disconnect();
            // SAFETY: The id has a QP by the invariant, and the queues are not used again.
            unsafe { bindings::rdma_destroy_qp(self.id.raw) };
        }
    }
}

/// Context: may sleep, unless stated.
impl<T: User + Observer> Wire<T> {
    pub(super) fn new(id: CmId<T>) -> Self {
        Self {
            queues: SetOnce::new(),
            id,
        }
    }

    /// Context: any.
    pub(super) fn queues(&self) -> Option<&Queues<T>> {
        self.queues.as_ref()
    }

    /// For an id that has had [`News::RouteResolved`].
    pub(super) fn connect(&self, owner: &'static CStr, options: &Options, data: &[u8]) -> Result {
        self.open(bindings::rdma_connect_locked, owner, options, data)
    }

    /// For the id of a request.
    pub(super) fn accept(&self, owner: &'static CStr, options: &Options, data: &[u8]) -> Result {
        self.open(bindings::rdma_accept, owner, options, data)
    }

    fn open(
        &self,
        speak: unsafe extern "C" fn(*mut rdma_cm_id, *mut bindings::rdma_conn_param) -> c_int,
        owner: &'static CStr,
        options: &Options,
        data: &[u8],
    ) -> Result {
        let mut param = bindings::rdma_conn_param {
            private_data: data.as_ptr().cast(),
            private_data_len: data.len().try_into()?,
            flow_control: 1,
            retry_count: RETRIES,
            rnr_retry_count: RETRIES,
            ..Default::default()
        };
        self.id.locked(|| {
            self.make_queues(owner, options)?;
            // SAFETY: Both callers pass a function that needs the mutex, an id and parameters.
            to_result(unsafe { speak(self.id.raw, &mut param) })
        })
    }

    /// Under the handler mutex.
    fn make_queues(&self, owner: &'static CStr, options: &Options) -> Result {
        let raw = self.id.raw;
        // SAFETY: The id is valid, and its device is set by the time that it has a route.
        let device = unsafe { (*raw).device };
        if device.is_null() || self.queues().is_some() {
            return Err(EINVAL);
        }
        // SAFETY: The removal of a device waits for the ids on it.
        let device = unsafe { Device::from_raw(device) };
        let create_qp = |pd, attrs: &mut _| {
            // SAFETY: All three are valid.
            to_result(unsafe { bindings::rdma_create_qp(raw, pd, attrs) })?;
            // SAFETY: The id is valid, and only its owner changes the field.
            Ok(unsafe { (*raw).qp })
        };
        let sizes = (options.depth, options.message_size);
        // SAFETY: The mutex ensures that they are stored below, so `drop` will destroy the QP first.
        let queues = unsafe { Queues::new(device, owner, sizes, self.id.user.clone(), create_qp) }?;
        self.queues.populate(queues);
        // SAFETY: They are new.
        unsafe { self.queues().ok_or(EINVAL)?.start() }
    }

    /// Returns the path that the connection began on. iWARP has none.
    ///
    /// Context: any.
    pub(super) fn path(&self) -> Option<PathRec> {
        self.queues()?;
        // SAFETY: The id is valid, and by the invariant the field no longer changes.
        let first = unsafe { (*self.id.raw).route.path_rec };
        // SAFETY: Nor does the first record, which lasts as long as the id.
        unsafe { PathRec::from_raw(first) }.copied()
    }
}

/// The id of a request, during the callback that announces it.
///
/// # Invariants
///
/// `raw` is that id until it is adopted, and null afterwards.
pub(super) struct NewId {
    raw: *mut rdma_cm_id,
    pub(super) peer: Address,
}

impl NewId {
    /// Takes the id over, the first time that it is called.
    ///
    /// Context: any.
    pub(super) fn adopt<T: User>(&mut self, user: Arc<T>) -> Result<CmId<T>> {
        let raw = mem::replace(&mut self.raw, ptr::null_mut());
        if raw.is_null() {
            return Err(EINVAL);
        }
        // SAFETY: The id is valid, the field is the consumer's, and no other callback can run now.
        unsafe { (*raw).context = Arc::as_ptr(&user).cast_mut().cast() };
        // SAFETY: As above.
        unsafe { (*raw).event_handler = Some(callback::<T>) };
        // INVARIANT: The callback will return zero, which leaves the id to us.
        Ok(CmId { raw, user })
    }
}

/// # Safety
///
/// Only for `rdma_cm` to call, for a [`CmId<T>`] or for a request to one.
unsafe extern "C" fn callback<T: User>(raw: *mut rdma_cm_id, event: *mut rdma_cm_event) -> c_int {
    // SAFETY: The id is valid during its callback.
    let context = unsafe { (*raw).context };
    // SAFETY: It is the user of the id or of its listener, and destroying either waits for this call.
    let user = Arc::from(unsafe { ArcBorrow::<T>::from_raw(context.cast()) });
    // SAFETY: The event is valid for the call.
    let event = unsafe { &*event };
    // SAFETY: It is that of an id in the TCP port space.
    let data = unsafe { private_data(event) };
    if event.event != bindings::RDMA_CM_EVENT_CONNECT_REQUEST {
        if let Some(news) = decode(event, data) {
            user.hear(news);
        }
        return 0;
    }
    // SAFETY: The id is valid.
    let peer = unsafe { &raw const (*raw).route.addr.dst_addr };
    // SAFETY: The storage fits any address.
    let peer = unsafe { read_address(peer.cast()) };
    let mut id = NewId { raw, peer };
    let refusal = user.take_request(&mut id, data).err();
    match id.raw.is_null() {
        true => 0,
        false => refusal.unwrap_or(ECONNREFUSED).to_errno(),
    }
}

/// # Safety
///
/// `rdma_cm` must be reporting `event` to an id for connections.
unsafe fn private_data(event: &rdma_cm_event) -> &[u8] {
    // SAFETY: The events of such an id have these parameters, or zeros.
    let param = unsafe { &event.param.conn };
    if param.private_data.is_null() {
        return &[];
    }
    // SAFETY: The data lasts as long as the event.
    unsafe { slice::from_raw_parts(param.private_data.cast(), param.private_data_len.into()) }
}

fn decode<'a>(event: &rdma_cm_event, data: &'a [u8]) -> Option<News<'a>> {
    let error = || to_result(event.status).err().unwrap_or(ECONNREFUSED);
    Some(match event.event {
        bindings::RDMA_CM_EVENT_ADDR_RESOLVED => News::AddressResolved,
        bindings::RDMA_CM_EVENT_ROUTE_RESOLVED => News::RouteResolved,
        bindings::RDMA_CM_EVENT_ESTABLISHED => News::Established(data),
        bindings::RDMA_CM_EVENT_ALT_PATH_LOADED => News::PathLoaded(Ok(())),
        bindings::RDMA_CM_EVENT_ALT_PATH_ERROR => News::PathLoaded(Err(error())),
        bindings::RDMA_CM_EVENT_ADDR_CHANGE => News::AddressChanged,
        bindings::RDMA_CM_EVENT_DISCONNECTED => News::Ended(Ending::Disconnected),
        bindings::RDMA_CM_EVENT_DEVICE_REMOVAL => News::Ended(Ending::DeviceRemoved),
        bindings::RDMA_CM_EVENT_REJECTED => News::Ended(Ending::Rejected {
            reason: event.status,
            data,
        }),
        bindings::RDMA_CM_EVENT_ADDR_ERROR
        | bindings::RDMA_CM_EVENT_ROUTE_ERROR
        | bindings::RDMA_CM_EVENT_CONNECT_ERROR
        | bindings::RDMA_CM_EVENT_UNREACHABLE => News::Ended(Ending::Failed(error())),
        _ => return None,
    })
}
