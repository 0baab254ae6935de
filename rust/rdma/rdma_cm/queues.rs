// SPDX-License-Identifier: GPL-2.0

//! An id with a QP and its buffers.

use super::{
    Handler,
    HandlerLock,
    Id, //
};
use crate::{
    bindings,
    device::Device,
    path::PathRec,
    verbs::{
        Buffer,
        Observer,
        Plan,
        Queues,
        SharedReceives, //
    },
};
use core::ops::Deref;
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        Arc,
        SetOnce, //
    }, //
};

/// The id of a connection. Dropping it disconnects, and may sleep.
///
/// # Invariants
///
/// The id has a QP exactly if `queues` is filled, and it is theirs. That happens under the id's
/// handler mutex, and after its route is known.
pub(crate) struct IdWithQueues<H: Handler + Observer> {
    queues: SetOnce<Arc<Queues>>,
    id: Id<H>,
}

impl<H: Handler + Observer> Deref for IdWithQueues<H> {
    type Target = Id<H>;

    fn deref(&self) -> &Id<H> {
        &self.id
    }
}

impl<H: Handler + Observer> Drop for IdWithQueues<H> {
    fn drop(&mut self) {
        if let Some(queues) = self.queues() {
            let _may_be_over = self.id.disconnect();
            // SAFETY: The id has a QP by the invariant, and it is theirs.
            queues.dismantle(|| unsafe { bindings::rdma_destroy_qp(self.id.as_raw()) });
        }
    }
}

/// Context: any, unless stated.
impl<H: Handler + Observer> IdWithQueues<H> {
    pub(crate) fn new(id: Id<H>) -> Self {
        Self {
            queues: SetOnce::new(),
            id,
        }
    }

    pub(crate) fn queues(&self) -> Option<&Arc<Queues>> {
        self.queues.as_ref()
    }

    /// Makes the queues, and posts their receives. Returns with the handler mutex held, so that no
    /// event comes before the connect or the accept.
    ///
    /// Context: may sleep; once the id has a route.
    #[inline(never)]
    pub(crate) fn create_queues(
        &self,
        plan: &Plan,
        shared: &Arc<SharedReceives>,
        supply: &mut dyn FnMut() -> Result<Buffer>,
    ) -> Result<(HandlerLock<'_, H>, &Arc<Queues>)> {
        let (held, raw) = (self.id.lock_handler(), self.id.as_raw());
        // SAFETY: The id is live, and its device is set by the time that it has a route.
        let (device, port) = unsafe { ((*raw).device, (*raw).port_num) };
        if device.is_null() || self.queues().is_some() {
            return Err(EINVAL);
        }
        // SAFETY: The removal of a device waits for the ids on it.
        let port = unsafe { Device::from_raw(device) }
            .port(port)
            .ok_or(EINVAL)?;
        let create_qp = |pd, attrs: &mut _| {
            // SAFETY: All three are valid.
            to_result(unsafe { bindings::rdma_create_qp(raw, pd, attrs) })?;
            // SAFETY: The id is live, and only its owner changes the field.
            Ok(unsafe { (*raw).qp })
        };
        let observer = self.id.handler().ok_or(EINVAL)?.clone();
        // SAFETY: The mutex ensures that they are stored below, so `drop` will dismantle them.
        (self.queues).populate(unsafe { Queues::new(port, plan, shared, observer, create_qp) }?);
        let queues = self.queues().ok_or(EINVAL)?;
        queues.start(supply).map(|()| (held, queues))
    }

    /// Returns the path that the connection began on. iWARP has none.
    pub(crate) fn path(&self) -> Option<PathRec> {
        let raw = self.id.connected().ok()?;
        // SAFETY: The id is live, and once it connects the field no longer changes.
        let first = unsafe { (*raw).route.path_rec };
        // SAFETY: Nor does the first record, which lasts as long as the id.
        unsafe { PathRec::from_raw(first) }.copied()
    }
}
