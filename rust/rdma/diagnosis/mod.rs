// SPDX-License-Identifier: GPL-2.0

//! What the `rdma-cm` tool reads in `/proc/driver/rdma_cm`.

mod cause;
mod endpoint;
mod failures;
pub mod names;
mod owner;
mod row;
mod wire;

pub use crate::os::name::Name;
pub use cause::{
    Cause,
    Step, //
};
pub use endpoint::{
    Endpoint,
    Host,
    Service, //
};
pub use failures::listing;
pub use failures::Failure;
pub(crate) use failures::Files;
pub use owner::{Creator, Owner};
pub use row::Row;
pub use wire::{
    PathInfo,
    WireInfo, //
};
