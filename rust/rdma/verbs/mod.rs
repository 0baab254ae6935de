// SPDX-License-Identifier: GPL-2.0

//! Moving data over a [connection](crate::cm), and QPs with their attributes.
//!
//! A [`Buffer`] is handed to the adapter through a [`Room`], and comes back in a [`Completion`].
//! In between nothing can refer to it. A connection has room for what its [`Capacity`] says.
//!
//! C headers: `include/rdma/ib_verbs.h`, `include/rdma/rw.h`

mod attr;
mod books;
mod buffer;
mod capacity;
mod completion;
mod cq;
mod hardware;
mod list;
mod members;
mod messages;
mod pd;
mod qp;
mod queues;
mod region;
mod room;
mod shape;
mod shared;
mod transfer;
mod work;

pub use attr::{
    AltPath,
    Attr,
    QpAttr,
    QpState, //
};
pub use buffer::Buffer;
pub use capacity::{
    Capacity,
    Receives, //
};
pub use completion::{
    Completion,
    Operation, //
};
pub use qp::{
    EventType,
    OwnedQp,
    PinnedQp,
    Qp,
    QpType, //
};
pub use region::{
    Access,
    Region, //
};
pub use room::{
    Remote,
    Room, //
};
pub(crate) use {
    members::SharedReceives,
    queues::{
        Delivery,
        Queues, //
    },
    shape::Plan, //
};

use kernel::sync::Arc;

/// Hears from a connection's queues.
pub(crate) trait Observer: Send + Sync + 'static {
    /// There is something to deliver. Context: may sleep, which holds up the completion queue.
    fn completed(self: Arc<Self>);

    /// The same. Context: any.
    fn wake(self: Arc<Self>);

    /// Nothing more can be sent or received. Context: any.
    fn broke(self: Arc<Self>, how: Breakage);

    /// Context: any.
    fn qp_event(self: Arc<Self>, event: EventType);
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Breakage {
    /// The QP is in the error state, which a disconnect brings about too.
    Flushed,
    /// The provider says that the connection is closing.
    Closing,
    Failed,
}
