// SPDX-License-Identifier: GPL-2.0

//! The boundary with C, both to consumers and to providers: `include/rdma/iw_cm.h`.

mod address;
mod consumer;
mod event;
#[path = "../../macros/fields.rs"]
mod fields;
mod functions;
mod handle;
mod provider;

pub(crate) use address::Address;
pub(crate) use consumer::Verdict;
pub(crate) use event::{
    Claim,
    Event,
    Raised, //
};
pub(crate) use handle::Handle;
pub(crate) use provider::{
    Params,
    Provider,
    Qp, //
};
