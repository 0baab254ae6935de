// SPDX-License-Identifier: GPL-2.0

//! Connections on a shared receive queue: an echo, and many callers.

use core::net::SocketAddr;
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
    time::{
        delay::fsleep,
        Delta, //
    },
};
use rdma::{
    cm::{
        Connection,
        ConnectionEvent,
        ConnectionHandler,
        Link,
        ListenerEvent,
        ListenerHandler,
        Net,
        Options,
        Scope, //
    },
    verbs::Receives, //
};

/// So few that their messages fit the queue, as iWARP needs.
const AT_ONCE: u32 = 16;
const PATIENCE_TICKS: u32 = 6000;

static ECHOED: Atomic<u32> = Atomic::new(0);

fn options() -> Options {
    let mut options = Options::default();
    (options.depth, options.message_size) = (4, 64);
    options.receives = Receives::Shared(4);
    options
}

pub(crate) struct Acceptor;

impl ListenerHandler for Acceptor {
    type Connection = Echo;

    fn event(&mut self, event: ListenerEvent<Echo>) {
        if let ListenerEvent::Request(request) = event {
            match request.accept(&options(), &[], Echo(KVec::new())) {
                Ok(connection) => connection.detach(),
                Err(error) => pr_info!("cannot accept: {error:?}\n"),
            }
        }
    }
}

/// It has the message that waits for the establishment.
pub(crate) struct Echo(KVec<u8>);

impl ConnectionHandler for Echo {
    fn event(&mut self, link: &Link<Self>, event: ConnectionEvent<'_>) {
        match event {
            ConnectionEvent::Received(b"sleep") => fsleep(Delta::from_millis(1000)),
            ConnectionEvent::Received(message) => _ = self.0.extend_from_slice(message, GFP_KERNEL),
            _ => (),
        }
        if !self.0.is_empty() && link.send(&self.0).is_ok() {
            self.0.clear();
        }
    }
}

struct Caller([u8; 4]);

impl ConnectionHandler for Caller {
    fn event(&mut self, link: &Link<Self>, event: ConnectionEvent<'_>) {
        match event {
            ConnectionEvent::Established(_) => _ = link.send(&self.0),
            ConnectionEvent::Received(echo) if echo == self.0 => ECHOED.add(1, Relaxed),
            _ => (),
        }
    }
}

fn wait_for_echoes(count: u32) -> Result {
    for _ in 0..PATIENCE_TICKS {
        if ECHOED.load(Relaxed) >= count {
            return Ok(());
        }
        fsleep(Delta::from_millis(10));
    }
    Err(ETIMEDOUT)
}

/// Returns when each of so many callers has had its own number back. They stay connected.
pub(crate) fn gather(scope: &Scope, net: &Net, peer: SocketAddr, count: u32) -> Result {
    for number in 0..count {
        let caller = Caller(number.to_be_bytes());
        Connection::connect(scope, net, peer, &options(), &[], caller)?.detach();
        wait_for_echoes(number.saturating_sub(AT_ONCE))?;
    }
    wait_for_echoes(count)
}
