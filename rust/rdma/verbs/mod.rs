// SPDX-License-Identifier: GPL-2.0

//! QPs and their attributes, and enough of the other verbs to send and receive messages.
//!
//! C header: `include/rdma/ib_verbs.h`

mod attr;
mod buffer;
mod cq;
mod outbox;
mod pd;
mod qp;
mod queues;

pub use attr::{
    AltPath,
    Attr,
    QpAttr,
    QpState, //
};
pub use qp::{
    EventType,
    OwnedQp,
    PinnedQp,
    Qp,
    QpType, //
};
pub(crate) use queues::{
    Completion,
    Queues, //
};

use kernel::sync::Arc;

/// Hears from an adapter. Context: any, for both methods.
pub(crate) trait Observer: Send + Sync + 'static {
    /// There may be completions to poll.
    fn completed(self: &Arc<Self>);

    fn qp_event(self: &Arc<Self>, event: EventType);
}
