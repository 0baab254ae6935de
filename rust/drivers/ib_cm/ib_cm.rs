// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand and RoCE connection manager.
//!
//! The protocol itself is [`rdma::proto::ib`]; this driver gives it ports, tables, timers and
//! consumers. Contexts are named as in the [`rdma`] crate.
//!
//! Lock order: an id, then the tables, the order of events, a port's history or a peer; under the
//! last, the MAD layer or the rate of probes. A port's list of peers comes before a peer, and the
//! index of ports after an id. No two ids are locked at once, and no consumer is called under a
//! lock.
//!
//! The manager, the list of ports, a backlog and a port's inquiries are each locked
//! with no other lock of this driver, but may be under `ib_core`'s. The list of ports is also
//! locked under the RTNL, and a port's revival under it.

#![deny(unsafe_code)]

#[expect(unsafe_code)]
mod abi;
mod admit;
mod counters;
mod id;
mod listener;
mod manager;
mod order;
mod orphans;
mod peer;
mod port;
mod probing;
mod receive;
mod record;
mod refusal;
mod route;
mod search;
mod sender;
mod tables;
mod way_back;

use kernel::prelude::*;
use manager::{
    Manager,
    MANAGER, //
};
use rdma::{
    client,
    cm_id::Offered,
    diagnosis::{
        Listed,
        Slot, //
    },
    ib_cm,
    os::{
        notifier::Watch,
        singleton::Published, //
    }, //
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
    tables: [Listed; 2],
    links: Watch<Manager>,
    #[pin]
    client: client::Registration,
    manager: Published<Manager>,
    extensions: Offered<ib_cm::Functions>,
}

impl kernel::InPlaceModule for IbCm {
    fn init(_module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            extensions: abi::offer_extensions(),
            manager: MANAGER.publish(Manager::new()?),
            client <- client::Registration::new::<Manager>(),
            links: Watch::links(MANAGER.get()?)?,
            tables: [
                Listed::new::<id::Id>(Slot::IbIds),
                Listed::new::<port::Paces>(Slot::Peers),
            ],
        })
    }
}
