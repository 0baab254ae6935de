// SPDX-License-Identifier: GPL-2.0

//! The boundary with `ib_core`. Every verb is called as `struct ib_device_ops` lays down.

mod bindings;
mod buffer;
mod cq;
mod device;
mod interrupt;
mod post;
mod qp;

pub(crate) use buffer::Buffer;
pub(crate) use cq::CqHandle;
pub(crate) use device::Device;
pub(crate) use interrupt::{
    with_fabric,
    Interrupt, //
};
pub(crate) use qp::QpHandle;

use kernel::prelude::*;

/// The most entries in a work queue, and in a completion queue.
const MAX_DEPTH: u16 = 2048;
const MAX_COMPLETIONS: u16 = u16::MAX;

fn depth(wanted: u32, most: u16) -> Result<usize> {
    let allowed = u16::try_from(wanted).ok().filter(|it| *it <= most);
    allowed.map(usize::from).ok_or(EINVAL)
}

fn errno(result: Result) -> c_int {
    result.map_or_else(Error::to_errno, |()| 0)
}
