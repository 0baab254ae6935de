// SPDX-License-Identifier: GPL-2.0

//! `/dev/infiniband/ucmN`: the InfiniBand connection manager for user space.
//!
//! Decoding and checking commands is [`rdma::proto::ucm`]; this driver gives them handles, event
//! queues and `ib_cm`. Context: every function in it may sleep.
//!
//! Lock order: `ib_core`'s, the nodes, then a node's files or a file's table; a handle, then its
//! file's table or `ib_cm`'s locks; the numbers last. No lock of this driver is held while user
//! memory is touched or an id is destroyed, and a callback locks no handle but a new one.

#![forbid(unsafe_code)]

mod commands;
mod events;
mod file;
mod node;
mod reach;
mod requests;
mod syscalls;
mod table;

use kernel::prelude::*;
use rdma::client;

module! {
    type: IbUcm,
    name: "ib_ucm",
    description: "InfiniBand connection manager access for user space, in Rust",
    license: "GPL",
    params: {
        max_handles: u32 {
            default: 131072,
            description: "Most handles of one open file, unfetched requests included",
        },
        max_requests: u32 {
            default: 4096,
            description: "Most unfetched requests of one listener",
        },
    },
}

/// Dropped in order: the nodes go before their class and numbers do.
#[pin_data]
struct IbUcm {
    #[pin]
    client: client::Registration,
    nodes: node::Instance,
}

impl kernel::InPlaceModule for IbUcm {
    fn init(_module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            nodes: node::Instance::new()?,
            client <- client::Registration::new::<node::Nodes>(),
        })
    }
}
