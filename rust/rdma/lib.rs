// SPDX-License-Identifier: GPL-2.0

//! Safe abstractions over the RDMA core, for the connection managers and their users.
//!
//! The author of an upper-layer protocol needs only [`cm`] and [`verbs`]. Below that there is a
//! module for each C header, with C's names.
//!
//! Each public function names the strictest context that it may be called from:
//!
//! - *may sleep*: process context only, with no spinlock held;
//! - *atomic*: also under a spinlock or with interrupts off, but not from an interrupt;
//! - *any*: also from hard irq.
//!
//! On `PREEMPT_RT` spinlocks sleep and interrupt handlers are threads, and the last two mean just
//! that. Only the functions named `notify` and `establish` may be called in true hard irq there.

// rustdoc ignores Kbuild's attributes while it looks for examples.
#![cfg_attr(doctest, no_std, feature(arbitrary_self_types, generic_arg_infer))]

#[path = "../macros/export.rs"]
mod c_functions;
#[path = "../macros/lock_class.rs"]
mod lock_class;
#[path = "../macros/parameters.rs"]
mod parameters;

mod access;
pub mod addr;
pub mod ah;
pub mod class;
pub mod client;
pub mod cm;
pub mod cm_id;
pub mod counters;
pub mod device;
pub mod diagnosis;
pub mod export;
pub mod gid;
pub mod ib_cm;
pub mod iw_cm;
pub mod mad;
mod management;
pub mod netlink;
pub mod os;
pub mod path;
pub mod rdma_cm;
pub mod roce;
pub mod sa;
pub mod trace;
pub mod user;
pub mod verbs;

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
    diagnosis: diagnosis::Diagnosis,
    reclaim: os::memcg::Background,
}

impl kernel::InPlaceModule for Library {
    fn init(_module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            reclaim: os::memcg::Background::new()?,
            diagnosis: diagnosis::Diagnosis::new()?,
            client <- client::Registration::new::<management::Management>(),
        })
    }
}
