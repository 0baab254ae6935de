// SPDX-License-Identifier: GPL-2.0

//! A consumer's hold on an id, its handler, and the mutex that this is called under.
//!
//! The hold begins when the consumer creates the id or is told of it. It ends when the consumer
//! destroys the id, by a call or by what its handler returns. The driver can do neither, so it
//! cannot free an id under its consumer.

use super::{
    event::c_event,
    fields::{
        load,
        store, //
    },
    Handle, //
};
use crate::{
    event::{
        Detail,
        Event,
        Kind, //
    },
    id::Id,
};
use core::{
    mem::ManuallyDrop,
    ptr, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Relaxed,
            Release, //
        },
        Arc,
    },
    types::NotThreadSafe,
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
    pub(super) fn has_consumer(&self) -> bool {
        !self.owner.load(Acquire).is_null()
    }

    pub(crate) fn lock_handler(&self) -> HandlerLock<'_> {
        self.lock_handler_as(match self.is_listener.load(Relaxed) {
            true => Role::Listener,
            false => Role::Connection,
        })
    }

    /// Has lockdep take the id for a listener from now on.
    pub(crate) fn mark_as_listener(&self) {
        self.is_listener.store(true, Relaxed);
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
        let is_new = !handle.has_consumer() && load!(handle, id.event_handler).is_none();
        if !is_new || !ptr::eq(handle, &id.handle) {
            return false;
        }
        store!(handle, id.event_handler, consumer.handler);
        store!(handle, id.context, consumer.context);
        // INVARIANT: The reference is counted, and is to the id around the handle.
        handle.owner.store(Arc::into_raw(id.clone()), Release);
        true
    }

    /// Ends the consumer's hold. Neither its handler nor its QP is used afterwards.
    pub(super) fn dismiss(&self) {
        let mut slot = self.0.lock_qp();
        slot.forget();
        let owner = self.0.owner.xchg(ptr::null(), Relaxed);
        if !owner.is_null() {
            // SAFETY: By the handle's invariant it is a counted reference, which is ours now.
            drop(unsafe { Arc::from_raw(owner) });
        }
    }

    /// Gives the id of a request, which this locks, to the consumer of `listener`.
    ///
    /// Returns as [`HandlerLock::call`] does.
    pub(crate) fn announce(&self, id: &Arc<Id>, listener: &Self, detail: Detail<'_>) -> c_int {
        let consumer = Consumer {
            handler: load!(listener.0, id.event_handler),
            context: load!(listener.0, id.context),
        };
        if !listener.0.has_consumer() || !self.hand_over(id, consumer) {
            return ECONNABORTED.to_errno();
        }
        self.call(&Event::new(Kind::ConnectRequest, 0, detail))
    }

    /// Calls the handler, if there is a consumer. Anything but zero means that it has let go.
    pub(crate) fn call(&self, event: &Event<'_>) -> c_int {
        let handle = self.0;
        let Some(handler) = load!(handle, id.event_handler).filter(|_| handle.has_consumer())
        else {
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
        self.dismiss();
        errno
    }
}
