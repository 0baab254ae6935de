// SPDX-License-Identifier: GPL-2.0

//! Finding the next hop of a RoCE path, for a caller that can wait.
//!
//! C header: `include/rdma/ib_addr.h`

use crate::{
    bindings,
    gid::{
        self,
        GidEntry, //
    },
    os::net::Net,
    proto::ib::Path, //
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Completion, //
    },
};

/// As long as the RDMA core waits for a QP's neighbour.
const TIMEOUT_MS: c_ulong = 1000;

/// Where the packets of a path go first.
pub struct NextHop {
    /// The Ethernet address.
    pub mac: [u8; 6],
    /// The route's hop limit.
    pub hop_limit: u8,
}

#[pin_data]
struct Waiter {
    status: Atomic<i32>,
    #[pin]
    done: Completion,
}

impl NextHop {
    /// Looks up the route and the neighbour of `path`, in the namespace of its `source`.
    ///
    /// Context: may sleep, for up to a second.
    pub fn of(path: &Path, source: &GidEntry) -> Result<Self> {
        let mut address = bindings::rdma_dev_addr {
            // It must be set, but the source's namespace is used.
            net: Net::initial().as_raw(),
            sgid_attr: GidEntry::as_raw(Some(source)),
            ..Default::default()
        };
        pin_init::stack_pin_init!(let waiter = pin_init!(Waiter {
            status: Atomic::new(0),
            done <- Completion::new(),
        }));
        let context = ptr::from_ref::<Waiter>(&waiter).cast_mut().cast();
        let (from, to) = (&gid::to_raw(path.sgid), &gid::to_raw(path.dgid));
        // SAFETY: The GIDs are copied. If the call succeeds, `address`, `source` and `waiter` last
        // until the request has ended, below.
        to_result(unsafe {
            bindings::rdma_resolve_gids(from, to, &mut address, TIMEOUT_MS, Some(done), context)
        })?;
        waiter.done.wait_for_completion();
        // SAFETY: The pointer only names the request. This waits until the callback has returned,
        // which it must before `waiter` or this module goes.
        unsafe { bindings::rdma_addr_cancel(&mut address) };
        match to_result(waiter.status.load(Relaxed)) {
            Err(ETIMEDOUT) => Err(EHOSTUNREACH),
            Err(error) => Err(error),
            Ok(()) => Ok(Self {
                mac: core::array::from_fn(|index| address.dst_dev_addr[index]),
                hop_limit: address.hoplimit.try_into().unwrap_or(u8::MAX),
            }),
        }
    }
}

/// # Safety
///
/// `context` must be a [`Waiter`] that is waited on.
unsafe extern "C" fn done(
    status: c_int,
    _source: *mut bindings::sockaddr,
    _address: *mut bindings::rdma_dev_addr,
    context: *mut c_void,
) {
    let waiter = context.cast::<Waiter>();
    // SAFETY: The context is a `Waiter`, whose owner waits for the completion below.
    unsafe { &(*waiter).status }.store(status, Relaxed);
    // SAFETY: The waiter lasts until it is completed, and is not used afterwards.
    unsafe { &(*waiter).done }.complete_all();
}
