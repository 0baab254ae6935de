// SPDX-License-Identifier: GPL-2.0

//! The commands of the ucm device.
//!
//! [`ioctl`] and [`mod@write`] each turn a system call into a [`Call`] and a [`Reply`] that knows
//! where its outcome goes. The latter restates its commands as ioctl structures, so there is one
//! set of checks. Nothing that they return needs checking again.
//!
//! The functions that hold a structure are kept out of line, or their frames would add up.
//!
//! Context: whatever the given [`Memory`](crate::uapi::Memory) needs.

pub mod abi;
mod action;
mod event;
pub mod ioctl;
mod path;
pub mod policy;
pub mod write;

use crate::uapi::{
    shared,
    Refusal, //
};

pub use action::{
    Action,
    QpState, //
};
pub use event::{
    Delivery,
    Event,
    Request, //
};

/// What the caller wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "there is no heap")]
pub enum Call {
    /// Describe the interface.
    Query,
    /// Make a handle with this cookie.
    Create(u64),
    /// Destroy this handle.
    Destroy(u32),
    /// Take the oldest event.
    Fetch {
        /// The cookie for the handle that a request brings. Without one, its events must wait.
        new_cookie: Option<u64>,
    },
    /// Do something with a handle.
    On {
        /// The handle.
        id: u32,
        /// A bad parameter is reported only if the handle is good.
        action: Result<Action, Refusal>,
    },
}

/// What a call has to tell its caller.
#[derive(Clone, Copy, Debug)]
pub enum Outcome<'a> {
    /// What the interface offers.
    Query {
        /// The feature bits.
        features: u64,
        /// The limit on a file's handles.
        max_handles: u32,
        /// The limit on a listener's unfetched requests.
        max_requests: u32,
    },
    /// The new handle.
    Created(u32),
    /// How many events were fetched for the handle.
    Destroyed(u32),
    /// The handle's attributes.
    Attributes(&'a abi::v5::AttrIdResp),
    /// The attributes for a QP's transition.
    QpAttributes(&'a shared::QpAttr),
    /// An event.
    Fetched(&'a Delivery),
}

/// The way back to a caller.
pub trait Reply {
    /// Writes `outcome` to the caller's memory. It may be called again, to replace it.
    fn send(&self, outcome: Outcome<'_>) -> Result<(), Refusal>;
}
