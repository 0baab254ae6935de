// SPDX-License-Identifier: GPL-2.0

//! Sending and receiving management datagrams on a port's QP1.
//!
//! Sends are untimed: the MAD layer neither repeats them nor holds them back.
//!
//! C header: `include/rdma/ib_mad.h`

use crate::{
    ah::AhAttr,
    bindings,
    device::Port,
    gid,
    management::Management,
    proto::{
        ib::Sender,
        wire::{
            Gid,
            Header,
            Mad,
            MAD_SIZE, //
        },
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
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
    },
};

/// Takes the datagrams that an [`Agent`] receives.
pub trait Receiver: Send + Sync + Sized + 'static {
    /// Handles one datagram.
    ///
    /// Context: may sleep, but all management traffic of the port waits meanwhile.
    fn received(this: &Arc<Self>, mad: RecvMad);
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
    /// How many [`SendBuf`]s exist or are being sent.
    sends: Atomic<usize>,
}

/// A registration with the MAD layer.
///
/// Dropping it sleeps until the receiver has returned and every [`SendBuf`] is gone.
///
/// # Invariants
///
/// `raw` is registered on `port`, with a pointer to `*context` as its context.
pub struct Agent<R> {
    raw: NonNull<bindings::ib_mad_agent>,
    context: Arc<Context<R>>,
    port: Port,
    _management: Arc<Management>,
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
        let management = Management::of(port.device())?;
        let sends = Atomic::new(0);
        let context = Arc::new(Context { receiver, sends }, GFP_KERNEL)?;
        let mut request = bindings::ib_mad_reg_req {
            mgmt_class: filter.class,
            mgmt_class_version: filter.class_version,
            ..Default::default()
        };
        request.method_mask[0] = 1u32.checked_shl(filter.method.into()).ok_or(EINVAL)? as c_ulong;
        // SAFETY: The MAD layer stays on the port, the request is copied, and the context is of the
        // type that `received::<R>` expects and outlives the registration.
        let raw = from_err_ptr(unsafe {
            bindings::ib_register_mad_agent(
                port.device().as_raw(),
                port.number(),
                bindings::IB_QPT_GSI,
                &mut request,
                0,
                Some(sent),
                Some(received::<R>),
                Arc::as_ptr(&context).cast_mut().cast(),
                0,
            )
        })?;
        // INVARIANT: The call succeeded.
        Ok(Self {
            raw: NonNull::new(raw).ok_or(EINVAL)?,
            context,
            port: port.clone(),
            _management: management,
        })
    }

    /// Returns the high half of the transaction ids that belong to this agent.
    ///
    /// Context: any.
    pub fn tid_prefix(&self) -> u32 {
        // SAFETY: The agent is valid by the invariant, and the field never changes.
        unsafe { (*self.raw.as_ptr()).hi_tid }
    }

    /// Returns how many datagrams are prepared or waiting for the adapter.
    ///
    /// Context: any.
    pub fn pending_sends(&self) -> usize {
        self.context.sends.load(Relaxed)
    }

    /// Allocates all that is needed to send one datagram to QP `qpn` at `to`.
    ///
    /// Context: atomic. Some providers' address handles are not safe against interrupts, so hold no
    /// lock that an interrupt takes.
    pub fn prepare(&self, to: &AhAttr, qpn: u32, pkey_index: u16) -> Result<SendBuf> {
        if to.port().device().key() != self.port.device().key() {
            return Err(EINVAL);
        }
        // The core checks this only for some paths, and a send that gets through can break QP1.
        if to.is_source_removed() {
            return Err(EINVAL);
        }
        // SAFETY: The agent is valid by the invariant.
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
        let sends = &self.context.sends;
        sends.add(1, Relaxed);
        // SAFETY: The buffer is ours alone.
        unsafe { (*raw.as_ptr()).context[0] = ptr::from_ref(sends).cast_mut().cast() };
        // INVARIANT: The buffer is new, its handle is null, and its count is set.
        let buffer = SendBuf(raw);

        // SAFETY: The agent is valid by the invariant.
        let qp = unsafe { (*self.raw.as_ptr()).qp };
        // SAFETY: An agent's QP outlives it.
        let pd = unsafe { (*qp).pd };
        // SAFETY: `to` is for this PD's device, and keeps the GID entry of the copy alive.
        let ah = from_err_ptr(unsafe { bindings::rdma_create_ah(pd, &mut to.to_raw(), 0) })?;
        // SAFETY: The buffer is ours alone.
        unsafe { (*raw.as_ptr()).ah = ah };
        Ok(buffer)
    }
}

