// SPDX-License-Identifier: GPL-2.0

//! Hearing of the end of network namespaces.
//!
//! C header: `include/net/net_namespace.h`

use crate::bindings;
use kernel::{
    error::to_result,
    prelude::*,
    types::Opaque, //
};

/// Who is told.
pub trait Mourner {
    /// The namespace with this cookie has no users left, or else the registration is being dropped.
    ///
    /// Context: may sleep.
    fn net_ended(cookie: u64);
}

/// A registered [`Mourner`]. Dropping it may sleep.
///
/// # Invariants
///
/// The operations are registered.
pub struct Registration(KBox<Opaque<bindings::pernet_operations>>);

// SAFETY: Any thread may unregister the operations.
unsafe impl Send for Registration {}
// SAFETY: There are no methods on a shared reference.
unsafe impl Sync for Registration {}

impl Registration {
    /// Context: may sleep.
    pub fn new<T: Mourner>() -> Result<Self> {
        /// # Safety
        ///
        /// Only for the core to call.
        unsafe extern "C" fn exit<T: Mourner>(net: *mut bindings::net) {
            // SAFETY: A namespace is freed only after every exit.
            T::net_ended(unsafe { bindings::net_cookie(net) });
        }

        let operations = Opaque::new(bindings::pernet_operations {
            exit: Some(exit::<T>),
            ..Default::default()
        });
        let operations = KBox::new(operations, GFP_KERNEL)?;
        // SAFETY: They are initialised, and stay where they are until `drop` has removed them.
        to_result(unsafe { bindings::register_pernet_subsys(operations.get()) })?;
        Ok(Self(operations))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: They are registered by the invariant.
        unsafe { bindings::unregister_pernet_subsys(self.0.get()) };
    }
}
