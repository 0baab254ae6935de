// SPDX-License-Identifier: GPL-2.0

//! Destroying an id. Context: may sleep.
//!
//! That begins under its handler mutex, which ends its events. It is taken apart outside the mutex,
//! since that waits for callbacks that may be waiting for the mutex.

use crate::{
    abi::{
        trace::Point,
        Handle,
        HandlerLock, //
    },
    failures,
    id::Id,
    lower::Running,
    pending::Waiting, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// The duty to take an id apart, which only one task gets.
#[must_use]
pub(crate) struct DestroyToken {
    id: Arc<Id>,
    /// What the handler returned.
    errno: c_int,
}

pub(crate) fn begin_destroy(
    id: &Arc<Id>,
    _held: &HandlerLock<'_>,
    errno: c_int,
) -> Option<DestroyToken> {
    let (was, is_first) = id.step(|machine| (*machine, machine.begin_destroy()));
    if was.is_waiting() {
        failures::note_given_up(id, was.state());
    }
    is_first.then(|| DestroyToken {
        id: id.clone(),
        errno,
    })
}

pub(crate) fn destroy(id: &Arc<Id>) {
    destroy_under(id, id.handle.lock_handler());
}

pub(crate) fn destroy_under(id: &Arc<Id>, held: HandlerLock<'_>) {
    let token = begin_destroy(id, &held, 0);
    drop(held);
    if let Some(token) = token {
        token.finish();
    }
}

/// Destroys the per-device listeners of `id`, if it has any, and lets it get no more.
pub(crate) fn stop_following_devices(id: &Id) {
    let manager = id.manager();
    let mut registry = manager.registry.lock();
    registry.listeners.remove_wildcard(id);
    loop {
        let Some(listener) = registry.listeners.per_device(id).next() else {
            return;
        };
        drop(registry);
        destroy(&listener);
        registry = manager.registry.lock();
        // The removal of its device may have come first, and still be at it.
        while registry.listeners.has_per_device(id, &listener) {
            manager.detached.wait(&mut registry);
        }
    }
}

impl DestroyToken {
    /// As [`DestroyToken::finish`], within the callback of the lower id. Destroying that would wait
    /// for the callback itself, so it is left to its manager.
    #[inline(never)]
    pub(crate) fn finish_within(self, running: Running<'_>) {
        if let Some(lower) = self.id.close_lower() {
            lower.surrender(running, self.errno);
        }
        self.finish();
    }

    /// Leaves it to the id's work, for a caller that must not wait.
    pub(crate) fn finish_later(self) {
        self.id.post(Waiting::Destruction);
    }

    /// Returns the token that [`DestroyToken::finish_later`] has left.
    pub(crate) fn resumed(id: &Arc<Id>, _held: &HandlerLock<'_>) -> Self {
        Self {
            id: id.clone(),
            errno: 0,
        }
    }

    #[inline(never)]
    pub(crate) fn finish(self) {
        let id = self.id;
        id.handle.trace(Point::IdDestroy);
        let groups = id.stop_asking();
        if id.handle.has_listened() {
            stop_following_devices(&id);
        }
        // A driver that lists the id looks at the lower one.
        let unlisted = Handle::unlist(&id);
        drop(id.close_lower());
        if let Some(groups) = groups {
            groups.close();
        }
        let attachment = unlisted.detach();
        // Last, since this is what the removal of the device waits for.
        let mut registry = id.manager().registry.lock();
        if let Some(wildcard) = id.wildcard() {
            registry.listeners.remove_per_device(wildcard, &id);
        }
        id.release(&mut registry, attachment);
    }
}
