// SPDX-License-Identifier: GPL-2.0

//! A peer's wish to connect.

use super::{
    data::PrivateData,
    endpoint::Endpoint,
    scope::Home,
    Connection,
    ConnectionHandler,
    Options, //
};
use crate::{
    cm::wire::conn_param,
    proto::{
        cma::Depths,
        wire::RejectReason, //
    },
    rdma_cm::{
        ConnParam,
        IdWithQueues,
        NewId, //
    },
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Relaxed,
            Release, //
        },
        Arc, //
    },
};
use rdma_proto::cma::Address;

/// A request that must be answered, now or later and from any task. Dropping it rejects it.
///
/// # Examples
///
/// ```
/// use kernel::prelude::*;
/// use rdma::cm::{ConnectionHandler, Options, Request};
///
/// fn answer<H: ConnectionHandler>(request: Request<H>, handler: H) -> Result {
///     match request.data().starts_with(b"v1") {
///         true => request.accept(&Options::default(), b"v1", handler).map(|it| it.detach()),
///         false => request.reject(b"unknown version"),
///     }
/// }
/// ```
///
/// It is answered once:
///
/// ```compile_fail,E0382
/// use rdma::cm::{ConnectionHandler, Options, Request};
///
/// fn waver<H: ConnectionHandler>(request: Request<H>, handler: H) {
///     request.reject(&[]);
///     request.accept(&Options::default(), &[], handler);
/// }
/// ```
#[must_use = "dropping a request rejects it"]
pub struct Request<H: ConnectionHandler> {
    connection: Connection<H>,
    local: Address,
    peer: Address,
    /// The most that the peer lets this end issue, and wants it to serve.
    depths: Depths,
    data: KBox<PrivateData>,
}

impl<H: ConnectionHandler> Request<H> {
    /// Context: may sleep.
    pub(super) fn new(home: &Arc<Home>, id: &NewId<'_>, request: &ConnParam<'_>) -> Result<Self> {
        let this = Self {
            data: KBox::new(PrivateData::new(request.private_data), GFP_KERNEL)?,
            connection: Connection::own(Endpoint::new(home)?),
            local: id.local(),
            peer: id.peer(),
            depths: request.depths,
        };
        let endpoint = &this.connection.0;
        endpoint
            .wire
            .fill(|| id.adopt(endpoint.clone()).map(IdWithQueues::new))?;
        Ok(this)
    }

    /// Returns the address that the peer has asked for.
    ///
    /// Context: any.
    pub fn local(&self) -> Address {
        self.local
    }

    /// Returns how many READs the peer will serve at once.
    ///
    /// Context: any.
    pub fn reads_served(&self) -> u8 {
        self.depths.initiator
    }

    /// Returns the address that the peer says it has.
    ///
    /// Context: any.
    pub fn peer(&self) -> Address {
        self.peer
    }

    /// Returns the peer's private data, which InfiniBand and RoCE pad with zeros.
    ///
    /// Context: any.
    pub fn data(&self) -> &[u8] {
        self.data.bytes()
    }

    /// Accepts, with `data` for the peer. There is room for 196 bytes on every transport.
    ///
    /// After a failure the peer is rejected, unless it has given up already.
    ///
    /// Context: may sleep.
    pub fn accept(self, options: &Options, data: &[u8], handler: H) -> Result<Connection<H>> {
        let mut handler = KBox::new(handler, GFP_KERNEL)?;
        let endpoint = &self.connection.0;
        let wire = endpoint.wire.borrow().ok_or(ECONNABORTED)?;
        options
            .peer_timeout
            .map_or(Ok(()), |it| wire.set_peer_timeout(it))?;
        let (held, queues) = endpoint.create_queues(&wire, options, &mut handler)?;
        let depths = queues.read_depths();
        let depths = Depths {
            initiator: depths.initiator.min(self.depths.initiator),
            responder: depths.responder.min(self.depths.responder),
        };
        queues.may_read.store(depths.initiator != 0, Relaxed);
        let mut inner = endpoint.inner.lock();
        (inner.handler, inner.options) = (Some(handler), *options);
        drop(inner);
        endpoint.receiving.store(true, Release);
        // Under the loan, so that the handler of a failed accept is not told of the end.
        let accepted = held.accept(&conn_param(data, depths));
        accepted.inspect_err(|_| self.connection.close())?;
        drop(held);
        drop(wire);
        Ok(self.connection)
    }

    /// Rejects, with `data` for the peer. There is room for 148 bytes on every transport.
    ///
    /// After a failure the peer is rejected without them, unless it has given up already.
    ///
    /// Context: may sleep.
    pub fn reject(self, data: &[u8]) -> Result {
        let wire = self.connection.0.wire.borrow().ok_or(ECONNABORTED)?;
        wire.reject(data, RejectReason::CONSUMER_DEFINED)
    }
}
