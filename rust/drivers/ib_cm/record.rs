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
    hidden: bool,
    born: u32,
    resends: u16,
    tries: u8,
}

fn ticks(time: Instant) -> u32 {
    (time.0 / MILLIS_PER_TICK) as u32
}

impl Record {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            process: None,
            hidden: false,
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
            None if self.hidden => Listing::Hidden,
            None => Listing::AsModule,
        }
    }

    pub(crate) fn set_listing(&mut self, listing: Listing) {
        (self.process, self.hidden) = match listing {
            Listing::AsModule => (None, false),
            Listing::AsProcess(owner) => (Some(owner), false),
            Listing::Hidden => (None, true),
        };
    }

    /// Counts a datagram that the id sends.
    pub(crate) fn count(&mut self, purpose: Purpose) {
        match purpose {
            Purpose::Request | Purpose::First => return self.tries = 1,
            Purpose::Resend => self.tries = self.tries.saturating_add(1),
            Purpose::Echo => (),
        }
        self.resends = self.resends.saturating_add(1);
    }
}
