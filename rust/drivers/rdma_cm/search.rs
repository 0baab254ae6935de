// SPDX-License-Identifier: GPL-2.0

//! A search for the peer's link address that the RDMA core makes, since it may take a while.

use crate::{
    dispatch,
    failures,
    id::Id,
    pending::Question,
    port::Addressing,
    resolve, //
};
use kernel::{
    impl_has_work, new_mutex, new_work,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
    workqueue::{
        Work,
        WorkItem, //
    },
};
use rdma::{
    addr::{
        Resolution,
        Resolver, //
    },
    os::memcg,
    proto::cma::{
        Address,
        Link,
        State, //
    },
};

#[pin_data]
pub(crate) struct Search {
    id: Arc<Id>,
    /// With the local address that the route starts at.
    #[pin]
    outcome: Mutex<Option<Result<(Address, Link)>>>,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for Search { self.work }
}

/// Context: may sleep.
#[inline(never)]
pub(crate) fn start(id: &Arc<Id>, addressing: &Addressing, timeout_ms: c_ulong) -> Result {
    let search = pin_init!(Search {
        id: id.clone(),
        outcome <- new_mutex!(None, "rdma_cm::outcome"),
        work <- new_work!("rdma_cm::search"),
    });
    let search = Arc::pin_init(search, memcg::flags())?;
    let resolution = Resolution::new(search, id.handle.net(), &addressing.link)?;
    // Stored first: the consumer may have started another before `start` returns.
    id.keep_search(&resolution)?;
    id.set_addressing(addressing);
    let started = resolution.start(&addressing.ends, timeout_ms);
    started.inspect_err(|&error| failures::note(id, failures::of_resolution(error)))
}

impl Resolver for Search {
    fn address_resolved(self: &Arc<Self>, outcome: Result<(Address, Link)>) {
        if let Err(error) = outcome {
            failures::note(&self.id, failures::of_resolution(error));
        }
        *self.outcome.lock() = Some(outcome);
        self.id.manager().searches.enqueue(self);
    }
}

impl WorkItem for Search {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        dispatch::under_handler_mutex(&this.id, |held| {
            let adopted = this.adopt()?;
            dispatch::report_outcome(&this.id, held, Question::Address, adopted)
        });
    }
}

impl Search {
    /// The device is taken only now, so that its removal cannot be the id's first event.
    #[inline(never)]
    fn adopt(&self) -> Option<Result> {
        let outcome = self
            .outcome
            .lock()
            .take()
            .filter(|_| self.id.state() == State::AddrQuery)?;
        Some(outcome.and_then(|(local, link)| {
            let mut addressing = self.id.addressing();
            (addressing.ends.local, addressing.link) = (local, link);
            resolve::adopt(&self.id, &addressing)
        }))
    }
}
