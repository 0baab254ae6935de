// SPDX-License-Identifier: GPL-2.0

//! Sends numbered messages to an echo server, checks what comes back, and logs the outcome.
//!
//! ```text
//! insmod rust_echo_client.ko server=0x0a000002 port=7471 count=100
//! ```

#![forbid(unsafe_code)]

use core::net::{
    Ipv4Addr,
    SocketAddr, //
};
use kernel::prelude::*;
use rdma::cm::{
    Connection,
    ConnectionEvent,
    ConnectionHandler,
    Link,
    Net,
    Options,
    Scope, //
};

module! {
    type: EchoClient,
    name: "rust_echo_client",
    description: "RDMA echo client, in safe Rust",
    license: "GPL",
    params: {
        server: u32 {
            default: 0,
            description: "The server's IPv4 address, as a number: 0x0a000002 is 10.0.0.2",
        },
        port: u16 {
            default: 7471,
            description: "The server's port",
        },
        count: u32 {
            default: 100,
            description: "How many messages to send",
        },
    },
}

struct EchoClient {
    _connection: Connection<Pinger>,
    _scope: Scope,
}

impl kernel::Module for EchoClient {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let host = Ipv4Addr::from_bits(module_parameters::server.value());
        let server = SocketAddr::from((host, module_parameters::port.value()));
        let pinger = Pinger {
            echoed: 0,
            count: module_parameters::count.value(),
        };
        let (scope, net) = (Scope::new(c"rust_echo_client")?, Net::current()?);
        Ok(Self {
            _connection: Connection::connect(
                &scope,
                &net,
                server,
                &Options::default(),
                &[],
                pinger,
            )?,
            _scope: scope,
        })
    }
}

struct Pinger {
    echoed: u32,
    count: u32,
}

impl ConnectionHandler for Pinger {
    fn event(&mut self, link: &Link<Self>, event: ConnectionEvent<'_>) {
        let outcome = match event {
            ConnectionEvent::Established(_) => self.go_on(link),
            ConnectionEvent::Received(echo) if echo == self.message() => {
                self.echoed += 1;
                self.go_on(link)
            }
            ConnectionEvent::Received(_) => Err(EBADMSG),
            ConnectionEvent::Closed(ending) => {
                pr_info!(
                    "{} of {} messages came back: {ending:?}\n",
                    self.echoed,
                    self.count
                );
                Ok(())
            }
            _ => Ok(()),
        };
        if let Err(error) = outcome {
            pr_warn!("giving up at message {}: {error:?}\n", self.echoed);
            link.close();
        }
    }
}

impl Pinger {
    /// Returns the message whose echo is due next.
    fn message(&self) -> [u8; 4] {
        self.echoed.to_be_bytes()
    }

    fn go_on(&self, link: &Link<Self>) -> Result {
        if self.echoed < self.count {
            link.send(&self.message())
        } else {
            link.disconnect()
        }
    }
}
