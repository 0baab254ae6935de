// SPDX-License-Identifier: GPL-2.0

//! Destroying an id. Context: may sleep.
//!
//! An id is condemned under its handler mutex, which ends its events. It is taken apart outside the
//! mutex, since that waits for callbacks that may be waiting for the mutex.

use crate::{
    abi::{
        trace::Point,
        HandlerLock, //
    },
    id::Id, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::proto::cma::Machine;

/// The duty to take a condemned id apart, which only one task gets.
#[must_use]
pub(crate) struct Doom {
    id: Arc<Id>,
    /// What the handler returned.
    pub(crate) errno: c_int,
}

impl Id {
    pub(crate) fn destroy(self: &Arc<Self>) {
        self.destroy_under(self.handle.lock_handler());
    }

    pub(crate) fn destroy_under(self: &Arc<Self>, held: HandlerLock<'_>) {
        let doom = self.condemn(&held, 0);
        drop(held);
        if let Some(doom) = doom {
            doom.carry_out();
        }
    }

    pub(crate) fn condemn(self: &Arc<Self>, _held: &HandlerLock<'_>, errno: c_int) -> Option<Doom> {
        self.step(Machine::condemn).then(|| Doom {
            id: self.clone(),
            errno,
        })
    }
}

impl Doom {
    pub(crate) fn carry_out(self) {
        let id = self.id;
        id.handle.trace(Point::IdDestroy);
        let resolution = id.inner.lock().resolution.take();
        drop(resolution);
        id.stop_asking();
        id.stop_following_devices();
        id.stop_watching_peer();
        // A driver that lists the id looks at the lower one.
        id.handle.unlist();
        drop(id.lower.close());
        id.leave_all_groups();

        // Last, since this is what the removal of the device waits for.
        let mut registry = id.manager.registry.lock();
        if let Some(wildcard) = &id.wildcard {
            registry.deputies.remove(wildcard.serial, &id);
        }
        registry.release(&id);
    }
}
