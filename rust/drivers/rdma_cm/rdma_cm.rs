// SPDX-License-Identifier: GPL-2.0

//! The connection manager that connects by address and port, over InfiniBand, RoCE and iWARP.
//!
//! Its rules are [`rdma::proto::cma`]; the wire belongs to `ib_cm` and `iw_cm`, the *lower*
//! managers. Contexts are named as in the [`rdma`] crate.
//!
//! Lock order: a listener's handler mutex, a request's, the RTNL, the registry, an id's QP mutex,
//! the table of neighbours or that of the QPs' makers, the id's own lock or that of its groups.
//! A consumer is called under the handler mutexes alone.
//!
//! Lockdep cannot see these waits. A lower manager's callback holds its gate while it takes a
//! handler mutex, so no lower id that can have events is destroyed under one. A loan of a lower id
//! or of a device is taken after the handler mutex, and returned before the consumer is called.

#![deny(unsafe_code)]

#[expect(unsafe_code)]
mod abi;
mod bind;
mod connect;
mod destroy;
mod devices;
mod dispatch;
mod event;
mod failures;
mod followers;
mod health;
mod id;
mod index;
mod join;
mod kill;
mod listen;
mod listener;
mod listing;
mod lower;
mod manager;
mod migration;
mod mtu;
mod multicast;
mod neighbours;
mod network;
mod openings;
mod options;
mod pending;
mod port;
mod qp;
mod qp_attr;
mod query;
mod receive_ib;
mod receive_iw;
mod registry;
mod request;
mod resolve;
mod route;
mod search;
mod story;
mod withdraw;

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
    os::{
        notifier::Watch,
        singleton::Published, //
    },
    rdma_cm, //
};

module! {
    type: RdmaCm,
    name: "rdma_cm",
    description: "RDMA connection manager, in Rust",
    license: "GPL",
}

/// Dropped in order: everything that calls into the manager goes before it does.
#[pin_data]
struct RdmaCm {
    tables: [Listed; 2],
    settings: abi::Configfs,
    #[pin]
    client: client::Registration,
    neighbours: Watch<Manager>,
    bonds: Watch<Manager>,
    manager: Published<Manager>,
    extensions: Offered<rdma_cm::Functions>,
}

impl kernel::InPlaceModule for RdmaCm {
    fn init(_module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            extensions: abi::offer_extensions(),
            manager: MANAGER.publish(Manager::new()?),
            bonds: Watch::links(MANAGER.get()?)?,
            neighbours: Watch::neighbours(MANAGER.get()?)?,
            client <- client::Registration::new::<Manager>(),
            settings: abi::Configfs::register()?,
            tables: [
                Listed::new::<id::Id>(Slot::RdmaIds),
                Listed::new::<port::Port>(Slot::Ports),
            ],
        })
    }
}
