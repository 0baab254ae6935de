// SPDX-License-Identifier: GPL-2.0

//! Functions that C modules call.

/// Defines functions under their C names, checking each against the kernel's header.
///
/// The build fails if a signature differs from the one in [`bindings`](crate::bindings). The
/// `EXPORT_SYMBOL` itself belongs in a C file of the same module, next to the real prototype.
#[macro_export]
macro_rules! c_functions {
    ($(
        $(#[$meta:meta])*
        unsafe fn $name:ident($($arg:ident: $ty:ty),* $(,)?) $(-> $ret:ty)? $body:block
    )*) => {$(
        $(#[$meta])*
        #[no_mangle]
        unsafe extern "C" fn $name($($arg: $ty),*) $(-> $ret)? $body

        const _: unsafe extern "C" fn($($ty),*) $(-> $ret)? = $crate::bindings::$name;
    )*};
}
