// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand and RoCE connection protocol.
//!
//! A [`Machine`] is one id. It moves in three parts: [`Machine::plan`] says what an [`Input`] would
//! do, the caller performs the [`Step`]'s one fallible effect, the send, and [`Machine::commit`]
//! makes it so. A failed send therefore leaves the state as it was.
//!
//! A machine holds no datagram. Its host keeps those that events are about, and the one that it may
//! have to send again.

mod claim;
mod command;
mod compose;
mod connection;
mod kinship;
mod lap;
mod machine;
mod mailbox;
mod params;
mod path;
mod qp;
mod reaction;
mod receive;
mod replay;
mod routes;
mod sender;
mod services;
mod state;
mod step;
pub mod stray;
mod timer;

pub use claim::{
    Claim,
    Claims,
    Whereabouts, //
};
pub use command::Command;
pub use connection::MAX_MTU;
pub use connection::{
    Adapter,
    Connection,
    Peer,
    Transport, //
};
pub use kinship::Loss;
pub use lap::LapState;
pub use machine::{
    Input,
    Machine, //
};
pub use mailbox::{
    Event,
    Mailbox,
    Notice,
    Task, //
};
pub use params::*;
pub use path::{
    Arrival,
    Path,
    PathKind,
    RequestPaths, //
};
pub use qp::*;
pub use reaction::Reaction;
pub use receive::Addressee;
pub use replay::{
    make_replay,
    Fingerprint,
    REMEMBERED_FOR,
    REPLAYED_FOR, //
};
pub use routes::Routes;
pub use sender::{
    Excuse,
    Finding,
    Inquiry,
    PeerAddress,
    Sender, //
};
pub use services::Services;
pub use state::{
    State,
    Trigger, //
};
pub use step::{
    Outgoing,
    Purpose,
    Refusal,
    Step, //
};
pub use timer::Alarm;
