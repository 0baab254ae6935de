// SPDX-License-Identifier: GPL-2.0

//! The functions of `include/rdma/ib_cm_ext.h`, which the C `ib_cm` does not have.

use kernel::prelude::*;
use rdma::bindings::{
    self,
    ib_cm_id, //
};

/// Defines a function that looks up `ib_cm`'s, and is checked against its prototype.
macro_rules! optional {
    ($name:ident: $prototype:ty) => {
        pub(super) fn $name() -> Option<$prototype> {
            const _: $prototype = bindings::$name;
            let name = kernel::c_str!(stringify!($name)).as_char_ptr();
            // SAFETY: The name is a string.
            let address = unsafe { bindings::__symbol_get(name) };
            if !address.is_null() {
                // SAFETY: This undoes the lookup. Linking against `ib_cm` keeps it loaded anyway.
                unsafe { bindings::__symbol_put(name) };
            }
            // SAFETY: The address is null or that of a function with this prototype.
            unsafe { core::mem::transmute::<*mut c_void, Option<$prototype>>(address) }
        }
    };
}

optional!(ib_cm_listen_mask: unsafe extern "C" fn(*mut ib_cm_id, u64, u64) -> c_int);
optional!(ib_cm_drop_request: unsafe extern "C" fn(*mut ib_cm_id));

/// Returns whether the loaded `ib_cm` is ours.
pub(crate) fn is_extended() -> bool {
    ib_cm_listen_mask().is_some()
}
