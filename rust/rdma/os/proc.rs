// SPDX-License-Identifier: GPL-2.0

//! Files in `/proc` that are made a row at a time, so that no lock is held across a listing.
//!
//! C header: `include/linux/proc_fs.h`

use crate::bindings;
use core::{
    marker::PhantomData,
    ptr::{
        self,
        NonNull, //
    },
};
use kernel::{
    bindings::{
        loff_t,
        seq_file,
        seq_operations, //
    },
    fs::LocalFile,
    prelude::*,
    seq_file::SeqFile, //
};

/// Rows with ascending keys. One that lasts throughout a listing is shown exactly once.
///
/// Context: may sleep, for both functions.
pub trait Table: 'static {
    /// Returns the first key that is not below `from`. Keys are below 2⁶³.
    fn first_from(from: u64) -> Option<u64>;

    /// Writes the row with this key, if it is still there and is for the opener of `file`.
    fn show(key: u64, file: &LocalFile, out: &SeqFile);
}

/// A file or a directory. Dropping it waits for its readers, and may sleep.
///
/// # Invariants
///
/// It owns a `proc_dir_entry`.
pub struct Entry(NonNull<c_void>);

// SAFETY: Any thread may remove an entry.
unsafe impl Send for Entry {}

// SAFETY: There are no methods on a shared reference.
unsafe impl Sync for Entry {}

/// Context: may sleep.
impl Entry {
    /// Creates a directory. Dropping it takes its files with it.
    pub(crate) fn directory(path: &CStr) -> Result<Self> {
        // SAFETY: The path is a string, and is copied.
        let entry = unsafe { bindings::proc_mkdir(path.as_char_ptr()) };
        NonNull::new(entry).map(Self).ok_or(ENOMEM)
    }

    /// Creates a file that everyone may read.
    ///
    /// # Safety
    ///
    /// The directory of `path` must outlast the result.
    pub(crate) unsafe fn table<T: Table>(path: &CStr) -> Result<Self> {
        let operations = ptr::from_ref::<seq_operations>(const { &Operations::<T>::ALL });
        // SAFETY: The path is copied, and the operations last.
        let entry = unsafe { bindings::proc_create_seq(path.as_char_ptr(), operations.cast()) };
        NonNull::new(entry).map(Self).ok_or(ENOMEM)
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        // SAFETY: The entry is ours by the invariant.
        unsafe { bindings::proc_remove(self.0.as_ptr()) }
    }
}

/// The file's position is the key, and the element that `seq_file` passes along points to it.
struct Operations<T>(PhantomData<T>);

impl<T: Table> Operations<T> {
    const ALL: seq_operations = seq_operations {
        start: Some(Self::start),
        next: Some(Self::next),
        show: Some(Self::show),
        stop: Some(Self::stop),
    };

    /// # Safety
    ///
    /// Only for `seq_file` to call.
    unsafe extern "C" fn start(_file: *mut seq_file, position: *mut loff_t) -> *mut c_void {
        // A reader who may see no row walks them all in one call.
        kernel::task::might_sleep();
        // SAFETY: The position is valid, and the file's lock is held.
        let position = unsafe { &mut *position };
        let key = u64::try_from(*position).ok().and_then(T::first_from);
        key.map_or(ptr::null_mut(), |key| {
            *position = key as loff_t;
            ptr::from_mut(position).cast()
        })
    }

    /// # Safety
    ///
    /// Only for `seq_file` to call.
    unsafe extern "C" fn next(
        file: *mut seq_file,
        _element: *mut c_void,
        position: *mut loff_t,
    ) -> *mut c_void {
        // SAFETY: The position is valid, and `seq_file` holds the file's lock.
        unsafe { *position = (*position).wrapping_add(1) };
        // SAFETY: The arguments are those of `seq_file`.
        unsafe { Self::start(file, position) }
    }

    /// # Safety
    ///
    /// Only for `seq_file` to call.
    unsafe extern "C" fn show(file: *mut seq_file, element: *mut c_void) -> c_int {
        // SAFETY: The element is the position.
        let key = unsafe { *element.cast::<loff_t>() };
        // SAFETY: The file is valid.
        let opened = unsafe { (*file).file };
        // SAFETY: It stays open for the call, and a `LocalFile` does not leave this thread.
        let opened = unsafe { LocalFile::from_raw_file(opened) };
        // SAFETY: The file's lock keeps other threads out.
        T::show(key as u64, opened, unsafe { SeqFile::from_raw(file) });
        0
    }

    extern "C" fn stop(_file: *mut seq_file, _element: *mut c_void) {}
}
