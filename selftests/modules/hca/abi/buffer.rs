// SPDX-License-Identifier: GPL-2.0

//! The memory of a work request. With no DMA device, its addresses are kernel pointers.

use super::bindings::ib_sge;
use core::slice;
use kernel::prelude::*;

/// IPoIB's connected mode receives into 16 pages.
pub(super) const MAX_SGE: usize = 16;

/// # Invariants
///
/// Each segment that is not empty is valid memory, which nobody else changes.
pub(crate) struct Buffer([ib_sge; MAX_SGE]);

impl Buffer {
    /// # Safety
    ///
    /// `list` has `count` entries, whose memory is the adapter's until the result is dropped.
    pub(super) unsafe fn new(list: *const ib_sge, count: c_int) -> Result<Self> {
        let mut segments = [ib_sge::default(); MAX_SGE];
        let used = segments.get_mut(..usize::try_from(count)?).ok_or(EINVAL)?;
        for (index, segment) in used.iter_mut().enumerate() {
            // SAFETY: The index is below `count`.
            *segment = unsafe { *list.add(index) };
        }
        // INVARIANT: The caller promises it.
        Ok(Self(segments))
    }

    fn segments(&self) -> impl Iterator<Item = (*mut u8, usize)> + '_ {
        let used = self.0.iter().filter(|sge| sge.length != 0);
        used.map(|sge| (sge.addr as *mut u8, sge.length as usize))
    }

    pub(super) fn len(&self) -> usize {
        self.segments().map(|(_, len)| len).sum()
    }

    pub(crate) fn read(&self) -> Result<KVec<u8>> {
        let mut bytes = KVec::with_capacity(self.len(), GFP_ATOMIC)?;
        for (start, len) in self.segments() {
            // SAFETY: By the invariant the segment is valid memory, which nobody else changes.
            bytes.extend_from_slice(unsafe { slice::from_raw_parts(start, len) }, GFP_ATOMIC)?;
        }
        Ok(bytes)
    }

    /// Writes the parts one after the other, if they fit.
    pub(crate) fn write(&mut self, parts: &[&[u8]]) -> Result {
        let mut bytes = parts.iter().copied().flatten();
        for (start, len) in self.segments() {
            for (offset, byte) in (0..len).zip(&mut bytes) {
                // SAFETY: The offset is within the segment, which is valid by the invariant.
                unsafe { start.add(offset).write(*byte) };
            }
        }
        bytes.next().map_or(Ok(()), |_| Err(EMSGSIZE))
    }
}
