// SPDX-License-Identifier: GPL-2.0

//! The fields of a C structure that C code loads and stores while we do.
//!
//! Each driver's `abi` includes this file for itself, so that no safe code has it.

/// Defines methods of a handle that lend fields of its `raw` as atomics.
macro_rules! shared_fields {
    ($($visibility:vis $name:ident: $ty:ty = $($field:ident).+;)*) => {$(
        $visibility fn $name(&self) -> &::kernel::sync::atomic::Atomic<$ty> {
            // SAFETY: A handle initialises its structure when it is made.
            let field = unsafe { &raw mut (*self.raw.get()).$($field).+ };
            // SAFETY: The field lasts as long as the handle, Rust reaches it only by this method,
            // and C loads and stores it whole.
            unsafe { ::kernel::sync::atomic::Atomic::from_ptr(field) }
        }
    )*};
}

pub(super) use shared_fields;
