// SPDX-License-Identifier: GPL-2.0

//! What consumers and providers call, and the id that they share: `include/rdma/iw_cm.h`.

mod consumer;
mod event;

#[path = "../../../macros/fields.rs"]
mod fields;
mod functions;
mod handle;
mod provider;

pub(crate) use consumer::Verdict;
pub(crate) use event::{
    Claim,
    Event,
    Raised, //
};
pub(crate) use functions::offer_extensions;
pub(crate) use handle::{
    End,
    Handle, //
};
pub(crate) use provider::Params;
