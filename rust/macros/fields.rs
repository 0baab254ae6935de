// SPDX-License-Identifier: GPL-2.0

//! `READ_ONCE` and `WRITE_ONCE` on the C structure of a driver's handle, which C code also uses.
//!
//! Each driver's `abi` includes this file for itself, so that no safe code has these. A handle keeps
//! the structure, initialised, in its field `raw`.

macro_rules! load {
    ($handle:expr, $($field:ident).+) => {{
        let raw = $handle.raw.get();
        // SAFETY: The structure is initialised by the handle's invariant.
        unsafe { (&raw const (*raw).$($field).+).read_volatile() }
    }};
}
pub(super) use load;

macro_rules! store {
    ($handle:expr, $($field:ident).+, $value:expr) => {{
        let (raw, value) = ($handle.raw.get(), $value);
        // SAFETY: The structure is valid by the handle's invariant.
        unsafe { (&raw mut (*raw).$($field).+).write_volatile(value) }
    }};
}
pub(super) use store;
