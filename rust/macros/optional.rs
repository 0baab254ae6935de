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
            const NAME: &::core::ffi::CStr = ::kernel::c_str!(stringify!($name));
            static SYMBOL: $crate::os::symbol::Symbol = $crate::os::symbol::Symbol::new(NAME);
            let address = SYMBOL.address();
            // SAFETY: The address is null or that of a function with this prototype.
            unsafe { ::core::mem::transmute::<*mut ::kernel::ffi::c_void, Option<$prototype>>(address) }
        }
    };
}
