// SPDX-License-Identifier: GPL-2.0

//! The one namespace, and the commands for it.

use crate::command::{
    Command,
    Status, //
};
use core::mem;
use kernel::{
    alloc::flags::__GFP_NOWARN,
    new_mutex,
    page::PAGE_SIZE,
    prelude::*,
    sync::Mutex, //
};
use rdma::verbs::Buffer;

pub(crate) const NAMESPACE: u32 = 1;
pub(crate) const ALL_NAMESPACES: u32 = u32::MAX;
pub(crate) const BLOCK_SHIFT: u32 = 9;

/// Each has a lock of its own, so that queues seldom wait for each other.
const STRIPE_SIZE: usize = 1 << 20;

const FLUSH: u8 = 0;
const WRITE: u8 = 1;
const READ: u8 = 2;

/// Each buffer is one page.
type Stripe = Pin<KBox<Mutex<KVec<Buffer>>>>;

pub(crate) struct Disk(KVVec<Stripe>);

/// A command that has been checked, with the offset of its first byte.
#[derive(Clone, Copy)]
pub(crate) enum Io {
    Flush,
    Read(usize),
    Write(usize),
}

impl Disk {
    pub(crate) fn new(size_mib: u32) -> Result<Self> {
        let flags = GFP_KERNEL | __GFP_NOWARN;
        // At once, so that a size beyond all memory fails before it has taken any.
        drop(VVec::<[u8; STRIPE_SIZE]>::with_capacity(
            size_mib as usize,
            flags,
        )?);
        let mut stripes = KVVec::with_capacity(size_mib as usize, flags)?;
        for _ in 0..size_mib {
            let mut pages = KVec::with_capacity(STRIPE_SIZE / PAGE_SIZE, flags)?;
            for _ in 0..STRIPE_SIZE / PAGE_SIZE {
                pages.push(Buffer::pages(1, flags)?, flags)?;
            }
            stripes.push(KBox::pin_init(new_mutex!(pages), flags)?, flags)?;
        }
        Ok(Self(stripes))
    }

    pub(crate) fn blocks(&self) -> u64 {
        (self.0.len() * STRIPE_SIZE) as u64 >> BLOCK_SHIFT
    }

    /// Returns what a command of an I/O queue asks for, and the length of its data.
    pub(crate) fn check(&self, command: &Command) -> Result<(Io, usize), Status> {
        let io = match (command.opcode(), command.namespace()) {
            (FLUSH, NAMESPACE | ALL_NAMESPACES) => return Ok((Io::Flush, 0)),
            (READ, NAMESPACE) => Io::Read,
            (WRITE, NAMESPACE) => Io::Write,
            (FLUSH | READ | WRITE, _) => return Err(Status::INVALID_NAMESPACE),
            _ => return Err(Status::INVALID_OPCODE),
        };
        let (first, count) = (command.field(40, 8), command.field(48, 2) + 1);
        if first
            .checked_add(count)
            .is_none_or(|end| end > self.blocks())
        {
            return Err(Status::BLOCK_OUT_OF_RANGE);
        }
        Ok((
            io((first << BLOCK_SHIFT) as usize),
            (count << BLOCK_SHIFT) as usize,
        ))
    }

    /// The range must be on the disk.
    pub(crate) fn read(&self, offset: usize, to: &mut [u8]) {
        self.each_part(offset, to.len(), |done, part| {
            to[done..][..part.len()].copy_from_slice(part)
        });
    }

    /// The range must be on the disk.
    pub(crate) fn write(&self, offset: usize, from: &[u8]) {
        self.each_part(offset, from.len(), |done, part| {
            part.copy_from_slice(&from[done..][..part.len()])
        });
    }

    /// Writes a page by giving the disk's own in return. `offset` must be that of one.
    pub(crate) fn exchange(&self, offset: usize, page: &mut Buffer) {
        let mut pages = self.0[offset / STRIPE_SIZE].lock();
        mem::swap(&mut pages[offset % STRIPE_SIZE / PAGE_SIZE], page);
    }

    /// Calls `visit` for each page's share of a range, with how many bytes came before.
    fn each_part(&self, offset: usize, len: usize, mut visit: impl FnMut(usize, &mut [u8])) {
        let mut done = 0;
        while done < len {
            let (stripe, start) = ((offset + done) / STRIPE_SIZE, (offset + done) % STRIPE_SIZE);
            let (mut pages, size) = (
                self.0[stripe].lock(),
                (len - done).min(PAGE_SIZE - start % PAGE_SIZE),
            );
            visit(
                done,
                &mut pages[start / PAGE_SIZE].first_mut()[start % PAGE_SIZE..][..size],
            );
            done += size;
        }
    }
}
