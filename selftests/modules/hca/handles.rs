// SPDX-License-Identifier: GPL-2.0

//! Counting address handles. Some adapters spin on their firmware for each that may not sleep.

use kernel::{
    debugfs::Writer,
    fmt,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
};

/// Counts the calls that could not sleep, and those that could.
pub(crate) struct Calls([Atomic<usize>; 2]);

pub(crate) static CREATED: Calls = Calls([Atomic::new(0), Atomic::new(0)]);
pub(crate) static DESTROYED: Calls = Calls([Atomic::new(0), Atomic::new(0)]);

impl Calls {
    pub(crate) fn count(&self, may_sleep: bool) {
        if may_sleep {
            kernel::task::might_sleep();
        }
        self.0[usize::from(may_sleep)].add(1, Relaxed);
    }
}

/// The file that shows the counts.
pub(crate) struct Census;

impl Writer for Census {
    fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, calls) in [("created", &CREATED), ("destroyed", &DESTROYED)] {
            let [atomic, sleeping] = calls.0.each_ref().map(|it| it.load(Relaxed));
            writeln!(f, "{name}_atomic {atomic}\n{name}_sleeping {sleeping}")?;
        }
        Ok(())
    }
}
