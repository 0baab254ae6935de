// SPDX-License-Identifier: GPL-2.0

//! What a port remembers: its peers' pace, and the requests that are over.
//!
//! None of it is needed to go on, so without memory it is simply not kept.

use crate::{
    abi::parameters,
    port::{
        Port,
        SWEEP, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    workqueue::WorkItem, //
};
use rdma::{
    mad::RecvMad,
    os::{
        aging::Aging,
        workqueue::{
            self,
            Timer,
            WorkQueue, //
        }, //
    },
    proto::{
        ib::{
            Fingerprint,
            PeerAddress,
            Step, //
            REMEMBERED_FOR,
            REPLAYED_FOR,
        },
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
        wire::Mad, //
    }, //
};

const MAX_PEERS: usize = 16384;
const MAX_REQUESTS: usize = 16384;

/// A peer's pace is learnt afresh this often, in use or not. That takes one answer.
const PACE_LIFETIME: Millis = Millis(600_000);

const SWEEP_PERIOD: Millis = Millis(5000);

struct Finished {
    /// For a copy, if there is one.
    answer: Option<KBox<Mad>>,
    first_copy: Option<Instant>,
}

pub(crate) struct History {
    pub(super) paces: Aging<PeerAddress, Pace>,
    probes: ProbeBudget,
    requests: Aging<Fingerprint, Finished>,
    sweeping: bool,
    closed: bool,
}

impl History {
    pub(crate) fn new() -> Self {
        Self {
            paces: Aging::new(MAX_PEERS, PACE_LIFETIME),
            probes: ProbeBudget::default(),
            requests: Aging::new(MAX_REQUESTS, REMEMBERED_FOR),
            sweeping: false,
            closed: false,
        }
    }
}

/// Context: any, unless stated.
impl Port {
    /// Runs `change`, which may add to the history.
    fn record<T>(self: &Arc<Self>, change: impl FnOnce(&mut History) -> Option<T>) -> Option<T> {
        let mut history = self.history.lock();
        if history.closed {
            return None;
        }
        if !core::mem::replace(&mut history.sweeping, true) {
            workqueue::arm::<_, SWEEP>(self, SWEEP_PERIOD.0);
        }
        change(&mut history)
    }

    pub(crate) fn fingerprint(&self, request: &RecvMad) -> Fingerprint {
        let (source, _) = request.addresses().unwrap_or_default();
        // On RoCE a LID is whatever the driver left there.
        let lid = if self.hardware.is_roce() {
            0
        } else {
            request.slid()
        };
        Fingerprint::of(request.bytes(), (lid, source), self.manager.secret)
    }

    /// Remembers that a request is over, and what a copy of it is to get.
    pub(crate) fn remember(
        self: &Arc<Self>,
        request: Fingerprint,
        answer: Option<KBox<Mad>>,
        now: Instant,
    ) {
        let finished = Finished {
            answer,
            first_copy: None,
        };
        self.record(|it| it.requests.insert(request, now, finished).ok());
    }

    /// Notes a copy of a request, and returns whether that is still known to be over.
    pub(crate) fn recall(&self, request: Fingerprint) -> bool {
        self.history
            .lock()
            .requests
            .get_mut(&request)
            .is_some_and(|finished| {
                let now = self.manager.now();
                now < *finished.first_copy.get_or_insert(now) + REPLAYED_FOR
            })
    }

    /// Returns the answer that [`Port::remember`] was given.
    pub(crate) fn replay(&self, request: Fingerprint) -> Option<Mad> {
        self.history
            .lock()
            .requests
            .get(&request)?
            .answer
            .as_deref()
            .copied()
    }

    /// Forgets all, for good, so that no timer holds the port.
    ///
    /// Context: may sleep.
    pub(crate) fn close_history(self: &Arc<Self>) {
        let closed = History {
            closed: true,
            ..History::new()
        };
        let forgotten = core::mem::replace(&mut *self.history.lock(), closed);
        workqueue::disarm::<_, SWEEP>(self);
        drop(forgotten);
    }
}

impl Timer<SWEEP> for Port {
    fn queue(&self) -> &WorkQueue {
        &self.manager.timers
    }
}

impl WorkItem<SWEEP> for Port {
    type Pointer = Arc<Self>;

    fn run(port: Arc<Self>) {
        let now = port.manager.now();
        loop {
            // Taken anew for each entry, since it keeps interrupts off.
            let history = &mut *port.history.lock();
            if history.paces.expire_one(now) || history.requests.expire_one(now) {
                continue;
            }
            history.sweeping = !(history.paces.is_empty() && history.requests.is_empty());
            if history.sweeping {
                workqueue::arm::<_, SWEEP>(&port, SWEEP_PERIOD.0);
            }
            return;
        }
    }
}

/// Context: any.
impl Port {
    fn with_pace<T>(
        self: &Arc<Self>,
        peer: PeerAddress,
        now: Instant,
        use_it: impl FnOnce(&mut Pace, &mut ProbeBudget) -> T,
    ) -> Option<T> {
        self.record(|history| {
            let pace = match history.paces.get_mut(&peer) {
                Some(pace) => pace,
                None => {
                    history.paces.insert(peer, now, Pace::default()).ok()?;
                    history.paces.get_mut(&peer)?
                }
            };
            Some(use_it(pace, &mut history.probes))
        })
    }

    /// Has `peer` listed, though nothing may have been learnt of its pace for a while.
    pub(crate) fn keep_listed(self: &Arc<Self>, peer: PeerAddress, now: Instant) {
        self.with_pace(peer, now, |_, _| ());
    }

    /// Learns from the answer that `step` takes, and times the message that it sends.
    #[inline]
    pub(crate) fn pace(self: &Arc<Self>, peer: PeerAddress, step: &mut Step, now: Instant) {
        let eager = || parameters::early_resend() != 0;
        if let Some(flight) = step.answers().filter(|_| eager()) {
            self.with_pace(peer, now, |pace, _| pace.answered(flight, now));
        }
        if !step.starts_schedule() || !eager() {
            return;
        }
        step.hasten(|| {
            let timeout = self.history.lock().paces.get(&peer).map(Pace::timeout);
            Eagerness {
                timeout: timeout.unwrap_or_else(|| Pace::default().timeout()),
                mra_limit: Millis(parameters::mra_limit_ms()),
            }
        });
    }

    pub(crate) fn resends_early(
        self: &Arc<Self>,
        peer: PeerAddress,
        flight: Flight,
        now: Instant,
    ) -> bool {
        self.with_pace(peer, now, |pace, probes| {
            pace.resends_early(flight, probes, now)
        }) == Some(true)
    }
}
