// SPDX-License-Identifier: GPL-2.0

//! Uses `rdma::verbs` as its peers tell it to, or makes a crowd on one shared queue.

#![forbid(unsafe_code)]

mod crowd;
mod servant;

use core::net::{
    Ipv4Addr,
    SocketAddr, //
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::Arc, //
};
use rdma::cm::{
    Connection,
    Listener,
    Net,
    Scope,
    ScopeOptions, //
};
use servant::{
    Attic,
    Servant, //
};

module! {
    type: Probe,
    name: "verbs_probe",
    description: "Tests of the Rust API for moving data",
    license: "GPL",
    params: {
        peer: u32 {
            default: 0,
            description: "An IPv4 address to connect to",
        },
        crowd: u32 {
            default: 0,
            description: "How many connections to make to its shared port, instead of a servant",
        },
        shared: u32 {
            default: 64,
            description: "How many buffers its shared queues have",
        },
    },
}

const SERVANT_PORT: u16 = 7000;
const SHARED_PORT: u16 = 7001;
const PEER_PORT: u16 = 7002;

/// The scope goes first, so that what is in the attic outlasts it.
struct Probe {
    _scope: Scope,
    _listeners: (Listener<servant::Acceptor>, Listener<crowd::Acceptor>),
    _attic: Attic,
}

impl kernel::Module for Probe {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let mut options = ScopeOptions::default();
        options.shared_buffers = module_parameters::shared.value();
        (options.shared_size, options.for_reclaim) = (2048, true);
        let (scope, net) = (
            Scope::with_options(c"verbs_probe", &options)?,
            Net::current()?,
        );
        let attic: Attic = Arc::pin_init(new_mutex!(KVec::new()), GFP_KERNEL)?;
        let at = |ip, port| SocketAddr::from((Ipv4Addr::from_bits(ip), port));
        let acceptor = servant::Acceptor(attic.clone());
        let listeners = (
            Listener::new(&scope, &net, at(0, SERVANT_PORT), 4, acceptor)?,
            Listener::new(&scope, &net, at(0, SHARED_PORT), 64, crowd::Acceptor)?,
        );
        match (
            module_parameters::peer.value(),
            module_parameters::crowd.value(),
        ) {
            (0, _) => (),
            (peer, 0) => {
                let (options, servant) = (servant::options(), Servant::new(attic.clone(), true));
                Connection::connect(&scope, &net, at(peer, PEER_PORT), &options, &[], servant)?
                    .detach();
            }
            (peer, count) => crowd::gather(&scope, &net, at(peer, SHARED_PORT), count)?,
        }
        Ok(Self {
            _scope: scope,
            _listeners: listeners,
            _attic: attic,
        })
    }
}
