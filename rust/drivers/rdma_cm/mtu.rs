// SPDX-License-Identifier: GPL-2.0

//! Agreeing on the smaller of two ends' MTUs. Context: any, unless stated.

use crate::{
    failures,
    id::Id,
    port::Port, //
};
use rdma::{
    diagnosis::Cause,
    gid::GidEntry,
    ib_cm,
    proto::cma::roce_mtu, //
};

/// Returns the largest MTU that a request to `source` at `port` may have, if that is known.
///
/// Context: may sleep.
pub(crate) fn largest(port: &Port, source: Option<&GidEntry>) -> Option<u8> {
    match port.hardware.is_roce() {
        true => roce_mtu(source?.net_device()?.mtu()),
        false => port.active_mtu(),
    }
}

/// Lowers the MTU of the request that made `id` from `asked` to `most`, or records that it cannot.
#[cold]
pub(crate) fn lower(id: &Id, asked: u8, most: u8) {
    match id
        .lower()
        .and_then(|it| it.as_ib()?.lower_mtu(Some(most)).ok())
    {
        Some(mtu) if mtu <= most => id.handle.set_path_mtu(mtu),
        _ => failures::note(id, Cause::MtuMismatch(asked, most)),
    }
}

/// Has the paths of `id` show the MTU that its peer's reply has left.
pub(crate) fn follow_reply(id: &Id, lower: &ib_cm::Id<Id>) {
    if let Ok(mtu) = lower.lower_mtu(None) {
        id.handle.set_path_mtu(mtu);
    }
}
