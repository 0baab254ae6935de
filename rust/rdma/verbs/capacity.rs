// SPDX-License-Identifier: GPL-2.0

//! What a user asks of a connection's queues.

/// How much a connection can do with its user's buffers. Start from the default, and change fields.
///
/// All that it takes is allocated with the connection. What its adapter cannot do gives `EINVAL`
/// there.
///
/// # Examples
///
/// ```
/// use rdma::cm::Options;
///
/// /// For 32 transfers at once, each of 128 KiB in pages.
/// fn for_a_target() -> Options {
///     let mut options = Options::default();
///     options.capacity.operations = 32;
///     options.capacity.segments = 32;
///     options.capacity.pages = 32;
///     options
/// }
/// ```
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Capacity {
    /// How many [`Room`](super::Room)s there are; none by default.
    pub operations: u16,
    /// The most segments that a buffer has in use; 1 by default. That of a message can have no more
    /// than the adapter gathers either, which is 6 for siw, and never more than 16.
    pub segments: u16,
    /// The most pages that the buffer of a READ, a WRITE or a region touches. By default none, so
    /// that there are only messages.
    pub pages: u32,
    /// Whether a room can hold a [`Region`](super::Region); not by default.
    pub regions: bool,
    /// How many READs may be on the wire at once, each way; 16 by default. The ends agree on what
    /// both can do, and further READs wait in the adapter.
    pub reads: u8,
}

impl Default for Capacity {
    fn default() -> Self {
        Self {
            operations: 0,
            segments: 1,
            pages: 0,
            regions: false,
            reads: 16,
        }
    }
}

/// Where a connection's messages arrive.
///
/// # Examples
///
/// ```
/// use rdma::{cm::Options, verbs::Receives};
///
/// /// For one of thousands of connections. It has no buffer of its own.
/// fn frugal() -> Options {
///     let mut options = Options::default();
///     options.depth = 0;
///     options.receives = Receives::Shared(16);
///     options.capacity.operations = 16;
///     options
/// }
/// ```
#[derive(Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub enum Receives {
    /// In buffers of the connection's, which its handler borrows. There is room for
    /// [`Options::depth`](crate::cm::Options::depth) messages.
    #[default]
    Lent,
    /// In so many buffers of the user's, which the handler gets as completions.
    Own(u16),
    /// As `Lent`, in a queue that the scope's connections on one device share.
    ///
    /// A connection fails when more than so many of its messages wait for its handler, so that it
    /// cannot starve the others. It can have no regions, and on iWARP issue no READ, since the
    /// keys would serve every peer.
    Shared(u16),
}
