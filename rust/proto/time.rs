// SPDX-License-Identifier: GPL-2.0

//! Time, as the protocol sees it. The caller owns the clock.

use core::ops::Add;

/// A length of time in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Millis(pub u32);

impl Add for Millis {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// A reading of a monotonic clock, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(pub u64);

impl Instant {
    /// Later than any other.
    pub const NEVER: Self = Self(u64::MAX);

    /// Returns the time left until `later`, or zero if it has passed.
    pub fn until(self, later: Self) -> Millis {
        Millis(u32::try_from(later.0.saturating_sub(self.0)).unwrap_or(u32::MAX))
    }
}

impl Add<Millis> for Instant {
    type Output = Self;

    fn add(self, delay: Millis) -> Self {
        Self(self.0.saturating_add(delay.0.into()))
    }
}

/// InfiniBand's five-bit encoding of a time: 4.096 µs times two to the power of the code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TimeCode(u8);

impl TimeCode {
    /// Creates a code; one that does not fit becomes the longest.
    pub const fn new(code: u8) -> Self {
        Self(if code > 31 { 31 } else { code })
    }

    /// Returns the exponent.
    pub const fn get(self) -> u8 {
        self.0
    }

    /// Converts to milliseconds, taking 2^8 units (1.05 ms) as one and as the least.
    pub const fn millis(self) -> Millis {
        Millis(1 << self.0.saturating_sub(8))
    }

    /// Returns twice this time.
    pub const fn doubled(self) -> Self {
        Self::new(self.0 + 1)
    }

    /// Returns half this time.
    pub const fn halved(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    /// Returns a code for the sum of two times.
    ///
    /// The next code up is twice as long, so it is taken only when the shorter time is at least
    /// half the longer.
    pub fn plus(self, other: Self) -> Self {
        let longer = self.max(other);
        if self.0.abs_diff(other.0) <= 1 {
            longer.doubled()
        } else {
            longer
        }
    }
}
