// SPDX-License-Identifier: GPL-2.0

//! The boundary with C: a consumer of `include/rdma/ib_cm.h`.

mod event;
mod extensions;
mod id;
mod qp_attr;
mod send;

pub(crate) use event::Arrival;
pub(crate) use extensions::is_extended;
pub(crate) use id::{
    CmId,
    Handler,
    NewId,
    Unwanted, //
};
pub(crate) use send::Route;

use crate::{
    node::Nodes,
    numbers::Numbers, //
};
use kernel::{
    prelude::*,
    sync::global_lock, //
};

global_lock! {
    // SAFETY: `init_locks` is the first thing that the module does.
    pub(crate) unsafe(uninit) static NODES: Mutex<Option<Nodes>> = None;
}

global_lock! {
    // SAFETY: `init_locks` is the first thing that the module does.
    pub(crate) unsafe(uninit) static NUMBERS: Mutex<Option<Numbers>> = None;
}

/// Context: once, when the module loads.
pub(crate) fn init_locks() {
    // SAFETY: The module is initialised only once.
    unsafe { NODES.init() };
    // SAFETY: As above.
    unsafe { NUMBERS.init() };
}
