// SPDX-License-Identifier: GPL-2.0

//! What is known of a roll's connections without looking at each.

use super::{
    scramble,
    Duty, //
};
use crate::{
    time::Millis,
    wire::CommId, //
};
use core::{
    cmp::Ordering,
    ops::Range, //
};

/// For how many seconds a connection's peer may be silent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PeerTimeout(u16);

impl PeerTimeout {
    /// Twelve hours.
    pub const MAX_SECONDS: u32 = 43_200;
    /// Whatever is set for the system.
    pub const INHERITED: Self = Self(u16::MAX);
    /// For ever.
    pub const NONE: Self = Self(0);

    /// Zero means for ever. Returns `None` for more than [`PeerTimeout::MAX_SECONDS`].
    pub fn new(seconds: u32) -> Option<Self> {
        (seconds <= Self::MAX_SECONDS).then_some(Self(seconds as u16))
    }

    /// Returns what [`PeerTimeout::new`] was given.
    pub fn seconds(self) -> Option<u32> {
        (self != Self::INHERITED).then_some(self.0.into())
    }

    /// Returns the time, if there is one, given the system's.
    #[inline]
    pub fn limit(self, system: Self) -> Option<Millis> {
        let seconds = self.seconds().or(system.seconds())?;
        (seconds != 0).then_some(Millis(1000 * seconds))
    }
}

impl Default for PeerTimeout {
    fn default() -> Self {
        Self::INHERITED
    }
}

/// The two ids of a connection, as the sender of a probe sees them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pair {
    /// The sender's.
    pub local: CommId,
    /// The receiver's.
    pub remote: CommId,
}

impl Pair {
    /// Returns its bucket, and what it adds to that. The other end adds the negative, so the two
    /// cancel even where both are in one roll, as on a loopback.
    #[inline]
    fn digest(self) -> (usize, u32) {
        let (low, high) = (self.local.min(self.remote), self.local.max(self.remote));
        let hash = scramble((u64::from(low.0) << 32) | u64::from(high.0));
        let digest = match self.local.cmp(&self.remote) {
            Ordering::Less => hash as u32 | 1,
            Ordering::Greater => (hash as u32 | 1).wrapping_neg(),
            Ordering::Equal => 1 << 31,
        };
        ((hash >> 32) as usize % Digests::BUCKETS, digest)
    }
}

/// A set of buckets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Buckets(pub u32);

impl Buckets {
    /// Every one.
    pub const ALL: Self = Self(u32::MAX);

    /// Returns whether a connection falls into one of them.
    pub fn contain(self, pair: Pair) -> bool {
        (self.0 >> pair.digest().0) & 1 != 0
    }
}

/// A sum for the connections in each bucket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digests(pub(super) [u32; Self::BUCKETS]);

impl Digests {
    pub(super) const BUCKETS: usize = u32::BITS as usize;

    /// Returns the buckets in which the other end's sums do not cancel these.
    pub fn differences(&self, other: &Self) -> Buckets {
        let sums = self.0.iter().zip(&other.0).rev();
        Buckets(sums.fold(0, |all, (one, other)| {
            (all << 1) | u32::from(one.wrapping_add(*other) != 0)
        }))
    }
}

/// An established connection, as its roll sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    /// Its ids.
    pub pair: Pair,
    /// Whether the peer can be asked if it still has the connection.
    pub is_compared: bool,
    /// Whether the peer may be there on another path.
    pub has_alternate: bool,
    /// How long the peer may be silent.
    pub timeout: PeerTimeout,
}

impl Member {
    /// The keys of those that are compared.
    pub const COMPARED: Range<u64> = 0..2 << 32;
    /// The keys of those that have an alternate path.
    pub const WITH_ALTERNATE: Range<u64> = 1 << 32..3 << 32;

    /// Returns its place in the roll. The first member is the one that probes go with.
    #[inline]
    pub fn key(&self) -> u64 {
        let class = match (self.is_compared, self.has_alternate) {
            (true, false) => 0,
            (true, true) => 1,
            (false, true) => 2,
            (false, false) => 3,
        };
        (class << 32) | u64::from(self.pair.local.0)
    }
}

/// The sums over the members of a roll.
#[derive(Clone, Debug, Default)]
pub struct Census {
    digests: Digests,
    compared: u32,
    /// How many go by the system's time, and how many have one of their own.
    inheriting: u32,
    timed: u32,
    /// No member has a shorter time of its own.
    shortest: Option<Millis>,
    /// How many have just that time. It may be off after a recount that they have come or gone in.
    at_shortest: u32,
}

impl Census {
    /// Counts a member.
    #[inline]
    pub fn enter(&mut self, member: &Member) {
        self.count(member, 1);
        self.include(member.timeout.limit(PeerTimeout::NONE));
    }

    /// Takes back [`Census::enter`].
    #[inline]
    pub fn leave(&mut self, member: &Member) {
        self.count(member, -1);
        if member.timeout.limit(PeerTimeout::NONE) == self.shortest {
            self.at_shortest = self.at_shortest.saturating_sub(1);
        }
        self.shortest.take_if(|_| self.timed == 0);
    }

    #[inline]
    fn count(&mut self, member: &Member, sign: i32) {
        let add = |sum: &mut u32, it: u32| *sum = sum.wrapping_add(it.wrapping_mul(sign as u32));
        if member.is_compared {
            let (bucket, digest) = member.pair.digest();
            add(&mut self.digests.0[bucket], digest);
            add(&mut self.compared, 1);
        }
        match member.timeout {
            PeerTimeout::INHERITED => add(&mut self.inheriting, 1),
            PeerTimeout::NONE => (),
            _ => add(&mut self.timed, 1),
        }
    }

    /// Returns whether those that had the shortest time have gone, which calls for a recount.
    pub fn is_stale(&self) -> bool {
        self.shortest.is_some() && self.at_shortest == 0
    }

    /// Forgets the shortest time, for a caller that is about to [include](Census::include) each
    /// anew.
    pub fn recount(&mut self) {
        self.shortest = None;
    }

    /// Notes a member's own time.
    #[inline]
    pub fn include(&mut self, limit: Option<Millis>) {
        if let Some(limit) = limit.filter(|_| self.timed != 0) {
            if self.shortest.is_none_or(|it| limit < it) {
                (self.shortest, self.at_shortest) = (Some(limit), 0);
            }
            self.at_shortest += u32::from(self.shortest == Some(limit));
        }
    }

    /// Returns the sums to compare with the peer's.
    pub fn digests(&self) -> &Digests {
        &self.digests
    }

    /// Returns what the members call for, given the system's time.
    #[inline]
    pub fn duty(&self, system: PeerTimeout) -> Duty {
        let inherited = system.limit(system).filter(|_| self.inheriting != 0);
        Duty {
            compares: self.compared != 0,
            limit: match (inherited, self.shortest) {
                (Some(one), Some(other)) => Some(one.min(other)),
                (one, other) => one.or(other),
            },
        }
    }
}
