// SPDX-License-Identifier: GPL-2.0

//! A buffer as a scatter list, and its mapping for DMA.
//!
//! C header: `include/linux/scatterlist.h`

use super::Buffer;
use crate::{
    bindings::{
        self,
        dma_data_direction,
        scatterlist, //
    },
    device::Device, //
};
use core::{
    iter,
    mem::MaybeUninit, //
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*, //
};

/// A part of a work request. Only those that it counts are filled in.
pub(super) type Span = MaybeUninit<bindings::ib_sge>;

/// What decides whether a buffer suits a READ, a WRITE or a region.
pub(super) struct Extent {
    pub(super) pages: usize,
    /// Whether its segments meet only at the borders of pages, as those of a region must.
    pub(super) is_seamless: bool,
}

impl Extent {
    pub(super) fn of(buffer: &Buffer) -> Self {
        let (mut pages, mut seams, mut last_end) = (0, 0, None);
        for (start, len) in buffer.spans() {
            pages += (start.addr() % PAGE_SIZE + len).div_ceil(PAGE_SIZE);
            seams |= last_end.map_or(0, |end| (end | start.addr()) % PAGE_SIZE);
            last_end = Some(start.addr() + len);
        }
        Self {
            pages,
            is_seamless: seams == 0,
        }
    }
}

/// Context: any, unless stated.
///
/// # Invariants
///
/// The first `used` entries are a whole list. If `mapping` is set, they are mapped in its direction
/// as so many spans.
pub(super) struct List {
    entries: KVVec<scatterlist>,
    used: usize,
    mapping: Option<(dma_data_direction, usize)>,
}

impl List {
    /// Context: may sleep.
    pub(super) fn new(room: usize) -> Result<Self> {
        Ok(Self {
            entries: KVVec::from_elem(Default::default(), room, GFP_KERNEL)?,
            used: 0,
            mapping: None,
        })
    }

    /// Makes an entry of each segment that is in use.
    pub(super) fn describe(&mut self, buffer: &Buffer) -> Result {
        self.fill(buffer.spans())
    }

    /// Makes an entry of each page. `rdma_rw` takes each that is mapped for one, when it shares a
    /// list among regions.
    pub(super) fn describe_pages(&mut self, buffer: &Buffer) -> Result {
        self.fill(buffer.spans().flat_map(|(mut start, mut left)| {
            iter::from_fn(move || {
                let span = (start, left.min(PAGE_SIZE - start.addr() % PAGE_SIZE));
                (start, left) = (start.wrapping_add(span.1), left - span.1);
                (span.1 != 0).then_some(span)
            })
        }))
    }

    fn fill(&mut self, spans: impl Iterator<Item = (*mut u8, usize)> + Clone) -> Result {
        let entries = self.entries.get_mut(..spans.clone().count());
        let entries = entries.filter(|_| self.mapping.is_none()).ok_or(EINVAL)?;
        self.used = entries.len();
        if !entries.is_empty() {
            // SAFETY: There are that many.
            unsafe { bindings::sg_init_table(entries.as_mut_ptr(), entries.len() as c_uint) };
        }
        for (entry, (start, len)) in iter::zip(entries, spans) {
            // SAFETY: The entry is initialised. A buffer is in the linear mapping, and a segment is
            // no larger than `kmalloc` gives.
            unsafe { bindings::sg_set_buf(entry, start.cast(), len as c_uint) };
        }
        Ok(())
    }

    /// Returns the first entry, and how many there are.
    pub(super) fn as_raw(&mut self) -> (*mut scatterlist, c_int) {
        (self.entries.as_mut_ptr(), self.used as c_int)
    }

    /// Returns how many spans it is mapped as.
    pub(super) fn mapped(&self) -> usize {
        self.mapping.map_or(0, |it| it.1)
    }

    /// Gives the memory to the device, which maps it unless it has been.
    ///
    /// # Safety
    ///
    /// The buffer that it describes must last until [`List::unmap`], with the same device, and may
    /// be used only after that or after [`List::lend`].
    pub(super) unsafe fn offer(&mut self, device: &Device, way: dma_data_direction) -> Result {
        let ((list, count), device) = (self.as_raw(), device.as_raw());
        if let Some((way, _)) = self.mapping {
            // SAFETY: It is mapped so, by the invariant.
            unsafe { bindings::ib_dma_sync_sg_for_device(device, list, count, way) };
        } else if count != 0 {
            // SAFETY: The list is whole by the invariant, and the caller keeps its memory.
            let spans = unsafe { bindings::ib_dma_map_sg(device, list, count, way) };
            self.mapping = Some((way, (spans > 0).then_some(spans as usize).ok_or(EIO)?));
        }
        Ok(())
    }

    /// Lets the CPU see what the device has written, and keeps the mapping.
    ///
    /// # Safety
    ///
    /// `device` must be the one that it was offered to.
    pub(super) unsafe fn lend(&mut self, device: &Device) {
        if let (Some((way, _)), (list, count)) = (self.mapping, self.as_raw()) {
            // SAFETY: It is mapped so by the invariant, and for this device.
            unsafe { bindings::ib_dma_sync_sg_for_cpu(device.as_raw(), list, count, way) };
        }
    }

    /// # Safety
    ///
    /// `device` must be the one that it was offered to, and be done with it.
    pub(super) unsafe fn unmap(&mut self, device: &Device) {
        if let (Some((way, _)), (list, count)) = (self.mapping.take(), self.as_raw()) {
            // SAFETY: It is mapped so by the invariant, and for this device.
            unsafe { bindings::ib_dma_unmap_sg(device.as_raw(), list, count, way) };
        }
    }

    /// Describes the mapping for a work request, and returns how many spans that takes.
    pub(super) fn write_spans(&self, lkey: u32, spans: &mut [Span]) -> c_int {
        let count = self.mapped().min(spans.len());
        for (span, entry) in iter::zip(&mut *spans, &self.entries).take(count) {
            // SAFETY: The entry is valid, and the span is only written.
            unsafe { bindings::ib_sge_from_sg(span.as_mut_ptr(), entry, lkey) };
        }
        // Some drivers read the first, whatever the count.
        if let (0, Some(first)) = (count, spans.first_mut()) {
            first.write(Default::default());
        }
        count as c_int
    }
}
