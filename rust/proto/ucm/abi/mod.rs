// SPDX-License-Identifier: GPL-2.0

//! The structures of `include/uapi/rdma/`, which also says what their fields mean.

#![expect(missing_docs)]

pub mod ioctl;
pub mod v5;

use crate::uapi::Plain;

/// The size of the largest structure.
pub const MAX_SIZE: usize = ioctl::Event::SIZE;
