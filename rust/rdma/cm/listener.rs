// SPDX-License-Identifier: GPL-2.0

//! Listening. As with a connection, only its work calls the handler or takes it apart.

use super::{
    scope::{
        Home,
        Member, //
    },
    ConnectionHandler,
    ListenerEvent,
    Request,
    Scope, //
};
use crate::{
    cm::wire::new_id,
    lock_class::with_class,
    os::{
        fifo::{
            Fifo,
            FifoReservation,
            Ticket, //
        },
        lender::Lender,
        net::Net, //
    },
    rdma_cm::{
        ConnParam,
        Event,
        EventType,
        Handler,
        Id,
        NewId,
        Running, //
    },
};
use core::mem;
use kernel::{
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    },
    workqueue::{
        impl_has_work,
        Work,
        WorkItem, //
    },
};
use rdma_proto::cma::Address;

/// Takes the events of one listener.
///
/// # Examples
///
/// ```
/// use rdma::cm::{ConnectionHandler, ListenerEvent, ListenerHandler, Options};
///
/// /// Gives each connection a copy of one handler.
/// struct Acceptor<H>(H);
///
/// impl<H: ConnectionHandler + Clone> ListenerHandler for Acceptor<H> {
///     type Connection = H;
///
///     fn event(&mut self, event: ListenerEvent<H>) {
///         if let ListenerEvent::Request(request) = event {
///             let accepted = request.accept(&Options::default(), &[], self.0.clone());
///             accepted.into_iter().for_each(|it| it.detach());
///         }
///     }
/// }
/// ```
pub trait ListenerHandler: Sized + Send + 'static {
    /// The handler of the connections that it accepts.
    type Connection: ConnectionHandler;

    /// Handles one event. It may drop its own listener.
    ///
    /// Context: may sleep.
    fn event(&mut self, event: ListenerEvent<Self::Connection>);
}

/// How a listener is set up. Start from the default, and change fields.
///
/// # Examples
///
/// ```
/// let mut options = rdma::cm::ListenerOptions::default();
/// options.freebind = true;
/// ```
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct ListenerOptions {
    /// Whether it listens on its IP address whenever some device has that, and so neither needs
    /// a device now nor ends with one. The C managers give `EOPNOTSUPP`.
    pub freebind: bool,
    /// Whether an IPv6 listener leaves IPv4 to another, whatever `net.ipv6.bindv6only` says.
    pub afonly: bool,
}

/// Owns a listener.
///
/// Dropping it, in any context, rejects the requests that the handler has not seen, and leaves the
/// others alone. That does not wait, so the port is free only a moment later.
///
/// # Examples
///
/// ```
/// use core::net::{Ipv4Addr, SocketAddr};
/// use kernel::prelude::*;
/// use rdma::cm::{Listener, ListenerHandler, Net, Scope};
///
/// fn listen<H: ListenerHandler>(scope: &Scope, handler: H) -> Result<Listener<H>> {
///     let local = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 7471));
///     Listener::new(scope, &*Net::current()?, local, 64, handler)
/// }
/// ```
#[must_use = "dropping a listener closes it"]
pub struct Listener<H: ListenerHandler>(Arc<Post<H>>);

impl<H: ListenerHandler> Listener<H> {
    /// Listens at `local` in `net`.
    ///
    /// At most `backlog` requests wait for the handler. Further peers send theirs again, or on
    /// iWARP are refused.
    ///
    /// Context: may sleep.
    pub fn new(
        scope: &Scope,
        net: &Net,
        local: impl Into<Address>,
        backlog: u16,
        handler: H,
    ) -> Result<Self> {
        Self::with_options(
            scope,
            net,
            local,
            backlog,
            &ListenerOptions::default(),
            handler,
        )
    }

