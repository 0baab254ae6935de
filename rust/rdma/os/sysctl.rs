// SPDX-License-Identifier: GPL-2.0

//! Files under `/proc/sys/net` of the first network namespace.
//!
//! C header: `include/linux/sysctl.h`

use crate::bindings;
use core::ptr::NonNull;
use kernel::{
    prelude::*,
    sync::atomic::Atomic, //
};

static ZERO: c_int = 0;

/// One file.
///
/// # Invariants
///
/// Its pointers are valid for ever, and its handler suits its data.
#[repr(transparent)]
pub struct Entry(bindings::ctl_table);

impl Entry {
    /// A number that root may set to anything but a negative one.
    ///
    /// Context: any.
    pub fn setting(name: &'static CStr, value: &'static Atomic<i32>) -> Self {
        Self(bindings::ctl_table {
            procname: name.as_char_ptr(),
            data: value.as_ptr().cast(),
            maxlen: size_of::<c_int>() as c_int,
            mode: 0o644,
            proc_handler: Some(bindings::proc_dointvec_minmax),
            extra1: (&raw const ZERO).cast_mut().cast(),
            ..Default::default()
        })
    }

    /// A number that can only be read.
    ///
    /// Context: any.
    pub fn counter(name: &'static CStr, value: &'static Atomic<usize>) -> Self {
        Self(bindings::ctl_table {
            procname: name.as_char_ptr(),
            data: value.as_ptr().cast(),
            maxlen: size_of::<c_ulong>() as c_int,
            mode: 0o444,
            proc_handler: Some(bindings::proc_doulongvec_minmax),
            ..Default::default()
        })
    }
}

/// A directory of files. Dropping it waits for their readers and writers, and may sleep.
///
/// # Invariants
///
/// `header` is the registration of the entries.
pub struct Directory {
    header: NonNull<c_void>,
    _entries: KVec<Entry>,
}

// SAFETY: Any thread may unregister a table.
unsafe impl Send for Directory {}
// SAFETY: There are no methods on a shared reference.
unsafe impl Sync for Directory {}

impl Directory {
    /// Creates the directory `path`, which starts with `net/`.
    ///
    /// Context: may sleep.
    pub fn new(path: &'static CStr, files: impl IntoIterator<Item = Entry>) -> Result<Self> {
        let mut entries = KVec::new();
        for file in files {
            entries.push(file, GFP_KERNEL)?;
        }
        let (path, table) = (path.as_char_ptr(), entries.as_ptr().cast());
        // SAFETY: The entries are valid by their invariant, and are freed only after `drop`.
        let header = unsafe { bindings::register_init_net_sysctl(path, table, entries.len()) };
        Ok(Self {
            header: NonNull::new(header).ok_or(ENOMEM)?,
            _entries: entries,
        })
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // SAFETY: The table is registered by the invariant.
        unsafe { bindings::unregister_net_sysctl_table(self.header.as_ptr()) }
    }
}
