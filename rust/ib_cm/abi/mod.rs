// SPDX-License-Identifier: GPL-2.0

//! The boundary with C: `include/rdma/ib_cm.h`.

mod event;
#[path = "../../macros/fields.rs"]
mod fields;
mod functions;
mod handle;
mod params;
mod qp_attr;
pub(crate) mod trace;

pub(crate) use event::Verdict;
pub(crate) use handle::{
    Consumer,
    Handle, //
};

pub(crate) mod parameters {
    rdma::parameters!(ib_cm: early_resend, mra_limit_ms, max_pending_requests, check_sender);
}
