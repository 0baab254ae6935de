// SPDX-License-Identifier: GPL-2.0

//! An NVMe over Fabrics target for RDMA. It is a sample: its disk is RAM, which is lost when the
//! module is unloaded, and any host that can reach it may read and write.
//!
//! ```text
//! insmod rust_nvme_target.ko port=4420 nqn=nqn.2026-01.example:rust size_mib=64
//! nvme connect -t rdma -a 10.0.0.1 -n nqn.2026-01.example:rust
//! ```

#![forbid(unsafe_code)]

mod admin;
mod command;
mod controller;
mod disk;
mod listener;
mod pages;
mod queue;
mod session;
mod subsystem;
mod watchdog;

use core::net::{
    IpAddr,
    Ipv4Addr,
    Ipv6Addr,
    SocketAddr, //
};
use kernel::prelude::*;
use listener::Acceptor;
use rdma::cm::{
    Listener,
    ListenerOptions,
    Net,
    Scope,
    ScopeOptions, //
};
use subsystem::Subsystem;

module! {
    type: Target,
    name: "rust_nvme_target",
    description: "NVMe over Fabrics target on a RAM disk, in safe Rust",
    license: "GPL",
    params: {
        port: u16 {
            default: 4420,
            description: "The port to listen on",
        },
        size_mib: u32 {
            default: 64,
            description: "The size of the disk, in MiB",
        },
    },
}

rdma::text_parameter!(
    NQN,
    "nqn",
    "nqn.2026-01.example:rust",
    "The name of the subsystem"
);

const BACKLOG: u16 = 128;

struct Target {
    _ipv4: Listener<Acceptor>,
    _ipv6: Option<Listener<Acceptor>>,
    /// Dropping it closes the queues that are left, so the module can go.
    _scope: Scope,
}

impl kernel::Module for Target {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let port = module_parameters::port.value();
        if port == 0 {
            pr_err!("port must not be 0\n");
            return Err(EINVAL);
        }
        let subsystem = Subsystem::new(NQN.value(), module_parameters::size_mib.value())?;
        let mut options = ScopeOptions::default();
        // A host on this machine may be writing to us in order to free memory.
        options.for_reclaim = true;
        let (scope, net) = (
            Scope::with_options(c"rust_nvme_target", &options)?,
            Net::current()?,
        );
        let mut options = ListenerOptions::default();
        options.afonly = true;
        let listen = |any: IpAddr| {
            let (local, acceptor) = (SocketAddr::new(any, port), Acceptor(subsystem.clone()));
            Listener::with_options(&scope, &net, local, BACKLOG, &options, acceptor)
                .inspect_err(|error| pr_err!("cannot listen on {local:?}: {error:?}\n"))
        };
        Ok(Self {
            _ipv4: listen(Ipv4Addr::UNSPECIFIED.into())?,
            _ipv6: match listen(Ipv6Addr::UNSPECIFIED.into()) {
                Err(EAFNOSUPPORT) => None,
                listener => Some(listener?),
            },
            _scope: scope,
        })
    }
}
