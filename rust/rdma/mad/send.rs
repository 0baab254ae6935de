// SPDX-License-Identifier: GPL-2.0

//! Datagrams on their way out.

use super::{
    handle::Shared,
    Agent,
    Ah,
    Receiver, //
};
use crate::{
    bindings,
    proto::wire::{
        Header,
        Mad, //
    },
};
use core::{
    mem::ManuallyDrop,
    ptr::{
        self,
        NonNull, //
    },
};
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
};

/// A buffer for one send. It may be dropped in any context.
///
/// # Invariants
///
/// It owns `raw`, which is not posted, names the handle `to`, and is counted in that one's context.
pub struct SendBuf<R: Receiver> {
    raw: NonNull<bindings::ib_mad_send_buf>,
    to: Ah<R>,
}

// SAFETY: Any thread may post or free a buffer.
unsafe impl<R: Receiver> Send for SendBuf<R> {}

impl<R: Receiver> Agent<R> {
    /// Allocates a buffer for a datagram to QP `qpn` at `to`, which must be a handle of this agent.
    ///
    /// Context: atomic.
    pub fn prepare(&self, to: Ah<R>, qpn: u32, pkey_index: u16) -> Result<SendBuf<R>> {
        if !Arc::ptr_eq(to.context(), &self.context) {
            return Err(EINVAL);
        }
        // SAFETY: The agent is valid by its invariant.
        let raw = from_err_ptr(unsafe {
            bindings::ib_create_send_mad(
                self.raw.as_ptr(),
                qpn,
                pkey_index,
                0,
                bindings::IB_MGMT_MAD_HDR as c_int,
                bindings::IB_MGMT_MAD_DATA as c_int,
                kernel::bindings::GFP_ATOMIC | kernel::bindings::__GFP_NOWARN,
                bindings::IB_MGMT_BASE_VERSION as u8,
            )
        })?;
        let raw = NonNull::new(raw).ok_or(ENOMEM)?;
        self.context.sends.add(1, Relaxed);
        // SAFETY: The buffer is ours alone.
        unsafe { (*raw.as_ptr()).ah = to.as_raw() };
        // INVARIANT: The buffer is new, and has just been counted and given its handle.
        Ok(SendBuf { raw, to })
    }
}

/// Context: any, unless stated.
impl<R: Receiver> SendBuf<R> {
    fn data(&self) -> *mut Mad {
        // SAFETY: The buffer is ours by the invariant.
        unsafe { (*self.raw.as_ptr()).mad }.cast()
    }

    /// Returns the datagram, which is all zeros at first.
    pub fn bytes(&self) -> &Mad {
        // SAFETY: The buffer is ours, and was created zeroed with room for a whole datagram.
        unsafe { &*self.data() }
    }

    /// Returns the datagram, to be filled in.
    pub fn bytes_mut(&mut self) -> &mut Mad {
        // SAFETY: The buffer is ours alone, and has room for a whole datagram.
        unsafe { &mut *self.data() }
    }

    /// Returns where it goes.
    pub fn to(&self) -> &Ah<R> {
        &self.to
    }

    /// Hands the datagram to the adapter. If that succeeds, [`Receiver::sent`] follows.
    ///
    /// Context: atomic, under any lock.
    pub fn post(self) -> Result {
        // The MAD layer may answer these itself, with a receive that points into its stack.
        let class = Header::parse(self.bytes()).class;
        if u32::from(class) == bindings::IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE {
            return Err(EINVAL);
        }
        let this = ManuallyDrop::new(self);
        let (raw, shared) = (this.raw.as_ptr(), Arc::as_ptr(&this.to.0));
        // SAFETY: The buffer is ours by the invariant.
        unsafe { (*raw).context[0] = shared.cast_mut().cast() };
        // SAFETY: The buffer has a handle. On success `completed` takes over both.
        to_result(unsafe { bindings::ib_post_send_mad(raw, ptr::null_mut()) })
            .inspect_err(|_| drop(ManuallyDrop::into_inner(this)))
    }
}

impl<R: Receiver> Drop for SendBuf<R> {
    fn drop(&mut self) {
        self.to.context().sends.fetch_sub(1, Relaxed);
        // SAFETY: The buffer is ours by the invariant, and is not used again.
        unsafe { bindings::ib_free_send_mad(self.raw.as_ptr()) }
    }
}

/// # Safety
///
/// Only for the MAD layer to call, for a buffer of [`SendBuf::<R>::post`].
pub(super) unsafe extern "C" fn completed<R: Receiver>(
    _agent: *mut bindings::ib_mad_agent,
    wc: *mut bindings::ib_mad_send_wc,
) {
    // SAFETY: The completion is valid during the callback.
    let (raw, status) = unsafe { ((*wc).send_buf, (*wc).status) };
    let Some(raw) = NonNull::new(raw) else { return };
    // SAFETY: The buffer is valid until it is freed.
    let shared = unsafe { (*raw.as_ptr()).context[0] }.cast::<Shared<R>>();
    // SAFETY: `post` gave up this reference, and with it a user of the handle.
    let to = Ah(unsafe { Arc::from_raw(shared) });
    // INVARIANT: The MAD layer hands back, once, the buffer that `post` gave up.
    let buffer = SendBuf { raw, to };
    let success = status == bindings::IB_WC_SUCCESS;
    R::sent(&buffer.to.context().receiver, &buffer.to, success);
}
