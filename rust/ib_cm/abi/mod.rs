// SPDX-License-Identifier: GPL-2.0

//! The boundary with C: `include/rdma/ib_cm.h`.

mod event;
mod functions;
mod handle;
mod params;
mod qp_attr;

pub(crate) use event::Verdict;
pub(crate) use handle::{
    Consumer,
    Handle, //
};

pub(crate) mod parameters {
    rdma::parameters!(ib_cm: early_resend, mra_limit_ms, max_pending_requests);
}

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
    // SAFETY: `publish` runs before the client is registered or any export can be called.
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
