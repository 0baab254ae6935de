// SPDX-License-Identifier: GPL-2.0

//! The iWARP connection manager.
//!
//! It stands between a consumer and a provider, which speaks the wire protocol. The rules are in
//! [`rdma::proto::iw`]. Contexts are named as in the [`rdma`] crate.
//!
//! The order's lock is taken inside an id's, and the port mapper's inside that of its handover.
//! That of the manager is held alone. Neither a consumer nor a provider
//! is called under one, except to count a reference to a QP.
//!
//! Lockdep cannot see the gates. A listener's is taken before a request's, and both before any lock
//! of a consumer's handler. So an id must not be destroyed under a lock that its handler takes.

#![deny(unsafe_code)]

#[expect(unsafe_code)]
mod abi;
mod backlog;
mod id;
mod manager;
mod mapper;
mod order;
mod sysctl;

use kernel::prelude::*;
use manager::{
    Manager,
    MANAGER, //
};
use rdma::{
    cm_id::Offered,
    iw_cm, netlink,
    os::{
        singleton::Published,
        sysctl::Directory, //
    },
};

module! {
    type: IwCm,
    name: "iw_cm",
    description: "iWARP connection manager, in Rust",
    license: "GPL",
    alias: ["rdma-netlink-subsys-2"],
}

/// Dropped in order: user space is shut out before the manager goes.
struct IwCm {
    _netlink: netlink::Registration,
    _sysctl: Directory,
    _manager: Published<Manager>,
    _extensions: Offered<iw_cm::Functions>,
}

impl kernel::Module for IwCm {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self {
            _extensions: abi::offer_extensions(),
            _manager: MANAGER.publish(Manager::new()?),
            _sysctl: sysctl::register()?,
            _netlink: netlink::Registration::new::<Manager>()?,
        })
    }
}
