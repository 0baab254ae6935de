// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use super::Observer;
use crate::{
    bindings,
    device::Device, //
};
use core::ptr;
use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::{
        aref::ARef,
        Arc,
        ArcBorrow, //
    }, //
};

/// Dropping it may sleep.
///
/// # Invariants
///
/// It owns `raw`, which is on `_device` and has `observer` for its context.
pub(super) struct CompletionQueue<T: Observer> {
    raw: *mut bindings::ib_cq,
    observer: Arc<T>,
    _device: ARef<Device>,
}

/// Context: atomic, unless stated.
impl<T: Observer> CompletionQueue<T> {
    /// Creates a queue that is armed.
    ///
    /// Context: may sleep.
    pub(super) fn new(
        device: &Device,
        owner: &'static CStr,
        entries: u32,
        observer: Arc<T>,
    ) -> Result<Self> {
        let attrs = bindings::ib_cq_init_attr {
            cqe: entries,
            ..Default::default()
        };
        let (context, owner) = (
            Arc::as_ptr(&observer).cast_mut().cast(),
            owner.as_char_ptr(),
        );
        // SAFETY: The device is registered, the name lasts, and the context suits the handler.
        let raw = unsafe {
            bindings::__ib_create_cq(
                device.as_raw(),
                Some(on_completion::<T>),
                None,
                context,
                &attrs,
                owner,
            )
        };
        let this = Self {
            raw: from_err_ptr(raw)?,
            observer,
            _device: device.into(),
        };
        this.arm();
        Ok(this)
    }

    pub(super) fn as_raw(&self) -> *mut bindings::ib_cq {
        self.raw
    }

    pub(super) fn observer(&self) -> &Arc<T> {
        &self.observer
    }

    /// Takes the oldest completion. After `None`, the observer hears of the next.
    pub(super) fn poll(&self) -> Option<bindings::ib_wc> {
        self.take().or_else(|| {
            self.arm();
            self.take()
        })
    }

    fn take(&self) -> Option<bindings::ib_wc> {
        let mut completion = bindings::ib_wc::default();
        // SAFETY: The queue is valid, and there is room for one.
        (unsafe { bindings::ib_poll_cq(self.raw, 1, &mut completion) } == 1).then_some(completion)
    }

    fn arm(&self) {
        // SAFETY: The queue is valid.
        unsafe { bindings::ib_req_notify_cq(self.raw, bindings::IB_CQ_NEXT_COMP) };
    }
}

impl<T: Observer> Drop for CompletionQueue<T> {
    fn drop(&mut self) {
        // SAFETY: It is ours by the invariant. The observer goes after the last callback.
        unsafe { bindings::ib_destroy_cq_user(self.raw, ptr::null_mut()) };
    }
}

/// # Safety
///
/// Only for a driver to call, for a [`CompletionQueue<T>`].
unsafe extern "C" fn on_completion<T: Observer>(_cq: *mut bindings::ib_cq, context: *mut c_void) {
    // SAFETY: The queue holds its observer until it has been destroyed.
    Arc::from(unsafe { ArcBorrow::<T>::from_raw(context.cast()) }).completed();
}
