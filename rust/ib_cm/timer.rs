// SPDX-License-Identifier: GPL-2.0

//! An id's timer, which also runs when its turn in the window has come.

use crate::{
    exchange::{
        Cargo,
        Failure, //
    },
    id::{
        Id,
        Inner,
        TIMER, //
    },
    windows::Place, //
};
use core::num::NonZeroU32;
use kernel::{
    sync::Arc,
    workqueue::WorkItem, //
};
use rdma::{
    mad::Ah,
    os::workqueue::{
        self,
        Timer,
        WorkQueue, //
    },
    proto::{
        ib::Input,
        pacing::ORPHAN_SLOT,
        time::{
            Instant,
            Millis, //
        },
    },
};

/// How long a timeout waits for the last copy of its message to leave. Then that counts as lost.
const SEND_GRACE: Millis = Millis(1000);

impl Id {
    /// Sets the timer for `deadline`, or stops it.
    ///
    /// Context: any.
    pub(crate) fn set_timer(self: &Arc<Self>, inner: &mut Inner, deadline: Option<Instant>) {
        // No two deadlines of an id are weeks apart.
        let armed = deadline.map(|it| NonZeroU32::MIN | (it.0 << 1) as u32);
        if core::mem::replace(&mut inner.armed, armed) == armed {
            return;
        }
        match deadline {
            Some(deadline) => self.arm(deadline),
            None => workqueue::disarm(self),
        }
        // A slot that was handed over just now has had its wake-up cancelled with the timer.
        if inner.has_its_turn() {
            self.wake();
        }
    }

    fn arm(self: &Arc<Self>, deadline: Instant) {
        workqueue::arm(self, self.manager.now().until(deadline).0);
    }

    fn arm_again(self: &Arc<Self>, inner: &Inner) {
        if let Some(deadline) = inner.armed.and(inner.machine.connection().deadline()) {
            self.arm(deadline);
        }
    }

    /// Makes the id look at its place in the window. It need not be locked.
    ///
    /// Context: any.
    pub(crate) fn wake(self: &Arc<Self>) {
        workqueue::arm(self, 0);
    }
}

impl Inner {
    fn has_its_turn(&self) -> bool {
        self.machine.connection().awaits_slot() && self.place.as_ref().is_some_and(Place::has_slot)
    }
}

impl Timer<TIMER> for Id {
    fn queue(&self) -> &WorkQueue {
        &self.manager.timers
    }
}

impl WorkItem<TIMER> for Id {
    type Pointer = Arc<Self>;

    fn run(id: Arc<Self>) {
        let input = {
            let inner = id.inner.lock();
            let Some(routes) = &inner.routes else { return };
            let (connection, now) = (inner.machine.connection(), id.manager.now());
            let sending = inner.ah.as_ref().is_some_and(Ah::is_shared);
            let overdue = connection.deadline().map(|deadline| deadline.until(now));
            let needless = |flight| sending || !routes.primary.resends_early(flight, now);
            if inner.has_its_turn() {
                Input::Slot
            } else if inner.is_orphan_on_its_way(now) {
                // Or the window would pass on DREQs faster than they leave.
                return workqueue::arm(&id, ORPHAN_SLOT.0);
            } else if connection.deadline().is_none_or(|deadline| now < deadline) {
                // Woken for a slot that is no longer needed, or a fraction of a tick early.
                return id.arm_again(&inner);
            } else if connection.early_resend(now).is_some_and(needless) {
                Input::Postpone
            } else if let Some(late) = overdue.filter(|&it| sending && it < SEND_GRACE) {
                // As in the MAD layer, a short timeout does not run out before its send is done.
                return workqueue::arm(&id, late.0 / 2 + 1);
            } else {
                Input::Timer
            }
        };
        if let Err(Failure::Refused(_)) = id.feed(input, &mut Cargo::sleeping()) {
            id.arm_again(&id.inner.lock());
        }
    }
}
