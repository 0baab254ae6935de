// SPDX-License-Identifier: GPL-2.0

//! Reading the module parameters of `helpers/parameter.h`.

/// Defines a function for each of the module's `RANGED_PARAMETER`s. Context: any.
#[macro_export]
macro_rules! parameters {
    ($module:ident: $($name:ident),*) => {$(
        pub(crate) fn $name() -> u32 {
            unsafe extern "C" {
                #[link_name = concat!("ranged_", stringify!($module), "_", stringify!($name))]
                static VALUE: ::kernel::sync::atomic::Atomic<u32>;
            }
            // SAFETY: Only `RANGED_PARAMETER` defines such a name, as an `unsigned int` that is
            // only ever stored whole.
            unsafe { VALUE.load(::kernel::sync::atomic::Relaxed) }
        }
    )*};
}
