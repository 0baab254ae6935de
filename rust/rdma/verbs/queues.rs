// SPDX-License-Identifier: GPL-2.0

//! A reliable QP with its domain, its completion queue and its buffers.

use super::{
    buffer::Buffer,
    cq::CompletionQueue,
    outbox::{
        Message,
        Outbox, //
    },
    pd::ProtectionDomain,
    Observer, //
};
use crate::{
    bindings,
    device::Device,
    lock_class::with_class,
    verbs::EventType, //
};
use kernel::{
    alloc::flags::__GFP_NOWARN,
    error::to_result,
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Release, //
        },
        Arc,
        ArcBorrow,
        SpinLockIrq, //
    },
};

const NO_BUFFER: usize = usize::MAX;

/// The end of a work request.
pub(crate) enum Completion<'a> {
    Sent,
    Received(&'a [u8]),
    /// The QP is in the error state, for some other reason.
    Flushed,
    Failed,
}

/// Dropping it may sleep.
///
/// # Invariants
///
/// - `qp` is valid for every call, and is destroyed before this is dropped.
/// - A work request's id is the index of its buffer. Those up to and including `depth` are for
///   receives.
/// - A buffer has one user at a time: `outbox`, `spare`, the adapter, or the task that took it from
///   one of them.
pub(crate) struct Queues<T: Observer> {
    qp: *mut bindings::ib_qp,
    depth: usize,
    /// Sends are posted under this lock, which keeps them in order.
    outbox: Pin<KBox<SpinLockIrq<Outbox>>>,
    /// The buffer that is posted in place of the next one to be filled, or [`NO_BUFFER`].
    spare: Atomic<usize>,
    buffers: KVec<Buffer>,
    cq: CompletionQueue<T>,
    pd: ProtectionDomain,
}

// SAFETY: Any thread may use and destroy these objects.
unsafe impl<T: Observer> Send for Queues<T> {}

// SAFETY: Drivers lock their queues, and for the buffers there is the invariant.
unsafe impl<T: Observer> Sync for Queues<T> {}

impl<T: Observer> Queues<T> {
    /// Makes room for `depth` messages of `size` bytes each way. Nothing is posted yet.
    ///
    /// Context: may sleep.
    ///
    /// # Safety
    ///
    /// `create_qp` must return a new QP made of its arguments. The caller must destroy that after
    /// the last call of a method, and before it drops the result.
    pub(crate) unsafe fn new(
        device: &Device,
        owner: &'static CStr,
        (depth, size): (u16, u32),
        observer: Arc<T>,
        create_qp: impl FnOnce(
            *mut bindings::ib_pd,
            &mut bindings::ib_qp_init_attr,
        ) -> Result<*mut bindings::ib_qp>,
    ) -> Result<Self> {
        if depth == 0 || size == 0 {
            return Err(EINVAL);
        }
        let pd = ProtectionDomain::new(device, owner)?;
        let cq = CompletionQueue::new(device, owner, 2 * u32::from(depth), observer)?;
        let mut attrs = bindings::ib_qp_init_attr {
            event_handler: Some(on_event::<T>),
            qp_context: Arc::as_ptr(cq.observer()).cast_mut().cast(),
            send_cq: cq.as_raw(),
            recv_cq: cq.as_raw(),
            cap: bindings::ib_qp_cap {
                max_send_wr: depth.into(),
                max_recv_wr: depth.into(),
                max_send_sge: 1,
                max_recv_sge: 1,
                ..Default::default()
            },
            sq_sig_type: bindings::IB_SIGNAL_ALL_WR,
            qp_type: bindings::IB_QPT_RC,
            ..Default::default()
        };
        let depth = usize::from(depth);
        let (mut buffers, for_sends) = (KVec::new(), depth + 1..3 * depth + 1);
        buffers.reserve(for_sends.end, GFP_KERNEL | __GFP_NOWARN)?;
        for _ in 0..for_sends.start {
            buffers.push(
                Buffer::new(device, size, bindings::DMA_FROM_DEVICE)?,
                GFP_KERNEL,
            )?;
        }
        for _ in for_sends.clone() {
            buffers.push(
                Buffer::new(device, size, bindings::DMA_TO_DEVICE)?,
                GFP_KERNEL,
            )?;
        }
        let outbox = Outbox::new(depth, for_sends)?;
        Ok(Self {
            outbox: KBox::pin_init(
                with_class!(c"Queues::outbox", SpinLockIrq::new(outbox)),
                GFP_KERNEL,
            )?,
            spare: Atomic::new(depth),
            // Last, since it cannot be undone here.
            qp: create_qp(pd.as_raw(), &mut attrs)?,
            depth,
            buffers,
            cq,
            pd,
        })
    }

