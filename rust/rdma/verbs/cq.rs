// SPDX-License-Identifier: GPL-2.0

//! A share of one of the kernel's completion queues, and the way from there to a [`Queues`].

use super::Queues;
use crate::{
    bindings,
    device::Device, //
};
use core::ptr;
use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::aref::ARef, //
};

/// # Invariants
///
/// It has `entries` of `raw`, which is from the pool of `_device`.
pub(super) struct CompletionQueue {
    raw: *mut bindings::ib_cq,
    entries: c_uint,
    _device: ARef<Device>,
}

// SAFETY: Any thread may give the entries back.
unsafe impl Send for CompletionQueue {}

impl CompletionQueue {
    /// Without a `vector`, the pool takes the completion vectors in turn, and so the CPUs.
    ///
    /// Context: may sleep.
    pub(super) fn new(device: &Device, entries: usize, vector: Option<u16>) -> Result<Self> {
        // The pool would make CQs for ever in search of one that is large enough.
        if entries > Self::most_entries(device) {
            return Err(EINVAL);
        }
        let (entries, vector) = (entries as c_uint, vector.map_or(-1, c_int::from));
        let polled = bindings::IB_POLL_WORKQUEUE;
        // SAFETY: The device is registered.
        let raw = unsafe { bindings::ib_cq_pool_get(device.as_raw(), entries, vector, polled) };
        Ok(Self {
            raw: from_err_ptr(raw)?,
            entries,
            _device: device.into(),
        })
    }

    /// Context: any.
    pub(super) fn most_entries(device: &Device) -> usize {
        // SAFETY: The device is valid, and its attributes do not change.
        unsafe { (*device.as_raw()).attrs.max_cqe as usize }
    }

    /// Context: any.
    pub(super) fn vectors(device: &Device) -> u16 {
        // SAFETY: The device is valid, and this does not change.
        let vectors = unsafe { (*device.as_raw()).num_comp_vectors } as u32;
        vectors.min(kernel::cpu::nr_cpu_ids()) as u16
    }

    /// Context: any.
    pub(super) fn as_raw(&self) -> *mut bindings::ib_cq {
        self.raw
    }
}

impl Drop for CompletionQueue {
    fn drop(&mut self) {
        // SAFETY: They are ours by the invariant.
        unsafe { bindings::ib_cq_pool_put(self.raw, self.entries) };
    }
}

/// Which work a request is of.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Own(usize),
    Shared(usize),
    /// It is not the last of its work, so only its failure is news.
    Part,
}

/// What a request names, and its completion leads back to. It never changes.
#[repr(C)]
pub(super) struct Ticket {
    cqe: bindings::ib_cqe,
    source: Source,
}

pub(super) static PART: Ticket = Ticket::new(Source::Part);

impl Ticket {
    const fn new(source: Source) -> Self {
        Self {
            cqe: bindings::ib_cqe {
                done: Some(on_completion),
            },
            source,
        }
    }

    /// Context: may sleep.
    pub(super) fn many(count: usize, source: fn(usize) -> Source) -> Result<KVVec<Self>> {
        let mut all = KVVec::with_capacity(count, GFP_KERNEL)?;
        (0..count).try_for_each(|index| all.push(Self::new(source(index)), GFP_KERNEL))?;
        Ok(all)
    }

    /// Context: any.
    pub(super) fn as_raw(&self) -> *mut bindings::ib_cqe {
        ptr::from_ref(self).cast_mut().cast()
    }
}

/// What the adapter says of a request.
#[derive(Clone, Copy)]
pub(super) enum Report {
    /// The length and the key mean something only for a receive.
    Done {
        len: usize,
        invalidated: Option<u32>,
    },
    Flushed,
    Failed,
}

/// # Safety
///
/// Only for the core to call, for a request that has a [`Ticket`], of the QP of a [`Queues`].
unsafe extern "C" fn on_completion(_cq: *mut bindings::ib_cq, completion: *mut bindings::ib_wc) {
    // SAFETY: It is valid for the call.
    let completion = unsafe { &*completion };
    // SAFETY: The request had a ticket, and those last until their QPs have been drained.
    let source = unsafe { (*completion.__bindgen_anon_1.wr_cqe.cast::<Ticket>()).source };
    // SAFETY: The QP and its context last until it has been drained, which waits for this call.
    let queues = unsafe { &*(*completion.qp).qp_context.cast::<Queues>() };
    let has_key = completion.wc_flags & bindings::IB_WC_WITH_INVALIDATE as c_int != 0;
    let report = match completion.status {
        // It has a length, but has put nothing in the buffer.
        bindings::IB_WC_SUCCESS if completion.opcode == bindings::IB_WC_RECV_RDMA_WITH_IMM => {
            Report::Failed
        }
        bindings::IB_WC_SUCCESS => Report::Done {
            len: completion.byte_len as usize,
            // SAFETY: Both members are plain numbers.
            invalidated: has_key.then_some(unsafe { completion.ex.invalidate_rkey }),
        },
        bindings::IB_WC_WR_FLUSH_ERR => Report::Flushed,
        _ => Report::Failed,
    };
    queues.complete(source, report);
}
