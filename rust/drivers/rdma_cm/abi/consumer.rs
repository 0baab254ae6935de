// SPDX-License-Identifier: GPL-2.0

//! A consumer's hold on an id, its handler, and the mutex that this is called under.

use super::{
    event::c_event, //
    Handle,
};
use crate::{
    event::{
        Detail,
        Event, //
    },
    id::Id, //
};
use core::{
    mem::ManuallyDrop,
    ptr, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    types::NotThreadSafe, //
};
use rdma::bindings;

/// A consumer's handler and its argument.
pub(super) struct Consumer {
    pub(super) handler: bindings::rdma_cm_event_handler,
    pub(super) context: *mut c_void,
}

/// An id's handler mutex, held. Consumers take it too, with `rdma_lock_handler`.
///
/// # Invariants
///
/// This task holds the mutex.
pub(crate) struct HandlerLock<'a>(&'a Handle, NotThreadSafe);

/// The subclasses of the handler mutex, for lockdep.
enum Role {
    Connection,
    Request,
    /// nvmet destroys its listener under a lock that the handlers of its connections take.
    Listener,
    /// iSER creates its id under a lock that its handler takes.
    New,
}

/// Context: may sleep.
impl Handle {
    fn consumer(&self) -> Consumer {
        let raw = self.as_raw();
        // SAFETY: The structure is valid, and a consumer stores each field whole.
        unsafe {
            Consumer {
                handler: (&raw const (*raw).event_handler).read_volatile(),
                context: (&raw const (*raw).context).read_volatile(),
            }
        }
    }

    pub(crate) fn lock_handler(&self) -> HandlerLock<'_> {
        self.lock_handler_as(match self.has_listened() {
            true => Role::Listener,
            false => Role::Connection,
        })
    }

    /// Context: may sleep, but does not.
    pub(crate) fn try_lock_handler(&self) -> Option<HandlerLock<'_>> {
        // SAFETY: The mutex is initialised.
        unsafe { bindings::rdma_id_trylock_handler(self.as_private()) }
            .then(|| HandlerLock(self, NotThreadSafe))
    }

    /// For a request's id, while the mutex of its listener is held.
    pub(crate) fn lock_handler_under_listener(&self) -> HandlerLock<'_> {
        self.lock_handler_as(Role::Request)
    }

    /// For an id that nobody else knows yet.
    pub(super) fn lock_new_handler(&self) -> HandlerLock<'_> {
        self.lock_handler_as(Role::New)
    }

    fn lock_handler_as(&self, role: Role) -> HandlerLock<'_> {
        // SAFETY: The mutex is initialised.
        unsafe { bindings::rdma_id_lock_handler(self.as_private(), role as c_uint) };
        HandlerLock(self, NotThreadSafe)
    }

    /// # Safety
    ///
    /// The consumer must hold the mutex, in this task.
    pub(super) unsafe fn handler_locked_by_consumer(&self) -> ManuallyDrop<HandlerLock<'_>> {
        // SAFETY: The mutex is initialised.
        unsafe { bindings::rdma_id_assert_handler_locked(self.as_private()) };
        ManuallyDrop::new(HandlerLock(self, NotThreadSafe))
    }
}

impl Drop for HandlerLock<'_> {
    fn drop(&mut self) {
        // SAFETY: This task holds the mutex by the invariant.
        unsafe { bindings::rdma_id_unlock_handler(self.0.as_private()) }
    }
}

/// Context: may sleep.
impl HandlerLock<'_> {
    /// Gives `id` to `consumer`, if it is the id that is locked and has never had one.
    pub(super) fn hand_over(&self, id: &Arc<Id>, consumer: Consumer) -> bool {
        let handle = self.0;
        let is_new = !handle.hold.is_held() && handle.consumer().handler.is_none();
        if !is_new || !ptr::eq(handle, &id.handle) {
            return false;
        }
        let raw = handle.as_raw();
        // SAFETY: The structure is valid, and only a consumer would read these.
        unsafe { ((*raw).event_handler, (*raw).context) = (consumer.handler, consumer.context) };
        handle.hold.take(id);
        true
    }

    /// Ends the consumer's hold on `id`. Neither its handler nor its QP is used afterwards.
    ///
    /// # Safety
    ///
    /// `id` must be the one that is locked, and its consumer must have let go of it.
    pub(super) unsafe fn dismiss(&self, id: &Arc<Id>) {
        let mut slot = self.0.lock_qp();
        slot.forget();
        // SAFETY: `hand_over` has given the hold this id, whose consumer has let go of it.
        unsafe { self.0.hold.give_up(id) };
    }

    /// Gives the id of a request, which this locks, to the consumer of `listener`.
    ///
    /// Returns as [`HandlerLock::call`] does.
    pub(crate) fn announce(&self, id: &Arc<Id>, listener: &Self, event: &Event<'_>) -> c_int {
        if !listener.0.hold.is_held() || !self.hand_over(id, listener.0.consumer()) {
            return ECONNABORTED.to_errno();
        }
        self.call(id, event)
    }

    /// Calls the handler of `id`, if this locks it and it has a consumer. Anything but zero means
    /// that it has let go.
    pub(crate) fn call(&self, id: &Arc<Id>, event: &Event<'_>) -> c_int {
        let handle = self.0;
        let may_call = handle.hold.is_held() && ptr::eq(handle, &id.handle);
        let Some(handler) = handle.consumer().handler.filter(|_| may_call) else {
            return 0;
        };
        let mut raw = c_event(event);
        // SAFETY: Both are valid.
        unsafe { bindings::call_cm_event_handler(handle.as_private(), &raw) };
        // SAFETY: By the handle's invariant the handler may be called for as long as the mutex is
        // held, and `event` keeps alive what the C event points to.
        let errno = unsafe { handler(handle.as_raw(), &mut raw) };
        // SAFETY: Both are valid.
        unsafe { bindings::call_cm_event_done(handle.as_private(), &raw, errno) };
        // No id is destroyed over news of a group.
        if errno == 0 || matches!(event.detail, Detail::Group(..)) {
            return 0;
        }
        // SAFETY: It is the id that is locked, and its consumer has just asked for its destruction.
        unsafe { self.dismiss(id) };
        errno
    }
}
