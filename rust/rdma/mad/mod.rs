// SPDX-License-Identifier: GPL-2.0

//! Sending and receiving management datagrams on a port's QP1.
//!
//! Sends are untimed: the MAD layer neither repeats them nor holds them back.
//!
//! C header: `include/rdma/ib_mad.h`

mod handle;
mod receive;
mod revival;
mod send;

pub use handle::Ah;
pub use receive::{
    Origin,
    RecvMad, //
};
pub use send::SendBuf;

use crate::{
    bindings,
    device::Port,
    management::Management,
    os::workqueue::WorkQueue, //
};
use core::ptr::NonNull;
use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
    },
};

/// Takes the datagrams that an [`Agent`] receives, and hears of those that it has sent.
pub trait Receiver: Send + Sync + Sized + 'static {
    /// What an address handle stands for, in the receiver's terms.
    type Route: Send + Sync;
    /// Whom a datagram may be from.
    type Sender: Send + Sync;

    /// Handles one datagram.
    ///
    /// Context: may sleep, but all management traffic of the port waits meanwhile.
    fn received(this: &Arc<Self>, mad: RecvMad);

    /// The adapter is done with a datagram, and has sent it or not. The buffer can serve again.
    ///
    /// Context: as for [`Receiver::received`].
    fn sent(buffer: SendBuf<Self>, success: bool);

    /// Returns the queue on which address handles are destroyed.
    ///
    /// Context: any.
    fn queue(&self) -> &WorkQueue;
}

/// Which datagrams an [`Agent`] receives.
#[derive(Clone, Copy)]
pub struct Filter {
    /// Management class.
    pub class: u8,
    /// Version of the class.
    pub class_version: u8,
    /// Method; below 32.
    pub method: u8,
}

struct Context<R> {
    receiver: Arc<R>,
    /// How many [`SendBuf`]s there are, with those that are being sent.
    sends: Atomic<usize>,
    port: Port,
    _management: Arc<Management>,
}

/// The QP1 that an [`Agent`] uses. It keeps the MAD layer on the device, but not the agent.
///
/// # Invariants
///
/// `raw` is the MAD layer's QP on the context's port, and so lives as long as the context.
pub struct Qp1<R> {
    raw: NonNull<bindings::ib_qp>,
    context: Arc<Context<R>>,
}

// SAFETY: Verbs objects belong to no thread.
unsafe impl<R: Receiver> Send for Qp1<R> {}
// SAFETY: The verbs are thread-safe.
unsafe impl<R: Receiver> Sync for Qp1<R> {}

/// A registration with the MAD layer.
///
/// Dropping it sleeps until the receiver has returned and every [`SendBuf`] is gone.
///
/// # Invariants
///
/// `raw` is registered on the context's port, with a pointer to `*context` as its context.
pub struct Agent<R> {
    raw: NonNull<bindings::ib_mad_agent>,
    context: Arc<Context<R>>,
}

// SAFETY: Any thread may use or unregister an agent.
unsafe impl<R: Receiver> Send for Agent<R> {}
// SAFETY: The MAD layer's functions are thread-safe.
unsafe impl<R: Receiver> Sync for Agent<R> {}

impl<R: Receiver> Agent<R> {
    /// Registers an agent. `receiver` can be called before this returns.
    ///
    /// Context: may sleep.
    pub fn register(port: &Port, filter: Filter, receiver: Arc<R>) -> Result<Self> {
        let context = Context {
            receiver,
            sends: Atomic::new(0),
            port: port.clone(),
            _management: Management::of(port.device())?,
        };
        let context = Arc::new(context, GFP_KERNEL)?;
        let mut request = bindings::ib_mad_reg_req {
            mgmt_class: filter.class,
            mgmt_class_version: filter.class_version,
            ..Default::default()
        };
        request.method_mask[0] = 1u32.checked_shl(filter.method.into()).ok_or(EINVAL)? as c_ulong;
        // SAFETY: The MAD layer stays on the port, the request is copied, and the context is of the
        // type that both callbacks expect and outlives the registration.
        let raw = from_err_ptr(unsafe {
            bindings::ib_register_mad_agent(
                port.device().as_raw(),
                port.number(),
                bindings::IB_QPT_GSI,
                &mut request,
                0,
                Some(send::completed::<R>),
                Some(received::<R>),
                Arc::as_ptr(&context).cast_mut().cast(),
                0,
            )
        })?;
        // INVARIANT: The call succeeded.
        Ok(Self {
            raw: NonNull::new(raw).ok_or(EINVAL)?,
            context,
        })
    }

    /// Returns the high half of the transaction ids that belong to this agent.
    ///
    /// Context: any.
    pub fn tid_prefix(&self) -> u32 {
        // SAFETY: The agent is valid by the invariant, and the field never changes.
        unsafe { (*self.raw.as_ptr()).hi_tid }
    }

    /// Returns how many buffers it has, with those that are being sent.
    ///
    /// Context: any.
    pub fn buffers(&self) -> usize {
        self.context.sends.load(Relaxed)
    }

    /// Returns the agent's QP.
    ///
    /// Context: any.
    pub fn qp(&self) -> Qp1<R> {
        // SAFETY: The agent is valid by the invariant, and its QP is set for good and not null.
        let raw = unsafe { NonNull::new_unchecked((*self.raw.as_ptr()).qp) };
        // INVARIANT: The MAD layer destroys the QP only when it leaves the device.
        Qp1 {
            raw,
            context: self.context.clone(),
        }
    }
}

impl<R> Drop for Agent<R> {
    fn drop(&mut self) {
        // SAFETY: The agent is registered by the invariant. No callback runs, and no buffer
        // exists, once this returns, so the context can go.
        unsafe { bindings::ib_unregister_mad_agent(self.raw.as_ptr()) }
    }
}

/// # Safety
///
/// Only for the MAD layer to call, for an agent of [`Agent::<R>::register`].
unsafe extern "C" fn received<R: Receiver>(
    agent: *mut bindings::ib_mad_agent,
    _request: *mut bindings::ib_mad_send_buf,
    receive: *mut bindings::ib_mad_recv_wc,
) {
    // SAFETY: The agent is valid during its callbacks.
    let context = unsafe { (*agent).context };
    // SAFETY: `register` passed a `Context<R>`, which lives until the agent is unregistered.
    let context = unsafe { &*context.cast::<Context<R>>() };
    if let Some(receive) = NonNull::new(receive) {
        // INVARIANT: The MAD layer hands the receive over.
        R::received(&context.receiver, RecvMad(receive));
    }
}
