// SPDX-License-Identifier: GPL-2.0

//! What an id does when its deadline has come, or its turn in the window.

use super::{
    Failure,
    Id,
    Inner,
    InputContext,
    Patience, //
};
use kernel::sync::Arc;
use rdma::proto::{
    ib::{
        Alarm,
        Input, //
    },
    pacing::ORPHAN_SLOT,
    time::Instant, //
};

impl Id {
    /// Does what the time calls for, and has its peer ring again if that is not all.
    ///
    /// Context: as `patience` says.
    pub(crate) fn ring(self: &Arc<Self>, patience: Patience) {
        if patience == Patience::Sleeps {
            self.follow_address();
            self.note_unanswered_farewell();
        }
        let Some(input) = self.alarm(&self.inner.lock()) else {
            return;
        };
        let mut context = InputContext {
            patience,
            ..InputContext::default()
        };
        if let Err(Failure::Refused(_) | Failure::WouldWait) = self.feed(&input, &mut context) {
            let inner = self.inner.lock();
            let turn = inner.has_its_turn().then_some(Instant(0));
            self.ring_again(&inner, turn.or(inner.machine.connection().deadline()));
        }
    }

    #[inline(never)]
    fn alarm(self: &Arc<Self>, inner: &Inner) -> Option<Input<'static>> {
        if inner.has_its_turn() {
            return Some(Input::Slot);
        }
        let (route, now, connection) = (
            inner.route()?,
            self.manager.now(),
            inner.machine.connection(),
        );
        let resends_early = |flight| {
            route
                .port()
                .resends_early(route.peer().address(), flight, now)
        };
        let alarm = match self.is_orphan_on_its_way(inner, now) {
            // Or the window would pass on DREQs faster than they leave.
            true => Alarm::Snooze(ORPHAN_SLOT),
            false => connection.alarm(now, self.is_sending(), resends_early),
        };
        match alarm {
            Alarm::Early => self.ring_again(inner, connection.deadline()),
            Alarm::Snooze(time) => self.ring_again(inner, inner.armed.map(|_| now + time)),
            Alarm::Feed(input) => return Some(input),
        }
        None
    }

    fn ring_again(self: &Arc<Self>, inner: &Inner, when: Option<Instant>) {
        if let Some(route) = inner.route().filter(|_| when.is_some()) {
            route
                .peer()
                .lock()
                .set_timer(self, when, self.manager.now());
        }
    }
}
