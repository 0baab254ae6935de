// SPDX-License-Identifier: GPL-2.0

//! A sysfs class of character devices, one for each RDMA device, laid out as libraries expect.
//!
//! It has the files `abi_version` and `NODE/ibdev`. Nodes appear in `/dev/infiniband`, mode 0600.
//!
//! C header: `include/linux/device/class.h`

use crate::device::Device;
use crate::os::cdev::DeviceNumber;
use core::ptr;
use kernel::{
    bindings,
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
    types::Opaque, //
};

/// What sysfs is given pointers to.
struct Attributes {
    abi_version: bindings::class_attribute_string,
    ibdev: bindings::device_attribute,
    list: [*mut bindings::attribute; 2],
    group: bindings::attribute_group,
    groups: [*const bindings::attribute_group; 2],
}

impl Attributes {
    /// # Safety
    ///
    /// `slot` must be valid for writes.
    unsafe fn init(slot: *mut Self, abi_version: &'static CStr) {
        // SAFETY: The slot is valid for writes, and zeros suit every field.
        unsafe { slot.write_bytes(0, 1) };
        // SAFETY: It is initialised now, and nobody else has it yet.
        let this = unsafe { &mut *slot };
        this.abi_version.attr.show = Some(bindings::show_class_attr_string);
        this.abi_version.str_ = abi_version.as_char_ptr().cast_mut();
        this.ibdev.__bindgen_anon_1.show = Some(show_ibdev);
        for (attribute, name) in [
            (&mut this.abi_version.attr.attr, c"abi_version"),
            (&mut this.ibdev.attr, c"ibdev"),
        ] {
            (attribute.name, attribute.mode) = (name.as_char_ptr(), 0o444);
            // SAFETY: The attribute is valid.
            unsafe { crate::bindings::sysfs_attr_init(ptr::from_mut(attribute).cast()) };
        }
        this.list[0] = &raw mut this.ibdev.attr;
        this.group.__bindgen_anon_2.attrs = this.list.as_mut_ptr();
        this.groups[0] = &raw const this.group;
    }
}

/// A class. Dropping it may sleep.
///
/// # Invariants
///
/// `raw` came from `class_create`, and `attributes` is initialised.
pub struct Class {
    raw: *mut bindings::class,
    attributes: Pin<KBox<Opaque<Attributes>>>,
}

// SAFETY: Any thread may destroy a class.
unsafe impl Send for Class {}
// SAFETY: Nothing changes after `new`, and the driver core locks for itself.
unsafe impl Sync for Class {}

impl Class {
    /// Creates `/sys/class/NAME`.
    ///
    /// Context: may sleep.
    pub fn new(name: &'static CStr, abi_version: &'static CStr) -> Result<Arc<Self>> {
        // SAFETY: `ffi_init` passes a slot that is valid for writes.
        let init = Opaque::ffi_init(|slot| unsafe { Attributes::init(slot, abi_version) });
        // INVARIANT: Both fields are made so here.
        let class = Self {
            attributes: KBox::pin_init(init, GFP_KERNEL)?,
            // SAFETY: The name is a string that outlasts the class.
            raw: from_err_ptr(unsafe { bindings::class_create(name.as_char_ptr()) })?,
        };
        // SAFETY: The class is ours, and has no device yet that would read this.
        unsafe { (*class.raw).devnode = Some(devnode) };
        // SAFETY: The attributes are valid.
        let version = unsafe { &raw const (*class.attributes.get()).abi_version.attr };
        // SAFETY: The attribute is pinned until the class has taken its files with it.
        to_result(unsafe { bindings::class_create_file_ns(class.raw, version, ptr::null()) })?;
        Ok(Arc::new(class, GFP_KERNEL)?)
    }
}

impl Drop for Class {
    fn drop(&mut self) {
        // SAFETY: The class is ours, and each of its devices would hold it.
        unsafe { bindings::class_destroy(self.raw) }
    }
}

/// A device of a [`Class`], with its node. Dropping it may sleep.
///
/// # Invariants
///
/// `raw` is registered, and its driver data is `device`.
pub struct ClassDevice {
    raw: *mut bindings::device,
    device: ARef<Device>,
    _class: Arc<Class>,
}

// SAFETY: Any thread may unregister a device.
unsafe impl Send for ClassDevice {}

impl ClassDevice {
    /// Creates the device whose name is `prefix` and `index`, beside the RDMA device in sysfs.
    ///
    /// Context: may sleep.
    pub fn new(
        class: &Arc<Class>,
        device: &Device,
        number: DeviceNumber,
        prefix: &CStr,
        index: usize,
    ) -> Result<Self> {
        // SAFETY: The device is valid.
        let parent = unsafe { crate::bindings::ib_device_parent(device.as_raw()) };
        // SAFETY: The attributes are valid.
        let groups = unsafe { &raw mut (*class.attributes.get()).groups };
        // SAFETY: The parent is null or valid. The class, its groups and the RDMA device are held
        // until the new device is unregistered. The format matches its arguments.
        let raw = from_err_ptr(unsafe {
            bindings::device_create_with_groups(
                class.raw,
                parent.cast(),
                number.0,
                device.as_raw().cast(),
                groups.cast(),
                c"%s%zu".as_char_ptr(),
                prefix.as_char_ptr(),
                index,
            )
        })?;
        // INVARIANT: The call succeeded.
        Ok(Self {
            raw,
            device: device.into(),
            _class: class.clone(),
        })
    }

    /// Returns the RDMA device.
    ///
    /// Context: any.
    pub fn device(&self) -> &Device {
        &self.device
    }
}

impl Drop for ClassDevice {
    fn drop(&mut self) {
        // SAFETY: It is registered by the invariant. This waits for readers of its attribute.
        unsafe { bindings::device_unregister(self.raw) }
    }
}

/// # Safety
///
/// Only for the driver core to call.
unsafe extern "C" fn devnode(
    device: *const bindings::device,
    mode: *mut bindings::umode_t,
) -> *mut c_char {
    // SAFETY: The pointer is null or writable.
    if let Some(mode) = unsafe { mode.as_mut() } {
        *mode = 0o600;
    }
    // SAFETY: The device is valid.
    let name = unsafe { crate::bindings::class_dev_name(device.cast()) };
    // SAFETY: The format matches its argument.
    unsafe { bindings::kasprintf(bindings::GFP_KERNEL, c"infiniband/%s".as_char_ptr(), name) }
}

/// # Safety
///
/// Only for sysfs to call, for a [`ClassDevice`].
unsafe extern "C" fn show_ibdev(
    device: *mut bindings::device,
    _attribute: *mut bindings::device_attribute,
    page: *mut c_char,
) -> isize {
    // SAFETY: The device is valid.
    let rdma = unsafe { (*device).driver_data }.cast::<crate::bindings::ib_device>();
    // SAFETY: The `ClassDevice` holds the RDMA device. Unlike `dev_name()`, this array is neither
    // freed nor left without an end by a rename.
    let name = unsafe { &raw const (*rdma).name };
    // SAFETY: The page is sysfs's, and the format matches its argument.
    unsafe { bindings::sysfs_emit(page, c"%s\n".as_char_ptr(), name) as isize }
}
