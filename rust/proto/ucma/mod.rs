// SPDX-License-Identifier: GPL-2.0

//! The commands of `/dev/infiniband/rdma_cm`.
//!
//! A [`Write`] turns a system call into a [`Call`], and knows where the outcome goes. Faults are
//! found in the order in which the C module finds them, so that the errno is the same.
//!
//! Context: whatever the given [`Memory`](crate::uapi::Memory) needs.

pub mod abi;
mod command;
mod event;
mod option;
mod query;
mod reply;

pub use command::{
    Buffer,
    Write, //
};
pub use event::{
    Delivery, //
};
pub use query::{
    Fabric,
    Placement,
    Whereabouts, //
};

use crate::{
    cma::{
        Address,
        PortSpace, //
    },
    uapi::{
        shared::PackedPath, //
        Refusal,
    }, //
};

/// The flags of a path that serves for everything, in both directions.
const SOLE_PATH: u32 = 0b10_1011;

/// What the caller wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call<'a> {
    /// Make an id.
    Create {
        /// The cookie for its events. With zero it has none.
        uid: u64,
        /// Its port space.
        space: PortSpace,
        /// An `enum ib_qp_type`, which need not be one that exists.
        qp_type: u8,
    },
    /// Destroy this id.
    Destroy(u32),
    /// Take the oldest event.
    Fetch,
    /// Take an id over from the file that `fd` names.
    Migrate {
        /// The id.
        id: u32,
        /// The file descriptor.
        fd: u32,
    },
    /// Leave this multicast group.
    Leave(u32),
    /// Do something with an id.
    On {
        /// The id.
        id: u32,
        /// Some bad parameters are reported only if the id is good.
        action: Result<&'a Action<'a>, Refusal>,
    },
}

/// A command for one id. Each has the name of the manager's function, where there is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Action<'a> {
    Bind(Address),
    ResolveAddr {
        local: Address,
        remote: Address,
        timeout_ms: u32,
    },
    ResolveService(abi::IbService),
    /// With the timeout, in milliseconds.
    ResolveRoute(u32),
    /// With the backlog that was asked for.
    Listen(u32),
    Connect(Offer<'a>),
    /// With the id's cookie from now on.
    Accept(u64, Offer<'a>),
    /// An accept that has no parameters, and answers a reply.
    Confirm,
    Reject {
        reason: u8,
        data: &'a [u8],
    },
    Disconnect,
    /// With an `enum ib_event_type`.
    Notify(u32),
    /// With an `enum ib_qp_state` that exists.
    InitQpAttr(u32),
    Query(Query),
    Set(Setting),
    Join {
        uid: u64,
        group: Address,
        join_state: u8,
    },
    /// Queue an event of the caller's making.
    Post {
        event: u32,
        status: u32,
        argument: u64,
    },
}

/// What one end says of itself. The fields are those of [`abi::ConnParam`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs)]
pub struct Offer<'a> {
    /// It has 24 bits.
    pub qp_num: u32,
    pub qkey: u32,
    /// No more than 255 bytes.
    pub private_data: &'a [u8],
    pub srq: u8,
    pub responder_resources: u8,
    pub initiator_depth: u8,
    pub flow_control: u8,
    pub retry_count: u8,
    pub rnr_retry_count: u8,
    /// Zeros from a library that knows nothing of vendor options.
    pub ece: crate::ib::Ece,
}

/// Where the private data is in [`abi::ConnParam`] and in [`abi::Reject`].
const DATA_AT: usize = 8;

/// What can be asked about an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    /// Its IP addresses and its paths.
    Route,
    /// Its addresses.
    Addresses,
    /// The same, as native InfiniBand addresses.
    Gids,
    /// Its paths, packed.
    Paths,
    /// The services that it has found.
    Services,
}

/// An option of an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Setting {
    Tos(u8),
    ReuseAddr(bool),
    AfOnly(bool),
    AckTimeout(u8),
    /// The path, in place of resolving one.
    Path(PackedPath),
    CmTimeout(abi::CmTimeout),
    /// Without a path, it only asks for the events.
    AltPath(Option<PackedPath>),
    /// In seconds.
    PeerTimeout(u32),
    Freebind(u32),
}
