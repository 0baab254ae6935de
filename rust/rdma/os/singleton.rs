// SPDX-License-Identifier: GPL-2.0

//! A module's one shared value, for the entry points that are given nothing to find it by.

use super::global::GlobalMutex;
use kernel::{
    prelude::*,
    sync::{
        Arc,
        LockClassKey, //
    },
};

/// What a [`Singleton`] holds.
pub trait Drain: Send + Sync + 'static {
    /// Waits until no work or callback has a reference any more. No new one is given out.
    ///
    /// Context: may sleep.
    fn drain(self: &Arc<Self>);
}

/// The static that holds the value while its module is loaded.
pub struct Singleton<T>(GlobalMutex<Arc<T>>);

/// Context: may sleep.
impl<T: Drain> Singleton<T> {
    /// Creates an empty one. `class` is `|| static_lock_class!()`.
    pub const fn new(name: &'static CStr, class: fn() -> Pin<&'static LockClassKey>) -> Self {
        Self(GlobalMutex::new(name, class))
    }

    /// Makes `value` the one that [`Singleton::get`] returns.
    pub fn publish(&'static self, value: Arc<T>) -> Published<T> {
        *self.0.lock() = Some(value);
        Published(self)
    }

    /// Returns the value, or `ENODEV` once its module is being unloaded.
    pub fn get(&'static self) -> Result<Arc<T>> {
        self.0.lock().clone().ok_or(ENODEV)
    }
}

/// Dropping it withdraws the value and drains it, and warns if a reference has leaked.
pub struct Published<T: Drain>(&'static Singleton<T>);

impl<T: Drain> Drop for Published<T> {
    fn drop(&mut self) {
        let Some(value) = self.0 .0.lock().take() else {
            return;
        };
        value.drain();
        kernel::warn_on!(Arc::into_unique_or_drop(value).is_none());
    }
}
