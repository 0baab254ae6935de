// SPDX-License-Identifier: GPL-2.0

//! Memory that can be handed to an adapter.

use crate::bindings;
use core::{
    iter,
    mem,
    ptr::NonNull,
    slice, //
};
use kernel::{
    alloc::{
        flags::__GFP_ZERO,
        Flags, //
    },
    page::{
        Page,
        PAGE_SIZE, //
    },
    prelude::*, //
};

/// Bytes in any number of segments: a scatter list that owns its memory.
///
/// It belongs to no device, so it can serve any connection and outlive all. Segments move from one
/// buffer to another without an allocation, so an idle buffer can be the pool of others.
///
/// Context: any, unless stated, and so for dropping it.
///
/// # Examples
///
/// ```
/// use kernel::prelude::*;
/// use rdma::verbs::Buffer;
///
/// fn header_and_payload(payload: Buffer) -> Result<Buffer> {
///     let mut message = Buffer::new(8, GFP_KERNEL)?;
///     message.write_at(0, &(payload.len() as u64).to_le_bytes())?;
///     message.append(payload);
///     Ok(message)
/// }
/// ```
///
/// It cannot be touched while the adapter has it:
///
/// ```compile_fail,E0382
/// use rdma::verbs::{Buffer, Room};
///
/// fn change_too_late(room: Room, mut message: Buffer) {
///     room.send(message, 0);
///     message.first_mut()[0] = 1;
/// }
/// ```
///
/// Nor can a reference to it be kept:
///
/// ```compile_fail,E0505
/// use rdma::verbs::{Buffer, Remote, Room};
///
/// fn look_too_early(room: Room, data: Buffer, from: Remote) -> u8 {
///     let bytes = data.first();
///     room.read(data, from, 0);
///     bytes[0]
/// }
/// ```
#[derive(Default)]
pub struct Buffer(Option<KBox<Segment>>);

/// # Invariants
///
/// `start` is that of `_memory`, which is `size` initialised bytes of the linear mapping. `len` is
/// at most `size`.
struct Segment {
    start: NonNull<u8>,
    size: usize,
    len: usize,
    next: Buffer,
    _memory: Memory,
}

#[expect(dead_code, reason = "It is there to be freed.")]
enum Memory {
    Bytes(KVec<u8>),
    Page(Page),
}

// SAFETY: It owns its bytes, as a `KVec<u8>` does.
unsafe impl Send for Segment {}
// SAFETY: A shared reference only reads them.
unsafe impl Sync for Segment {}

impl Segment {
    fn bytes(&self) -> &[u8] {
        // SAFETY: They are ours and initialised, by the invariant.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    /// Returns its bytes, and the segments behind it.
    fn open(&mut self) -> (&mut [u8], &mut Buffer) {
        // SAFETY: They are ours and initialised, by the invariant, and we are borrowed mutably.
        let bytes = unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) };
        (bytes, &mut self.next)
    }
}

impl Buffer {
    /// Returns `len` zeros in one segment. From a page up, a power of two starts at a page.
    ///
    /// Context: as `flags` allow.
    pub fn new(len: usize, flags: Flags) -> Result<Self> {
        Self::from_vec(KVec::from_elem(0, len, flags)?, flags)
    }

    /// Returns `count` pages of zeros, each a segment. High memory gives `EINVAL`.
    ///
    /// Context: as `flags` allow.
    pub fn pages(count: usize, flags: Flags) -> Result<Self> {
        let mut all = Self::default();
        for _ in 0..count {
            let page = Page::alloc_page(flags | __GFP_ZERO)?;
            // SAFETY: The page is valid.
            let start = unsafe { bindings::lowmem_page_address(page.as_ptr().cast()) }.cast();
            // INVARIANT: It is zeroed, and nobody else has had the chance to map it.
            all.prepend(Self::of(start, PAGE_SIZE, Memory::Page(page), flags)?);
        }
        Ok(all)
    }

    /// Takes over the elements of `bytes`, without a copy.
    ///
    /// Context: as `flags` allow.
    pub fn from_vec(mut bytes: KVec<u8>, flags: Flags) -> Result<Self> {
        // INVARIANT: `kmalloc` has the elements in the linear mapping, where they stay.
        Self::of(bytes.as_mut_ptr(), bytes.len(), Memory::Bytes(bytes), flags)
    }

    fn of(start: *mut u8, size: usize, _memory: Memory, flags: Flags) -> Result<Self> {
        let segment = Segment {
            start: NonNull::new(start).ok_or(EINVAL)?,
            size,
            len: size,
            next: Self::default(),
            _memory,
        };
        Ok(Self(Some(KBox::new(segment, flags)?)))
    }

    fn all(&self) -> impl Iterator<Item = &Segment> + Clone {
        iter::successors(self.0.as_deref(), |it| it.next.0.as_deref())
    }

