// SPDX-License-Identifier: GPL-2.0

//! Calling the connection manager that connects by address and port, be it ours or the C one.
//!
//! An upper-layer protocol is better served by [`cm`](crate::cm), which is built on this.
//!
//! C headers: `include/rdma/rdma_cm.h`, `include/rdma/rdma_cm_ext.h`

mod callback;
mod event;
mod exclusive;
mod id;
mod node;
mod options;
mod queues;
mod route;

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
pub use node::Node;
pub(crate) use queues::IdWithQueues;

use crate::{
    bindings::{
        rdma_cm_id,
        sa_path_rec, //
    },
    cm_id::Extensions, //
};
use kernel::prelude::*;

/// The functions of `rdma_cm_ext.h` that Rust modules use.
#[expect(missing_docs)]
pub struct Functions {
    pub set_cm_timeout: unsafe extern "C" fn(*mut rdma_cm_id, u8, u8) -> c_int,
    pub set_peer_timeout: unsafe extern "C" fn(*mut rdma_cm_id, u32) -> c_int,
    pub set_freebind: unsafe extern "C" fn(*mut rdma_cm_id, u32) -> c_int,
    pub set_nowait: unsafe extern "C" fn(*mut rdma_cm_id),
    pub set_alt_path: unsafe extern "C" fn(*mut rdma_cm_id, *mut sa_path_rec) -> c_int,
}

/// Those functions. With the C manager, a call that needs one fails with `EOPNOTSUPP`.
pub static EXTENSIONS: Extensions<Functions> = Extensions::new();
