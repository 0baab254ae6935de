// SPDX-License-Identifier: GPL-2.0

//! A caller's address space, which notes what is done to it.

use rdma_proto::uapi::{
    Memory,
    Refusal, //
};
use std::{
    cell::RefCell,
    ops::Range, //
};

/// An address and a length.
pub(crate) type Access = (u64, usize);

/// One mapping. Any other address faults.
pub(crate) struct Arena {
    base: u64,
    pub(crate) bytes: RefCell<Vec<u8>>,
    pub(crate) reads: RefCell<Vec<Access>>,
    pub(crate) writes: RefCell<Vec<Access>>,
}

impl Arena {
    pub(crate) fn new(base: u64, bytes: Vec<u8>) -> Self {
        Self {
            base,
            bytes: bytes.into(),
            reads: RefCell::default(),
            writes: RefCell::default(),
        }
    }

    fn range(&self, address: u64, len: usize) -> Result<Range<usize>, Refusal> {
        let room = self.bytes.borrow().len().checked_sub(len);
        match address.checked_sub(self.base).zip(room) {
            Some((start, room)) if start <= room as u64 => Ok(start as usize..start as usize + len),
            _ => Err(Refusal::Fault),
        }
    }

    /// Reads without being noted.
    pub(crate) fn peek(&self, address: u64, len: usize) -> Result<Vec<u8>, Refusal> {
        Ok(self.bytes.borrow()[self.range(address, len)?].to_vec())
    }
}

impl Memory for Arena {
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Refusal> {
        self.reads.borrow_mut().push((address, bytes.len()));
        bytes.copy_from_slice(&self.peek(address, bytes.len())?);
        Ok(())
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Refusal> {
        self.writes.borrow_mut().push((address, bytes.len()));
        let range = self.range(address, bytes.len())?;
        self.bytes.borrow_mut()[range].copy_from_slice(bytes);
        Ok(())
    }
}
