// SPDX-License-Identifier: GPL-2.0

//! Sets of service ids, as a listener with a mask takes them.

use crate::wire::ServiceId;

/// The service ids that agree with one id in the bits of a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Services {
    first: u64,
    mask: u64,
}

impl Services {
    /// Every id. No set sorts before it.
    pub const ALL: Self = Self::masked(ServiceId(0), 0);

    /// The ids that the manager gives out. Listening on the first of them asks for one.
    pub const ASSIGNED: Self = Self::masked(ServiceId(0x02 << 56), 0xff << 56);

    /// Creates the set of one id.
    pub const fn only(id: ServiceId) -> Self {
        Self::masked(id, u64::MAX)
    }

    /// Creates the set of the ids that equal `id` under `mask`.
    pub const fn masked(id: ServiceId, mask: u64) -> Self {
        Self {
            first: id.0 & mask,
            mask,
        }
    }

    /// Returns the lowest id.
    pub const fn first(self) -> ServiceId {
        ServiceId(self.first)
    }

    /// Returns the highest id.
    pub const fn last(self) -> ServiceId {
        ServiceId(self.first | !self.mask)
    }

    /// Returns the mask.
    pub const fn mask(self) -> u64 {
        self.mask
    }

    /// Returns whether there is just one id.
    pub const fn is_single(self) -> bool {
        self.mask == u64::MAX
    }

    /// Returns whether `id` is in the set.
    pub const fn contains(self, id: ServiceId) -> bool {
        self.overlaps(Self::only(id))
    }

    /// Returns whether some id is in both sets.
    pub const fn overlaps(self, other: Self) -> bool {
        (self.first ^ other.first) & self.mask & other.mask == 0
    }
}
