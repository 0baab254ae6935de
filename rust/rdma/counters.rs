// SPDX-License-Identifier: GPL-2.0

//! Counters in a port's sysfs directory.
//!
//! C header: `include/rdma/ib_sysfs.h`

use crate::{
    bindings,
    device::Port, //
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
    },
};

/// A count of events.
pub struct Counter(Atomic<usize>);

impl Default for Counter {
    fn default() -> Self {
        Self(Atomic::new(0))
    }
}

impl Counter {
    /// Counts one more.
    ///
    /// Context: any.
    pub fn increment(&self) {
        self.0.add(1, Relaxed);
    }
}

/// Some counters, and the names to show them under.
pub struct Group<'a> {
    /// The directory's name.
    pub name: &'static CStr,
    /// The name of each counter's file.
    pub files: &'static [&'static CStr],
    /// The counters.
    pub counters: &'a [Counter],
}

#[repr(C)]
struct File {
    attribute: bindings::ib_port_attribute,
    counter: *const Counter,
}

/// The C structures of one directory. They point to each other, and so stay on the heap.
struct Layout {
    groups: KBox<[*const bindings::attribute_group; 2]>,
    _group: KBox<bindings::attribute_group>,
    _attributes: KVec<*mut bindings::attribute>,
    _files: KVec<File>,
}

impl Layout {
    fn new(group: &Group<'_>) -> Result<Self> {
        let mut files = KVec::with_capacity(group.files.len(), GFP_KERNEL)?;
        for (name, counter) in group.files.iter().zip(group.counters) {
            let mut attribute = bindings::ib_port_attribute {
                show: Some(show),
                ..Default::default()
            };
            attribute.attr.name = name.as_char_ptr();
            attribute.attr.mode = 0o444;
            // SAFETY: The attribute is valid; it is only given a static lock class.
            unsafe { bindings::sysfs_attr_init(&mut attribute.attr) };
            files.push(File { attribute, counter }, GFP_KERNEL)?;
        }

        let mut attributes = KVec::with_capacity(files.len() + 1, GFP_KERNEL)?;
        for file in files.iter_mut() {
            attributes.push(ptr::from_mut(file).cast(), GFP_KERNEL)?;
        }
        attributes.push(ptr::null_mut(), GFP_KERNEL)?;

        let mut raw = KBox::new(bindings::attribute_group::default(), GFP_KERNEL)?;
        raw.name = group.name.as_char_ptr();
        raw.__bindgen_anon_2.attrs = attributes.as_mut_ptr();
        Ok(Self {
            groups: KBox::new([ptr::from_ref(&*raw), ptr::null()], GFP_KERNEL)?,
            _group: raw,
            _attributes: attributes,
            _files: files,
        })
    }
}

/// A directory of read-only counters. Dropping it removes the directory, and may sleep.
///
/// # Invariants
///
/// `layout` is registered on `port`, and its counters live as long as `_owner`.
pub struct Directory<T> {
    layout: Layout,
    port: Port,
    _owner: Arc<T>,
}

// SAFETY: Any thread may remove the directory, and the layout is never changed.
unsafe impl<T: Send + Sync> Send for Directory<T> {}
// SAFETY: There are no methods on a shared reference.
unsafe impl<T: Send + Sync> Sync for Directory<T> {}

impl<T: Send + Sync + 'static> Directory<T> {
    /// Shows the counters that `select` picks out of `owner`.
    ///
    /// Context: may sleep.
    pub fn new(port: &Port, owner: Arc<T>, select: fn(&T) -> Group<'_>) -> Result<Self> {
        let mut layout = Layout::new(&select(&owner))?;
        // SAFETY: The port is valid, and the layout does not move until `drop` has removed it.
        to_result(unsafe {
            bindings::ib_port_register_client_groups(
                port.device().as_raw(),
                port.number(),
                layout.groups.as_mut_ptr(),
            )
        })?;
        // INVARIANT: The call succeeded, and `select` can only lend what lives as long as `owner`.
        Ok(Self {
            layout,
            port: port.clone(),
            _owner: owner,
        })
    }
}

impl<T> Drop for Directory<T> {
    fn drop(&mut self) {
        // SAFETY: The groups are registered by the invariant. This waits for running readers.
        unsafe {
            bindings::ib_port_unregister_client_groups(
                self.port.device().as_raw(),
                self.port.number(),
                self.layout.groups.as_mut_ptr(),
            )
        }
    }
}

/// # Safety
///
/// Only for sysfs to call, for an attribute of a [`Directory`].
unsafe extern "C" fn show(
    _device: *mut bindings::ib_device,
    _port: u32,
    attribute: *mut bindings::ib_port_attribute,
    page: *mut c_char,
) -> isize {
    // SAFETY: The attribute is the first field of a `File`.
    let counter = unsafe { (*attribute.cast::<File>()).counter };
    // SAFETY: The counter outlives the directory, by its invariant.
    let value = unsafe { &*counter }.0.load(Relaxed);
    // SAFETY: sysfs passes a page.
    unsafe { bindings::sysfs_emit_ulong(page, value) as isize }
}
