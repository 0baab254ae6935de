// SPDX-License-Identifier: GPL-2.0

//! The three handles of a connection.

use super::{
    data::PrivateData,
    endpoint::Endpoint,
    scope::Member,
    ConnectionEvent,
    Scope, //
};
use crate::{
    cm::wire::{
        new_id,
        RESOLVE_TIMEOUT_MS, //
    },
    os::net::Net,
    path::PathRec,
    rdma_cm::IdWithQueues,
    verbs::{
        Buffer,
        Capacity,
        Completion,
        EventType,
        Queues,
        Receives,
        Room, //
    }, //
};
use core::ops::Deref;
use kernel::{
    prelude::*,
    sync::{
        atomic::Acquire,
        Arc, //
    }, //
};
use rdma_proto::{
    cma::Address,
    ib::Path,
    wire::ServiceId, //
};

/// Takes the events of one connection.
///
/// # Examples
///
/// ```
/// use rdma::cm::{ConnectionEvent, ConnectionHandler, Link};
///
/// struct Echo;
///
/// impl ConnectionHandler for Echo {
///     fn event(&mut self, link: &Link<Self>, event: ConnectionEvent<'_>) {
///         if matches!(event, ConnectionEvent::Received(it) if link.send(it).is_err()) {
///             link.close();
///         }
///     }
/// }
/// ```
pub trait ConnectionHandler: Sized + Send + 'static {
    /// Handles one event. It may drop or close any connection, its own included.
    ///
    /// Context: may sleep.
    fn event(&mut self, link: &Link<Self>, event: ConnectionEvent<'_>);

    /// Takes back the buffers of an operation or a receive, in turn with the events. At the end
    /// that accepted, a receive can complete before [`ConnectionEvent::Established`].
    ///
    /// Context: may sleep.
    fn completed(&mut self, _link: &Link<Self>, _completion: Completion) {}

    /// Supplies one of the buffers that a connection with [`Receives::Own`] starts with. `size` is
    /// [`Options::message_size`].
    ///
    /// Context: may sleep.
    fn receive_buffer(&mut self, size: usize) -> Result<Buffer> {
        Buffer::new(size, GFP_KERNEL)
    }
}

/// How a connection is set up. Start from the default, and change fields.
///
/// # Examples
///
/// ```
/// let mut options = rdma::cm::Options::default();
/// options.message_size = 256;
/// options.peer_timeout = Some(30);
/// ```
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Options {
    /// How many messages can be under way in each direction; 16 by default.
    ///
    /// A peer that sends more before they are handled has to wait, or on iWARP breaks the
    /// connection. One that has no more than this many unanswered always has room, and so has each
    /// answer.
    ///
    /// With other [`Options::receives`] it is only for [`Link::send`], and may be zero.
    pub depth: u16,
    /// The size of the longest message, in bytes; 4,096 by default. A longer one from the peer
    /// breaks the connection.
    pub message_size: u32,
    /// The address to connect from. By default the routing table chooses.
    pub source: Option<Address>,
    /// After how many seconds of the peer's silence the connection fails with `ETIMEDOUT`: at most
    /// 43,200, or zero for never. By default the system's setting holds. The C managers give
    /// `EOPNOTSUPP`.
    pub peer_timeout: Option<u32>,
    /// Where messages arrive.
    pub receives: Receives,
    /// What it can do with the user's buffers; nothing by default.
    pub capacity: Capacity,
    /// Whether messages and completions may reach the handler straight from the completion queue's
    /// worker, which saves a switch of tasks. Other connections share that worker, so the handler
    /// must then not sleep for long, nor wait for any completion. Unless its scope is
    /// [for reclaim](super::ScopeOptions::for_reclaim), that rules out `GFP_KERNEL`.
    pub direct: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            depth: 16,
            message_size: 4096,
            source: None,
            peer_timeout: None,
            receives: Receives::default(),
            capacity: Capacity::default(),
            direct: false,
        }
    }
}

/// Owns a connection. Dropping it is [`Link::close`].
///
/// # Examples
///
/// ```
/// use core::net::SocketAddr;
/// use kernel::prelude::*;
/// use rdma::cm::{Connection, ConnectionHandler, Net, Options, Scope};
///
/// fn dial<H: ConnectionHandler>(scope: &Scope, handler: H) -> Result<Connection<H>> {
///     let peer = SocketAddr::from(([10, 0, 0, 1], 7471));
///     Connection::connect(scope, &*Net::current()?, peer, &Options::default(), b"hello", handler)
/// }
/// ```
#[must_use = "dropping a connection closes it; see `detach`"]
pub struct Connection<H: ConnectionHandler> {
    link: Link<H>,
    detached: bool,
}

