// SPDX-License-Identifier: GPL-2.0

//! Enough of the verbs to send and receive messages.
//!
//! C header: `include/rdma/ib_verbs.h`

mod buffer;
mod cq;
mod outbox;
mod pd;
mod queues;

pub(crate) use queues::{
    Completion,
    Queues, //
};

use kernel::sync::Arc;

/// What an adapter reports of a QP.
#[derive(Clone, Copy)]
pub(crate) enum QpEvent {
    /// Data has come before the connection was established.
    FirstPacket,
    Migrated,
    Broken,
}

/// Hears from an adapter. Context: any, for both methods.
pub(crate) trait Observer: Send + Sync + 'static {
    /// There may be completions to poll.
    fn completed(self: &Arc<Self>);

    fn qp_event(self: &Arc<Self>, event: QpEvent);
}
