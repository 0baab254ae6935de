// SPDX-License-Identifier: GPL-2.0

//! Sends every message back to where it came from, on any address of the loader's namespace.
//!
//! ```text
//! insmod rust_echo_server.ko port=7471
//! ```

#![forbid(unsafe_code)]

use core::{
    mem,
    net::{
        Ipv4Addr,
        SocketAddr, //
    }, //
};
use kernel::prelude::*;
use rdma::cm::{
    ConnectionEvent,
    ConnectionHandler,
    Link,
    Listener,
    ListenerEvent,
    ListenerHandler,
    Net,
    Options,
    Scope, //
};

module! {
    type: EchoServer,
    name: "rust_echo_server",
    description: "RDMA echo server, in safe Rust",
    license: "GPL",
    params: {
        port: u16 {
            default: 7471,
            description: "The port to listen on",
        },
    },
}

const BACKLOG: u16 = 64;

struct EchoServer {
    _listener: Listener<Acceptor>,
    /// Dropping it closes the connections that are left, so the module can go.
    _scope: Scope,
}

impl kernel::Module for EchoServer {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let scope = Scope::new(c"rust_echo_server")?;
        let local = SocketAddr::from((Ipv4Addr::UNSPECIFIED, module_parameters::port.value()));
        Ok(Self {
            _listener: Listener::new(&scope, &*Net::current()?, local, BACKLOG, Acceptor)?,
            _scope: scope,
        })
    }
}

struct Acceptor;

impl ListenerHandler for Acceptor {
    type Connection = Session;

    fn event(&mut self, event: ListenerEvent<Session>) {
        if let ListenerEvent::Request(request) = event {
            match request.accept(&Options::default(), &[], Session::default()) {
                Ok(connection) => connection.detach(),
                Err(error) => pr_warn!("cannot accept: {error:?}\n"),
            }
        }
    }
}

#[derive(Default)]
struct Session {
    established: bool,
    /// The messages that have overtaken the peer's RTU.
    early: KVec<KVec<u8>>,
}

impl ConnectionHandler for Session {
    fn event(&mut self, link: &Link<Self>, event: ConnectionEvent<'_>) {
        let outcome = match event {
            ConnectionEvent::Received(message) if self.established => link.send(message),
            ConnectionEvent::Received(message) => self.keep(link, message),
            ConnectionEvent::Established(_) => self.catch_up(link),
            _ => Ok(()),
        };
        if let Err(error) = outcome {
            pr_warn!("giving up on a peer: {error:?}\n");
            link.close();
        }
    }
}

impl Session {
    /// Nothing can be sent yet. But the message shows that the peer is ready, so there is no need
    /// to wait for an RTU that may have been lost.
    fn keep(&mut self, link: &Link<Self>, message: &[u8]) -> Result {
        if self.early.len() >= Options::default().depth.into() {
            return Err(ENOBUFS);
        }
        let mut copy = KVec::new();
        copy.extend_from_slice(message, GFP_KERNEL)?;
        self.early.push(copy, GFP_KERNEL)?;
        link.notifier().establish()
    }

    fn catch_up(&mut self, link: &Link<Self>) -> Result {
        self.established = true;
        let early = mem::take(&mut self.early);
        early.iter().try_for_each(|message| link.send(message))
    }
}