impl<H: ConnectionHandler> Connection<H> {
    pub(super) fn own(endpoint: Arc<Endpoint<H>>) -> Self {
        Self {
            link: Link(endpoint),
            detached: false,
        }
    }

    /// Starts to connect to `peer` in `net`, with `data` for its listener. There is room for 56
    /// bytes on every transport. For an [`Address::Ib`], start it with two zeros, or the listener
    /// may take it for an IP header.
    ///
    /// Unless this fails, `handler` gets [`ConnectionEvent::Established`] or
    /// [`ConnectionEvent::Closed`] first.
    ///
    /// Context: may sleep.
    pub fn connect(
        scope: &Scope,
        net: &Net,
        peer: impl Into<Address>,
        options: &Options,
        data: &[u8],
        handler: H,
    ) -> Result<Self> {
        u8::try_from(data.len())?;
        let handler = KBox::new(handler, GFP_KERNEL)?;
        let this = Self::own(Endpoint::new(&scope.0)?);
        let endpoint = &this.link.0;
        let make = || new_id(net, scope.0.owner, endpoint.clone()).map(IdWithQueues::new);
        endpoint.wire.fill(make)?;
        {
            let wire = endpoint.wire.borrow().ok_or(ECONNABORTED)?;
            let mut inner = endpoint.inner.lock();
            (inner.handler, inner.options) = (Some(handler), *options);
            inner.data = PrivateData::new(data);
            drop(inner);
            options
                .peer_timeout
                .map_or(Ok(()), |it| wire.set_peer_timeout(it))?;
            wire.resolve_addr(options.source.as_ref(), &peer.into(), RESOLVE_TIMEOUT_MS)?;
        }
        Ok(this)
    }

    /// Lets the connection go on until it ends, is closed through a [`Link`], or its scope is
    /// dropped.
    ///
    /// Context: any.
    pub fn detach(mut self) {
        self.detached = true;
    }
}

impl<H: ConnectionHandler> Deref for Connection<H> {
    type Target = Link<H>;

    fn deref(&self) -> &Link<H> {
        &self.link
    }
}

impl<H: ConnectionHandler> Drop for Connection<H> {
    fn drop(&mut self) {
        if !self.detached {
            self.close();
        }
    }
}

/// Uses a connection without owning it. It may be cloned and dropped in any context.
///
/// Once the connection is over, its calls fail with `ENOTCONN`.
///
/// # Examples
///
/// ```
/// use rdma::cm::{ConnectionHandler, Link};
///
/// /// Returns how many have taken the news.
/// fn tell_all<H: ConnectionHandler>(links: &[Link<H>], news: &[u8]) -> usize {
///     links.iter().filter(|link| link.send(news).is_ok()).count()
/// }
/// ```
pub struct Link<H: ConnectionHandler>(pub(super) Arc<Endpoint<H>>);

impl<H: ConnectionHandler> Clone for Link<H> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<H: ConnectionHandler> Link<H> {
    fn with_wire<R>(
        &self,
        call: impl FnOnce(&IdWithQueues<Endpoint<H>>) -> Result<R>,
    ) -> Result<R> {
        self.queues()?;
        call(&*self.0.wire.borrow().ok_or(ENOTCONN)?)
    }

    #[inline]
    fn queues(&self) -> Result<&Arc<Queues>> {
        let established = self.0.established.load(Acquire);
        self.0
            .queues
            .as_ref()
            .filter(|_| established)
            .ok_or(ENOTCONN)
    }

    /// Takes one of the [`Capacity::operations`] places of the send queue.
    ///
    /// It fails with `ENOTCONN` before [`ConnectionEvent::Established`]. When all are taken it
    /// fails with `EAGAIN`, and [`ConnectionEvent::Room`] follows once one is free.
    ///
    /// Context: any.
    pub fn reserve(&self) -> Result<Room> {
        Room::new(self.queues()?)
    }

