// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand and RoCE connection manager.
//!
//! The protocol itself is [`rdma::proto::ib`]; this driver gives it ports, tables, timers and
//! consumers. Contexts are named as in the [`rdma`] crate.
//!
//! Lock order: an id, then the tables, the order of events, or a port's windows, history or
//! outboxes; under the last, the MAD layer. No two ids are locked at once, and no consumer is called
//! under a lock. The manager, the list of ports, a backlog and a port's inquiries are each locked
//! with no other lock of this driver, but may be under `ib_core`'s. The list of ports is also
//! locked under the RTNL, and outboxes under it.

#![deny(unsafe_code)]

#[expect(unsafe_code)]
mod abi;
mod admit;
mod backlog;
mod commands;
mod counters;
mod dispatch;
mod exchange;
mod failures;
mod history;
mod id;
mod inquiry;
mod lap;
mod listen;
mod listing;
mod manager;
mod means;
mod order;
mod orphans;
mod outbox;
mod peers;
mod port;
mod receive;
mod route;
mod search;
mod sender;
mod tables;
mod timer;
mod windows;

use kernel::prelude::*;
use rdma::{
    client,
    os::{
        notifier::Watch,
        proc, //
    },
};

module! {
    type: IbCm,
    name: "ib_cm",
    description: "InfiniBand connection manager, in Rust",
    license: "GPL",
}

/// Dropped in order: the devices go before the manager does.
#[pin_data]
struct IbCm {
    files: [proc::Entry; 2],
    links: Watch<manager::Manager>,
    #[pin]
    client: client::Registration,
    manager: manager::Instance,
}

impl kernel::InPlaceModule for IbCm {
    fn init(_module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            manager: manager::Instance::new()?,
            client <- client::Registration::new::<manager::Manager>(),
            links: Watch::links(manager::Manager::get()?)?,
            files: [
                proc::Entry::table::<id::Id>(c"driver/rdma_cm/ib_ids")?,
                proc::Entry::table::<peers::Peers>(c"driver/rdma_cm/ib_peers")?,
            ],
        })
    }
}
