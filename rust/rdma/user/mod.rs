// SPDX-License-Identifier: GPL-2.0

//! What the two character devices share: their callers' memory, the numbers of their handles, and
//! the order of their events. They charge memory with [`memcg`](crate::os::memcg).

mod numbers;
mod queue;

pub use numbers::{
    Number,
    Numbers,
    Space, //
};
pub use queue::{
    Queue,
    Ticket,
    Turn, //
};

use crate::proto::uapi::{
    Memory,
    Refusal, //
};
use kernel::{
    fs::{
        file::flags::O_NONBLOCK,
        LocalFile, //
    },
    prelude::*,
    uaccess::{
        UserPtr,
        UserSlice, //
    },
};

/// The memory of the calling process.
///
/// Context: may sleep, for as long as that process likes.
pub struct Caller;

impl Caller {
    fn slice(address: u64, len: usize) -> Result<UserSlice, Refusal> {
        let address = address.try_into().map_err(|_| Refusal::Fault)?;
        Ok(UserSlice::new(UserPtr::from_addr(address), len))
    }
}

impl Memory for Caller {
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Refusal> {
        let mut reader = Self::slice(address, bytes.len())?.reader();
        reader.read_slice(bytes).map_err(|_| Refusal::Fault)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Refusal> {
        let mut writer = Self::slice(address, bytes.len())?.writer();
        writer.write_slice(bytes).map_err(|_| Refusal::Fault)
    }
}

/// Returns the address that [`Caller`] knows `pointer` by.
///
/// Context: any.
pub fn address(pointer: UserPtr) -> u64 {
    pointer.as_const_ptr().addr() as u64
}

/// Returns whether a call on `file` is to wait for an event.
///
/// Context: any.
pub fn may_wait(file: &LocalFile) -> bool {
    file.flags() & O_NONBLOCK == 0
}

/// Returns the error that a refusal stands for.
///
/// Context: any.
pub fn errno(refusal: Refusal) -> Error {
    match refusal {
        Refusal::Fault => EFAULT,
        Refusal::Invalid => EINVAL,
        Refusal::TooBig => E2BIG,
        Refusal::UnknownIoctl => ENOTTY,
        Refusal::Unknown => ENOSYS,
        Refusal::NoRoomForResponse => ENOSPC,
        Refusal::NoRoomForData => ENOMEM,
    }
}
