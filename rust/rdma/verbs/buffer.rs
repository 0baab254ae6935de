// SPDX-License-Identifier: GPL-2.0

//! Memory that an adapter reads or writes.

use crate::{
    bindings,
    device::Device, //
};
use core::{
    ptr,
    slice, //
};
use kernel::{
    alloc::flags::__GFP_NOWARN,
    error::to_result,
    prelude::*,
    sync::aref::ARef, //
};

/// The memory for one message.
///
/// # Invariants
///
/// `bytes` is initialised and is mapped for `device` at `address`. No slice is made of it but in
/// [`Buffer::read`].
pub(super) struct Buffer {
    bytes: KVec<u8>,
    address: u64,
    direction: bindings::dma_data_direction,
    device: ARef<Device>,
}

/// Context: any, unless stated.
impl Buffer {
    /// Context: may sleep.
    pub(super) fn new(
        device: &Device,
        size: u32,
        direction: bindings::dma_data_direction,
    ) -> Result<Self> {
        let mut bytes = KVec::from_elem(0, size as usize, GFP_KERNEL | __GFP_NOWARN)?;
        let (start, mut address) = (bytes.as_mut_ptr().cast(), 0);
        // SAFETY: The device is registered, and the memory is from `kmalloc` and stays where it is.
        to_result(unsafe {
            bindings::ib_dma_map(device.as_raw(), start, bytes.len(), direction, &mut address)
        })?;
        Ok(Self {
            bytes,
            address,
            direction,
            device: device.into(),
        })
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Copies in as much of `message` as fits.
    ///
    /// # Safety
    ///
    /// The caller must be the only user of the buffer, the adapter included.
    pub(super) unsafe fn write(&self, message: &[u8]) {
        self.sync(bindings::ib_dma_sync_for_cpu);
        let length = message.len().min(self.size());
        // SAFETY: Both are that long, and the caller has the buffer to itself.
        unsafe { ptr::copy(message.as_ptr(), self.bytes.as_ptr().cast_mut(), length) };
    }

    /// Returns up to `length` bytes.
    ///
    /// # Safety
    ///
    /// Nobody may write to the buffer while the result is in use, the adapter included.
    pub(super) unsafe fn read(&self, length: usize) -> &[u8] {
        self.sync(bindings::ib_dma_sync_for_cpu);
        // SAFETY: The bytes are initialised, and nobody writes them while they are borrowed.
        unsafe { slice::from_raw_parts(self.bytes.as_ptr(), length.min(self.size())) }
    }

    /// Readies up to `length` bytes for a work request.
    pub(super) fn offer(&self, length: usize, lkey: u32) -> bindings::ib_sge {
        self.sync(bindings::ib_dma_sync_for_device);
        bindings::ib_sge {
            addr: self.address,
            length: length.min(self.size()) as u32,
            lkey,
        }
    }

    fn sync(
        &self,
        with: unsafe extern "C" fn(
            *mut bindings::ib_device,
            u64,
            usize,
            bindings::dma_data_direction,
        ),
    ) {
        // SAFETY: Each caller passes a function that takes a mapping, which this is.
        unsafe {
            with(
                self.device.as_raw(),
                self.address,
                self.size(),
                self.direction,
            )
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.sync(bindings::ib_dma_unmap);
    }
}
