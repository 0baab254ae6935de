// SPDX-License-Identifier: GPL-2.0

//! Plays one scene through `rdma::cm`, and logs what each handler is told.

#![forbid(unsafe_code)]

mod client;
mod server;

use core::net::{
    Ipv4Addr,
    SocketAddr, //
};
use kernel::{
    new_mutex,
    prelude::*,
    str::BStr,
    sync::{
        Arc,
        Mutex, //
    },
};
use rdma::{
    cm::{
        Address,
        Connection,
        ConnectionEvent,
        Ending,
        IbAddress,
        Listener,
        ListenerOptions,
        Net,
        Options,
        Scope, //
    },
    proto::wire::Gid, //
};

module! {
    type: Probe,
    name: "ulp_probe",
    description: "Tests of the Rust API for ULPs",
    license: "GPL",
    params: {
        scene: u8 {
            default: 0,
            description: "The number of a Scene",
        },
        host: u32 {
            default: 0,
            description: "The IPv4 address of both ends, or 0 for the ports of soft_hca",
        },
        peer_timeout: u32 {
            default: 0,
            description: "For both ends, unless it is 0",
        },
        freebind: u8 {
            default: 0,
            description: "Whether the listener is bound to its address alone",
        },
    },
}

const PORT: u16 = 7000;

#[derive(Clone, Copy, PartialEq)]
enum Scene {
    /// The client sends until there is no room, and disconnects once all has come back.
    Converse,
    Reject,
    DropRequest,
    /// The listener and the client each drop themselves in their handlers.
    DropInHandler,
    /// Both ends stay connected.
    Stay,
    /// The client loads an alternate path, and goes on sending until it has migrated.
    Migrate,
    /// There is no client. The server establishes from a timer interrupt.
    Interrupt,
    /// There is no listener.
    Nobody,
    /// There is no client. The server's handler sleeps after each echo.
    Dawdle,
}

/// Lets a handler get at its own owner.
type Slot<T> = Arc<Mutex<Option<T>>>;

struct Probe {
    _listener: Slot<Listener<server::Acceptor>>,
    _client: Slot<Connection<client::Client>>,
    _scope: Scope,
}

impl kernel::Module for Probe {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        use Scene::*;
        let scenes = [
            Converse,
            Reject,
            DropRequest,
            DropInHandler,
            Stay,
            Migrate,
            Interrupt,
            Nobody,
            Dawdle,
        ];
        let scene = *scenes
            .get(usize::from(module_parameters::scene.value()))
            .ok_or(EINVAL)?;
        let (scope, net) = (Scope::new(c"ulp_probe")?, Net::current()?);
        let listener = Arc::pin_init(new_mutex!(None), GFP_KERNEL)?;
        let client = Arc::pin_init(new_mutex!(None), GFP_KERNEL)?;
        if scene != Nobody {
            let acceptor = server::Acceptor::new(scene, listener.clone());
            let mut options = ListenerOptions::default();
            options.freebind = module_parameters::freebind.value() != 0;
            let mut slot = listener.lock();
            *slot = Some(Listener::with_options(
                &scope,
                &net,
                address(0x21, PORT),
                4,
                &options,
                acceptor,
            )?);
        }
        if !matches!(scene, Interrupt | Dawdle) {
            let (mut options, handler) = (options(), client::Client::new(scene, client.clone()));
            options.source = Some(address(0x11, 0));
            // From an `AF_IB` address, the peer would take the data for an IP header.
            let is_ip = module_parameters::host.value() != 0;
            let data: &[u8] = if is_ip { b"hello" } else { b"" };
            let mut slot = client.lock();
            *slot = Some(Connection::connect(
                &scope,
                &net,
                address(0x21, PORT),
                &options,
                data,
                handler,
            )?);
        }
        Ok(Self {
            _listener: listener,
            _client: client,
            _scope: scope,
        })
    }
}

fn options() -> Options {
    let mut options = Options::default();
    options.depth = 4;
    options.peer_timeout = Some(module_parameters::peer_timeout.value()).filter(|&it| it != 0);
    options
}

fn address(lid: u8, port: u16) -> Address {
    match module_parameters::host.value() {
        0 => Address::Ib(IbAddress {
            pkey: 0xffff,
            gid: Gid([0xfe, 0x80, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, lid]),
            service_id: 0x0106_0000 | u64::from(port),
            service_mask: u64::MAX,
            ..IbAddress::default()
        }),
        ip => SocketAddr::from((Ipv4Addr::from_bits(ip), port)).into(),
    }
}

/// Private data, without the padding.
fn text(data: &[u8]) -> &BStr {
    BStr::from_bytes(data.split(|&byte| byte == 0).next().unwrap_or_default())
}

/// Logs for one handler, last of all that it was dropped.
struct Log(&'static str);

impl Log {
    fn say(&self, what: kernel::fmt::Arguments<'_>) {
        pr_info!("{} {}\n", self.0, what);
    }

    /// Messages are too many.
    fn event(&self, event: &ConnectionEvent<'_>) {
        match event {
            ConnectionEvent::Received(_) | ConnectionEvent::Sent => (),
            ConnectionEvent::Established(data) => self.say(fmt!("Established({})", text(data))),
            ConnectionEvent::Closed(Ending::Rejected { reason, data }) => {
                self.say(fmt!("Rejected({reason}, {})", text(data)));
            }
            other => self.say(fmt!("{other:?}")),
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.say(fmt!("dropped"));
    }
}