    /// Returns how many bytes are in use. Those are what is sent, written, read or registered.
    #[inline]
    pub fn len(&self) -> usize {
        self.all().map(|it| it.len).sum()
    }

    /// Returns whether no byte is in use.
    pub fn is_empty(&self) -> bool {
        self.all().all(|it| it.len == 0)
    }

    /// Returns how many bytes it has. A receive can fill all of them.
    pub fn capacity(&self) -> usize {
        self.all().map(|it| it.size).sum()
    }

    /// Puts the first `len` bytes in use, or as many as it has. Their contents stay.
    pub fn set_len(&mut self, mut len: usize) {
        let mut rest = self;
        while let Some(segment) = &mut rest.0 {
            segment.len = segment.size.min(len);
            len -= segment.len;
            rest = &mut segment.next;
        }
    }

    /// Returns the bytes in use of its first segment.
    #[inline]
    pub fn first(&self) -> &[u8] {
        self.0.as_deref().map_or(&[], Segment::bytes)
    }

    /// As [`Buffer::first`], to be changed.
    pub fn first_mut(&mut self) -> &mut [u8] {
        self.segments_mut().next().unwrap_or_default()
    }

    /// Returns the bytes in use of each segment.
    pub fn segments(&self) -> impl Iterator<Item = &[u8]> {
        self.all().map(Segment::bytes)
    }

    /// As [`Buffer::segments`], to be changed.
    pub fn segments_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let mut rest = Some(self);
        iter::from_fn(move || {
            let (bytes, next) = rest.take()?.0.as_mut()?.open();
            rest = Some(next);
            Some(bytes)
        })
    }

    /// Fills `to` with the bytes at `offset`. Beyond those in use it gives `EINVAL`.
    pub fn read_at(&self, mut offset: usize, mut to: &mut [u8]) -> Result {
        self.check_range(offset, to.len())?;
        for bytes in self.segments() {
            let from = bytes.get(offset..).unwrap_or_default();
            let (now, later) = to.split_at_mut(from.len().min(to.len()));
            now.copy_from_slice(&from[..now.len()]);
            (offset, to) = (offset.saturating_sub(bytes.len()), later);
        }
        Ok(())
    }

    /// Copies `from` to `offset`. Beyond the bytes in use it gives `EINVAL`, and changes nothing.
    pub fn write_at(&mut self, mut offset: usize, mut from: &[u8]) -> Result {
        self.check_range(offset, from.len())?;
        for bytes in self.segments_mut() {
            let (len, to) = (bytes.len(), bytes.get_mut(offset..).unwrap_or_default());
            let (now, later) = from.split_at(from.len().min(to.len()));
            to[..now.len()].copy_from_slice(now);
            (offset, from) = (offset.saturating_sub(len), later);
        }
        Ok(())
    }

    fn check_range(&self, offset: usize, len: usize) -> Result {
        let end = offset.checked_add(len).filter(|&it| it <= self.len());
        end.map(drop).ok_or(EINVAL)
    }

    /// Puts the segments of `other` behind its own. That takes a step for each of its own.
    pub fn append(&mut self, other: Self) {
        let mut rest = &mut self.0;
        while let Some(segment) = rest {
            rest = &mut segment.next.0;
        }
        *rest = other.into_inner();
    }

    /// Puts the segments of `other` before its own. That takes a step for each of those.
    pub fn prepend(&mut self, other: Self) {
        let own = mem::replace(self, other);
        self.append(own);
    }

    /// Takes as many of its first segments as hold `len` bytes, and puts those bytes in use.
    ///
    /// If it has too few, it stays as it is.
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<Self> {
        let mut sums = self.all().scan(0, |sum, it| {
            *sum += it.size;
            Some(*sum)
        });
        let count = match len {
            0 => 0,
            _ => sums.position(|sum| sum >= len)? + 1,
        };
        drop(sums);
        let mut taken = mem::take(self);
        let mut rest = &mut taken;
        for _ in 0..count {
            rest = &mut rest.0.as_mut()?.next;
        }
        mem::swap(self, rest);
        taken.set_len(len);
        Some(taken)
    }

    fn into_inner(mut self) -> Option<KBox<Segment>> {
        self.0.take()
    }

    /// Returns where the bytes in use are. The adapter may write through these pointers.
    pub(super) fn spans(&self) -> impl Iterator<Item = (*mut u8, usize)> + Clone + '_ {
        let used = self.all().filter(|it| it.len != 0);
        used.map(|it| (it.start.as_ptr(), it.len))
    }
}

/// One by one, or a long buffer would overflow the stack.
impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        while let Some(mut segment) = self.0.take() {
            self.0 = segment.next.0.take();
        }
    }
}
