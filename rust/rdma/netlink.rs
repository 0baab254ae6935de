// SPDX-License-Identifier: GPL-2.0

//! The iWARP port mapper's share of RDMA netlink, which exists in the first network namespace only.
//!
//! C header: `include/rdma/rdma_netlink.h`

use crate::bindings;
use core::slice;
use kernel::{
    error::{
        from_result,
        to_result, //
    },
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
    time::{
        delay::fsleep,
        Delta, //
    },
};

/// The socket whose message was last taken, or zero.
static DAEMON: Atomic<u32> = Atomic::new(0);

type Table = [bindings::rdma_nl_cbs; bindings::RDMA_NL_IWPM_NUM_OPS as usize];

/// Takes the messages that user space sends.
pub trait Receiver {
    /// Handles one message, header included, from the socket `sender`, whose owner has
    /// `CAP_NET_ADMIN`. The result goes back to it in an `NLMSG_DONE`.
    ///
    /// Context: may sleep, but the sender reads nothing meanwhile.
    fn receive(sender: u32, message: &[u8]) -> Result;
}

/// A registered [`Receiver`]. Dropping it waits for the messages being handled, and may sleep.
///
/// If a sender's socket is full, netlink puts its message off until the socket is read, and does
/// not hold the receiver's module meanwhile. That is waited for too, but can be found only for a
/// known socket: the one whose message was last taken.
pub struct Registration {
    _table: KBox<Table>,
}

impl Registration {
    /// Registers `T`. The core warns if there is a receiver already.
    ///
    /// Context: may sleep.
    pub fn new<T: Receiver>() -> Result<Self> {
        let entry = bindings::rdma_nl_cbs {
            doit: None,
            // The core treats all of this client's messages as dumps.
            dump: Some(receive::<T>),
            flags: bindings::RDMA_NL_ADMIN_PERM as u8,
        };
        let table: KBox<Table> = KBox::new(core::array::from_fn(|_| entry), GFP_KERNEL)?;
        // SAFETY: The table has an entry for each operation, and is freed only after `drop`.
        unsafe { bindings::rdma_nl_register(bindings::RDMA_NL_IWCM, table.as_ptr()) };
        Ok(Self { _table: table })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: There are no requirements. Afterwards the core has no table, so not ours.
        unsafe { bindings::rdma_nl_unregister(bindings::RDMA_NL_IWCM) };
        // SAFETY: There are no requirements.
        let probe = |port| to_result(unsafe { bindings::netlink_try_dump(port) });
        let daemon = DAEMON.xchg(0, Relaxed);
        while daemon != 0 && [Err(EBUSY), Err(ENOMEM)].contains(&probe(daemon)) {
            fsleep(Delta::from_millis(10));
        }
    }
}

/// # Safety
///
/// Only for netlink to call.
unsafe extern "C" fn receive<T: Receiver>(
    _reply: *mut bindings::sk_buff,
    dump: *mut bindings::netlink_callback,
) -> c_int {
    // SAFETY: The dump is valid for the call.
    let sender = unsafe { bindings::netlink_callback_sender(dump) };
    // SAFETY: A dump that is running has its request.
    let header = unsafe { bindings::netlink_callback_message(dump) };
    // SAFETY: The dump holds the buffer that the header is in.
    let length = unsafe { (*header).nlmsg_len };
    // SAFETY: The core has checked that the buffer is this long, and nothing writes to it.
    let message = unsafe { slice::from_raw_parts(header.cast(), length as usize) };
    from_result(|| {
        T::receive(sender, message)?;
        DAEMON.store(sender, Relaxed);
        Ok(0)
    })
}

/// Where a datagram goes.
#[derive(Clone, Copy)]
pub enum Destination {
    /// To every socket in the port mapper's group. Fails with `ESRCH` if none took it.
    Group,
    /// To one socket. Fails with `ECONNREFUSED` if that is gone, and with `EAGAIN` if it is full.
    Socket(u32),
    /// The same, but a full socket is given ten seconds.
    SlowSocket(u32),
}

/// Sends whole netlink messages as one datagram.
///
/// Context: may sleep.
pub fn send(to: Destination, messages: &[u8]) -> Result {
    let length = messages.len().try_into()?;
    // SAFETY: The slice is readable for its length.
    let skb = unsafe { bindings::netlink_skb_from(messages.as_ptr().cast(), length) };
    if skb.is_null() {
        return Err(ENOMEM);
    }
    // SAFETY: There are no requirements.
    let net = unsafe { bindings::netlink_init_net() };
    let (group, flags) = (bindings::RDMA_NL_GROUP_IWPM, kernel::bindings::GFP_KERNEL);
    to_result(match to {
        // SAFETY: The first namespace never goes away. The buffer is ours to give up.
        Destination::Group => unsafe { bindings::rdma_nl_multicast(net, skb, group, flags) },
        // SAFETY: The namespace lasts, and the call consumes a buffer that is ours.
        Destination::Socket(port) => unsafe { bindings::rdma_nl_unicast(net, skb, port) },
        // SAFETY: The namespace lasts, the buffer is ours to give up, and we may sleep.
        Destination::SlowSocket(port) => unsafe { bindings::rdma_nl_unicast_wait(net, skb, port) },
    })
}
