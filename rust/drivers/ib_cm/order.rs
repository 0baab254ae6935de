// SPDX-License-Identifier: GPL-2.0

//! Keeping a peer's request behind its earlier events.
//!
//! The handlers of different ids run side by side. But a server for one client must hear that the
//! last connection has ended before it hears of the next, as it does from the C manager.

use core::num::NonZeroU8;
use kernel::{
    new_condvar,
    new_spinlock_irq,
    prelude::*,
    sync::{
        CondVar,
        SpinLockIrq, //
    },
    time::msecs_to_jiffies, //
};
use rdma::proto::{
    time::{
        Instant,
        Millis, //
    },
    wire::Guid, //
};

/// A handler that takes longer is not waited for.
const LONGEST_WAIT: Millis = Millis(1000);

/// Peers share these by a hash, so that an event needs no memory.
const TALLIES: usize = u8::MAX as usize;

/// Counts the ids of a peer whose handlers have yet to deal with a message.
#[derive(Clone, Copy, Default)]
struct Tally {
    busy: u32,
    /// Moves on whenever the count is back at zero.
    round: u8,
    awaited: bool,
    latest: Instant,
}

/// Says that an id is counted.
pub(crate) struct Busy {
    tally: NonZeroU8,
    round: u8,
}

#[pin_data]
pub(crate) struct Order {
    #[pin]
    tallies: SpinLockIrq<KVec<Tally>>,
    #[pin]
    round_over: CondVar,
}

fn tally_of(peer: Guid) -> NonZeroU8 {
    let hash = peer.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
    NonZeroU8::new(hash as u8).unwrap_or(NonZeroU8::MIN)
}

fn index(tally: NonZeroU8) -> usize {
    usize::from(tally.get() - 1)
}

impl Order {
    /// Context: may sleep.
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            tallies <- new_spinlock_irq!(
                KVec::from_elem(Tally::default(), TALLIES, GFP_KERNEL)?,
                "ib_cm::order"
            ),
            round_over <- new_condvar!("ib_cm::round_over"),
        })
    }

    fn end_round(&self, tally: &mut Tally) {
        (tally.busy, tally.round) = (0, tally.round.wrapping_add(1));
        if core::mem::take(&mut tally.awaited) {
            self.round_over.notify_all();
        }
    }

    /// Counts an id that has got a message from `peer` for its handler.
    ///
    /// Context: any.
    pub(crate) fn begin(&self, peer: Guid, now: Instant) -> Busy {
        let tally = tally_of(peer);
        let it = &mut self.tallies.lock()[index(tally)];
        (it.busy, it.latest) = (it.busy.saturating_add(1), now);
        Busy {
            tally,
            round: it.round,
        }
    }

    /// Waits until the handlers have dealt with what `peer` has sent so far.
    ///
    /// Context: may sleep.
    pub(crate) fn wait_for_events_of(&self, peer: Guid, now: impl Fn() -> Instant) {
        let index = index(tally_of(peer));
        let mut tallies = self.tallies.lock();
        let Tally { round, latest, .. } = tallies[index];
        while tallies[index].busy > 0 && tallies[index].round == round {
            let left = now().until(latest + LONGEST_WAIT);
            if left == Millis(0) {
                return self.end_round(&mut tallies[index]);
            }
            tallies[index].awaited = true;
            let _ = (self.round_over)
                .wait_interruptible_timeout(&mut tallies, msecs_to_jiffies(left.0));
        }
    }

    /// Notes that the id's handler is done.
    ///
    /// Context: any.
    pub(crate) fn end(&self, busy: Busy) {
        let it = &mut self.tallies.lock()[index(busy.tally)];
        if it.round == busy.round {
            it.busy = it.busy.saturating_sub(1);
            if it.busy == 0 {
                self.end_round(it);
            }
        }
    }
}
