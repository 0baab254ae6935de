// SPDX-License-Identifier: GPL-2.0

//! Connections for upper-layer protocols, in safe Rust.
//!
//! A module makes a [`Scope`], and in it a [`Listener`] or a [`Connection`]. Each has a handler,
//! which gets its events one at a time in the scope's work queue, and may sleep. A connection comes
//! with its QP and all that this needs, and carries messages. For buffers of your own, READ, WRITE
//! and regions, see [`verbs`](crate::verbs).
//!
//! Dropping a listener, a connection or a [`Request`] cleans it up, in any context and also from
//! within a handler. Dropping the scope waits until all of that is done.
//!
//! `samples/rust_echo_server.rs`, `samples/rust_echo_client.rs` and `samples/nvme_target` are whole
//! programs.
//!
//! C header: `include/rdma/rdma_cm.h`

#![forbid(unsafe_code)]

mod connection;
mod data;
mod endpoint;
mod event;
mod listener;
mod request;
mod scope;
mod turn;
mod wire;

pub use crate::os::net::Net;
pub use connection::{
    Connection,
    ConnectionHandler,
    Link,
    Notifier,
    Options, //
};
pub use event::{
    ConnectionEvent,
    Ending,
    ListenerEvent, //
};
pub use listener::{
    Listener,
    ListenerHandler,
    ListenerOptions, //
};
pub use rdma_proto::{
    cma::{
        Address,
        IbAddress, //
    },
    ib::Path, //
};
pub use request::Request;
pub use scope::{
    Scope,
    ScopeOptions, //
};
