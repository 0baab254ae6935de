// SPDX-License-Identifier: GPL-2.0

//! Datagrams on their way out.

use super::{
    Agent,
    Ah,
    Receiver, //
};
use crate::{
    bindings,
    os::ring::Chained,
    proto::wire::{
        Header,
        Mad, //
    },
};
use core::{
    marker::PhantomData,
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

/// What a buffer has in its two words of context.
#[repr(C)]
struct Label<R: Receiver> {
    to: Ah<R>,
    sender: Option<Arc<R::Sender>>,
}

/// A buffer for sends with one handle. It may be dropped in any context.
///
/// # Invariants
///
/// It owns the buffer, which is not posted and has a `Label`. It names the handle of that, and is
/// counted in that one's context.
pub struct SendBuf<R: Receiver>(NonNull<bindings::ib_mad_send_buf>, PhantomData<Label<R>>);

// SAFETY: Any thread may post or free a buffer.
unsafe impl<R: Receiver> Send for SendBuf<R> {}

// SAFETY: The MAD layer reads the word only while it posts a buffer, and `post` clears it first.
unsafe impl<R: Receiver> Chained for SendBuf<R> {
    type Raw = bindings::ib_mad_send_buf;

    fn as_raw(&self) -> NonNull<Self::Raw> {
        self.0
    }

    unsafe fn from_raw(raw: NonNull<Self::Raw>) -> Self {
        Self(raw, PhantomData)
    }

    unsafe fn next(raw: NonNull<Self::Raw>) -> *mut NonNull<Self::Raw> {
        // SAFETY: The caller owns the buffer.
        unsafe { &raw mut (*raw.as_ptr()).next }.cast()
    }
}

impl<R: Receiver> Agent<R> {
    /// Allocates a buffer for datagrams to QP `qpn` at `to`, which must be a handle of this agent.
    ///
    /// Context: atomic, under any lock.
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
        // INVARIANT: The buffer is new, has just been counted, and gets its label below.
        let buffer = SendBuf(raw, PhantomData);
        // SAFETY: The context is the sender's to use, and has room for a label.
        unsafe { buffer.label().write(Label { to, sender: None }) };
        Ok(buffer)
    }
}

/// Context: any, unless stated.
impl<R: Receiver> SendBuf<R> {
    fn label(&self) -> *mut Label<R> {
        const { assert!(size_of::<Label<R>>() == size_of::<[*mut c_void; 2]>()) };
        // SAFETY: The buffer is ours by the invariant.
        unsafe { &raw mut (*self.0.as_ptr()).context }.cast()
    }

    fn data(&self) -> *mut Mad {
        // SAFETY: The buffer is ours by the invariant.
        unsafe { (*self.0.as_ptr()).mad }.cast()
    }

    /// Returns the datagram.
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
        // SAFETY: The label is there by the invariant.
        unsafe { &(*self.label()).to }
    }

    /// Returns the place for whom the datagram is from.
    pub fn sender(&mut self) -> &mut Option<Arc<R::Sender>> {
        // SAFETY: The label is there by the invariant, and ours alone.
        unsafe { &mut (*self.label()).sender }
    }

    /// Notes whether the datagram has been sent before.
    pub fn set_repeat(&mut self, is_repeat: bool) {
        // SAFETY: The buffer is ours alone. The MAD layer has no use for this in an untimed send.
        unsafe { (*self.0.as_ptr()).retries = is_repeat.into() };
    }

    /// Returns what [`SendBuf::set_repeat`] has said since the last send.
    pub fn is_repeat(&self) -> bool {
        // SAFETY: The buffer is ours by the invariant.
        unsafe { (*self.0.as_ptr()).retries != 0 }
    }

    /// Hands the datagram to the adapter. If that succeeds, [`Receiver::sent`] follows.
    ///
    /// Context: atomic, under any lock.
    pub fn post(self) -> Result<(), (Error, Self)> {
        // The MAD layer may answer these itself, with a receive that points into its stack.
        let class = Header::parse(self.bytes()).class;
        if u32::from(class) == bindings::IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE {
            return Err((EINVAL, self));
        }
        let this = ManuallyDrop::new(self);
        let raw = this.0.as_ptr();
        // SAFETY: The buffer is ours by the invariant.
        unsafe { (*raw).next = ptr::null_mut() };
        // SAFETY: The buffer has a handle. On success `completed` takes over both.
        to_result(unsafe { bindings::ib_post_send_mad(raw, ptr::null_mut()) })
            .map_err(|error| (error, ManuallyDrop::into_inner(this)))
    }
}

impl<R: Receiver> Drop for SendBuf<R> {
    fn drop(&mut self) {
        // SAFETY: The label is there by the invariant, and is not used again.
        let label = unsafe { self.label().read() };
        label.to.context().sends.fetch_sub(1, Relaxed);
        // SAFETY: The buffer is ours by the invariant, and is not used again.
        unsafe { bindings::ib_free_send_mad(self.0.as_ptr()) }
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
    if let Some(raw) = NonNull::new(raw) {
        // INVARIANT: The MAD layer hands back, once, the buffer that `post` gave up.
        R::sent(SendBuf(raw, PhantomData), status == bindings::IB_WC_SUCCESS);
    }
}
