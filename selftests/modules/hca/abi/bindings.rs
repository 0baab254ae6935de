// SPDX-License-Identifier: GPL-2.0

//! Raw bindings to `<rdma/ib_verbs.h>`.

#![allow(
    clippy::all,
    clippy::cast_lossless,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::undocumented_unsafe_blocks,
    dead_code,
    improper_ctypes,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unknown_lints,
    unnecessary_transmutes,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]

use kernel::ffi;

include!(env!("HCA_BINDINGS"));

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ib_cq_notify_flags(pub u32);

pub const IB_CQ_REPORT_MISSED_EVENTS: u32 = 1 << 2;
