// SPDX-License-Identifier: GPL-2.0

//! An id's timer, which also runs when its turn in the window has come.

use super::{
    Failure,
    Id,
    Inner,
    InputContext,
    TIMER, //
};
use kernel::{
    sync::Arc,
    workqueue::WorkItem, //
};
use rdma::{
    mad::Ah,
    os::workqueue,
    proto::{
        ib::{
            Alarm,
            Input, //
        },
        pacing::ORPHAN_SLOT, //
    },
};

impl Id {
    fn arm_again(self: &Arc<Self>, inner: &Inner) {
        if let Some(deadline) = inner.armed.and(inner.machine.connection().deadline()) {
            self.arm(deadline);
        }
    }
}

impl WorkItem<TIMER> for Id {
    type Pointer = Arc<Self>;

    fn run(id: Arc<Self>) {
        let inner = id.inner.lock();
        let Some(routes) = &inner.routes else { return };
        let (route, now) = (&routes.primary, id.manager.now());
        let alarm = if inner.has_its_turn() {
            Alarm::Feed(Input::Slot)
        } else if inner.is_orphan_on_its_way(now) {
            // Or the window would pass on DREQs faster than they leave.
            Alarm::Snooze(ORPHAN_SLOT)
        } else {
            let sending = inner.ah.as_ref().is_some_and(Ah::is_shared);
            let resends_early = |flight| route.port.resends_early(route.to.peer(), flight, now);
            (inner.machine.connection()).alarm(now, sending, resends_early)
        };
        match alarm {
            // Woken for a slot that is no longer needed, or a fraction of a tick early.
            Alarm::Early => id.arm_again(&inner),
            Alarm::Snooze(time) => workqueue::arm(&id, time.0),
            Alarm::Feed(input) => {
                drop(inner);
                if let Err(Failure::Refused(_)) = id.feed(input, &mut InputContext::sleeping()) {
                    id.arm_again(&id.inner.lock());
                }
            }
        }
    }
}
