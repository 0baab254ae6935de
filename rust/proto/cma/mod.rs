// SPDX-License-Identifier: GPL-2.0

//! The rules of `rdma_cm`, the manager that connects by address and port over any transport.

mod address;
mod depths;
mod link;
mod machine;
pub mod multicast;
mod ports;
mod request;
mod route;

pub use address::{
    Address,
    IbAddress, //
};
pub use depths::Depths;
pub use link::{
    Link,
    Network, //
};
pub use machine::{
    Begun,
    Call,
    Happening,
    Machine,
    State, //
};
pub use ports::{
    ephemeral_ports,
    Claim,
    Conflict,
    PortSpace, //
};
pub use request::{
    Ends,
    RequestData,
    Target, //
};
pub use route::{
    roce_mtu,
    RoceRoute, //
};
