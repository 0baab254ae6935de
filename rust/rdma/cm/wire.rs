// SPDX-License-Identifier: GPL-2.0

//! What connections and listeners ask of `rdma_cm`. Context: may sleep.

use crate::{
    os::net::Net,
    proto::cma::{
        Depths,
        PortSpace, //
    },
    rdma_cm::{
        ConnParam,
        Handler,
        Id, //
    },
    verbs::QpType, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// For each of the two searches, of the peer's address and of the path to it.
pub(super) const RESOLVE_TIMEOUT_MS: c_ulong = 2000;

/// The most that a QP can be told. For a receiver that is not ready, it means without end.
const RETRIES: u8 = 7;

pub(super) fn new_id<H: Handler>(
    net: &Net,
    owner: &'static CStr,
    handler: Arc<H>,
) -> Result<Id<H>> {
    Id::new(net, owner, PortSpace::TCP, QpType::RC, handler)
}

/// Returns what either end says of itself.
pub(super) fn conn_param(private_data: &[u8], depths: Depths) -> ConnParam<'_> {
    ConnParam {
        private_data,
        depths,
        flow_control: 1,
        retry_count: RETRIES,
        rnr_retry_count: RETRIES,
        ..Default::default()
    }
}
