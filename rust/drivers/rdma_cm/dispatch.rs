// SPDX-License-Identifier: GPL-2.0

//! Calling the consumer's handler. Context: may sleep.
//!
//! A lower manager's events are reported from its own callback. All others have room in the id, and
//! are reported by its work, or for a consumer that never blocks within the call that they answer.
//! A token that is returned must be finished once the mutex is released.

use crate::{
    abi::HandlerLock,
    destroy::{
        begin_destroy, //
        DestroyToken,
    },
    event::Event,
    failures,
    id::Id,
    join,
    pending::{
        Pending,
        Question,
        Waiting, //
    },
    story, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    workqueue::WorkItem, //
};
use rdma::{
    proto::cma::Happening,
    rdma_cm::EventType, //
};

impl WorkItem for Id {
    type Pointer = Arc<Self>;

    /// Delivers one event, so that a busy id takes turns with the others.
    fn run(id: Arc<Self>) {
        under_handler_mutex(&id, |held| report_next(&id, held));
        if !id.with_pending(|it| it.is_empty()) || id.groups().is_some_and(|it| it.has_news()) {
            id.wake();
        }
    }
}

/// Runs `report`, and then destroys the id if its handler has asked for that.
pub(crate) fn under_handler_mutex(
    id: &Id,
    report: impl FnOnce(&HandlerLock<'_>) -> Option<DestroyToken>,
) {
    let token = report(&id.handle.lock_handler());
    if let Some(token) = token {
        token.finish();
    }
}

/// Calls the handler, which has the id destroyed by returning anything but zero.
pub(crate) fn report(
    id: &Arc<Id>,
    held: &HandlerLock<'_>,
    event: &Event<'_>,
) -> Option<DestroyToken> {
    story::note_event(id, event);
    match held.call(id, event) {
        0 => None,
        errno => begin_destroy(id, held, errno),
    }
}

/// Calls the handler, unless the state has no place for the event.
pub(crate) fn report_if(
    id: &Arc<Id>,
    held: &HandlerLock<'_>,
    happening: Happening,
    event: &Event<'_>,
) -> Option<DestroyToken> {
    if !id.step(|machine| machine.admit(happening)) {
        return None;
    }
    if event.status != 0 {
        failures::note_event(id, happening, event);
    }
    report(id, held, event)
}

fn report_next(id: &Arc<Id>, held: &HandlerLock<'_>) -> Option<DestroyToken> {
    match id.with_pending(Pending::take) {
        Some(Waiting::Outcome(asked, result)) => report_outcome(id, held, asked, result),
        Some(Waiting::Destruction) => Some(DestroyToken::resumed(id, held)),
        Some(Waiting::AddressChanged) => {
            if !id.creator().is_process() {
                id.step(|it| it.warn());
            }
            report_if(
                id,
                held,
                Happening::Notice,
                &Event::plain(EventType::AddrChange),
            )
        }
        Some(Waiting::PeerMoved) => {
            let event = Event::failure(EventType::Unreachable, ETIMEDOUT);
            report_if(id, held, Happening::PeerMoved, &event)
        }
        Some(Waiting::Withdrawal) => {
            let event = Event::failure(EventType::ConnectError, ECONNABORTED);
            report_if(id, held, Happening::Withdrawal, &event)
        }
        Some(Waiting::Killed) => {
            let event = Event::plain(EventType::Disconnected);
            report_if(id, held, Happening::Disconnected, &event)
        }
        None => {
            join::report_news(id, held);
            None
        }
    }
}

/// Reports how a query has ended.
pub(crate) fn report_outcome(
    id: &Arc<Id>,
    held: &HandlerLock<'_>,
    asked: Question,
    result: Result,
) -> Option<DestroyToken> {
    let (ended, success, failure): (fn(bool) -> Happening, _, _) = match asked {
        Question::Address => (
            Happening::AddrQueryEnded,
            EventType::AddrResolved,
            EventType::AddrError,
        ),
        Question::Service => (
            Happening::ServiceQueryEnded,
            EventType::AddrInfoResolved,
            EventType::AddrInfoError,
        ),
        Question::Route => (
            Happening::RouteQueryEnded,
            EventType::RouteResolved,
            EventType::RouteError,
        ),
    };
    // The call may not have come to that yet.
    id.show_device();
    let event = match result {
        Ok(()) => Event::plain(success),
        Err(error) => Event::failure(failure, error),
    };
    report_if(id, held, ended(result.is_ok()), &event)
}

/// Runs `report` in the caller's task, if the consumer allows that, no event is ahead, and the
/// handler mutex is free. Returns whether it has.
pub(crate) fn at_once(
    id: &Arc<Id>,
    report: impl FnOnce(&HandlerLock<'_>) -> Option<DestroyToken>,
) -> bool {
    let held = id
        .handle
        .is_nowait()
        .then(|| id.handle.try_lock_handler())
        .flatten();
    let Some(held) = held.filter(|_| id.with_pending(|it| it.is_empty())) else {
        return false;
    };
    if let Some(token) = report(&held) {
        token.finish_later();
    }
    true
}

/// Reports the outcome of a query that has ended within its call.
pub(crate) fn answer(id: &Arc<Id>, asked: Question) {
    if !at_once(id, |held| report_outcome(id, held, asked, Ok(()))) {
        id.post(Waiting::Outcome(asked, Ok(())));
    }
}
