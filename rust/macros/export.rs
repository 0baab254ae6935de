// SPDX-License-Identifier: GPL-2.0

//! Functions that C modules call.

/// Defines functions under their C names, checking each against the kernel's header.
///
/// Arguments and results are converted as [`export`](mod@crate::export) says; `data[len]` stands
/// for a pointer and the length that follows it. The build fails if a signature differs from the
/// one in [`bindings`](crate::bindings). The `EXPORT_SYMBOL` itself belongs in a C file of the same
/// module, next to the real prototype.
///
/// Under `CONFIG_CFI`, a function that takes an enum or a handler has another type here than in C,
/// and could not be called through a pointer. Its name is preceded by a prefix for its symbol,
/// `fn "rust_" name(..)`, and the C file defines the real one as a call of that.
#[macro_export]
macro_rules! c_functions {
    (@byte $len:ident) => { u8 };
    ($(
        $(#[$meta:meta])*
        unsafe fn $($prefix:literal)? $name:ident($($arg:ident $([$len:ident])?: $ty:ty),* $(,)?)
            $(-> $ret:ty)? $body:block
    )*) => {$(
        $(#[$meta])*
        ///
        /// # Safety
        ///
        /// The caller must keep to what the C header says.
        #[export_name = concat!($($prefix,)? stringify!($name))]
        pub(super) unsafe extern "C" fn $name(
            $($arg: <$ty as $crate::export::FromC>::Raw $(, $len: u8)?),*
        ) $(-> <$ret as $crate::export::IntoC>::Raw)? {
            // A function of its own, so that no borrow can outlast the call.
            fn body($($arg: $ty),*) $(-> $ret)? $body

            $crate::export::IntoC::into_c(body($(
                // SAFETY: Every header asks for ids that came from this module and have not been
                // destroyed, and for other pointers that are valid during the call.
                unsafe { <$ty as $crate::export::FromC>::from_c($arg, 0 $(+ $len)?) }
            ),*))
        }

        const _: unsafe extern "C" fn(
            $(<$ty as $crate::export::FromC>::Raw $(, $crate::c_functions!(@byte $len))?),*
        ) $(-> <$ret as $crate::export::IntoC>::Raw)? = $crate::bindings::$name;
    )*};
}
