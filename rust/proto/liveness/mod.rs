// SPDX-License-Identifier: GPL-2.0

//! Finding out that a peer is silent, or has forgotten a connection.
//!
//! The established connections between two addresses form a roll. Its [`Census`] sums them up, and
//! its [`Vigil`] says when to send which [`Probe`]. Sums only tell which connections to ask about.
//! One ends only if the peer names it as forgotten, which once true stays true: each connection
//! has an id that is new, so no pair of ids comes twice.

mod census;
mod probe;
mod rate;
mod vigil;

pub use census::{
    Buckets,
    Census,
    Digests,
    Member,
    Pair,
    PeerTimeout, //
};
pub use probe::{
    Answer,
    Finding,
    Pairs,
    Probe,
    Question,
    PROBER, //
};
pub use rate::ProbeRate;
pub use vigil::{
    Duty,
    Order,
    Task,
    Vigil, //
};

/// Spreads each bit of `word` over all of the result.
#[inline]
fn scramble(word: u64) -> u64 {
    let fold = |it: u64| (it ^ (it >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = fold(fold(word));
    mixed ^ (mixed >> 29)
}
