// SPDX-License-Identifier: GPL-2.0

//! When to send: the resend schedule of one message, and the window of one peer.

mod schedule;
mod window;

pub use schedule::{
    Schedule,
    Timing, //
};
pub use window::{
    Window,
    WINDOW_SIZE, //
};