    /// Posts `depth` receives.
    ///
    /// Context: atomic.
    ///
    /// # Safety
    ///
    /// It may be called only once.
    pub(crate) unsafe fn start(&self) -> Result {
        (0..self.depth).try_for_each(|index| self.post_receive(index))
    }

    /// The caller must have the buffer.
    fn post_receive(&self, index: usize) -> Result {
        let buffer = self.buffers.get(index).ok_or(EINVAL)?;
        let mut span = buffer.offer(usize::MAX, self.pd.local_key());
        let mut request = bindings::ib_recv_wr {
            sg_list: &mut span,
            num_sge: 1,
            ..Default::default()
        };
        request.__bindgen_anon_1.wr_id = index as u64;
        // SAFETY: The QP is valid, and the buffer outlasts it.
        to_result(unsafe { bindings::ib_post_recv(self.qp, &request) })
    }

    /// Sends a copy of `message`.
    ///
    /// Context: atomic.
    pub(crate) fn send(&self, message: &[u8]) -> Result {
        let length = message.len();
        if length > self.buffers.first().map_or(0, Buffer::size) {
            return Err(EMSGSIZE);
        }
        let index = self.outbox.lock().reserve().ok_or(EAGAIN)?;
        let buffer = self.buffers.get(index).ok_or(EINVAL)?;
        // SAFETY: This task has taken the buffer from `outbox`.
        unsafe { buffer.write(message) };
        (self.outbox.lock()).submit(Message { index, length }, |it| self.post_send(it))
    }

    /// The caller must have the buffer.
    fn post_send(&self, Message { index, length }: Message) -> Result {
        let buffer = self.buffers.get(index).ok_or(EINVAL)?;
        let mut span = buffer.offer(length, self.pd.local_key());
        let mut request = bindings::ib_send_wr {
            sg_list: &mut span,
            // To some adapters a span of no bytes means 2 GiB.
            num_sge: (length != 0).into(),
            opcode: bindings::IB_WR_SEND,
            // Not every driver heeds the QP's own setting.
            send_flags: bindings::IB_SEND_SIGNALED as c_int,
            ..Default::default()
        };
        request.__bindgen_anon_1.wr_id = index as u64;
        // SAFETY: The QP is valid, and the buffer outlasts it.
        to_result(unsafe { bindings::ib_post_send(self.qp, &request) })
    }

    /// Gives `take` the oldest completion. After `false`, the observer hears of the next.
    ///
    /// Calls must not overlap, or the connection fails.
    ///
    /// Context: atomic, or as `take` needs.
    pub(crate) fn poll(&self, mut take: impl FnMut(Completion<'_>)) -> bool {
        let Some(completion) = self.cq.poll() else {
            return false;
        };
        // SAFETY: Both members are plain numbers.
        let index = unsafe { completion.__bindgen_anon_1.wr_id } as usize;
        let reposted = match (completion.status, self.buffers.get(index)) {
            (bindings::IB_WC_SUCCESS, Some(buffer)) if index <= self.depth => {
                // First, since the peer may send its next message as soon as `take` has answered.
                let reposted = self.post_receive(self.spare.xchg(NO_BUFFER, Acquire));
                self.outbox.lock().make_room();
                // SAFETY: This task has taken the buffer from the adapter.
                take(Completion::Received(unsafe {
                    buffer.read(completion.byte_len as usize)
                }));
                self.spare.store(index, Release);
                reposted
            }
            (bindings::IB_WC_SUCCESS, Some(_)) => {
                let reposted = self.outbox.lock().complete(index, |it| self.post_send(it));
                take(Completion::Sent);
                reposted
            }
            (bindings::IB_WC_WR_FLUSH_ERR, _) => {
                take(Completion::Flushed);
                Ok(())
            }
            _ => Err(EIO),
        };
        // With `ENOTCONN`, siw says that the connection is closing.
        if reposted.is_err_and(|error| error != ENOTCONN) {
            take(Completion::Failed);
        }
        true
    }
}

/// # Safety
///
/// Only for a driver to call, for the QP of a [`Queues<T>`].
unsafe extern "C" fn on_event<T: Observer>(event: *mut bindings::ib_event, context: *mut c_void) {
    // SAFETY: The event is valid for the call.
    let event = EventType(unsafe { (*event).event });
    // SAFETY: The completion queue holds the observer, and outlasts the QP.
    Arc::from(unsafe { ArcBorrow::<T>::from_raw(context.cast()) }).qp_event(event);
}
