// SPDX-License-Identifier: GPL-2.0

//! A value that any context may borrow, even across a sleep, and that its owner can take back.

use crate::bindings;
use core::{
    cell::UnsafeCell,
    mem::MaybeUninit,
    ops::Deref, //
};
use kernel::{
    prelude::*,
    sync::atomic::{
        Acquire,
        Atomic,
        Full,
        Relaxed, //
    },
};

/// The value is there, and may be borrowed unless it is `RECALLED`.
const FULL: u32 = 1 << 31;
/// A task has begun to fill it, or has finished and it has not been emptied since.
const TAKEN: u32 = 1 << 30;
/// Nothing more is lent, and a task may be waiting for the loans.
const RECALLED: u32 = 1 << 29;
/// It cannot be filled again.
const CLOSED: u32 = 1 << 28;
/// Counts the task that is filling or emptying, too.
const LOANS: u32 = CLOSED - 1;

/// Is filled, lends its value any number of times, and is closed once.
///
/// # Invariants
///
/// `value` is initialised while `FULL` is set. It is written only by the task that has set `TAKEN`,
/// before that sets `FULL`, and moved out only by the one that clears `FULL` while there is no
/// loan.
pub struct Lender<T> {
    books: Atomic<u32>,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: The value is shared among threads, and may be taken by any of them.
unsafe impl<T: Send + Sync> Sync for Lender<T> {}

/// A borrowed value. It may be dropped in any context.
///
/// # Invariants
///
/// It is counted in the lender's books, which are `FULL`.
pub struct Loan<'a, T>(&'a Lender<T>);

impl<T> Default for Lender<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Lender<T> {
    /// Returns an empty one.
    ///
    /// Context: any.
    pub const fn new() -> Self {
        Self {
            books: Atomic::new(0),
            value: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    /// Changes the books as `change` says, unless that returns `None`.
    #[inline]
    fn update(&self, change: impl Fn(u32) -> Option<u32>) -> Option<u32> {
        let mut books = self.books.load(Relaxed);
        loop {
            match self.books.cmpxchg(books, change(books)?, Full) {
                Ok(_) => return Some(books),
                Err(now) => books = now,
            }
        }
    }

    /// Wakes those who wait for a loan that has been returned, given the books before that.
    #[inline]
    fn returned(&self, before: u32) {
        if before & RECALLED != 0 && before & LOANS == 1 && super::wait::may_take_spinlock() {
            // SAFETY: The address only names the wait, and the change before it was fully ordered.
            unsafe { bindings::wake_up_var(self.books.as_ptr().cast()) };
        }
    }

    /// Stores what `make` returns. Unless the lender is empty, fails without calling it.
    ///
    /// [`Lender::close`] waits for `make`, so nothing that it makes can be missed.
    ///
    /// Context: as `make` allows.
    pub fn fill(&self, make: impl FnOnce() -> Result<T>) -> Result {
        self.books
            .cmpxchg(0, TAKEN + 1, Acquire)
            .map_err(|_| EINVAL)?;
        let made = make().map(|value| {
            // SAFETY: This task has set `TAKEN`, and nothing is lent before `FULL`.
            unsafe { self.value.get().write(MaybeUninit::new(value)) }
        });
        let change = if made.is_ok() { FULL } else { TAKEN };
        self.returned(self.update(|it| Some((it ^ change) - 1)).unwrap_or(0));
        made
    }

    /// Borrows the value, if there is one.
    ///
    /// Context: any.
    #[inline]
    pub fn borrow(&self) -> Option<Loan<'_, T>> {
        let lend = |it: u32| (it & (FULL | RECALLED) == FULL && it & LOANS < LOANS).then(|| it + 1);
        self.update(lend).map(|_| Loan(self))
    }

    /// Stops lending for good, waits for every loan, and returns the value to the first who asks.
    ///
    /// Context: may sleep; the caller must not have a loan.
    pub fn close(&self) -> Option<T> {
        self.recall(CLOSED)
    }

    /// As [`Lender::close`], but it can be filled again unless it has been closed.
    ///
    /// Context: may sleep; the caller must not have a loan.
    pub fn empty(&self) -> Option<T> {
        self.recall(0)
    }

    fn recall(&self, closed: u32) -> Option<T> {
        kernel::task::might_sleep();
        loop {
            // The winner has a loan while it moves the value out, which keeps fillers away.
            let next = |it: u32| match it & LOANS {
                0 => Some((it & !FULL | RECALLED | closed) + 1),
                _ => Some(it | RECALLED | closed),
            };
            let before = self.update(next)?;
            if before & LOANS == 0 {
                let value = (before & FULL != 0).then(|| {
                    // SAFETY: This task has cleared `FULL` while there was no loan.
                    unsafe { (*self.value.get()).assume_init_read() }
                });
                let emptied = self.update(|it| {
                    Some(if it & CLOSED != 0 {
                        CLOSED | RECALLED
                    } else {
                        0
                    })
                });
                // Others may have come to wait meanwhile.
                self.returned(emptied?);
                return value;
            }
            // SAFETY: The books are valid, and only ever changed atomically.
            unsafe { bindings::wait_var_until_clear(self.books.as_ptr(), LOANS, RECALLED) };
        }
    }
}

impl<T> Drop for Lender<T> {
    fn drop(&mut self) {
        if *self.books.get_mut() & FULL != 0 {
            // SAFETY: It is initialised by the invariant.
            unsafe { self.value.get_mut().assume_init_drop() }
        }
    }
}

impl<T> Deref for Loan<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: By the invariants the value is there, and stays as it is while this loan lasts.
        unsafe { (*self.0.value.get()).assume_init_ref() }
    }
}

impl<T> Drop for Loan<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.returned(self.0.books.fetch_sub(1, Full));
    }
}
