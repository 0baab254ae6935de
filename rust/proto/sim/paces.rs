// SPDX-License-Identifier: GPL-2.0

//! What a host that resends early knows of its peers.

use crate::Address;
use rdma_proto::{
    ib::Step,
    pacing::{
        Eagerness,
        Flight,
        Pace,
        ProbeBudget, //
    },
    time::{
        Instant,
        Millis, //
    },
};
use std::collections::HashMap;

/// The paces of a host's peers.
pub struct Paces {
    peers: HashMap<Address, Pace>,
    probes: ProbeBudget,
    mra_limit: Millis,
}

impl Paces {
    /// Returns those of a host that has heard from nobody.
    pub fn new(mra_limit: Millis) -> Self {
        Self {
            peers: HashMap::new(),
            probes: ProbeBudget::default(),
            mra_limit,
        }
    }

    /// Returns one peer's.
    pub fn of(&mut self, peer: Address) -> &mut Pace {
        self.peers.entry(peer).or_default()
    }

    /// Learns from the answer that `step` takes, and times the message that it sends.
    pub fn time(&mut self, peer: Address, step: &mut Step, now: Instant) {
        let mra_limit = self.mra_limit;
        let pace = self.of(peer);
        if let Some(flight) = step.answers() {
            pace.answered(flight, now);
        }
        step.hasten(|| Eagerness {
            timeout: pace.timeout(),
            mra_limit,
        });
    }

    /// As [`Pace::resends_early`].
    pub fn resends_early(&mut self, peer: Address, flight: Flight, now: Instant) -> bool {
        let pace = self.peers.entry(peer).or_default();
        pace.resends_early(flight, &mut self.probes, now)
    }
}
