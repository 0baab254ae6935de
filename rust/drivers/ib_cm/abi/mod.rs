// SPDX-License-Identifier: GPL-2.0

//! What C calls, and the events that it gets: `include/rdma/ib_cm.h`.

mod consumer;
mod event;
#[path = "../../../macros/fields.rs"]
mod fields;
mod functions;
mod handle;
mod params;

pub(crate) mod trace;

pub(crate) use consumer::{
    Manner,
    Verdict, //
};
pub(crate) use functions::offer_extensions;
pub(crate) use handle::Handle;

pub(crate) mod parameters {
    rdma::parameters!(
        ib_cm: early_resend, mra_limit_ms, max_pending_requests, check_sender, probe_peers,
        peer_timeout
    );
}