impl<R> Drop for Agent<R> {
    fn drop(&mut self) {
        // SAFETY: The agent is registered by the invariant. No callback runs, and no buffer
        // exists, once this returns, so the context can go.
        unsafe { bindings::ib_unregister_mad_agent(self.raw.as_ptr()) }
    }
}

/// A buffer and an address handle for one send.
///
/// Dropping it has the same context as [`Agent::prepare`].
///
/// # Invariants
///
/// It owns a buffer that is not posted, and that buffer's address handle unless it is null. The
/// buffer's first context is its agent's count of sends, which includes it. The agent, and so the
/// count and the handle's PD, live until the buffer is freed.
pub struct SendBuf(NonNull<bindings::ib_mad_send_buf>);

impl SendBuf {
    /// Sends `mad`. A failure hands the buffer back, to be dropped where that is allowed.
    ///
    /// Context: atomic, under any lock.
    pub fn post(self, mad: &Mad) -> Result<(), (Error, Self)> {
        // The MAD layer may answer these itself, with a receive that points into its stack.
        if u32::from(Header::parse(mad).class) == bindings::IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE {
            return Err((EINVAL, self));
        }
        let raw = self.0.as_ptr();
        // SAFETY: The buffer is ours by the invariant.
        let data = unsafe { (*raw).mad };
        // SAFETY: It was created with room for a whole datagram.
        unsafe { data.cast::<Mad>().write(*mad) };
        // SAFETY: `prepare` hands out only buffers with a handle. On success `sent` takes over.
        match to_result(unsafe { bindings::ib_post_send_mad(raw, ptr::null_mut()) }) {
            Ok(()) => {
                let _posted = ManuallyDrop::new(self);
                Ok(())
            }
            Err(error) => Err((error, self)),
        }
    }
}

impl Drop for SendBuf {
    fn drop(&mut self) {
        // SAFETY: The buffer is ours by the invariant.
        let bindings::ib_mad_send_buf { ah, context, .. } = unsafe { *self.0.as_ptr() };
        if !ah.is_null() {
            // SAFETY: The handle is ours, and no send uses it.
            unsafe { bindings::rdma_destroy_ah_user(ah, 0, ptr::null_mut()) };
        }
        // SAFETY: The count is valid until the buffer is freed, by the invariant.
        unsafe { &*context[0].cast::<Atomic<usize>>() }.fetch_sub(1, Relaxed);
        // SAFETY: The buffer is ours, and is not used again.
        unsafe { bindings::ib_free_send_mad(self.0.as_ptr()) }
    }
}

/// All that decides the local address and the next hop of an answer on RoCE.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    addresses: (Gid, Gid),
    vlan: Option<u16>,
    /// RoCE v1 or v2 as the adapter reports it; otherwise the next header tells.
    network: Option<u8>,
    next_header: u8,
}

/// A received datagram. It does not depend on its agent, and may be dropped in any context.
///
/// # Invariants
///
/// It owns the receive, which nothing writes to any more.
pub struct RecvMad(NonNull<bindings::ib_mad_recv_wc>);

// SAFETY: It is plain memory that any thread may free.
unsafe impl Send for RecvMad {}
// SAFETY: Nothing changes through a shared reference.
unsafe impl Sync for RecvMad {}

impl RecvMad {
    fn raw(&self) -> &bindings::ib_mad_recv_wc {
        // SAFETY: Valid and unchanging by the invariant.
        unsafe { self.0.as_ref() }
    }

    pub(crate) fn completion(&self) -> &bindings::ib_wc {
        // SAFETY: The completion is part of the receive.
        unsafe { &*self.raw().wc }
    }

    fn has(&self, flag: bindings::ib_wc_flags) -> bool {
        self.completion().wc_flags & flag as c_int != 0
    }

    fn network(&self) -> Option<u8> {
        (self.has(bindings::IB_WC_WITH_NETWORK_HDR_TYPE))
            .then_some(self.completion().network_hdr_type)
    }

