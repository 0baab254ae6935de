// SPDX-License-Identifier: GPL-2.0

//! Who destroys the id of a lower manager.
//!
//! Mostly we do. But a handler that returns anything but zero has the lower manager do it, and if we
//! did as well, we would wait for our own callback.

use super::{
    IbId,
    IwId, //
};
use crate::{
    destroy::Doom,
    id::Id, //
};
use kernel::{
    prelude::*,
    sync::{
        Arc,
        ArcBorrow, //
    },
};
use rdma::{
    bindings::{
        ib_cm_id,
        iw_cm_id, //
    },
    device::Device,
};

/// Dropping it destroys the lower id, which waits for its callback, and may sleep.
pub(crate) enum Lower {
    Ib(IbId),
    Iw(IwId),
}

/// The lower id whose callback is running.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Calling {
    Ib(*mut ib_cm_id),
    Iw(*mut iw_cm_id),
}

/// The lower id of a new request, during the callback that announces it.
///
/// # Invariants
///
/// That callback is running in this task, and will end with [`Newcomer::conclude`].
pub(crate) struct Newcomer {
    calling: Calling,
    owner: Option<Arc<Id>>,
}

impl Newcomer {
    /// # Safety
    ///
    /// The caller must uphold the invariant.
    pub(super) unsafe fn new(calling: Calling) -> Self {
        Self {
            calling,
            owner: None,
        }
    }

    /// Makes it the lower id of `id`, which gets its later events. It must be on `device`.
    ///
    /// Context: any.
    pub(crate) fn join(&mut self, id: &Arc<Id>, device: &Device) -> Result {
        if self.owner.is_some() {
            return Err(EINVAL);
        }
        id.lower.fill(|| {
            Ok(match self.calling {
                // SAFETY: It is ours to keep, and `conclude` gives it up again if we refuse it.
                Calling::Ib(raw) => Lower::Ib(unsafe { IbId::adopt(raw, device, id) }?),
                // SAFETY: As above.
                Calling::Iw(raw) => Lower::Iw(unsafe { IwId::adopt(raw, device, id) }?),
            })
        })?;
        self.owner = Some(id.clone());
        Ok(())
    }

    /// Returns what the callback is to return.
    pub(super) fn conclude(self, outcome: Result<Option<Doom>>) -> c_int {
        // One that has not joined an id still has its listener's handler and context.
        let refused = match &self.owner {
            None => true,
            Some(owner) => !matches!(outcome, Ok(None)) && self.calling.surrender(owner),
        };
        verdict(refused, outcome.map_or_else(Error::to_errno, carry_out))
    }
}

impl Calling {
    /// Returns what a callback for `id` is to return.
    pub(super) fn conclude(self, id: &Id, doom: Option<Doom>) -> c_int {
        let surrendered = doom.is_some() && self.surrender(id);
        verdict(surrendered, carry_out(doom))
    }

    /// Returns whether `id` had this lower id, and so nobody has it now.
    fn surrender(self, id: &Id) -> bool {
        match id.lower.close() {
            Some(Lower::Ib(lower)) if self == Self::Ib(lower.as_raw()) => lower.surrender(),
            Some(Lower::Iw(lower)) if self == Self::Iw(lower.as_raw()) => lower.surrender(),
            _ => return false,
        }
        true
    }
}

/// Has the lower manager destroy its id if, and only if, we do not own it.
fn verdict(unowned: bool, errno: c_int) -> c_int {
    match (unowned, errno) {
        (false, _) => 0,
        (true, 0) => ECONNABORTED.to_errno(),
        (true, _) => errno,
    }
}

fn carry_out(doom: Option<Doom>) -> c_int {
    doom.map_or(0, |doom| {
        let errno = doom.errno;
        doom.carry_out();
        errno
    })
}

pub(super) fn as_context(id: &Arc<Id>) -> *mut c_void {
    Arc::as_ptr(id).cast_mut().cast()
}

/// # Safety
///
/// `context` must be that of a lower id, or of its listener, whose callback is running.
pub(super) unsafe fn from_context(context: *mut c_void) -> Arc<Id> {
    // SAFETY: The lower id holds the `Arc` until its destruction has waited for the callback.
    unsafe { ArcBorrow::<Id>::from_raw(context.cast()) }.into()
}
