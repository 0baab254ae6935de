// SPDX-License-Identifier: GPL-2.0

//! For a driver's `abi`: the side of a C interface that C calls.

mod convert;
mod hold;

pub use convert::{
    Const,
    Exported,
    FromC,
    IntoC,
    Mut,
    Out,
    Wraps, //
};
pub use hold::{
    Hold,
    InHandler, //
};

use crate::os::wait;
use core::{
    ptr,
    slice, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// Makes a `call` during which the id may be destroyed. An interrupt on `PREEMPT_RT` may free
/// nothing, so there `wake` has the id's work take over the last reference.
///
/// Context: any.
#[inline]
pub fn in_any_context<T, R>(
    mut id: Arc<T>,
    wake: fn(&Arc<T>),
    call: impl FnOnce(&Arc<T>) -> R,
) -> R {
    let result = call(&id);
    if !wait::may_take_spinlock() {
        while let Some(last) = Arc::into_unique_or_drop(id) {
            id = last.into();
            wake(&id);
        }
    }
    result
}

/// Borrows private data. A null pointer stands for none, whatever the length.
///
/// Context: any.
///
/// # Safety
///
/// `data` must be null, or point to `len` bytes that last for `'a`.
pub unsafe fn bytes<'a>(data: *const c_void, len: u8) -> &'a [u8] {
    if data.is_null() {
        return &[];
    }
    // SAFETY: It is not null, and so points to that many bytes.
    unsafe { slice::from_raw_parts(data.cast(), len.into()) }
}

/// Undoes [`bytes`]. Fails if there is more than a length byte can say.
///
/// Context: any.
pub fn raw_bytes(data: &[u8]) -> Result<(*const c_void, u8)> {
    match data {
        [] => Ok((ptr::null(), 0)),
        _ => Ok((data.as_ptr().cast(), data.len().try_into()?)),
    }
}
