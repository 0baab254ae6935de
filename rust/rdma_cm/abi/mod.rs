// SPDX-License-Identifier: GPL-2.0

//! The boundary with C: `include/rdma/rdma_cm.h` above, and the lower managers and verbs below.

mod accessors;
mod callbacks;
#[cfg(CONFIG_INFINIBAND_ADDR_TRANS_CONFIGFS)]
mod configfs;
mod consumer;
mod event;
#[path = "../../macros/fields.rs"]
mod fields;
mod functions;
mod handle;
mod ib;
mod ib_events;
mod iw;
mod lower;
mod qp;
mod slot;
pub(crate) mod trace;
mod tracking;
mod words;

pub(crate) use callbacks::wait_for_callbacks;
#[cfg(CONFIG_INFINIBAND_ADDR_TRANS_CONFIGFS)]
pub(crate) use configfs::Configfs;
pub(crate) use consumer::HandlerLock;
pub(crate) use event::Cookie;
pub(crate) use handle::{
    Blueprint,
    Handle, //
};
pub(crate) use ib::{
    IbId,
    QpEvent, //
};
pub(crate) use iw::IwId;
pub(crate) use lower::{
    Lower,
    Newcomer, //
};
pub(crate) use qp::{
    Qp,
    QpAttr,
    QpAttrs,
    QpStage,
    QpType, //
};
pub(crate) use slot::{
    NewQp,
    QpRecipe, //
};

pub(crate) mod parameters {
    rdma::parameters!(rdma_cm: response_timeout, max_retries);
}

use kernel::prelude::*;

/// Context: may sleep.
pub(crate) fn may_bind_privileged_port() -> bool {
    // SAFETY: The capability exists.
    unsafe { kernel::bindings::capable(kernel::bindings::CAP_NET_BIND_SERVICE as c_int) }
}

/// Stands in for the settings where the kernel is built without them.
#[cfg(not(CONFIG_INFINIBAND_ADDR_TRANS_CONFIGFS))]
pub(crate) struct Configfs;

#[cfg(not(CONFIG_INFINIBAND_ADDR_TRANS_CONFIGFS))]
impl Configfs {
    pub(crate) fn register() -> Result<Self> {
        Ok(Self)
    }
}
