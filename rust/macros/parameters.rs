// SPDX-License-Identifier: GPL-2.0

//! Reading the module parameters of `helpers/parameter.h`.

/// Defines a function for each of the module's `RANGED_PARAMETER`s. Context: any.
#[macro_export]
macro_rules! parameters {
    ($module:ident: $($name:ident),*) => {$(
        pub(crate) fn $name() -> u32 {
            unsafe extern "C" {
                #[link_name = concat!(stringify!($module), "_", stringify!($name))]
                static VALUE: ::kernel::sync::atomic::Atomic<u32>;
            }
            // SAFETY: C defines it as an `unsigned int`, and only ever stores it whole.
            unsafe { VALUE.load(::kernel::sync::atomic::Relaxed) }
        }
    )*};
}
