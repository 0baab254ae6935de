// SPDX-License-Identifier: GPL-2.0

//! A server for `rping`: it READs the client's memory, and WRITEs those bytes back to another
//! place.
//!
//! ```text
//! insmod rust_rping_server.ko
//! rping -c -a 10.0.0.1 -C 3 -V -v
//! ```

#![forbid(unsafe_code)]

use core::net::{
    Ipv4Addr,
    SocketAddr, //
};
use kernel::{
    alloc::flags::__GFP_NOWARN,
    page::PAGE_SIZE,
    prelude::*, //
};
use rdma::{
    cm::{
        ConnectionEvent,
        ConnectionHandler,
        Link,
        Listener,
        ListenerEvent,
        ListenerHandler,
        Net,
        Options,
        Scope, //
    },
    verbs::{
        Buffer,
        Completion,
        Operation,
        Remote, //
    },
};

module! {
    type: RpingServer,
    name: "rust_rping_server",
    description: "Server for rping, in safe Rust",
    license: "GPL",
    params: {
        port: u16 {
            default: 7174,
            description: "The port to listen on",
        },
    },
}

const BACKLOG: u16 = 64;

/// The most that `rping -S` takes.
const MAX_SIZE: usize = 64 << 10;

/// The client goes on after any message of this size.
const GO_ON: [u8; 16] = [0; 16];

struct RpingServer {
    _listener: Listener<Acceptor>,
    _scope: Scope,
}

impl kernel::Module for RpingServer {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let scope = Scope::new(c"rust_rping_server")?;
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
        let ListenerEvent::Request(request) = event else {
            return;
        };
        let mut options = Options::default();
        (options.depth, options.message_size) = (2, GO_ON.len() as u32);
        options.capacity.operations = 1;
        options.capacity.pages = MAX_SIZE.div_ceil(PAGE_SIZE) as u32;
        match request.accept(&options, &[], Session::default()) {
            Ok(connection) => connection.detach(),
            Err(error) => pr_warn!("cannot accept: {error:?}\n"),
        }
    }
}

#[derive(Default)]
struct Session {
    /// The memory that the client has named last, and its size, until that has been served.
    offer: Option<(Remote, usize)>,
    /// What has been read, until it is written.
    fetched: Option<Buffer>,
}

fn parse(message: &[u8]) -> Option<(Remote, usize)> {
    let fields = u128::from_be_bytes(message.try_into().ok()?);
    let (address, key) = ((fields >> 64) as u64, (fields >> 32) as u32);
    Some((Remote { address, key }, fields as u32 as usize)).filter(|it| it.1 <= MAX_SIZE)
}

impl ConnectionHandler for Session {
    fn event(&mut self, link: &Link<Self>, event: ConnectionEvent<'_>) {
        if let ConnectionEvent::Received(message) = event {
            self.offer = parse(message);
            // The message may have overtaken the RTU.
            if self.offer.is_none() || link.notifier().establish().is_err() {
                return link.close();
            }
        }
        if self.serve(link).is_err() {
            link.close();
        }
    }

    fn completed(&mut self, link: &Link<Self>, done: Completion) {
        let outcome = match (done.operation, done.outcome) {
            (Operation::Read, Ok(())) => {
                self.fetched = Some(done.data);
                link.send(&GO_ON)
            }
            (Operation::Write, Ok(())) => link.send(&GO_ON),
            (_, outcome) => outcome,
        };
        if outcome.is_err() {
            link.close();
        }
    }
}

impl Session {
    fn serve(&mut self, link: &Link<Self>) -> Result {
        let Some((remote, size)) = self.offer else {
            return Ok(());
        };
        let room = match link.reserve() {
            // `Established` or `Room` will bring us here again.
            Err(ENOTCONN | EAGAIN) => return Ok(()),
            room => room?,
        };
        self.offer = None;
        match self.fetched.take() {
            None => room.read(Buffer::new(size, GFP_KERNEL | __GFP_NOWARN)?, remote, 0),
            Some(data) if data.len() <= size => room.write(data, remote, 0),
            Some(_) => return Err(EMSGSIZE),
        }
        Ok(())
    }
}
