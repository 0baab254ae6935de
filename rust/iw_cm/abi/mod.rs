// SPDX-License-Identifier: GPL-2.0

//! The boundary with C, both to consumers and to providers: `include/rdma/iw_cm.h`.

mod address;
mod consumer;
mod event;
mod functions;
mod handle;
mod provider;

pub(crate) use address::Address;
pub(crate) use consumer::Verdict;
pub(crate) use event::{
    Event,
    Raised, //
};
pub(crate) use handle::Handle;
pub(crate) use provider::{
    Params,
    Provider,
    Qp, //
};

use crate::manager::Manager;
use kernel::{
    prelude::*,
    sync::{
        global_lock,
        Arc, //
    },
};

global_lock! {
    /// The manager, for the C entry points that are given no id.
    // SAFETY: `publish` runs before netlink is registered or any export can be called.
    pub(crate) unsafe(uninit) static MANAGER: Mutex<Option<Arc<Manager>>> = None;
}

/// Sets [`MANAGER`].
///
/// Context: may sleep; once, when the module loads.
pub(crate) fn publish(manager: Arc<Manager>) {
    // SAFETY: The module is initialised only once.
    unsafe { MANAGER.init() };
    *MANAGER.lock() = Some(manager);
}

/// Returns whether the rate limit on the network stack's messages allows one more.
///
/// Context: any.
pub(crate) fn may_log() -> bool {
    // SAFETY: There are no requirements.
    unsafe { rdma::bindings::net_ratelimit() != 0 }
}
