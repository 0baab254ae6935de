// SPDX-License-Identifier: GPL-2.0

//! One simulated host, for the tests, the fuzzer and the model.
//!
//! It runs the protocol core as `ib_cm` does, without locks, and with memory that never runs out.
//! What it decides, it asks of the core. Time, the network and the consumers are its caller's.

mod datagram;
mod dispatch;
mod host;
mod id;
mod paces;
mod probes;
mod receive;
mod waiters;

pub use datagram::{
    Address,
    Datagram, //
};
pub use dispatch::Told;
pub use host::{
    Failure,
    Host,
    Surroundings, //
};
pub use id::{
    Id,
    Way, //
};
pub use paces::Paces;
pub use receive::Effect;
pub use waiters::{
    Waiters, //
};
