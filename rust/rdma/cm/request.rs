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
    proto::wire::RejectReason,
    rdma_cm::{
        IdWithQueues,
        NewId, //
    },
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Release,
        Arc, //
    },
};
use rdma_proto::cma::Address;

/// A request that must be answered, now or later and from any task. Dropping it rejects it.
#[must_use = "dropping a request rejects it"]
pub struct Request<H: ConnectionHandler> {
    connection: Connection<H>,
    peer: Address,
    data: KBox<PrivateData>,
}

impl<H: ConnectionHandler> Request<H> {
    /// Context: may sleep.
    pub(super) fn new(home: &Arc<Home>, id: &NewId<'_>, data: &[u8]) -> Result<Self> {
        let this = Self {
            data: KBox::new(PrivateData::new(data), GFP_KERNEL)?,
            connection: Connection::own(Endpoint::new(home)?),
            peer: id.peer(),
        };
        let endpoint = &this.connection.0;
        endpoint
            .wire
            .fill(|| id.adopt(endpoint.clone()).map(IdWithQueues::new))?;
        Ok(this)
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
        let handler = KBox::new(handler, GFP_KERNEL)?;
        let endpoint = &self.connection.0;
        let wire = endpoint.wire.borrow().ok_or(ECONNABORTED)?;
        options
            .peer_timeout
            .map_or(Ok(()), |it| wire.set_peer_timeout(it))?;
        endpoint.inner.lock().handler = Some(handler);
        endpoint.receiving.store(true, Release);
        // Under the loan, so that the handler of a failed accept is not told of the end.
        let held = wire.create_queues(endpoint.home.owner, options.depth, options.message_size);
        let accepted = held.and_then(|held| held.accept(&conn_param(data)));
        accepted.inspect_err(|_| self.connection.close())?;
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
