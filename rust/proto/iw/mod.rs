// SPDX-License-Identifier: GPL-2.0

//! The iWARP connection manager and its port mapper.
//!
//! The wire protocol is the provider's. What is left is to keep a consumer's calls and a provider's
//! events in order, and to talk to `iwpmd`.

pub mod address;
mod machine;
pub mod mapper;

pub use machine::{
    Call,
    Ending,
    Intake,
    Machine,
    Patience,
    State,
    Upcall,
    WrongState, //
};
