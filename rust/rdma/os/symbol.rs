// SPDX-License-Identifier: GPL-2.0

//! Exports that another module may or may not have.
//!
//! C header: `include/linux/module.h`

use crate::bindings;
use core::ptr;
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};

const NOT_SOUGHT: *mut c_void = ptr::dangling_mut();

/// A GPL-only export that is looked for once. Context: any.
pub struct Symbol {
    name: &'static CStr,
    address: Atomic<*mut c_void>,
}

impl Symbol {
    /// Names it.
    pub const fn new(name: &'static CStr) -> Self {
        Self {
            name,
            address: Atomic::new(NOT_SOUGHT),
        }
    }

    /// Returns where it was when first asked for, or null. Its module is not kept loaded.
    pub fn address(&self) -> *mut c_void {
        let mut address = self.address.load(Relaxed);
        if address == NOT_SOUGHT {
            // SAFETY: The name is a string.
            address = unsafe { bindings::__symbol_get(self.name.as_char_ptr()) };
            if !address.is_null() {
                // SAFETY: This undoes the lookup.
                unsafe { bindings::__symbol_put(self.name.as_char_ptr()) };
            }
            self.address.store(address, Relaxed);
        }
        address
    }
}