    /// As [`Listener::new`], with options.
    ///
    /// Context: may sleep.
    pub fn with_options(
        scope: &Scope,
        net: &Net,
        local: impl Into<Address>,
        backlog: u16,
        options: &ListenerOptions,
        handler: H,
    ) -> Result<Self> {
        if backlog == 0 {
            return Err(EINVAL);
        }
        let inner = Inner {
            handler: Some(KBox::new(handler, GFP_KERNEL)?),
            requests: Fifo::default(),
            address_changed: false,
            device_removed: false,
            closed: false,
            ticket: None,
        };
        let post = pin_init!(Post {
            home: scope.0.clone(),
            backlog: backlog.into(),
            id: Lender::default(),
            inner <- with_class!(c"cm::listener", SpinLockIrq::new(inner)),
            work <- with_class!(c"cm::listener_work", Work::new()),
        });
        let post = Arc::pin_init(post, GFP_KERNEL)?;
        scope.0.join(post.clone(), |ticket| {
            post.inner.lock().ticket = Some(ticket)
        })?;
        let this = Self(post.clone());
        post.id.fill(|| {
            let id = new_id(net, scope.0.owner, post.clone())?;
            if options.freebind {
                id.set_freebind(1)?;
            }
            if options.afonly {
                id.set_afonly(true)?;
            }
            id.bind_addr(&local.into())?;
            id.listen(backlog.into()).map(|()| id)
        })?;
        Ok(this)
    }
}

impl<H: ListenerHandler> Drop for Listener<H> {
    fn drop(&mut self) {
        self.0.clone().close();
    }
}

struct Inner<H: ListenerHandler> {
    /// Missing while the work has it.
    handler: Option<KBox<H>>,
    requests: Fifo<Request<H::Connection>>,
    address_changed: bool,
    device_removed: bool,
    closed: bool,
    ticket: Option<Ticket>,
}

#[pin_data]
struct Post<H: ListenerHandler> {
    home: Arc<Home>,
    backlog: usize,
    id: Lender<Id<Self>>,
    #[pin]
    inner: SpinLockIrq<Inner<H>>,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl{H: ListenerHandler} HasWork<Self> for Post<H> { self.work }
}

impl<H: ListenerHandler> Post<H> {
    /// Context: any.
    fn note(self: &Arc<Self>, change: impl FnOnce(&mut Inner<H>)) {
        change(&mut self.inner.lock());
        self.home.wake(self);
    }

    fn take_apart(&self) {
        let Some(ticket) = self.inner.lock().ticket.take() else {
            return;
        };
        drop(self.id.close());
        let mut inner = self.inner.lock();
        let (requests, handler) = (mem::take(&mut inner.requests), inner.handler.take());
        let wanted = !inner.closed;
        drop(inner);
        drop(requests);
        if let Some(mut handler) = handler.filter(|_| wanted) {
            handler.event(ListenerEvent::DeviceRemoved);
        }
        self.home.leave(ticket);
    }
}

impl<H: ListenerHandler> WorkItem for Post<H> {
    type Pointer = Arc<Self>;

    /// Delivers one event, so that a busy listener takes turns with the connections.
    fn run(this: Arc<Self>) {
        let _within = this.home.enter();
        let mut inner = this.inner.lock();
        if inner.closed || inner.device_removed {
            drop(inner);
            return this.take_apart();
        }
        let event = match mem::take(&mut inner.address_changed) {
            true => Some(ListenerEvent::AddressChanged),
            false => inner.requests.pop().map(ListenerEvent::Request),
        };
        let handler = inner.handler.take_if(|_| event.is_some());
        drop(inner);
        if let Some((mut handler, event)) = handler.zip(event) {
            handler.event(event);
            this.note(|inner| inner.handler = Some(handler));
        }
    }
}

impl<H: ListenerHandler> Member for Post<H> {
    fn close(self: Arc<Self>) {
        self.note(|inner| inner.closed = true);
    }
}

impl<H: ListenerHandler> Handler for Post<H> {
    fn event(self: &Arc<Self>, _: &Running<'_>, event: &Event<'_>) {
        match event.kind {
            EventType::AddrChange => self.note(|it| it.address_changed = true),
            EventType::DeviceRemoval => self.note(|it| it.device_removed = true),
            _ => (),
        }
    }

    fn request(self: &Arc<Self>, id: &NewId<'_>, request: &ConnParam<'_>) -> Result {
        if self.inner.lock().requests.len() >= self.backlog {
            return Err(ENOMEM);
        }
        let room = FifoReservation::new(GFP_KERNEL)?;
        let request = Request::new(&self.home, id, request)?;
        self.note(|inner| _ = inner.requests.push(room, request));
        Ok(())
    }
}
