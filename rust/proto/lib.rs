// SPDX-License-Identifier: GPL-2.0

//! The RDMA connection protocols, free of I/O, clocks and allocation.
//!
//! These files compile both under Kbuild and under cargo, so the host tests exercise the code that
//! runs in the kernel.
//!
//! Context: every function in this crate may be called from anywhere, hard irq included.

// Kbuild passes `no_std` itself.
#![cfg_attr(not(CONFIG_RUST), no_std)]
#![forbid(unsafe_code)]

pub mod cma;
pub mod ib;
pub mod iw;
pub mod liveness;
pub mod pacing;
pub mod report;
pub mod time;
pub mod uapi;
pub mod ucm;
pub mod ucma;
pub mod wire;
