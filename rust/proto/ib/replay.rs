// SPDX-License-Identifier: GPL-2.0

//! What must be remembered of a finished request, so that a late copy does not look new.

use super::Connection;
use crate::{
    time::Millis,
    wire::*, //
};
use core::num::NonZeroU64;

/// How long a finished request is remembered: `rdma_cm` resends one for 74 s.
pub const REMEMBERED_FOR: Millis = Millis(80_000);

/// How long after its first copy a finished request is still known.
///
/// The C manager sends the same bytes when its consumer asks again from the same id. So whoever
/// goes on asking is taken to mean it.
pub const REPLAYED_FOR: Millis = Millis(1000);

/// Names a REQ or SIDR_REQ by its sender and all its bytes.
///
/// The ids in it would not do, since a consumer may ask again from the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(NonZeroU64);

impl Fingerprint {
    /// Takes the fingerprint of a request. `secret` keeps senders from aiming at each other's.
    pub fn of(request: &Mad, sender: (u32, Gid), secret: u64) -> Self {
        let (lid, gid) = sender;
        let mix = |hash: u64, word: u64| {
            let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
            (product as u64 ^ (product >> 64) as u64).wrapping_add(secret)
        };
        let absorb = |hash, bytes: &[u8]| {
            let words = bytes.chunks_exact(8);
            (words.map(|word| word.try_into().map_or(0, u64::from_ne_bytes))).fold(hash, mix)
        };
        let hash = mix(absorb(absorb(secret, request), &gid.0), lid.into());
        Self(NonZeroU64::MIN | hash)
    }
}

impl Connection {
    /// Returns whether a copy of the request that made this id gets an answer once the id is done
    /// with it. It gets none if the request was accepted, or withdrawn by its sender.
    pub fn is_replayed(&self) -> bool {
        self.has_last_sent(Kind::SidrRep) || self.has_last_sent(Kind::Rej)
    }
}

/// Turns the datagram that was kept for an id which [is replayed](Connection::is_replayed) into
/// that answer.
pub fn make_replay(kept: &mut Mad) {
    let Ok(mut packet) = Packet::parse(kept) else {
        return;
    };
    if let Message::Rej(rej) = &mut packet.message {
        // Whoever repeats a REQ has missed any REP, and heeds no other subject.
        rej.subject = Subject::REQ;
        kept[..Kind::Rej.private_data().start].fill(0);
        packet.write_any(&[], kept);
    }
}