    /// Gives a connection with [`Receives::Own`] a buffer for a message, in place of one that has
    /// completed. Do that before the answer, if the peer may then send its next.
    ///
    /// After a failure the buffer is freed: `ENOBUFS` if the connection has all that it was made
    /// for, and `EINVAL` if it has too many segments.
    ///
    /// Context: atomic.
    pub fn receive(&self, buffer: Buffer) -> Result {
        self.0.queues.as_ref().ok_or(ENOTCONN)?.receive(buffer)
    }

    /// Sends a copy of `message`. [`ConnectionEvent::Sent`] follows, unless the connection ends
    /// first.
    ///
    /// It fails with `ENOTCONN` before [`ConnectionEvent::Established`], with `EMSGSIZE`, and with
    /// `EAGAIN` when there is no room. There is room for [`Options::depth`] messages at first, and
    /// never for more at once. Each `Sent` makes room for one. So does each `Received`, as long as
    /// fewer than twice that many are under way; an answer thus need not wait for a `Sent`.
    ///
    /// Context: atomic.
    pub fn send(&self, message: &[u8]) -> Result {
        self.queues()?.send(message)
    }

    /// Ends an established connection. [`ConnectionEvent::Closed`] follows once the peer has
    /// answered. Messages that have not had their [`ConnectionEvent::Sent`] may be lost.
    ///
    /// Context: may sleep.
    pub fn disconnect(&self) -> Result {
        self.with_wire(|wire| {
            self.0.inner.lock().is_leaving = true;
            wire.disconnect()
        })
    }

    /// Returns the path that an established connection began on. On iWARP that gives `EOPNOTSUPP`.
    ///
    /// Context: any.
    pub fn first_path(&self) -> Result<Path> {
        self.with_wire(|wire| wire.path().map(|rec| rec.path()).ok_or(EOPNOTSUPP))
    }

    /// Proposes a path for an established InfiniBand connection to migrate to, should its own fail.
    /// [`ConnectionEvent::PathLoaded`] follows, and from then on also when the peer loads one.
    ///
    /// With the C `rdma_cm` it gives `EOPNOTSUPP`. For the other errors, see `rdma_set_alt_path`.
    ///
    /// Context: may sleep.
    pub fn set_alternate_path(&self, path: &Path) -> Result {
        let rec = PathRec::new(path, ServiceId(0), [0; 6]);
        self.with_wire(|wire| wire.set_alt_path(Some(rec)))
    }

    /// Ends the connection in any state, with no further event. The peer is told.
    ///
    /// This does not wait. The handler finishes a call that is under way, and is then dropped.
    ///
    /// Context: any.
    pub fn close(&self) {
        self.0.clone().close();
    }

    /// Returns a handle for interrupt handlers.
    ///
    /// Context: any.
    pub fn notifier(&self) -> Notifier<H> {
        Notifier(self.0.clone())
    }
}

/// What may be done to a connection in hard irq. That includes cloning this handle and, except on
/// `PREEMPT_RT`, dropping it.
///
/// # Examples
///
/// ```
/// use rdma::cm::{ConnectionHandler, Notifier};
///
/// /// Returns whether the connection is still there.
/// fn in_interrupt<H: ConnectionHandler>(notifier: &Notifier<H>) -> bool {
///     notifier.establish().is_ok()
/// }
/// ```
///
/// It cannot do what an interrupt must not:
///
/// ```compile_fail,E0599
/// use rdma::cm::{ConnectionHandler, Notifier};
///
/// fn in_interrupt<H: ConnectionHandler>(notifier: &Notifier<H>) {
///     notifier.disconnect();
/// }
/// ```
pub struct Notifier<H: ConnectionHandler>(Arc<Endpoint<H>>);

impl<H: ConnectionHandler> Clone for Notifier<H> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<H: ConnectionHandler> Notifier<H> {
    /// Establishes an accepted connection whose peer has shown that it is ready, by sending.
    ///
    /// After success the handler has had [`ConnectionEvent::Established`] or will, exactly once,
    /// unless the connection is closed or its device removed first. `EINVAL` means that it has
    /// ended, or that this is the end that connects and is not established yet.
    ///
    /// Context: any. Nothing is allocated.
    pub fn establish(&self) -> Result {
        match self.0.notify(EventType::COMM_EST) {
            Err(EISCONN) => Ok(()),
            result => result,
        }
    }
}
