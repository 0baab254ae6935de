// SPDX-License-Identifier: GPL-2.0

//! `/proc/sys/net/iw_cm`.

use kernel::{
    fmt,
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
};
use rdma::os::{
    net,
    sysctl::{
        Directory,
        Entry, //
    },
};

/// The backlog of a listener that asks for none.
pub(crate) static DEFAULT_BACKLOG: Atomic<i32> = Atomic::new(256);

pub(crate) static BACKLOG_FULL: Mishap = Mishap::new();
pub(crate) static NO_MEMORY: Mishap = Mishap::new();
pub(crate) static UNEXPECTED_EVENT: Mishap = Mishap::new();

/// Something that an administrator should be able to find out about.
pub(crate) struct Mishap(Atomic<usize>);

impl Mishap {
    const fn new() -> Self {
        Self(Atomic::new(0))
    }

    /// Counts one, and logs it unless there have been many lately.
    ///
    /// Context: any.
    pub(crate) fn note(&self, what: fmt::Arguments<'_>) {
        self.0.add(1, Relaxed);
        if net::may_log() {
            pr_notice!("{}\n", what);
        }
    }
}

/// Context: may sleep.
pub(crate) fn register() -> Result<Directory> {
    let files = [
        Entry::setting(c"default_backlog", &DEFAULT_BACKLOG),
        Entry::counter(c"refused_backlog_full", &BACKLOG_FULL.0),
        Entry::counter(c"refused_no_memory", &NO_MEMORY.0),
        Entry::counter(c"unexpected_events", &UNEXPECTED_EVENT.0),
    ];
    Directory::new(c"net/iw_cm", files)
}
