// SPDX-License-Identifier: GPL-2.0

//! `/proc/sys/net/rdma_ucm`.

use kernel::{
    prelude::*,
    sync::atomic::Atomic, //
};
use rdma::os::sysctl::{
    Directory,
    Entry, //
};

/// The most unread requests of one listener, and the backlog of one that asks for none.
pub(crate) static MAX_BACKLOG: Atomic<i32> = Atomic::new(1024);

/// Requests that were turned away, by cause.
pub(crate) static BACKLOG_FULL: Atomic<usize> = Atomic::new(0);
pub(crate) static NO_MEMORY: Atomic<usize> = Atomic::new(0);

/// Context: may sleep.
pub(crate) fn register() -> Result<Directory> {
    let files = [
        Entry::setting(c"max_backlog", &MAX_BACKLOG),
        Entry::counter(c"refused_backlog_full", &BACKLOG_FULL),
        Entry::counter(c"refused_no_memory", &NO_MEMORY),
    ];
    Directory::new(c"net/rdma_ucm", files)
}
