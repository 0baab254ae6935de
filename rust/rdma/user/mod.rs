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
        file::flags::O_NONBLOCK, //
        LocalFile,
    },
    prelude::*,
    uaccess::UserPtr, //
};

/// The memory of the calling process.
///
/// Context: may sleep, for as long as that process likes.
pub struct Caller;

impl Caller {
    fn pointer(address: u64) -> Result<UserPtr, Refusal> {
        address
            .try_into()
            .map(UserPtr::from_addr)
            .map_err(|_| Refusal::Fault)
    }
}

/// The buffers are arrays on the stack, whose size C would not check again either.
impl Memory for Caller {
    #[inline]
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Refusal> {
        let from = Self::pointer(address)?.as_const_ptr();
        // SAFETY: `bytes` is writable for its length, and the call checks the other address.
        let left = unsafe {
            kernel::bindings::_copy_from_user(bytes.as_mut_ptr().cast(), from, bytes.len())
        };
        (left == 0).then_some(()).ok_or(Refusal::Fault)
    }

    #[inline]
    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Refusal> {
        let to = Self::pointer(address)?.as_mut_ptr();
        // SAFETY: `bytes` is readable for its length, and the call checks the other address.
        let left =
            unsafe { kernel::bindings::_copy_to_user(to, bytes.as_ptr().cast(), bytes.len()) };
        (left == 0).then_some(()).ok_or(Refusal::Fault)
    }
}

/// Returns the address that [`Caller`] knows `pointer` by.
///
/// Context: any.
#[inline]
pub fn address(pointer: UserPtr) -> u64 {
    pointer.as_const_ptr().addr() as u64
}

/// Returns whether a call on `file` is to wait for an event.
///
/// Context: any.
#[inline]
pub fn may_wait(file: &LocalFile) -> bool {
    file.flags() & O_NONBLOCK == 0
}

/// Returns the error that a refusal stands for.
///
/// Context: any.
#[inline]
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
