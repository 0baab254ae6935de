// SPDX-License-Identifier: GPL-2.0

//! What C calls: `include/rdma/rdma_cm.h`, the tracepoints and configfs.

mod accessors;

#[cfg(CONFIG_INFINIBAND_ADDR_TRANS_CONFIGFS)]
mod configfs;
mod consumer;
mod event;
#[path = "../../../macros/fields.rs"]
mod fields;
mod functions;
mod handle;
mod nook;
mod paths;
mod slot;
pub(crate) mod trace;
mod tracking;

#[cfg(CONFIG_INFINIBAND_ADDR_TRANS_CONFIGFS)]
pub(crate) use configfs::Configfs;
pub(crate) use consumer::HandlerLock;
pub(crate) use event::Cookie;
pub(crate) use functions::offer_extensions;
pub(crate) use handle::{
    Handle,
    IdParams, //
};
pub(crate) use slot::{
    LockedQp,
    NewQp,
    QpLock, //
};

pub(crate) mod parameters {
    rdma::parameters!(rdma_cm: response_timeout, max_retries);
}

/// Stands in for the settings where the kernel is built without them.
#[cfg(not(CONFIG_INFINIBAND_ADDR_TRANS_CONFIGFS))]
pub(crate) struct Configfs;

#[cfg(not(CONFIG_INFINIBAND_ADDR_TRANS_CONFIGFS))]
impl Configfs {
    pub(crate) fn register() -> kernel::error::Result<Self> {
        Ok(Self)
    }
}
