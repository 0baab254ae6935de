// SPDX-License-Identifier: GPL-2.0

//! What must be remembered of a finished request, so that a late copy does not look new.

use super::Machine;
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
        let words = request.chunks(8).chain(gid.0.chunks(8));
        let words = words.map(|word| word.try_into().map_or(0, u64::from_ne_bytes));
        let hash = words.chain([lid.into()]).fold(secret, |hash, word| {
            let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
            (product as u64 ^ (product >> 64) as u64).wrapping_add(secret)
        });
        Self(NonZeroU64::MIN | hash)
    }
}

impl<M> Machine<M> {
    /// Returns the answer for a copy of the request that made this id, once the id is done with it.
    ///
    /// There is none if the request was accepted, or withdrawn by its sender.
    pub fn replay(&self) -> Option<Mad> {
        match Header::parse(&self.last_sent).kind()? {
            Kind::SidrRep => Some(self.last_sent),
            Kind::Rej => {
                let mut packet = Packet::parse(&self.last_sent).ok()?;
                if let Message::Rej(rej) = &mut packet.message {
                    // Whoever repeats a REQ has missed any REP, and heeds no other subject.
                    rej.subject = Subject::REQ;
                }
                Some(packet.emit())
            }
            _ => None,
        }
    }
}
