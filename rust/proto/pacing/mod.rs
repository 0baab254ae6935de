// SPDX-License-Identifier: GPL-2.0

//! When to send.
//!
//! A message's [`Schedule`] says when it might be resent, its peer's [`Pace`] whether that is worth
//! it, and its peer's [`Window`] when a new request may go at all.

mod credit;
mod pace;
mod queue;
mod round_trip;
mod schedule;
mod window;

pub use pace::{
    Pace,
    ProbeBudget, //
};
pub use queue::{
    PeerWindow,
    Place,
    Queue, //
};
pub use schedule::{
    Eagerness,
    Flight,
    Schedule,
    Timing,
    ORPHAN_SLOT, //
};
pub use window::{
    Errand,
    Lane,
    Turn,
    Window,
    LANES,
    LANE_SHARE,
    MAX_POSTED,
    WINDOW_SIZE, //
};
