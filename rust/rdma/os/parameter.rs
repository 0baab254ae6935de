// SPDX-License-Identifier: GPL-2.0

//! Module parameters that are text, which those of `module!` cannot be.
//!
//! C header: `include/linux/moduleparam.h`

use super::name::Name;
use core::ptr;
use kernel::{
    bindings,
    module_param::KernelParam,
    prelude::*,
    sync::SetOnce, //
};

const SIZE: usize = 256;

/// What [`text_parameter!`](crate::text_parameter) defines.
pub struct Text {
    given: SetOnce<Name<SIZE>>,
    default: &'static str,
}

#[doc(hidden)]
pub static OPERATIONS: bindings::kernel_param_ops = bindings::kernel_param_ops {
    flags: 0,
    set: Some(set),
    get: None,
    free: None,
};

impl Text {
    #[doc(hidden)]
    pub const fn new(default: &'static str) -> Self {
        Self {
            given: SetOnce::new(),
            default,
        }
    }

    /// Returns what the loader has given, or else the default.
    ///
    /// Context: any.
    pub fn value(&self) -> &[u8] {
        (self.given.as_ref()).map_or(self.default.as_bytes(), Name::bytes)
    }

    #[doc(hidden)]
    pub const fn describe(&'static self, name: &'static str) -> KernelParam {
        KernelParam::new(bindings::kernel_param {
            name: name.as_ptr(),
            // It only picks the lock for sysfs, where this does not show.
            mod_: ptr::null_mut(),
            ops: &OPERATIONS,
            perm: 0,
            level: -1,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: ptr::from_ref(self).cast_mut().cast(),
            },
        })
    }
}

/// # Safety
///
/// Only for the loader to call, for what [`Text::describe`] has made.
unsafe extern "C" fn set(value: *const c_char, parameter: *const bindings::kernel_param) -> c_int {
    // SAFETY: Its argument is a static `Text`.
    let text = unsafe { &*(*parameter).__bindgen_anon_1.arg.cast::<Text>() };
    // SAFETY: Without `KERNEL_PARAM_OPS_FL_NOARG` there is a value, which is a string.
    let value = unsafe { CStr::from_char_ptr(value) }.to_bytes();
    match value.len() {
        SIZE.. => ENOSPC.to_errno(),
        _ if text.given.populate(Name::new(value)) => 0,
        _ => EEXIST.to_errno(),
    }
}
