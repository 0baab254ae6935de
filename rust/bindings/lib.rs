// SPDX-License-Identifier: GPL-2.0

//! Raw bindings to the RDMA core, generated for the kernel being built for.
//!
//! Only the abstractions and each driver's `abi` module may use them. The accessors of bit fields
//! cannot be trusted; see `rust/helpers/ib_cm.c`.

#![allow(
    clippy::all,
    clippy::cast_lossless,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::undocumented_unsafe_blocks,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unknown_lints,
    unnecessary_transmutes,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]

use core::mem::offset_of;
use kernel::ffi;

pub type __kernel_size_t = usize;
pub type __kernel_ssize_t = isize;

include!(concat!(env!("RDMA_BINDINGS"), "/generated.rs"));

const _: () = include!(concat!(env!("RDMA_BINDINGS"), "/layout.rs"));
