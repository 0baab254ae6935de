// SPDX-License-Identifier: GPL-2.0

//! What a handler is told.

use super::{
    ConnectionHandler,
    Request, //
};
use kernel::prelude::*;

/// Something that has happened to a [`Listener`](super::Listener).
///
/// # Examples
///
/// ```
/// use rdma::cm::{ConnectionHandler, ListenerEvent};
///
/// fn is_last<H: ConnectionHandler>(event: &ListenerEvent<H>) -> bool {
///     matches!(event, ListenerEvent::DeviceRemoved)
/// }
/// ```
#[non_exhaustive]
pub enum ListenerEvent<H: ConnectionHandler> {
    /// A peer wants to connect.
    Request(Request<H>),
    /// A bond has moved the listener's address, maybe to another device.
    AddressChanged,
    /// The device that the listener is bound to has gone, and the listener is closed.
    DeviceRemoved,
}

/// Something that has happened to a [`Connection`](super::Connection).
///
/// # Examples
///
/// ```
/// use rdma::cm::ConnectionEvent;
///
/// fn count(total: &mut usize, event: ConnectionEvent<'_>) {
///     if let ConnectionEvent::Received(message) = event {
///         *total += message.len();
///     }
/// }
/// ```
///
/// A message is only lent, since its buffer goes back to the adapter:
///
/// ```compile_fail,E0521
/// use rdma::cm::ConnectionEvent;
///
/// fn hoard(kept: &mut kernel::alloc::KVec<&'static [u8]>, event: ConnectionEvent<'_>) {
///     if let ConnectionEvent::Received(message) = event {
///         kept.push_within_capacity(message);
///     }
/// }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum ConnectionEvent<'a> {
    /// Messages can be sent. At the end that connected, it has the private data of the reply, which
    /// InfiniBand and RoCE pad with zeros.
    Established(&'a [u8]),
    /// A message has come. At the end that accepted, that can happen before `Established`: keep the
    /// message, and call [`Notifier::establish`](super::Notifier::establish).
    Received(&'a [u8]),
    /// A message has been delivered, and there is room for another.
    Sent,
    /// [`Link::reserve`](super::Link::reserve) has given `EAGAIN`, and there is room again.
    Room,
    /// The outcome of [`Link::set_alternate_path`](super::Link::set_alternate_path). The peer's
    /// refusal is `ECONNREFUSED`.
    PathLoaded(Result),
    /// The QP has moved to its alternate path, and has none now.
    Migrated,
    /// The last event. All that the connection had is released, each operation has had its
    /// completion, and its handler is dropped next.
    Closed(Ending<'a>),
}

/// Why a connection is over, or never came about. The `rdma-cm` tool may know more.
///
/// # Examples
///
/// ```
/// use rdma::cm::Ending;
///
/// fn is_worth_another_try(ending: Ending<'_>) -> bool {
///     !matches!(ending, Ending::Rejected { .. } | Ending::DeviceRemoved)
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ending<'a> {
    /// One of the ends has disconnected, or the peer has forgotten the connection.
    Disconnected,
    /// The peer has refused.
    Rejected {
        /// An `enum ib_cm_rej_reason`, or on iWARP a negative errno.
        reason: c_int,
        /// What the peer's consumer says, if it is the one that refused.
        data: &'a [u8],
    },
    /// The peer could not be reached or has fallen silent, or with `EIO` the QP has failed.
    Failed(Error),
    /// The device has gone.
    DeviceRemoved,
}
