// SPDX-License-Identifier: GPL-2.0

//! `READ_ONCE` and `WRITE_ONCE` for values that are too large for an atomic.
//!
//! They go by whole words; the compiler's own volatile copies go byte by byte through an array.
//!
//! Context: any.

use core::mem::MaybeUninit;

/// A word may be padding.
type Word = MaybeUninit<usize>;

const fn count<T>() -> usize {
    assert!(size_of::<T>() % size_of::<Word>() == 0);
    size_of::<T>() / size_of::<Word>()
}

/// Copies a value that may be changing.
///
/// # Safety
///
/// `from` must be aligned to a word, and valid for reads. Any mix of its values must be a `T`.
pub unsafe fn read<T: Copy>(from: *const T) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    for index in 0..const { count::<T>() } {
        // SAFETY: The word is within `*from`, and aligned.
        let word = unsafe { from.cast::<Word>().wrapping_add(index).read_volatile() };
        let to = value.as_mut_ptr().cast::<Word>().wrapping_add(index);
        // SAFETY: This one is within `value`.
        unsafe { to.write_unaligned(word) };
    }
    // SAFETY: All of it has been copied from a `T`.
    unsafe { value.assume_init() }
}

/// Stores a value that others may be reading.
///
/// # Safety
///
/// `to` must be aligned to a word, and valid for writes.
pub unsafe fn write<T: Copy>(to: *mut T, value: &T) {
    for index in 0..const { count::<T>() } {
        let from = core::ptr::from_ref(value)
            .cast::<Word>()
            .wrapping_add(index);
        // SAFETY: The word is within `value`.
        let word = unsafe { from.read_unaligned() };
        // SAFETY: This one is within `*to`, and aligned.
        unsafe { to.cast::<Word>().wrapping_add(index).write_volatile(word) };
    }
}
