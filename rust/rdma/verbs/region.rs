// SPDX-License-Identifier: GPL-2.0

//! Memory that the peer can read or write.

use super::{
    books::Books,
    hardware::Hardware,
    pd::ProtectionDomain,
    queues::breakage_of,
    work::{
        signalled,
        Work, //
    },
    Breakage,
    Buffer,
    Completion,
    Operation,
    Queues,
    Remote,
    Room, //
};
use crate::bindings;
use core::{
    cell::Cell,
    ptr, //
};
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    page::PAGE_SIZE,
    prelude::*,
    sync::Arc, //
};

/// The low bits of a key are its owner's to change. The others say which region it is.
const VARIANT_BITS: u32 = 8;

/// What the peer may do with a [`Region`].
///
/// # Examples
///
/// ```
/// use rdma::verbs::Access;
///
/// /// A target fetches what is written to its disk, and delivers what is read.
/// fn access_for(is_disk_write: bool) -> Access {
///     if is_disk_write { Access::Read } else { Access::Write }
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// It may READ.
    Read,
    /// It may WRITE.
    Write,
    /// It may do both.
    ReadWrite,
}

/// The key to a buffer, for the peer of one connection.
///
/// The connection keeps the buffer, so nothing can refer to it while the peer can change it. It
/// comes back in a [`Completion`] once the key is invalid: because this was dropped, because a
/// message of the peer's has invalidated it, or because the connection has ended.
///
/// Context: atomic, for dropping it.
///
/// # Examples
///
/// ```
/// use kernel::prelude::*;
/// use rdma::{
///     cm::{ConnectionHandler, Link},
///     verbs::{Access, Buffer, Region},
/// };
///
/// /// Asks the peer to fill `data`. That may go on until the result is dropped.
/// fn ask<H: ConnectionHandler>(link: &Link<H>, data: Buffer) -> Result<Region> {
///     let region = link.reserve()?.register(data, Access::Write, 0).ok_or(EIO)?;
///     let mut request = [0; 12];
///     request[..8].copy_from_slice(&region.remote().address.to_be_bytes());
///     request[8..].copy_from_slice(&region.remote().key.to_be_bytes());
///     link.send(&request)?;
///     Ok(region)
/// }
/// ```
///
/// The memory cannot be freed under the key:
///
/// ```compile_fail,E0382
/// use rdma::verbs::{Access, Buffer, Region, Room};
///
/// fn dangle(room: Room, data: Buffer) -> Option<Region> {
///     let region = room.register(data, Access::Write, 0);
///     drop(data);
///     region
/// }
/// ```
///
/// Nor be looked at:
///
/// ```compile_fail,E0505
/// use rdma::verbs::{Access, Buffer, Room};
///
/// fn peek(room: Room, data: Buffer) -> u8 {
///     let bytes = data.first();
///     let _region = room.register(data, Access::Write, 0);
///     bytes[0]
/// }
/// ```
#[must_use = "dropping a region invalidates it"]
pub struct Region {
    queues: Arc<Queues>,
    remote: Remote,
    index: usize,
    generation: u64,
}

impl Region {
    /// Returns what the peer needs to know. It is good in any message that is posted from now on.
    ///
    /// Context: any.
    pub fn remote(&self) -> Remote {
        self.remote
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let Some(hardware) = self.queues.hardware.borrow() else {
            return;
        };
        let mut books = self.queues.books.lock();
        let work = books.posted[self.index].as_ref();
        let is_ours = work.is_some_and(|it| it.generation == self.generation);
        let posted = is_ours.then(|| self.queues.invalidate(&hardware, &mut books, self.index));
        drop(books);
        if let Some(Err(how)) = posted {
            hardware.observer.clone().broke(how);
        }
    }
}

impl Room {
    /// Lets the peer at `data`, whose segments must meet at the borders of pages. The room is taken
    /// until the key is invalid. After `None`, the completion has the error.
    ///
    /// Context: atomic.
    pub fn register(mut self, data: Buffer, access: Access, tag: u64) -> Option<Region> {
        let job = Completion::new(Operation::Register, tag, Buffer::default(), data);
        let found = Cell::new(None);
        self.launch(
            job,
            |queues, hardware, work| {
                let remote = queues.prepare_region(hardware, work, access)?;
                found.set(Some((remote, work.index, work.generation)));
                Ok(())
            },
            |queues, hardware, work| queues.post_region(hardware, work, access),
        )?;
        found.get().map(|(remote, index, generation)| Region {
            queues: self.queues.clone(),
            remote,
            index,
            generation,
        })
    }
}

