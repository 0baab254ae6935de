// SPDX-License-Identifier: GPL-2.0

//! Module parameters of the kinds that `module!` lacks.

/// Defines a function for each `RANGED_PARAMETER` of `helpers/parameter.h`. Context: any.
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

/// Defines a static [`Text`](crate::os::parameter::Text): a parameter of a loadable module, of up
/// to 255 bytes.
///
/// # Examples
///
/// ```
/// rdma::text_parameter!(GREETING, "greeting", "hello", "What to say first");
///
/// fn greeting() -> &'static [u8] {
///     GREETING.value()
/// }
/// ```
#[macro_export]
macro_rules! text_parameter {
    ($static:ident, $name:literal, $default:literal, $description:literal) => {
        static $static: $crate::os::parameter::Text = $crate::os::parameter::Text::new($default);

        const _: () = {
            const INFO: &str = concat!(
                concat!("parmtype=", $name, ":string\0"),
                concat!("parm=", $name, ":", $description, "\0"),
            );

            #[link_section = ".modinfo"]
            #[used(compiler)]
            static MODINFO: [u8; INFO.len()] = *INFO.as_bytes().first_chunk().unwrap();

            #[link_section = "__param"]
            #[used(compiler)]
            static PARAMETER: ::kernel::module_param::KernelParam =
                $static.describe(concat!($name, "\0"));
        };
    };
}
