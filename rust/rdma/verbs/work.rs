// SPDX-License-Identifier: GPL-2.0

//! One operation, with all that it needs while the adapter has it.

use super::{
    hardware::Hardware,
    list::{
        List,
        Span, //
    },
    shape::MAX_SPANS,
    transfer::Transfer,
    Buffer,
    Completion,
    Operation, //
};
use crate::bindings;
use core::mem;
use kernel::{
    alloc::flags::__GFP_NOWARN,
    prelude::*, //
};

pub(super) const NO_SPANS: [Span; MAX_SPANS] = [Span::uninit(); MAX_SPANS];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It is whatever its user makes of it.
    Room,
    /// It sends copies, from a buffer of its own.
    Copy,
    /// It receives in its user's buffers.
    OwnReceive,
    /// It receives in a buffer of its own, which stays mapped.
    LentReceive,
    /// The same, for a shared queue.
    SharedReceive,
}

/// Whoever has the box has the buffers, except while it is in a table of what is posted.
///
/// Context: any, unless stated.
///
/// # Invariants
///
/// What is mapped or begun describes `job`'s buffers, and is for the device of the queue that this
/// belongs to.
pub(super) struct Work {
    /// Its place in that table, and among the tickets.
    pub(super) index: usize,
    pub(super) role: Role,
    pub(super) job: Completion,
    pub(super) message_list: List,
    pub(super) data_list: List,
    pub(super) transfer: Transfer,
    /// How many of its completions are still to come.
    pub(super) awaited: u8,
    /// The key of its region, until that has been invalidated or is about to be.
    pub(super) key: Option<u32>,
    /// Counts its regions, so that the handle of one cannot end a later one.
    pub(super) generation: u64,
}

impl Work {
    /// Context: may sleep.
    pub(super) fn new(
        index: usize,
        role: Role,
        (message_entries, data_entries): (usize, usize),
    ) -> Result<KBox<Self>> {
        let this = Self {
            index,
            role,
            job: Completion::new(Operation::Receive, 0, Buffer::default(), Buffer::default()),
            message_list: List::new(message_entries)?,
            data_list: List::new(data_entries)?,
            transfer: Transfer::default(),
            awaited: 0,
            key: None,
            generation: 0,
        };
        Ok(KBox::new(this, GFP_KERNEL)?)
    }

    /// Returns one that has a buffer of its own.
    ///
    /// Context: may sleep.
    pub(super) fn with_buffer(index: usize, role: Role, size: u32) -> Result<KBox<Self>> {
        let mut this = Self::new(index, role, (1, 0))?;
        let buffer = Buffer::new(size as usize, GFP_KERNEL | __GFP_NOWARN)?;
        this.message_list.describe(&buffer)?;
        this.job.message = buffer;
        Ok(this)
    }

    /// Takes out the job, whose buffers must not be mapped.
    pub(super) fn finish(&mut self) -> Completion {
        let idle = Completion::new(Operation::Receive, 0, Buffer::default(), Buffer::default());
        mem::replace(&mut self.job, idle)
    }

    /// Maps the message.
    pub(super) fn offer_message(
        &mut self,
        hardware: &Hardware,
        direction: bindings::dma_data_direction,
    ) -> Result {
        if self.role != Role::LentReceive {
            self.message_list.describe(&self.job.message)?;
        }
        // SAFETY: The buffer stays here, unused, until `unmap` or `lend`.
        unsafe { self.message_list.offer(hardware.port.device(), direction) }
    }

    /// Returns a request that receives its message. `spans` must stay until that is posted.
    pub(super) fn receive_request(
        &self,
        lkey: u32,
        ticket: *mut bindings::ib_cqe,
        spans: &mut [Span],
    ) -> bindings::ib_recv_wr {
        let mut request = bindings::ib_recv_wr {
            num_sge: self.message_list.write_spans(lkey, spans),
            sg_list: spans.as_mut_ptr().cast(),
            ..Default::default()
        };
        request.__bindgen_anon_1.wr_cqe = ticket;
        request
    }

    /// Returns a request that sends its message. `spans` must stay until that is posted.
    #[inline]
    pub(super) fn send_request(
        &self,
        lkey: u32,
        ticket: *mut bindings::ib_cqe,
        spans: &mut [Span],
        invalidates: Option<u32>,
    ) -> bindings::ib_send_wr {
        let opcode = invalidates.map_or(bindings::IB_WR_SEND, |_| bindings::IB_WR_SEND_WITH_INV);
        let mut request = signalled(opcode, ticket);
        request.num_sge = self.message_list.write_spans(lkey, spans);
        request.sg_list = spans.as_mut_ptr().cast();
        request.ex.invalidate_rkey = invalidates.unwrap_or(0);
        request
    }

    /// # Safety
    ///
    /// It must belong to `hardware`, and neither the adapter nor the peer may reach its buffers.
    #[inline]
    pub(super) unsafe fn unmap(&mut self, hardware: &Hardware) {
        // SAFETY: By the invariant these are the arguments that it has begun with.
        unsafe { self.transfer.end(hardware, &mut self.data_list) };
        for list in [&mut self.message_list, &mut self.data_list] {
            // SAFETY: By the invariant it is for this device.
            unsafe { list.unmap(hardware.port.device()) };
        }
    }
}

/// Returns a request with no memory, whose completion goes to `ticket`.
pub(super) fn signalled(
    opcode: bindings::ib_wr_opcode,
    ticket: *mut bindings::ib_cqe,
) -> bindings::ib_send_wr {
    let mut request = bindings::ib_send_wr {
        opcode,
        send_flags: bindings::IB_SEND_SIGNALED as c_int,
        ..Default::default()
    };
    request.__bindgen_anon_1.wr_cqe = ticket;
    request
}