impl Queues {
    fn prepare_region(
        &self,
        hardware: &Hardware,
        work: &mut Work,
        access: Access,
    ) -> Result<Remote> {
        let region = hardware.regions.get(work.index).ok_or(EINVAL)?;
        self.check_data(&work.job.data, true)?;
        work.data_list.describe(&work.job.data)?;
        let direction = match access {
            Access::Read => bindings::DMA_TO_DEVICE,
            // The bytes that the peer leaves alone must stay.
            Access::Write | Access::ReadWrite => bindings::DMA_BIDIRECTIONAL,
        };
        // SAFETY: The buffer stays in the work, unused, until `unmap`.
        unsafe { work.data_list.offer(hardware.port.device(), direction) }?;
        let (count, (list, _)) = (work.data_list.mapped() as c_int, work.data_list.as_raw());
        // SAFETY: Whoever has the work has its region, which is invalid. The list is mapped.
        let taken = unsafe {
            bindings::ib_map_mr_sg(region.raw, list, count, ptr::null_mut(), PAGE_SIZE as u32)
        };
        if taken != count {
            return Err(EINVAL);
        }
        // SAFETY: Whoever has the work has its region.
        let raw = unsafe {
            bindings::ib_renew_fast_reg_key(region.raw);
            // It would tell the peer an address of the kernel's.
            (*region.raw).iova %= PAGE_SIZE as u64;
            &*region.raw
        };
        (work.key, work.generation) = (Some(raw.rkey), work.generation + 1);
        Ok(Remote {
            address: raw.iova,
            key: raw.rkey,
        })
    }

    fn post_region(&self, hardware: &Hardware, work: KBox<Work>, access: Access) {
        let (read, write) = (
            bindings::IB_ACCESS_REMOTE_READ,
            bindings::IB_ACCESS_REMOTE_WRITE | bindings::IB_ACCESS_LOCAL_WRITE,
        );
        self.post(hardware, work, |work, ticket| {
            let request = bindings::ib_reg_wr {
                wr: signalled(bindings::IB_WR_REG_MR, ticket),
                mr: hardware.regions[work.index].raw,
                key: work.key.ok_or(EINVAL)?,
                access: match access {
                    Access::Read => read,
                    Access::Write => write,
                    Access::ReadWrite => read | write,
                } as c_int,
            };
            // SAFETY: The QP is valid, and the buffer stays mapped for as long as the key is valid.
            to_result(unsafe { bindings::ib_post_send(hardware.qp(), (&raw const request).cast()) })
        });
    }

    /// Has the adapter invalidate the key of a posted work, if that has one.
    fn invalidate(
        &self,
        hardware: &Hardware,
        books: &mut Books,
        index: usize,
    ) -> Result<(), Breakage> {
        let work = books.posted[index].as_mut().filter(|_| !books.is_stopped);
        let Some((key, work)) = work.and_then(|it| Some((it.key.take()?, it))) else {
            return Ok(());
        };
        let mut request = signalled(bindings::IB_WR_LOCAL_INV, self.ticket(work));
        request.ex.invalidate_rkey = key;
        // If the post fails, no completion comes, and so the buffer stays.
        work.awaited += 1;
        // SAFETY: The QP is valid, and the request names no memory.
        to_result(unsafe { bindings::ib_post_send(hardware.qp(), &request) }).map_err(breakage_of)
    }

    /// Notes that a message has invalidated `key`.
    pub(super) fn note_invalidation(
        &self,
        hardware: &Hardware,
        books: &mut Books,
        key: u32,
    ) -> Result<(), Breakage> {
        let found = (hardware.regions).binary_search_by_key(&(key >> VARIANT_BITS), |it| it.number);
        let index = found.or(Err(Breakage::Failed))?;
        let work = books.posted[index].as_mut().ok_or(Breakage::Failed)?;
        match work.key {
            // Our own invalidation has crossed it.
            None if work.job.operation == Operation::Register => return Ok(()),
            // It may have come before the registration: siw takes any key of a region.
            Some(ours) if ours == key && (work.awaited != 0 || self.shape.is_siw) => {
                return self.invalidate(hardware, books, index)
            }
            Some(ours) if ours == key => work.key = None,
            _ => return Err(Breakage::Failed),
        }
        Self::release_if_over(hardware, books, index);
        Ok(())
    }
}

/// What the adapter has for one region at a time. Dropping it may sleep.
///
/// # Invariants
///
/// It owns `raw`, and is dropped before its domain.
pub(super) struct MemoryRegion {
    raw: *mut bindings::ib_mr,
    number: u32,
}

impl MemoryRegion {
    /// Context: may sleep.
    pub(super) fn new(pd: &ProtectionDomain, pages: u32) -> Result<Self> {
        // SAFETY: The domain is valid.
        let raw =
            unsafe { bindings::ib_alloc_mr(pd.as_raw(), bindings::IB_MR_TYPE_MEM_REG, pages) };
        let raw = from_err_ptr(raw)?;
        Ok(Self {
            raw,
            // SAFETY: It has just been made.
            number: unsafe { (*raw).rkey } >> VARIANT_BITS,
        })
    }

    /// Returns what all its keys have in common.
    ///
    /// Context: any.
    pub(super) fn number(&self) -> u32 {
        self.number
    }
}

impl Drop for MemoryRegion {
    fn drop(&mut self) {
        // SAFETY: It is ours by the invariant.
        unsafe { bindings::ib_dereg_mr_user(self.raw, ptr::null_mut()) };
    }
}
