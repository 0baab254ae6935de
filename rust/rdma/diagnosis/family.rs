// SPDX-License-Identifier: GPL-2.0

//! The functions that the family's generated tables, in `helpers/diag_gen.c`, point to.

use super::{
    accounts::{
        self,
        History, //
    },
    listing,
    qp1::Asking,
    watch::{
        self,
        Announcer, //
    },
    Listed,
    Slot, //
};
use crate::{
    bindings::{
        self,
        genl_info,
        netlink_callback,
        sk_buff, //
    },
    os::{
        genetlink::{
            Cursor,
            Dump,
            Family,
            Request, //
        },
        pernet, //
    }, //
};
use kernel::prelude::*;
use rdma_proto::report::Command;

/// Dropped in order: nothing comes in when the history goes.
pub(crate) struct Diagnosis {
    _announcer: Announcer,
    _failures: Listed,
    _namespaces: pernet::Registration,
    _history: History,
    _asking: Asking,
}

impl Diagnosis {
    /// Context: may sleep; only while the library is being loaded.
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            _asking: Asking::new()?,
            _history: History::new()?,
            _namespaces: pernet::Registration::new::<History>()?,
            _failures: Listed::new::<History>(Slot::Failures),
            // SAFETY: `ynl` has generated it, and the library is loaded once.
            _announcer: Announcer::new(unsafe {
                Family::register(&raw mut bindings::rdma_cm_diag_nl_family)
            }?)?,
        })
    }
}

/// Context: any.
// The drivers cannot name the family.
#[inline(never)]
pub(super) fn has_listeners() -> bool {
    // SAFETY: The family is a static. It is registered, since the callers are modules that the
    // loaded library serves.
    unsafe { bindings::genl_has_listeners(&raw const bindings::rdma_cm_diag_nl_family) }
}

macro_rules! dumpit {
    ($($name:ident: $dump:expr,)*) => {$(
        /// # Safety
        ///
        /// Only for generic netlink to call.
        #[no_mangle]
        unsafe extern "C" fn $name(skb: *mut sk_buff, callback: *mut netlink_callback) -> c_int {
            // SAFETY: These are the arguments of a dump, and are not used after it.
            let (dump, cursor) = unsafe { Dump::from_raw(skb, callback) };
            let work: fn(Dump<'_>, &mut Cursor) -> Result = $dump;
            work(dump, cursor).map_or_else(Error::to_errno, |()| 0)
        }

        const _: unsafe extern "C" fn(*mut sk_buff, *mut netlink_callback) -> c_int =
            bindings::$name;
    )*};
}

macro_rules! doit {
    ($($name:ident: $work:path,)*) => {$(
        /// # Safety
        ///
        /// Only for generic netlink to call.
        #[no_mangle]
        unsafe extern "C" fn $name(skb: *mut sk_buff, info: *mut genl_info) -> c_int {
            // SAFETY: These are the arguments of a request, and are not used after it.
            $work(&unsafe { Request::from_raw(skb, info) }).map_or_else(Error::to_errno, |()| 0)
        }

        const _: unsafe extern "C" fn(*mut sk_buff, *mut genl_info) -> c_int = bindings::$name;
    )*};
}

const IDS: &[Slot] = &[Slot::RdmaIds, Slot::IbIds];

dumpit! {
    rdma_cm_diag_nl_listener_get_dumpit: |it, at| listing::dump(it, Command::ListenerGet, IDS, at),
    rdma_cm_diag_nl_connection_get_dumpit:
        |it, at| listing::dump(it, Command::ConnectionGet, IDS, at),
    rdma_cm_diag_nl_peer_get_dumpit:
        |it, at| listing::dump(it, Command::PeerGet, &[Slot::Peers], at),
    rdma_cm_diag_nl_failure_get_dumpit:
        |it, at| listing::dump(it, Command::FailureGet, &[Slot::Failures], at),
    rdma_cm_diag_nl_port_get_dumpit:
        |it, at| listing::dump(it, Command::PortGet, &[Slot::Ports], at),
    rdma_cm_diag_nl_stats_get_dumpit: |mut it, at| accounts::dump_counters(&mut it, at),
}

doit! {
    rdma_cm_diag_nl_kill_doit: listing::kill,
    rdma_cm_diag_nl_watch_doit: watch::set_filter,
    rdma_cm_diag_nl_offered_get_doit: watch::tell_offered,
}
