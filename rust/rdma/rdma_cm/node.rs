// SPDX-License-Identifier: GPL-2.0

//! `/dev/infiniband/rdma_cm`, and the two ways by which librdmacm learns its version.
//!
//! C header: `include/linux/miscdevice.h`

use crate::{
    bindings,
    client,
    os::cdev::{
        Operations,
        Vtable, //
    },
    proto::ucma::abi::ABI_VERSION, //
};
use core::ptr;
use kernel::{
    bindings::{
        misc_deregister,
        misc_register,
        miscdevice,
        MISC_DYNAMIC_MINOR, //
    },
    error::to_result,
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
    types::Opaque, //
};

const NAME: &CStr = c"rdma_cm";

/// The node's device, while its client is registered. Its name lets there be only one.
static DEVICE: Atomic<*mut bindings::device> = Atomic::new(ptr::null_mut());

/// # Invariants
///
/// The structure is registered.
struct Misc(Pin<KBox<Opaque<miscdevice>>>);

// SAFETY: Any thread may deregister a device.
unsafe impl Send for Misc {}
// SAFETY: There are no methods on a shared reference.
unsafe impl Sync for Misc {}

impl Misc {
    fn new<T: Operations>() -> Result<Self> {
        let raw = miscdevice {
            minor: MISC_DYNAMIC_MINOR as c_int,
            name: NAME.as_char_ptr(),
            nodename: c"infiniband/rdma_cm".as_char_ptr(),
            mode: 0o666,
            fops: Vtable::<T>::get(),
            // SAFETY: There are no requirements.
            groups: unsafe { bindings::rdma_cm_node_groups() }.cast_mut().cast(),
            ..Default::default()
        };
        let raw = KBox::pin(Opaque::new(raw), GFP_KERNEL)?;
        // SAFETY: It is pinned until `drop`, and all that it points to is static. The operations
        // name their module as their owner, so that each open file holds it.
        to_result(unsafe { misc_register(raw.get()) })?;
        // SAFETY: It is registered, and only that sets the field.
        DEVICE.store(unsafe { (*raw.get()).this_device }.cast(), Relaxed);
        Ok(Self(raw))
    }
}

impl Drop for Misc {
    fn drop(&mut self) {
        // SAFETY: It is registered by the invariant.
        unsafe { misc_deregister(self.0.get()) }
    }
}

/// The node, which anybody may open. Dropping it may sleep.
#[pin_data]
pub struct Node {
    /// Dropped first, since it hands out the device.
    #[pin]
    client: client::Registration,
    misc: Misc,
}

impl Node {
    /// Creates the node, for `T` to serve.
    ///
    /// Context: may sleep.
    pub fn new<T: Operations>() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            misc: Misc::new::<T>()?,
            // SAFETY: The name is static, and the device that `describe` gives outlasts the client.
            client <- unsafe {
                client::Registration::from_raw(bindings::ib_client {
                    name: NAME.as_char_ptr(),
                    get_global_nl_info: Some(describe),
                    ..Default::default()
                })
            },
        })
    }
}

/// # Safety
///
/// Only for the RDMA core to call.
unsafe extern "C" fn describe(info: *mut bindings::ib_client_nl_info) -> c_int {
    // SAFETY: The core passes a structure to be filled in.
    unsafe { ((*info).abi, (*info).cdev) = (ABI_VERSION.into(), DEVICE.load(Relaxed)) };
    0
}
