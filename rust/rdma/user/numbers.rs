// SPDX-License-Identifier: GPL-2.0

//! The numbers of handles. All files of a device draw on one pool, since its ABI tells an unknown
//! handle from another file's.

use crate::os::{
    global::GlobalSpinLock,
    memcg,
    sparse::{
        Spare,
        Sparse, //
    }, //
};
use core::{
    marker::PhantomData,
    num::NonZeroU32, //
};
use kernel::{
    prelude::*,
    sync::LockClassKey, //
};

/// librdmacm takes a number for an `int`, and indexes an array with it.
const LAST: u32 = i32::MAX as u32;

/// One kind of handle.
pub trait Space: 'static {
    /// What a number leads to, from whichever file.
    type Value: Clone + Send + Unpin;

    /// Returns the pool.
    fn numbers() -> &'static Numbers<Self::Value>;
}

struct Pool<T> {
    taken: Sparse<T, 32>,
    last: u32,
}

/// The numbers of one [`Space`].
pub struct Numbers<T>(GlobalSpinLock<Pool<T>>);

/// Context: any.
impl<T: Clone + Unpin> Numbers<T> {
    /// Creates a pool. `class` is `|| static_lock_class!()`.
    pub const fn new(name: &'static CStr, class: fn() -> Pin<&'static LockClassKey>) -> Self {
        Self(GlobalSpinLock::new(name, class))
    }

    /// Returns what `number` leads to, if it is taken.
    pub fn get(&'static self, number: u32) -> Option<T> {
        Option::as_ref(&self.0.lock())?
            .taken
            .get(number.into())
            .cloned()
    }

    /// Warns if a handle has outlived every file.
    pub fn check_all_free(&'static self) {
        let pool = self.0.lock().take();
        kernel::warn_on!(pool.is_some_and(|it| !it.taken.is_empty()));
    }
}

/// A number, which is free again once this is dropped. That may be wherever its value may.
pub struct Number<S: Space>(NonZeroU32, PhantomData<fn() -> S>);

impl<S: Space> Number<S> {
    /// Takes a number other than zero, as late as possible after its last use.
    ///
    /// Context: may sleep.
    pub fn take(value: S::Value) -> Result<Self> {
        let mut spare = Spare::default();
        // Memory runs out long before the numbers do, so this ends.
        loop {
            let mut pool = S::numbers().0.lock();
            let Pool { taken, last } = pool.get_or_insert_with(|| Pool {
                taken: Sparse::default(),
                last: 0,
            });
            let next = NonZeroU32::MIN.saturating_add(*last % LAST);
            let outcome = taken.insert(next.get().into(), &mut spare, || value.clone());
            if outcome == Err(ENOMEM) {
                drop(pool);
                spare = Spare::new(memcg::flags())?;
                continue;
            }
            *last = next.get();
            if outcome.is_ok() {
                return Ok(Self(next, PhantomData));
            }
        }
    }

    /// Returns the number.
    ///
    /// Context: any.
    pub fn get(&self) -> u32 {
        self.0.get()
    }
}

impl<S: Space> Drop for Number<S> {
    fn drop(&mut self) {
        let value =
            Option::as_mut(&mut S::numbers().0.lock()).map(|it| it.taken.remove(self.get().into()));
        drop(value);
    }
}
