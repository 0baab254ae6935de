// SPDX-License-Identifier: GPL-2.0

//! A search for the peer's link address that the RDMA core makes, since it may take a while.
//!
//! The network stack asks three times and then gives up, and the core does not ask again. So it is
//! given a second at a time, for as long as the caller allows.

use crate::{
    dispatch,
    failures,
    id::Id,
    pending::Question,
    port::Addressing,
    resolve,
    story, //
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
    workqueue::{
        impl_has_delayed_work,
        new_delayed_work,
        DelayedWork,
        WorkItem, //
    }, //
};
use rdma::{
    addr::{
        Resolution,
        Resolver, //
    },
    os::{
        memcg,
        workqueue::{
            self,
            Timer,
            WorkQueue, //
        }, //
    },
    proto::cma::{
        Address,
        Link,
        State, //
    }, //
};

const SLICE_MS: u32 = 1000;

#[pin_data]
pub(crate) struct Search {
    id: Arc<Id>,
    /// In milliseconds of the manager's age.
    deadline: u64,
    /// With the local address that the route starts at.
    #[pin]
    outcome: Mutex<Option<Result<(Address, Link)>>>,
    #[pin]
    work: DelayedWork<Self>,
}

impl_has_delayed_work! {
    impl HasDelayedWork<Self> for Search { self.work }
}

fn now(id: &Id) -> u64 {
    id.manager().age().as_millis().unsigned_abs()
}

/// Context: may sleep.
#[inline(never)]
pub(crate) fn start(id: &Arc<Id>, addressing: &Addressing, timeout_ms: c_ulong) -> Result {
    let search = pin_init!(Search {
        id: id.clone(),
        deadline: now(id).saturating_add(timeout_ms as u64),
        outcome <- new_mutex!(None, "rdma_cm::outcome"),
        work <- new_delayed_work!("rdma_cm::search"),
    });
    let search = Arc::pin_init(search, memcg::flags())?;
    let resolution = search.prepare(addressing)?;
    id.set_addressing(addressing);
    story::note_question(id);
    let started = resolution.start(&addressing.ends, first_slice(id, addressing, timeout_ms));
    started.inspect_err(|&error| failures::note_unresolved(id, error))
}

/// Across an InfiniBand router the core asks a daemon, whose answer to an earlier slice would be
/// lost.
#[inline(never)]
fn first_slice(id: &Id, Addressing { ends, link }: &Addressing, timeout_ms: c_ulong) -> c_ulong {
    let is_routed = |(from, to)| {
        id.handle
            .net()
            .is_routed_off_ethernet(link.interface, from, to)
    };
    match ends.local.ip().zip(ends.remote.ip()).is_some_and(is_routed) {
        true => timeout_ms,
        false => timeout_ms.min(SLICE_MS as c_ulong),
    }
}

/// Ends the search of an id that is being destroyed.
///
/// Context: may sleep.
pub(crate) fn cancel(resolution: Arc<Resolution<Search>>) {
    workqueue::disarm(resolution.resolver());
}

impl Resolver for Search {
    fn address_resolved(self: &Arc<Self>, outcome: Result<(Address, Link)>) {
        *self.outcome.lock() = Some(outcome);
        workqueue::arm(self, 0);
    }
}

impl Timer<0> for Search {
    fn queue(&self) -> &WorkQueue {
        &self.id.manager().searches
    }
}

impl WorkItem for Search {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        if this.goes_on() {
            return;
        }
        dispatch::under_handler_mutex(&this.id, |held| {
            let adopted = this.adopt()?;
            dispatch::report_outcome(&this.id, held, Question::Address, adopted)
        });
    }
}

impl Search {
    /// The id keeps it before it starts: the consumer may have started another before that returns.
    fn prepare(self: &Arc<Self>, addressing: &Addressing) -> Result<Arc<Resolution<Self>>> {
        let resolution = Resolution::new(self.clone(), self.id.handle.net(), &addressing.link)?;
        self.id.keep_search(&resolution).map(|()| resolution)
    }

    /// Asks again, and returns true, if there has been no answer and there is time left.
    #[inline(never)]
    fn goes_on(self: &Arc<Self>) -> bool {
        let left = self
            .deadline
            .saturating_sub(now(&self.id))
            .min(SLICE_MS.into()) as u32;
        let is_unanswered = matches!(*self.outcome.lock(), Some(Err(ETIMEDOUT)));
        if !is_unanswered || left == 0 || self.id.state() != State::AddrQuery {
            return false;
        }
        let addressing = self.id.addressing();
        if (self.prepare(&addressing))
            .and_then(|it| it.start(&addressing.ends, left as c_ulong))
            .is_err()
        {
            // The route or the address may be back in time.
            self.id.unless_destroyed(|| workqueue::arm(self, left));
        }
        true
    }

    /// The device is taken only now, so that its removal cannot be the id's first event.
    #[inline(never)]
    fn adopt(&self) -> Option<Result> {
        let outcome = self
            .outcome
            .lock()
            .take()
            .filter(|_| self.id.state() == State::AddrQuery)?;
        let outcome = outcome.inspect_err(|&error| failures::note_unresolved(&self.id, error));
        Some(outcome.and_then(|(local, link)| {
            let mut addressing = self.id.addressing();
            (addressing.ends.local, addressing.link) = (local, link);
            resolve::adopt(&self.id, &addressing)
        }))
    }
}
