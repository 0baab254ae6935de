// SPDX-License-Identifier: GPL-2.0

//! `/dev/infiniband/rdma_cm`: the RDMA connection manager for user space.
//!
//! Decoding commands is [`rdma::proto::ucma`]; this driver gives them ids, event queues and
//! `rdma_cm`. Contexts are named as in the [`rdma`] crate.
//!
//! Like the C module it imports from `ib_uverbs`, which people rely on to have that loaded.
//!
//! Lock order: a context's id, `rdma_cm`'s locks, the context's slot, one channel's table, the
//! numbers. Only the first two sleep, and the handler waits for neither. No lock is held while user
//! memory is touched.

#![forbid(unsafe_code)]

mod channel;
mod commands;
mod context;
mod file;
mod groups;
mod handler;
mod mailbox;
mod params;
mod queries;
mod slot;
mod sysctl;

use kernel::prelude::*;
use rdma::{
    os::sysctl::Directory,
    rdma_cm::Node,
    user::Space, //
};

module! {
    type: RdmaUcm,
    name: "rdma_ucm",
    description: "RDMA connection manager access for user space, in Rust",
    license: "GPL",
    alias: ["rdma-client-rdma_cm"],
}

/// Dropped in order: the node goes first. No file is open by then.
#[pin_data]
struct RdmaUcm {
    #[pin]
    node: Node,
    settings: Directory,
    closings: context::Closings,
    numbers: AllFree,
}

impl kernel::InPlaceModule for RdmaUcm {
    fn init(_module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            numbers: AllFree,
            closings: context::Closings::new()?,
            settings: sysctl::register()?,
            node <- Node::new::<file::File>(),
        })
    }
}

/// Dropping it warns of an id or a group that is left.
struct AllFree;

impl Drop for AllFree {
    fn drop(&mut self) {
        slot::Ids::numbers().check_all_free();
        slot::Groups::numbers().check_all_free();
    }
}