    pub(crate) fn grh(&self) -> *const bindings::ib_grh {
        self.raw().recv_buf.grh
    }

    /// Returns the datagram; see [`RecvMad::is_truncated`].
    ///
    /// Context: any.
    pub fn bytes(&self) -> &Mad {
        // SAFETY: Both members of the union are the same pointer.
        let mad = unsafe { self.raw().recv_buf.__bindgen_anon_1.mad };
        // SAFETY: It points into the receive, at a buffer that was zeroed and is at least this big.
        unsafe { &*mad.cast() }
    }

    /// Returns whether the end of [`RecvMad::bytes`] surely did not come from the wire at `port`.
    ///
    /// Context: any.
    pub fn is_truncated(&self, port: &Port) -> bool {
        let header = usize::from(port.counts_grh()) * size_of::<bindings::ib_grh>();
        (self.completion().byte_len as usize) < header + MAD_SIZE
    }

    /// Returns the source and the destination in its global header; on RoCE there always is one.
    ///
    /// Context: any.
    pub fn addresses(&self) -> Option<(Gid, Gid)> {
        if !self.has(bindings::IB_WC_GRH) {
            return None;
        }
        let header = self.grh().cast();
        let network = match self.network() {
            Some(reported) => reported.into(),
            // SAFETY: The header is part of the receive.
            None => match unsafe { bindings::ib_get_rdma_header_version(header) } {
                4 => bindings::RDMA_NETWORK_IPV4,
                _ => bindings::RDMA_NETWORK_IPV6,
            },
        };
        let (mut source, mut destination) = Default::default();
        // SAFETY: The header is part of the receive, and the GIDs are writable.
        let status = unsafe {
            bindings::ib_get_gids_from_rdma_hdr(header, network, &mut source, &mut destination)
        };
        (status == 0).then(|| (gid::from_raw(source), gid::from_raw(destination)))
    }

    /// Returns where it came from, if it has a global header.
    ///
    /// Context: any.
    pub fn origin(&self) -> Option<Origin> {
        Some(Origin {
            addresses: self.addresses()?,
            vlan: (self.has(bindings::IB_WC_WITH_VLAN)).then_some(self.completion().vlan_id),
            network: self.network(),
            // SAFETY: The header is part of the receive.
            next_header: unsafe { (*self.grh()).next_hdr },
        })
    }

    /// Returns who sent it to `port`.
    ///
    /// Context: any.
    pub fn sender(&self, port: &Port) -> Sender {
        if port.is_roce() {
            return Sender::on_ethernet(self.addresses().map(|(source, _)| source));
        }
        let mut lmc = 0;
        // SAFETY: The port is valid, which is also why this cannot fail, and `lmc` is writable.
        unsafe { bindings::ib_get_cached_lmc(port.device().as_raw(), port.number(), &mut lmc) };
        Sender::on_infiniband(self.slid(), lmc, self.addresses())
    }

    /// Returns the LID that it came from.
    ///
    /// Context: any.
    pub fn slid(&self) -> u32 {
        self.completion().slid
    }

    /// Returns the low bits of the LID that it went to.
    ///
    /// Context: any.
    pub fn dlid_path_bits(&self) -> u8 {
        self.completion().dlid_path_bits
    }

    /// Returns its service level.
    ///
    /// Context: any.
    pub fn sl(&self) -> u8 {
        self.completion().sl
    }

    /// Returns where its partition key is in the port's table.
    ///
    /// Context: any.
    pub fn pkey_index(&self) -> u16 {
        self.completion().pkey_index
    }
}

impl Drop for RecvMad {
    fn drop(&mut self) {
        // SAFETY: The receive is ours by the invariant.
        unsafe { bindings::ib_free_recv_mad(self.0.as_ptr()) }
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

/// A send that failed counts as a lost packet, so the status is of no interest.
///
/// # Safety
///
/// Only for the MAD layer to call, for a buffer of [`SendBuf::post`].
unsafe extern "C" fn sent(_agent: *mut bindings::ib_mad_agent, wc: *mut bindings::ib_mad_send_wc) {
    // SAFETY: The completion is valid during the callback.
    let buffer = unsafe { (*wc).send_buf };
    // INVARIANT: The MAD layer hands back, once, the buffer that `post` gave up.
    drop(NonNull::new(buffer).map(SendBuf));
}
