// SPDX-License-Identifier: GPL-2.0

//! The end of an operation, as its user sees it.

use super::Buffer;
use kernel::prelude::*;

/// What was done with a buffer.
///
/// # Examples
///
/// ```
/// use rdma::verbs::{Completion, Operation};
///
/// fn has_new_bytes(done: &Completion) -> bool {
///     done.outcome.is_ok() && matches!(done.operation, Operation::Receive | Operation::Read)
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Operation {
    /// [`Link::receive`](crate::cm::Link::receive). The message has in use what has come.
    Receive,
    /// [`Room::send`](super::Room::send).
    Send,
    /// [`Room::read`](super::Room::read).
    Read,
    /// [`Room::write`](super::Room::write).
    Write,
    /// [`Room::write_and_send`](super::Room::write_and_send).
    WriteAndSend,
    /// [`Room::register`](super::Room::register). The region's key is no longer valid.
    Register,
}

/// Gives back the buffers of one operation. Each has exactly one, unless its connection is closed
/// by its owner, which frees them.
///
/// # Examples
///
/// ```
/// use rdma::verbs::{Buffer, Completion};
///
/// fn recycle(done: Completion, messages: &mut Buffer, pages: &mut Buffer) {
///     messages.prepend(done.message);
///     pages.prepend(done.data);
/// }
/// ```
#[non_exhaustive]
pub struct Completion {
    /// What was asked for.
    pub operation: Operation,
    /// What was given with it; zero for a receive.
    pub tag: u64,
    /// `ECONNABORTED` if the connection has ended first, and then the operation may have been done
    /// in part. After any other error nothing was done, and the connection goes on:
    ///
    /// - `EINVAL`: a buffer does not fit the [`Capacity`](super::Capacity) or the operation;
    /// - `ENOMEM`, `EIO`: the kernel had no memory or no DMA mapping for it;
    /// - `EOPNOTSUPP`: the peer serves no READ, or this end may issue none.
    pub outcome: Result,
    /// What was sent or received, if anything.
    pub message: Buffer,
    /// What was read, written or registered, if anything.
    pub data: Buffer,
    /// For a receive, the key of a region that the message has invalidated.
    pub invalidated: Option<u32>,
}

impl Completion {
    pub(super) fn new(operation: Operation, tag: u64, message: Buffer, data: Buffer) -> Self {
        Self {
            operation,
            tag,
            outcome: Ok(()),
            message,
            data,
            invalidated: None,
        }
    }
}
