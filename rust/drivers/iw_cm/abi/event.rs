// SPDX-License-Identifier: GPL-2.0

//! `struct iw_cm_event`, as a provider raises it and as a consumer gets it.

use core::{
    cell::Cell,
    ptr,
    slice, //
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*, //
};
use rdma::{
    addr::SockaddrStorage,
    bindings::{
        self,
        iw_cm_event, //
    },
    device::DeviceKey,
    proto::{
        iw::Upcall,
        uapi::Plain, //
    },
};

/// siw takes 256 bytes of private data, of which the first four are a header in a reply.
const MAX_SIW_REPLY_DATA: u8 = 252;

/// An event that is still the provider's. Context: any.
pub(crate) struct Raised<'a> {
    raw: &'a iw_cm_event,
    private_data: &'a [u8],
    /// The provider that a request is to be answered to, until the request has been kept.
    asker: Cell<Option<DeviceKey>>,
}

impl<'a> Raised<'a> {
    /// # Safety
    ///
    /// `device` must be raising the event, whose private data must be as [`private_data`] requires,
    /// except in a reply for which siw gives more than it can have.
    pub(super) unsafe fn new(raw: &'a iw_cm_event, device: DeviceKey, is_siw: bool) -> Self {
        // siw takes the header's length off that of a reply even if it is too short to have one.
        let is_wrapped = is_siw
            && raw.event == bindings::IW_CM_EVENT_CONNECT_REPLY
            && raw.private_data_len > MAX_SIW_REPLY_DATA;
        let length = if is_wrapped { 0 } else { raw.private_data_len };
        // SAFETY: But for that case, the data is in the null page or readable for its length.
        let private_data = unsafe { private_data(raw.private_data, length) };
        let is_request = raw.event == bindings::IW_CM_EVENT_CONNECT_REQUEST;
        Self {
            raw,
            private_data,
            asker: Cell::new(is_request.then_some(device)),
        }
    }

    /// Returns whether this is a request that can be answered later.
    pub(super) fn is_kept_request(&self) -> bool {
        self.raw.event == bindings::IW_CM_EVENT_CONNECT_REQUEST && self.asker.get().is_none()
    }

    /// Takes a request from the provider, which then awaits its answer whatever the upcall finds.
    pub(crate) fn claim(&self) -> Option<Claim> {
        Some(Claim {
            asker: self.asker.take()?,
            provider_data: self.raw.provider_data,
        })
    }

    pub(crate) fn number(&self) -> u32 {
        self.raw.event
    }

    pub(crate) fn remote(&self) -> SockaddrStorage {
        SockaddrStorage::from_raw(self.raw.remote_addr)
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
        let (event, status) = match (kind, self.raw.event) {
            (Upcall::Failed, bindings::IW_CM_EVENT_CLOSE) => {
                (bindings::IW_CM_EVENT_CONNECT_REPLY, ECONNRESET.to_errno())
            }
            _ => (self.raw.event, self.raw.status),
        };
        Event {
            kind,
            raw: iw_cm_event {
                event,
                status,
                private_data: ptr::null_mut(),
                private_data_len: self.private_data.len() as u8,
                ..*self.raw
            },
            private_data: Plain::get(self.private_data),
            claim: self.claim(),
        }
    }
}

/// Borrows private data from C.
///
/// # Safety
///
/// `data` must be in the null page, or readable for `length` bytes and for `'a`.
unsafe fn private_data<'a>(data: *const c_void, length: u8) -> &'a [u8] {
    // When siw could not store a reply's data, it still steps over the header of what is not there.
    if data.addr() < PAGE_SIZE {
        return &[];
    }
    // SAFETY: It is not in the null page, and so is readable for its length.
    unsafe { slice::from_raw_parts(data.cast(), length.into()) }
}

/// The right to answer a request. It cannot be copied, since the provider takes only one answer.
pub(crate) struct Claim {
    asker: DeviceKey,
    provider_data: *mut c_void,
}

// SAFETY: The pointer is the provider's, and is only handed back to it.
unsafe impl Send for Claim {}

impl Claim {
    /// Returns what `device` knows its request by.
    ///
    /// Context: any.
    pub(super) fn redeem(self, device: DeviceKey) -> Option<*mut c_void> {
        (self.asker == device).then_some(self.provider_data)
    }
}

/// An event with room for the most private data that there can be. Context: any.
pub(crate) struct Event {
    kind: Upcall,
    raw: iw_cm_event,
    private_data: [u8; u8::MAX as usize],
    claim: Option<Claim>,
}

// SAFETY: Its one pointer that is not null is the provider's, and is only handed back to it.
unsafe impl Send for Event {}

impl Event {
    pub(crate) fn kind(&self) -> Upcall {
        self.kind
    }

    pub(crate) fn local(&self) -> SockaddrStorage {
        SockaddrStorage::from_raw(self.raw.local_addr)
    }

    pub(crate) fn remote(&self) -> SockaddrStorage {
        SockaddrStorage::from_raw(self.raw.remote_addr)
    }

    pub(crate) fn set_addresses(&mut self, local: SockaddrStorage, remote: SockaddrStorage) {
        self.raw.local_addr = local.to_raw();
        self.raw.remote_addr = remote.to_raw();
    }

    /// Returns, once, the right to answer a request.
    pub(crate) fn claim(&mut self) -> Option<Claim> {
        self.claim.take()
    }

    /// Returns the C event, which borrows the private data.
    pub(super) fn as_raw(&mut self) -> iw_cm_event {
        let mut raw = self.raw;
        if raw.private_data_len != 0 {
            raw.private_data = self.private_data.as_mut_ptr().cast();
        }
        raw
    }
}
