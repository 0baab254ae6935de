// SPDX-License-Identifier: GPL-2.0

//! What the commands of both devices, [`ucm`](crate::ucm) and [`ucma`](crate::ucma), are made of.
//!
//! Context: whatever the given [`Memory`] needs.

mod layout;
pub mod shared;

pub(crate) use layout::{
    constants,
    get_next,
    layouts,
    put_next, //
};
pub use layout::{
    Be,
    Layout,
    Plain,
    Reserved, //
};

/// Why a call is refused. Each stands for one errno.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// `EFAULT`: the caller's memory cannot be reached.
    Fault,
    /// `EINVAL`.
    Invalid,
    /// `E2BIG`: the structure goes on, with something that this version does not know.
    TooBig,
    /// `ENOTTY`: there is no such ioctl.
    UnknownIoctl,
    /// `ENOSYS`: there is no such command or option.
    Unknown,
    /// `ENOSPC`: the response does not fit.
    NoRoomForResponse,
    /// `ENOMEM`: the event's data does not fit.
    NoRoomForData,
}

pub(crate) fn require(condition: bool) -> Result<(), Refusal> {
    condition.then_some(()).ok_or(Refusal::Invalid)
}

/// The caller's address space.
pub trait Memory {
    /// Fills `bytes` from `address`.
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Refusal>;

    /// Copies `bytes` to `address`.
    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Refusal>;
}

/// Reads the first `len` bytes of a `T`, or all of it, and takes the rest as zeros.
#[inline]
pub(crate) fn read<T: Plain>(memory: &impl Memory, address: u64, len: usize) -> Result<T, Refusal> {
    let mut bytes = T::Bytes::ZERO;
    memory.read(address, &mut bytes.as_mut()[..T::SIZE.min(len)])?;
    Ok(T::get(bytes.as_mut()))
}

/// Writes the first `len` bytes of `value`, or all of it.
#[inline]
pub(crate) fn write<T: Plain>(
    memory: &impl Memory,
    address: u64,
    len: usize,
    value: &T,
) -> Result<(), Refusal> {
    let mut bytes = T::Bytes::ZERO;
    value.put(bytes.as_mut());
    memory.write(address, &bytes.as_mut()[..T::SIZE.min(len)])
}
