// SPDX-License-Identifier: GPL-2.0

//! How large a connection's queues must be on its adapter.
//!
//! Every operation is given the most work requests that one can take, so no post finds a queue
//! full.

use super::{
    Capacity,
    Receives, //
};
use crate::{
    bindings,
    device::Port, //
};
use kernel::prelude::*;

/// The spans of a message are put together on the stack.
pub(super) const MAX_SPANS: usize = 16;

/// A READ into a region of `rdma_rw` also takes an invalidation and a registration.
const REQUESTS_WITH_REGION: usize = 3;

/// What the user has asked for.
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub(crate) depth: u16,
    pub(crate) message_size: u32,
    pub(crate) receives: Receives,
    pub(crate) capacity: Capacity,
}

/// What follows from a [`Plan`] on one port.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) plan: Plan,
    pub(super) rooms: usize,
    /// The buffers for messages that are copied.
    pub(super) copies: usize,
    /// The receives of its own queue.
    pub(super) receives: usize,
    pub(super) send_spans: usize,
    pub(super) receive_spans: usize,
    /// The regions that `rdma_rw` may use for one READ.
    pub(super) read_regions: usize,
    /// The work requests of one READ or WRITE.
    pub(super) transfer_requests: usize,
    /// siw has some rules of its own.
    pub(super) is_siw: bool,
}

impl Shape {
    /// Context: any.
    pub(super) fn new(plan: &Plan, port: &Port) -> Result<Self> {
        let (device, number, capacity) = (port.device().as_raw(), port.number(), &plan.capacity);
        // SAFETY: The device is valid, and its attributes do not change.
        let limits = unsafe { &(*device).attrs };
        let (depth, segments) = (usize::from(plan.depth), usize::from(capacity.segments));
        let receives = match plan.receives {
            // One more, since the peer may send its next message as soon as the handler has
            // answered.
            Receives::Lent if depth != 0 => depth + 1,
            Receives::Own(count @ 1..) => count.into(),
            Receives::Shared(1..) if !capacity.regions => 0,
            _ => return Err(EINVAL),
        };
        let spans = |most| segments.min(MAX_SPANS).min(most as usize).max(1);
        let (send_spans, pages) = (spans(limits.max_send_sge), capacity.pages as usize);
        // SAFETY: The device is valid, and has this port.
        let may_use_regions = unsafe { bindings::rdma_rw_max_send_wr(device, number, 1, 0) } > 1;
        let read_regions = match may_use_regions && limits.max_fast_reg_page_list_len != 0 {
            // SAFETY: The same. It divides by the limit that has just been checked.
            true => unsafe { bindings::rdma_rw_mr_factor(device, number, capacity.pages) as usize },
            false => 0,
        };
        let read_entries = match (port.cap_iw_cm(), read_regions) {
            (true, _) => 0,
            (_, 0) => segments,
            _ => pages.min(limits.max_sgl_rd as usize),
        };
        let read_spans = send_spans.min(limits.max_sge_rd as usize);
        let lacks_reads = read_spans == 0 || may_use_regions && read_regions == 0;
        let lacks_pages = capacity.regions && pages == 0;
        if segments == 0 || plan.message_size == 0 || lacks_pages || pages != 0 && lacks_reads {
            return Err(EINVAL);
        }
        // Not `div_ceil`, whose panic objtool does not know.
        let requests = |entries: usize, spans: usize| (entries + spans - 1).checked_div(spans);
        let transfer_requests = match pages {
            0 => 0,
            _ => (read_regions.saturating_mul(REQUESTS_WITH_REGION))
                .max(requests(read_entries, read_spans).ok_or(EINVAL)?)
                .max(requests(segments, send_spans).ok_or(EINVAL)?),
        };
        let this = Self {
            plan: *plan,
            rooms: capacity.operations.into(),
            // An answer need not wait for the acknowledgment of the one before.
            copies: 2 * depth,
            receives,
            send_spans,
            receive_spans: spans(limits.max_recv_sge),
            read_regions,
            transfer_requests,
            is_siw: port.device().driver() == bindings::RDMA_DRIVER_SIW,
        };
        // The adapter would refuse too, but only after all the works had been allocated.
        let longest = this.send_requests().max(this.receive_requests());
        let fits =
            longest <= limits.max_qp_wr as usize && this.completions() <= limits.max_cqe as usize;
        fits.then_some(this).ok_or(EINVAL)
    }

    /// A transfer may have a send behind it, and a region takes two. The last is for draining.
    fn send_requests(&self) -> usize {
        let for_rooms = self
            .rooms
            .saturating_mul(self.transfer_requests.saturating_add(1));
        for_rooms.saturating_add(self.copies + 1)
    }

    fn receive_requests(&self) -> usize {
        self.receives + usize::from(self.receives != 0)
    }

    /// After a failure every request completes, signalled or not. A shared queue claims its own.
    pub(super) fn completions(&self) -> usize {
        (self.send_requests()).saturating_add(self.receive_requests())
    }

    /// Returns how many buffers of a shared queue it may hold.
    pub(super) fn shared_receives(&self) -> usize {
        match self.plan.receives {
            Receives::Shared(count) => usize::from(count) + 1,
            _ => 0,
        }
    }

    pub(super) fn qp_capabilities(&self) -> bindings::ib_qp_cap {
        let regions = self.rooms * self.read_regions;
        bindings::ib_qp_cap {
            // The core adds those for its regions.
            max_send_wr: (self.send_requests() - REQUESTS_WITH_REGION * regions) as u32,
            max_recv_wr: self.receive_requests() as u32,
            max_send_sge: self.send_spans as u32,
            max_recv_sge: self.receive_spans as u32,
            max_rdma_ctxs: regions as u32,
            ..Default::default()
        }
    }
}
