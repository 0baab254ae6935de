// SPDX-License-Identifier: GPL-2.0

//! Calling the consumer's handler, and the events that wait for that.
//!
//! A lower manager's events are reported from its own callback. All others have room in the id, and
//! are reported by its work.

use crate::{
    abi::HandlerLock,
    destroy::Doom,
    event::{
        Event,
        Kind, //
    },
    id::{
        Id,
        Inner,
        EVENTS,
        SEARCH, //
    },
};
use core::mem;
use kernel::{
    prelude::*,
    sync::Arc,
    workqueue::WorkItem, //
};
use rdma::proto::cma::{
    Address,
    Happening,
    Link,
    State, //
};

/// How the id's one query has ended.
pub(crate) enum Outcome {
    /// With the local address that the route starts at.
    Address(Result<(Address, Link)>),
    Service(Result),
    Route(Result),
}

#[derive(Default)]
pub(crate) struct Pending {
    outcome: Option<Outcome>,
    /// Whether the outcome is that of a search, which has its own work.
    searched: bool,
    pub(crate) address_changed: bool,
    pub(crate) peer_moved: bool,
    /// The lower manager has nothing more to say than that timewait is over, so it waits for that.
    pub(crate) unsent_dreq: Option<Error>,
}

impl Pending {
    fn take_outcome(&mut self, searched: bool) -> Option<Outcome> {
        self.outcome.take_if(|_| self.searched == searched)
    }
}

impl Inner {
    fn has_events(&self) -> bool {
        let it = &self.pending;
        let concluded = it.outcome.is_some() && !it.searched;
        concluded || it.address_changed || it.peer_moved || self.groups.has_news()
    }
}

impl WorkItem<SEARCH> for Id {
    type Pointer = Arc<Self>;

    fn run(id: Arc<Self>) {
        let held = id.handle.lock_handler();
        let outcome = id.inner.lock().pending.take_outcome(true);
        let doom = outcome.and_then(|outcome| id.report_outcome(&held, outcome));
        drop(held);
        if let Some(doom) = doom {
            doom.carry_out();
        }
    }
}

impl WorkItem<EVENTS> for Id {
    type Pointer = Arc<Self>;

    /// Delivers one event, so that a busy id takes turns with the others.
    fn run(id: Arc<Self>) {
        let doom = id.report_next(&id.handle.lock_handler());
        if let Some(doom) = doom {
            doom.carry_out();
        }
        if id.inner.lock().has_events() {
            id.wake();
        }
    }
}

impl Id {
    /// Has the waiting events reported.
    ///
    /// Context: any.
    pub(crate) fn wake(self: &Arc<Self>) {
        self.manager.events.enqueue::<_, EVENTS>(self);
    }

    /// Context: any.
    pub(crate) fn conclude(self: &Arc<Self>, outcome: Outcome) {
        self.keep_outcome(outcome, false);
        self.wake();
    }

    /// Context: any.
    pub(crate) fn conclude_search(self: &Arc<Self>, found: Result<(Address, Link)>) {
        self.keep_outcome(Outcome::Address(found), true);
        self.manager.searches.enqueue::<_, SEARCH>(self);
    }

    fn keep_outcome(&self, outcome: Outcome, searched: bool) {
        let pending = &mut self.inner.lock().pending;
        (pending.outcome, pending.searched) = (Some(outcome), searched);
    }
}

/// Context: may sleep. What is returned must be carried out once the handler mutex is released.
impl Id {
    /// A handler has the id destroyed by returning anything but zero.
    pub(crate) fn heed(self: &Arc<Self>, held: &HandlerLock<'_>, returned: c_int) -> Option<Doom> {
        match returned {
            0 => None,
            errno => self.condemn(held, errno),
        }
    }

    /// Calls the handler, unless the state has no place for the event.
    pub(crate) fn report_if(
        self: &Arc<Self>,
        held: &HandlerLock<'_>,
        happening: Happening,
        event: &Event<'_>,
    ) -> Option<Doom> {
        if !self.step(|machine| machine.admit(happening)) {
            return None;
        }
        if event.status != 0 {
            self.note_event(happening, event);
        }
        self.heed(held, held.call(event))
    }

    fn report_next(self: &Arc<Self>, held: &HandlerLock<'_>) -> Option<Doom> {
        let mut inner = self.inner.lock();
        let pending = &mut inner.pending;
        if let Some(outcome) = pending.take_outcome(false) {
            drop(inner);
            self.report_outcome(held, outcome)
        } else if mem::take(&mut pending.address_changed) {
            drop(inner);
            self.report_if(held, Happening::Notice, &Event::plain(Kind::AddrChange))
        } else if mem::take(&mut pending.peer_moved) {
            drop(inner);
            let event = Event::failure(Kind::Unreachable, ETIMEDOUT);
            self.report_if(held, Happening::PeerMoved, &event)
        } else {
            drop(inner);
            self.report_news(held);
            None
        }
    }

    fn report_outcome(self: &Arc<Self>, held: &HandlerLock<'_>, outcome: Outcome) -> Option<Doom> {
        let (result, ended, success, failure): (_, fn(bool) -> Happening, _, _) = match outcome {
            Outcome::Address(_) if self.state() != State::AddrQuery => return None,
            // The device is taken only now, so that its removal cannot be the id's first event.
            Outcome::Address(found) => (
                found.and_then(|(local, link)| self.adopt_link(local, link)),
                Happening::AddrQueryEnded,
                Kind::AddrResolved,
                Kind::AddrError,
            ),
            Outcome::Service(result) => (
                result,
                Happening::ServiceQueryEnded,
                Kind::AddrInfoResolved,
                Kind::AddrInfoError,
            ),
            Outcome::Route(result) => (
                result,
                Happening::RouteQueryEnded,
                Kind::RouteResolved,
                Kind::RouteError,
            ),
        };
        // The call may not have come to that yet.
        self.show_device();
        let event = match result {
            Ok(()) => Event::plain(success),
            Err(error) => Event::failure(failure, error),
        };
        self.report_if(held, ended(result.is_ok()), &event)
    }
}
