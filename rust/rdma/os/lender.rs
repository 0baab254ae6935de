// SPDX-License-Identifier: GPL-2.0

//! A value that any context may borrow, even across a sleep, and that its owner can take back.

use crate::lock_class::with_class;
use core::{
    cell::UnsafeCell,
    ops::Deref,
    ptr::NonNull, //
};
use kernel::{
    prelude::*,
    sync::{
        CondVar,
        SpinLockIrq, //
    },
};

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Empty,
    Filling,
    Full,
    Closed,
}

struct Books {
    phase: Phase,
    /// Counts the task that is filling, too.
    loans: usize,
}

/// Is filled once, lends its value any number of times, and is closed once.
///
/// # Invariants
///
/// `value` is written only by the one task that set `Filling`, before it returns its loan,
/// or under the lock once the phase is `Closed` and there is no loan.
#[pin_data]
pub struct Lender<T> {
    #[pin]
    books: SpinLockIrq<Books>,
    #[pin]
    all_returned: CondVar,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: The value is shared among threads, and may be taken by any of them.
unsafe impl<T: Send + Sync> Sync for Lender<T> {}

/// A borrowed value. It may be dropped in any context.
pub struct Loan<'a, T> {
    lender: &'a Lender<T>,
    /// Not a reference, which would have to stay valid until `drop` has returned.
    value: NonNull<T>,
}

impl<T> Lender<T> {
    /// Creates an empty lender.
    ///
    /// Context: any.
    pub fn new() -> impl PinInit<Self> {
        let books = Books {
            phase: Phase::Empty,
            loans: 0,
        };
        pin_init!(Self {
            books <- with_class!(c"Lender::books", SpinLockIrq::new(books)),
            all_returned <- with_class!(c"Lender::all_returned", CondVar::new()),
            value: UnsafeCell::new(None),
        })
    }

    /// Stores what `make` returns. Unless the lender is empty, fails without calling it.
    ///
    /// [`Lender::close`] waits for `make`, so nothing that it makes can be missed.
    ///
    /// Context: as `make` allows.
    pub fn fill(&self, make: impl FnOnce() -> Result<T>) -> Result {
        {
            let mut books = self.books.lock();
            if books.phase != Phase::Empty {
                return Err(EINVAL);
            }
            books.phase = Phase::Filling;
            books.loans += 1;
        }
        let made = make().map(|value| {
            // SAFETY: This task set `Filling` and has a loan; nothing is lent before `Full`.
            unsafe { *self.value.get() = Some(value) }
        });
        let mut books = self.books.lock();
        if books.phase == Phase::Filling {
            books.phase = made.map_or(Phase::Empty, |()| Phase::Full);
        }
        self.take_back(&mut books);
        made
    }

    /// Borrows the value, if there is one.
    ///
    /// Context: any.
    pub fn borrow(&self) -> Option<Loan<'_, T>> {
        let mut books = self.books.lock();
        if books.phase != Phase::Full {
            return None;
        }
        // SAFETY: By the invariant the value is not written until this loan is returned.
        let value = unsafe { &*self.value.get() }.as_ref()?.into();
        books.loans += 1;
        Some(Loan {
            lender: self,
            value,
        })
    }

    /// Stops lending, waits for every loan, and returns the value to the first who asks.
    ///
    /// Context: may sleep; the caller must not have a loan.
    pub fn close(&self) -> Option<T> {
        kernel::task::might_sleep();
        let mut books = self.books.lock();
        books.phase = Phase::Closed;
        while books.loans != 0 {
            self.all_returned.wait(&mut books);
        }
        // SAFETY: The lock is held, the phase is `Closed` and there is no loan.
        unsafe { &mut *self.value.get() }.take()
    }

    fn take_back(&self, books: &mut Books) {
        books.loans -= 1;
        if books.loans == 0 && books.phase == Phase::Closed {
            self.all_returned.notify_all();
        }
    }
}

impl<T> Deref for Loan<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the lender's invariant the value stays as it is while this loan lasts.
        unsafe { self.value.as_ref() }
    }
}

impl<T> Drop for Loan<'_, T> {
    fn drop(&mut self) {
        self.lender.take_back(&mut self.lender.books.lock());
    }
}
