// SPDX-License-Identifier: GPL-2.0

//! Safe abstractions over the RDMA core, for the connection managers and their users.
//!
//! The author of an upper-layer protocol needs only [`cm`].
//!
//! Each public function names the strictest context that it may be called from:
//!
//! - *may sleep*: process context only, with no spinlock held;
//! - *atomic*: also under a spinlock or with interrupts off, but not from an interrupt;
//! - *any*: also from hard irq.

mod access;
pub mod addr;
pub mod ah;
#[path = "../macros/class.rs"]
mod class;
pub mod client;
pub mod cm;
pub mod counters;
pub mod device;
pub mod diagnosis;
#[path = "../macros/export.rs"]
mod export;
pub mod gid;
pub mod mad;
mod management;
#[path = "../macros/optional.rs"]
mod optional;
pub mod os;
#[path = "../macros/parameters.rs"]
mod parameters;
pub mod path;
pub mod roce;
pub mod sa;
pub mod trace;
mod verbs;

pub use rdma_bindings as bindings;
pub use rdma_proto as proto;

use kernel::prelude::*;

module! {
    type: Library,
    name: "rust_rdma",
    description: "Rust abstractions and protocol core for the RDMA connection managers",
    license: "GPL",
}

#[pin_data]
struct Library {
    #[pin]
    client: client::Registration,
    files: diagnosis::Files,
}

impl kernel::InPlaceModule for Library {
    fn init(_module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            files: diagnosis::Files::new()?,
            client <- client::Registration::new::<management::Management>(),
        })
    }
}
