// SPDX-License-Identifier: GPL-2.0

//! Hearing of devices as they come and go.
//!
//! C header: `include/rdma/ib_verbs.h`

use crate::{
    bindings,
    device::Device, //
};
use kernel::{
    error::to_result,
    prelude::*,
    types::Opaque, //
};

/// A user of RDMA devices.
pub trait Client {
    /// Its name.
    const NAME: &'static CStr;

    /// Offers a device. After an error, [`Client::remove`] is not called for it. Any error but
    /// `EOPNOTSUPP` is logged.
    ///
    /// Context: may sleep; with the core's `devices_rwsem`, `clients_rwsem` and the device's
    /// `client_data_rwsem` held.
    fn add(device: &Device) -> Result;

    /// Takes a device away. Clients that registered later have been told already.
    ///
    /// Context: may sleep; with the device's `unregistration_lock` held if it is the one to go.
    fn remove(device: &Device);
}

/// A registered [`Client`]. Dropping it removes every device from the client, and may sleep.
///
/// # Invariants
///
/// `client` is registered.
#[pin_data(PinnedDrop)]
pub struct Registration {
    #[pin]
    client: Opaque<bindings::ib_client>,
}

// SAFETY: Any thread may unregister a client.
unsafe impl Send for Registration {}
// SAFETY: There are no methods on a shared reference.
unsafe impl Sync for Registration {}

impl Registration {
    /// Registers `T`, offering it every device that exists.
    ///
    /// Context: may sleep.
    pub fn new<T: Client>() -> impl PinInit<Self, Error> {
        let client = bindings::ib_client {
            name: T::NAME.as_char_ptr(),
            add: Some(add::<T>),
            remove: Some(remove::<T>),
            ..Default::default()
        };
        // SAFETY: The name is static, and the two functions are for the core to call.
        unsafe { Self::from_raw(client) }
    }

    /// # Safety
    ///
    /// The name must be a string, and the core must be able to call the functions, until the result
    /// is dropped.
    pub(crate) unsafe fn from_raw(client: bindings::ib_client) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            client <- Opaque::try_ffi_init(|slot: *mut bindings::ib_client| {
                // SAFETY: `slot` is valid for writes.
                unsafe { slot.write(client) };
                // SAFETY: `slot` is initialised, and pinned until `drop` has unregistered it.
                to_result(unsafe { bindings::ib_register_client(slot) })
            }),
        })
    }
}

#[pinned_drop]
impl PinnedDrop for Registration {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The client is registered by the invariant.
        unsafe { bindings::ib_unregister_client(self.client.get()) }
    }
}

/// # Safety
///
/// Only for the RDMA core to call.
unsafe extern "C" fn add<T: Client>(device: *mut bindings::ib_device) -> c_int {
    // SAFETY: The core holds a registration reference for each client of a device.
    let device = unsafe { Device::from_raw(device) };
    let Err(error) = T::add(device) else { return 0 };
    // The core carries on in silence.
    if error != EOPNOTSUPP {
        let guid = device.guid().0;
        pr_err!(
            "client {} cannot serve device {guid:016x}: {error:?}\n",
            T::NAME
        );
    }
    error.to_errno()
}

/// # Safety
///
/// Only for the RDMA core to call.
unsafe extern "C" fn remove<T: Client>(device: *mut bindings::ib_device, _data: *mut c_void) {
    // SAFETY: The core puts the client's registration reference after this returns.
    T::remove(unsafe { Device::from_raw(device) })
}
