// SPDX-License-Identifier: GPL-2.0

//! Calling the connection manager that connects by address and port, be it ours or the C one.
//!
//! An upper-layer protocol is better served by [`cm`](crate::cm), which is built on this.
//!
//! C headers: `include/rdma/rdma_cm.h`, `include/rdma/rdma_cm_ext.h`

mod callback;
mod event;
mod id;
mod queues;

pub use callback::{
    Handler,
    NewId,
    Running, //
};
pub use event::{
    ConnParam,
    Event,
    EventType, //
};
pub use id::{
    HandlerLock,
    Id, //
};
pub(crate) use queues::IdWithQueues;
