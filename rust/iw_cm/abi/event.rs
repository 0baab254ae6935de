// SPDX-License-Identifier: GPL-2.0

//! `struct iw_cm_event`, as a provider raises it and as a consumer gets it.

use super::{
    Address,
    Handle, //
};
use core::{
    ptr,
    slice, //
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*, //
};
use rdma::{
    bindings::{
        self,
        iw_cm_event, //
    },
    proto::iw::Upcall,
};

/// What a handler wants done with its id.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    Keep,
    Destroy,
}

/// An event that is still the provider's. Context: any.
pub(crate) struct Raised<'a> {
    raw: &'a iw_cm_event,
    private_data: &'a [u8],
}

impl<'a> Raised<'a> {
    /// # Safety
    ///
    /// The event's private data must be as [`private_data`] requires.
    pub(super) unsafe fn new(raw: &'a iw_cm_event) -> Self {
        // SAFETY: The caller's promise.
        let private_data = unsafe { private_data(raw.private_data, raw.private_data_len) };
        Self { raw, private_data }
    }

    pub(crate) fn number(&self) -> u32 {
        self.raw.event
    }

    /// Returns `None` for what no provider should raise.
    pub(crate) fn kind(&self) -> Option<Upcall> {
        Some(match (self.raw.event, self.raw.status) {
            (bindings::IW_CM_EVENT_CONNECT_REQUEST, 0) => Upcall::Request,
            (bindings::IW_CM_EVENT_CONNECT_REPLY, 0) => Upcall::Granted,
            (bindings::IW_CM_EVENT_CONNECT_REPLY, _) => Upcall::Failed,
            (bindings::IW_CM_EVENT_ESTABLISHED, _) => Upcall::Established,
            (bindings::IW_CM_EVENT_DISCONNECT, _) => Upcall::Disconnect,
            (bindings::IW_CM_EVENT_CLOSE, _) => Upcall::Close,
            _ => return None,
        })
    }

    /// Copies the event. Its fields stay as they are, unless a close has to pass for a reply.
    pub(crate) fn keep_as(&self, kind: Upcall) -> Event {
        let mut event = Event {
            kind,
            raw: *self.raw,
            private_data: [0; u8::MAX as usize],
        };
        event.raw.private_data = ptr::null_mut();
        event.raw.private_data_len = self.private_data.len() as u8;
        event.private_data[..self.private_data.len()].copy_from_slice(self.private_data);
        if kind == Upcall::Failed && self.raw.event == bindings::IW_CM_EVENT_CLOSE {
            event.raw.event = bindings::IW_CM_EVENT_CONNECT_REPLY;
            event.raw.status = ECONNRESET.to_errno();
        }
        event
    }
}

/// Borrows private data from C.
///
/// # Safety
///
/// `data` must be in the null page, or readable for `length` bytes and for `'a`.
pub(super) unsafe fn private_data<'a>(data: *const c_void, length: u8) -> &'a [u8] {
    // When siw could not store a reply's data, it still steps over the header of what is not there.
    if data.addr() < PAGE_SIZE {
        return &[];
    }
    // SAFETY: The caller's promise.
    unsafe { slice::from_raw_parts(data.cast(), length.into()) }
}

/// An event with room for the most private data that there can be. Context: any.
#[derive(Clone)]
pub(crate) struct Event {
    kind: Upcall,
    raw: iw_cm_event,
    private_data: [u8; u8::MAX as usize],
}

// SAFETY: Its one pointer that is not null is the provider's, and is only handed back to it.
unsafe impl Send for Event {}

impl Event {
    pub(crate) fn kind(&self) -> Upcall {
        self.kind
    }

    pub(crate) fn local(&self) -> Address {
        Address::from_raw(self.raw.local_addr)
    }

    pub(crate) fn remote(&self) -> Address {
        Address::from_raw(self.raw.remote_addr)
    }

    pub(crate) fn set_addresses(&mut self, local: Address, remote: Address) {
        self.raw.local_addr = local.to_raw();
        self.raw.remote_addr = remote.to_raw();
    }

    pub(super) fn provider_data(&self) -> *mut c_void {
        self.raw.provider_data
    }
}

impl Handle {
    /// Calls the handler. The caller holds the id's gate.
    ///
    /// Context: may sleep.
    pub(crate) fn report(&self, event: &mut Event) -> Verdict {
        let Some(handler) = self.consumer().handler else {
            return Verdict::Keep;
        };
        if event.raw.private_data_len != 0 {
            event.raw.private_data = event.private_data.as_mut_ptr().cast();
        }
        // SAFETY: The handler may be called by the invariant, and the event is valid for the call.
        match unsafe { handler(self.as_raw(), &mut event.raw) } {
            0 => Verdict::Keep,
            _ => Verdict::Destroy,
        }
    }
}
