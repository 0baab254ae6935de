// SPDX-License-Identifier: GPL-2.0

//! What operators are told, through the netlink family `rdma-cm-diag`.
//!
//! Its locks come after those of the drivers. Only `FAMILY` is held while another is taken.

mod accounts;
mod cause;
mod failure;
mod family;
mod filter;
mod listing;
pub mod names;
pub mod obstacle;
mod owner;
pub mod qp1;
mod subject;
mod watch;
mod wire;

pub use crate::os::{
    genetlink::Message,
    name::Name, //
};
pub use accounts::count_connection;
pub use cause::{
    Cause,
    Step, //
};
pub use failure::Failure;
pub(crate) use family::Diagnosis;
pub use listing::{
    Listed,
    Listing,
    Refusal,
    Slot,
    Table, //
};
pub use owner::{
    Creator,
    Owner,
    Viewer, //
};
pub use rdma_proto::report::{
    Attr,
    Endpoint,
    Host,
    Service, //
};
pub use subject::{
    put_endpoint,
    Subject, //
};
pub use watch::{
    announce_event,
    is_watched, //
};
pub use wire::{
    put_depths,
    PathInfo,
    WireInfo, //
};
