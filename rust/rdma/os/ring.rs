// SPDX-License-Identifier: GPL-2.0

//! A queue of C objects, linked through a word that each has to spare. It takes one word itself.

use core::{
    mem::{
        self,
        ManuallyDrop, //
    },
    ptr::NonNull, //
};

/// Owns a C object that has a word to spare.
///
/// # Safety
///
/// The word must be valid while the object is owned, and serve nothing else while a [`Ring`] has
/// that.
pub unsafe trait Chained {
    /// The object.
    type Raw;

    /// Returns the object.
    fn as_raw(&self) -> NonNull<Self::Raw>;

    /// # Safety
    ///
    /// `raw` must be of a value that was forgotten. The result takes its place.
    unsafe fn from_raw(raw: NonNull<Self::Raw>) -> Self;

    /// Returns the spare word.
    ///
    /// # Safety
    ///
    /// The caller must own `raw`.
    unsafe fn next(raw: NonNull<Self::Raw>) -> *mut NonNull<Self::Raw>;
}

/// A first-in, first-out queue.
///
/// Context: any, for all methods.
///
/// # Invariants
///
/// It owns its objects and points to the last. Each leads to the next, and the last to the first.
pub struct Ring<T: Chained>(Option<NonNull<T::Raw>>);

// SAFETY: It owns values of `T`.
unsafe impl<T: Chained + Send> Send for Ring<T> {}

impl<T: Chained> Default for Ring<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Chained> Ring<T> {
    /// Returns whether there is no object.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Makes `value` the first, and returns its object.
    fn insert(&mut self, value: T) -> NonNull<T::Raw> {
        let new = ManuallyDrop::new(value).as_raw();
        let last = *self.0.get_or_insert(new);
        // SAFETY: Both are ours. If they differ, the word of `last` leads to the first.
        unsafe {
            T::next(new).write(if last == new { new } else { *T::next(last) });
            T::next(last).write(new);
        }
        new
    }

    /// Appends a value.
    pub fn push(&mut self, value: T) {
        self.0 = Some(self.insert(value));
    }

    /// Puts a value before all others.
    pub fn push_front(&mut self, value: T) {
        self.insert(value);
    }

    /// Takes out the first value.
    pub fn pop(&mut self) -> Option<T> {
        let last = self.0?;
        // SAFETY: The object is ours, and leads to the first.
        let first = unsafe { *T::next(last) };
        if first == last {
            self.0 = None;
        } else {
            // SAFETY: Both are ours.
            unsafe { *T::next(last) = *T::next(first) };
        }
        // SAFETY: It was forgotten when it came, and is out of the ring now.
        Some(unsafe { T::from_raw(first) })
    }

    /// Lets `look` see the first value.
    pub fn peek<R>(&mut self, look: impl FnOnce(&T) -> R) -> Option<R> {
        let first = self.pop()?;
        let seen = look(&first);
        self.push_front(first);
        Some(seen)
    }

    /// Takes out all values.
    pub fn take(&mut self) -> Self {
        mem::take(self)
    }
}

impl<T: Chained> Drop for Ring<T> {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}
