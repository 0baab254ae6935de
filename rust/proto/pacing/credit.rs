// SPDX-License-Identifier: GPL-2.0

//! The bound on what one peer is sent beyond the fixed timing.
//!
//! Early resends that do no good come to a small reserve, one a second, and an eighth of the
//! messages that were answered at the first try.

use crate::time::{
    Instant,
    Millis, //
};

/// What a resend costs; an answered message earns one.
const PRICE: u32 = 8;

/// What a new peer starts with, and what time alone fills up to.
const RESERVE: u32 = 16 * PRICE;

const MAX_BALANCE: u32 = 64 * PRICE;

const MILLIS_PER_UNIT: u32 = 1000 / PRICE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Credit {
    balance: u32,
    counted_until: Instant,
}

impl Default for Credit {
    fn default() -> Self {
        Self {
            balance: RESERVE,
            counted_until: Instant(0),
        }
    }
}

impl Credit {
    fn add(&mut self, units: u32, limit: u32) {
        self.balance = self
            .balance
            .saturating_add(units)
            .min(limit)
            .max(self.balance);
    }

    /// Notes a message that was answered without a resend.
    pub(super) fn earn(&mut self) {
        self.add(1, MAX_BALANCE);
    }

    /// Notes a resend that has mended a loss. It pays for two, so that many are mended quickly.
    pub(super) fn refund(&mut self) {
        self.add(2 * PRICE, MAX_BALANCE);
    }

    pub(super) fn covers_resend(&mut self, now: Instant) -> bool {
        let units = self.counted_until.until(now).0 / MILLIS_PER_UNIT;
        self.add(units, RESERVE);
        self.counted_until = match units {
            RESERVE.. => now,
            _ => self.counted_until + Millis(units * MILLIS_PER_UNIT),
        };
        self.balance >= PRICE
    }

    pub(super) fn spend(&mut self) {
        self.balance = self.balance.saturating_sub(PRICE);
    }
}
