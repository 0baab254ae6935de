// SPDX-License-Identifier: GPL-2.0

//! Lockdep classes for the library's generic code.

/// Calls the constructor of a lock, a work or a condition variable with a class of the library's.
///
/// With `new_mutex!` and its like, generic code has its key here but its name in each module that
/// uses it. Lockdep then sees two classes with one key, and keeps a name past its module's
/// unloading.
macro_rules! with_class {
    ($name:literal, $($new:ident)::+($($argument:expr)?)) => {{
        use ::kernel::{prelude::*, sync::LockClassKey};

        #[inline(never)]
        fn class() -> (&'static CStr, Pin<&'static LockClassKey>) {
            ($name, ::kernel::static_lock_class!())
        }
        let (name, key) = class();
        $($new)::+($($argument,)? name, key)
    }};
}

pub(crate) use with_class;
