// SPDX-License-Identifier: GPL-2.0

//! What a port remembers: its peers' pace, and the requests that are over.
//!
//! None of it is needed to go on, so without memory it is simply not kept.

use crate::{
    abi::parameters,
    port::{
        Port,
        SWEEP, //
    },
};
use kernel::{
    alloc::flags::__GFP_NOWARN,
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
        },
    },
    proto::{
        ib::{
            Fingerprint,
            PeerAddress,
            Step,
            REMEMBERED_FOR,
            REPLAYED_FOR, //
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
    },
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
    pub(crate) fn remember(self: &Arc<Self>, request: Fingerprint, answer: Option<Mad>) {
        let answer = answer.map(|mad| KBox::new(mad, GFP_ATOMIC | __GFP_NOWARN));
        let Ok(answer) = answer.transpose() else {
            return;
        };
        let now = self.manager.now();
        let blank = || Finished {
            answer: None,
            first_copy: None,
        };
        self.record(|it| {
            *it.requests.entry(request, now, blank)? = Finished { answer, ..blank() };
            Some(())
        });
    }

    /// Notes a copy of a request. Returns what [`Port::remember`] was given, if that still holds.
    pub(crate) fn recall(&self, request: Fingerprint) -> Option<Option<Mad>> {
        let mut history = self.history.lock();
        let (finished, now) = (history.requests.get_mut(&request)?, self.manager.now());
        let first_copy = *finished.first_copy.get_or_insert(now);
        (now < first_copy + REPLAYED_FOR).then(|| finished.answer.as_deref().copied())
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
            let pace = history.paces.entry(peer, now, Pace::default)?;
            Some(use_it(pace, &mut history.probes))
        })
    }

    /// Learns from the answer that `step` takes, and times the message that it sends.
    pub(crate) fn pace(self: &Arc<Self>, peer: PeerAddress, step: &mut Step, now: Instant) {
        if parameters::early_resend() == 0 {
            return;
        }
        if let Some(flight) = step.answers() {
            self.with_pace(peer, now, |pace, _| pace.answered(flight, now));
        }
        step.hasten(|| {
            let pace = self.history.lock().paces.get(&peer).copied();
            Eagerness {
                timeout: pace.unwrap_or_default().timeout(),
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
