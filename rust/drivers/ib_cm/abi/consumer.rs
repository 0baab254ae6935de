// SPDX-License-Identifier: GPL-2.0

//! An id's consumer, and calling its handler.

use super::Handle;
use crate::id::Id;
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, Arc}, //
};
use rdma::{
    bindings,
    proto::wire::{Kind, Packet},
};

/// A consumer's handler and its argument.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Consumer {
    pub(super) handler: bindings::ib_cm_handler,
    pub(super) context: *mut c_void,
}

/// What a handler wants done with its id.
#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    Keep,
    /// With the handler's return value.
    Destroy(c_int),
    /// It has done nothing, and wants the event again in a call that may wait.
    Later,
}

/// What kind of call a handler gets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Manner {
    MayWait,
    Nowait,
}

impl Verdict {
    /// Returns whether a new request is to count as lost, because the consumer has no room for it.
    pub(crate) fn asks_for_resend(self) -> bool {
        matches!(self, Self::Destroy(errno) if errno == ENOMEM.to_errno())
    }

    /// Returns whether a request that the consumer has dropped was lost for want of memory.
    pub(crate) fn blames_memory(self) -> bool {
        matches!(self, Self::Destroy(errno) if errno == ENOBUFS.to_errno())
    }
}

/// Context: any, unless stated.
impl Handle {
    pub(super) fn consumer(&self) -> Consumer {
        let raw = self.as_raw();
        // SAFETY: The structure is valid, and a consumer stores each field whole.
        unsafe {
            Consumer {
                handler: (&raw const (*raw).cm_handler).read_volatile(),
                context: (&raw const (*raw).context).read_volatile(),
            }
        }
    }

    /// Returns whether the consumer allows calls that must not wait.
    pub(crate) fn is_nowait(&self) -> bool {
        self.nowait.load(Relaxed)
    }

    /// Returns whether `packet` may be reported in such a call. Others are rare, or need a route.
    pub(crate) fn takes_at_once(&self, packet: &Packet) -> bool {
        matches!(
            packet.message.kind(),
            Kind::Rep | Kind::Rtu | Kind::Dreq | Kind::Drep
        ) && self.is_nowait()
    }

    /// Undoes [`Handle::hand_over`].
    ///
    /// Context: may sleep.
    ///
    /// # Safety
    ///
    /// The consumer must have put off the request that made `id`, and so kept no pointer to it.
    pub(super) unsafe fn take_back(id: &Arc<Id>) {
        // SAFETY: The hold is this id's, and its consumer has let go of it.
        unsafe { id.handle.hold.give_up(id) };
        // SAFETY: The structure is valid, and a listing loads the handler whole.
        unsafe { (&raw mut (*id.handle.as_raw()).cm_handler).write_volatile(None) };
    }

    /// Returns where the handler's code is, if there has been a consumer.
    pub(crate) fn handler_address(&self) -> Option<usize> {
        self.consumer().handler.map(|handler| handler as usize)
    }

    /// Gives `id` to `consumer`, unless it has ever had one.
    pub(super) fn hand_over(id: &Arc<Id>, consumer: Consumer) -> Option<()> {
        let (handle, raw) = (&id.handle, id.handle.as_raw());
        if handle.hold.is_held() || handle.consumer().handler.is_some() {
            return None;
        }
        // SAFETY: The structure is valid, and a listing loads the handler whole.
        unsafe { (&raw mut (*raw).cm_handler).write_volatile(consumer.handler) };
        // SAFETY: The structure is valid, and only a consumer would read this.
        unsafe { (*raw).context = consumer.context };
        handle.hold.take(id);
        Some(())
    }

    /// Gives this id's consumer a share of `listener`, if that has the same handler.
    pub(crate) fn share(&self, listener: &Arc<Id>) -> Result {
        if listener.handle.consumer() != self.consumer() || !self.hold.is_held() {
            return Err(EINVAL);
        }
        listener.handle.hold.take(listener);
        Ok(())
    }

    /// Calls the handler, unless there is none or the consumer has gone.
    ///
    /// Context: may sleep.
    ///
    /// # Safety
    ///
    /// All that `event` points to must be valid.
    pub(super) unsafe fn call(
        id: &Arc<Id>,
        event: &bindings::ib_cm_event,
        manner: Manner,
    ) -> Option<Verdict> {
        let handle = &id.handle;
        let (_in_handler, handler) = (handle.hold.enter()?, handle.consumer().handler?);
        handle
            .is_nowait_call
            .store(manner == Manner::Nowait, Relaxed);
        rdma::trace::ib_event(handle.number(), event.event);
        // SAFETY: The consumer has the id, its destroy waits for this call, and the event is valid.
        let errno = unsafe { handler(handle.as_raw(), event) };
        if errno == 0 {
            return Some(Verdict::Keep);
        }
        if errno == EAGAIN.to_errno() && manner == Manner::Nowait {
            return Some(Verdict::Later);
        }
        // SAFETY: The hold is this id's, whose consumer has just asked for its destruction.
        unsafe { handle.hold.give_up(id) };
        Some(Verdict::Destroy(errno))
    }
}
