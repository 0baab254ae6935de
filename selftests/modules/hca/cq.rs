// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{
    abi::{
        CqHandle,
        QpHandle, //
    },
    packet::Datagram, //
};
use kernel::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Success,
    TooLong,
    Flushed,
    RetriesExceeded,
}

/// What a receive completion says of the message.
#[derive(Clone, Copy, Default)]
pub(crate) struct Arrival {
    pub(crate) len: usize,
    pub(crate) slid: u16,
    pub(crate) pkey_index: u16,
    pub(crate) datagram: Option<Datagram>,
}

#[derive(Clone, Copy)]
pub(crate) struct Completion {
    pub(crate) cq: CqHandle,
    pub(crate) qp: QpHandle,
    pub(crate) port: u8,
    pub(crate) wr_id: u64,
    pub(crate) status: Status,
    /// `None` for a send.
    pub(crate) arrival: Option<Arrival>,
}

pub(crate) struct Cq {
    pub(crate) handle: CqHandle,
    entries: KVec<Completion>,
    size: usize,
    armed: bool,
    pub(crate) interrupt_due: bool,
}

impl Cq {
    /// Context: may sleep.
    pub(crate) fn new(handle: CqHandle, size: usize) -> Result<Self> {
        Ok(Self {
            handle,
            // IPoIB asks for far more than it uses.
            entries: KVec::with_capacity(size.min(2048), GFP_KERNEL)?,
            size,
            armed: false,
            interrupt_due: false,
        })
    }

    pub(crate) fn push(&mut self, completion: Completion) {
        if self.entries.len() == self.size || self.entries.push(completion, GFP_ATOMIC).is_err() {
            pr_err!("a completion queue has overrun\n");
        }
        self.interrupt_due |= core::mem::take(&mut self.armed);
    }

    pub(crate) fn poll(&mut self) -> Option<Completion> {
        self.entries.remove(0).ok()
    }

    /// Asks for an interrupt at the next completion. Returns whether some are waiting already.
    pub(crate) fn arm(&mut self) -> bool {
        self.armed = true;
        !self.entries.is_empty()
    }

    pub(crate) fn forget(&mut self, qp: QpHandle) {
        self.entries.retain(|entry| entry.qp != qp);
    }
}
