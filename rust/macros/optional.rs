// SPDX-License-Identifier: GPL-2.0

//! Functions that our module has and its C twin lacks.

/// Defines a function that looks up the export of the same name, checked against its prototype.
///
/// The user must link against some other export of that module, which keeps it loaded. The lookup
/// may be made in any context.
#[macro_export]
macro_rules! optional_function {
    ($visibility:vis $name:ident: $prototype:ty) => {
        $visibility fn $name() -> Option<$prototype> {
            const _: $prototype = $crate::bindings::$name;
            let name = ::kernel::str::CStrExt::as_char_ptr(::kernel::c_str!(stringify!($name)));
            // SAFETY: The name is a string.
            let address = unsafe { $crate::bindings::__symbol_get(name) };
            if !address.is_null() {
                // SAFETY: This undoes the lookup.
                unsafe { $crate::bindings::__symbol_put(name) };
            }
            // SAFETY: The address is null or that of a function with this prototype.
            unsafe { ::core::mem::transmute::<*mut ::kernel::ffi::c_void, Option<$prototype>>(address) }
        }
    };
}
