// SPDX-License-Identifier: GPL-2.0

//! The part of an id that is only for show.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    diagnosis::Owner,
    os::{
        memcg,
        net::Net, //
    },
    proto::{
        ib::Purpose,
        time::Instant, //
    },
};

/// Lets 32 bits hold an age of 13 years.
const MILLIS_PER_TICK: u64 = 100;

/// Whose an id is said to be.
pub(crate) enum Listing {
    AsModule,
    AsProcess(Arc<Owner>),
    /// Its consumer shows it.
    Hidden,
}

impl Listing {
    /// Context: may sleep.
    pub(crate) fn as_caller() -> Result<Self> {
        let owner = Owner::process(&*Net::current()?);
        Ok(Self::AsProcess(Arc::new(owner, memcg::flags())?))
    }
}

/// The part of an id that is only for show. Context: any.
pub(crate) struct Record {
    process: Option<Arc<Owner>>,
    /// Bits, since one more byte would double the size of an id.
    marks: u8,
    born: u32,
    resends: u16,
    tries: u8,
}

const HIDDEN: u8 = 1;
/// Its latest message has had an MRA.
const ACKNOWLEDGED: u8 = 2;
const FAREWELL_NOTED: u8 = 4;

fn ticks(time: Instant) -> u32 {
    (time.0 / MILLIS_PER_TICK) as u32
}

impl Record {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            process: None,
            marks: 0,
            born: ticks(now),
            resends: 0,
            tries: 0,
        }
    }

    pub(crate) fn born(&self) -> Instant {
        Instant(u64::from(self.born) * MILLIS_PER_TICK)
    }

    pub(crate) fn age_ms(&self, now: Instant) -> u64 {
        u64::from(ticks(now).wrapping_sub(self.born)) * MILLIS_PER_TICK
    }

    /// Returns how many of its messages were repeats, and how often the latest has been sent.
    pub(crate) fn resends_and_tries(&self) -> (u32, u32) {
        (self.resends.into(), self.tries.into())
    }

    pub(crate) fn listing(&self) -> Listing {
        match &self.process {
            Some(owner) => Listing::AsProcess(owner.clone()),
            None if self.marks & HIDDEN != 0 => Listing::Hidden,
            None => Listing::AsModule,
        }
    }

    pub(crate) fn set_listing(&mut self, listing: Listing) {
        self.marks &= !HIDDEN;
        self.process = None;
        match listing {
            Listing::AsModule => (),
            Listing::AsProcess(owner) => self.process = Some(owner),
            Listing::Hidden => self.marks |= HIDDEN,
        }
    }

    pub(crate) fn acknowledge(&mut self) {
        self.marks |= ACKNOWLEDGED;
    }

    pub(crate) fn is_acknowledged(&self) -> bool {
        self.marks & ACKNOWLEDGED != 0
    }

    /// Returns true only the first time.
    pub(crate) fn note_farewell(&mut self) -> bool {
        let is_first = self.marks & FAREWELL_NOTED == 0;
        self.marks |= FAREWELL_NOTED;
        is_first
    }

    /// Counts a datagram that the id sends.
    pub(crate) fn count(&mut self, purpose: Purpose) {
        match purpose {
            Purpose::Request | Purpose::First => {
                return (self.tries, self.marks) = (1, self.marks & !ACKNOWLEDGED)
            }
            Purpose::Resend => self.tries = self.tries.saturating_add(1),
            Purpose::Echo => (),
        }
        self.resends = self.resends.saturating_add(1);
    }
}
