// SPDX-License-Identifier: GPL-2.0

//! An id's consumer, and calling its handler. Context: may sleep.

use super::{
    Event,
    Handle, //
};
use crate::id::Id;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::bindings;

/// A consumer's handler and its argument.
pub(super) struct Consumer {
    pub(super) handler: bindings::iw_cm_handler,
    pub(super) context: *mut c_void,
}

/// What a handler wants done with its id.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    Keep,
    Destroy,
}

impl Handle {
    fn consumer(&self) -> Consumer {
        let raw = self.as_raw();
        // SAFETY: The structure is valid, and a consumer stores each field whole.
        unsafe {
            Consumer {
                handler: (&raw const (*raw).cm_handler).read_volatile(),
                context: (&raw const (*raw).context).read_volatile(),
            }
        }
    }

    /// Gives `id` to `consumer`, unless it has ever had one.
    pub(super) fn hand_over(id: &Arc<Id>, consumer: Consumer) -> bool {
        let (handle, raw) = (&id.handle, id.handle.as_raw());
        let is_new = !handle.hold.is_held() && handle.consumer().handler.is_none();
        if is_new {
            // SAFETY: The structure is valid, and only a consumer would read these.
            unsafe { ((*raw).cm_handler, (*raw).context) = (consumer.handler, consumer.context) };
            handle.hold.take(id);
        }
        is_new
    }

    /// Gives the new `id` of a request to this listener's consumer.
    pub(crate) fn announce(&self, id: &Arc<Id>, request: &mut Event) -> Verdict {
        // The listener's destroy waits, since its context is in use.
        match self.hold.enter() {
            Some(_in_handler) if Self::hand_over(id, self.consumer()) => Self::report(id, request),
            _ => Verdict::Destroy,
        }
    }

    /// Calls the handler, unless the consumer has gone.
    pub(crate) fn report(id: &Arc<Id>, event: &mut Event) -> Verdict {
        let handle = &id.handle;
        let (Some(_in_handler), Some(handler)) = (handle.hold.enter(), handle.consumer().handler)
        else {
            return Verdict::Keep;
        };
        // SAFETY: The consumer has the id, and its destroy waits for this call. `event` keeps alive
        // what the C event points to.
        if unsafe { handler(handle.as_raw(), &mut event.as_raw()) } == 0 {
            return Verdict::Keep;
        }
        // SAFETY: The hold is this id's, whose consumer has just asked for its destruction.
        unsafe { handle.hold.give_up(id) };
        Verdict::Destroy
    }
}
