// SPDX-License-Identifier: GPL-2.0

//! The DREQ of a destroyed id. Context: any, unless said otherwise.

use super::{
    Id,
    Inner,
    InputContext, //
};
use crate::{
    peer::Spell,
    port::Port, //
};
use kernel::{
    sync::Arc,
    time::Delta, //
};
use rdma::{
    os::wait,
    proto::{
        ib::Input,
        time::{
            Instant,
            Millis, //
        }, //
    }, //
};

/// How long a destroy waits for its DREQ's turn: a few times what a slot lasts.
const LONGEST_WAIT: Delta = Delta::from_millis(100);
/// For how long in a row a peer can make destroys wait.
const WAITING_SPELL: Millis = Millis(1000);
/// For how long in a row DREQs that cannot leave keep their slots, and so hold back the others.
const HOLDING_SPELL: Millis = Millis(74_000);

impl Inner {
    fn with_spell<T>(&self, look: impl FnOnce(&mut Spell) -> T) -> Option<T> {
        self.place
            .and(self.route())
            .map(|it| look(it.peer().lock().spell()))
    }

    pub(super) fn farewell_waits(&self) -> bool {
        self.orphan && self.machine.connection().awaits_slot()
    }
}

impl Id {
    /// Returns whether the DREQ of a destroyed id is to keep its slot, as it has yet to leave.
    pub(super) fn is_orphan_on_its_way(&self, inner: &Inner, now: Instant) -> bool {
        inner.orphan
            && self.is_sending()
            && inner.with_spell(|it| now < it.began + HOLDING_SPELL) == Some(true)
    }

    /// Gives the DREQ of this destroyed id a moment to get its turn.
    ///
    /// So what follows an exit, be it a new request or the removal of the address, comes after its
    /// DREQs, as with the C manager.
    ///
    /// Context: may sleep.
    pub(super) fn wait_for_farewell(&self) {
        let (now, mut inner) = (self.manager.now(), self.inner.lock());
        if inner.with_spell(|it| !it.stalled && now < it.began + WAITING_SPELL) != Some(true) {
            return;
        }
        inner.awaited = true;
        let inner = wait::at_most(
            LONGEST_WAIT,
            &self.manager.changed,
            inner,
            Inner::farewell_waits,
        );
        if inner.farewell_waits() {
            inner.with_spell(|it| it.stalled = true);
        }
    }

    /// Sends the DREQs of the orphans that still wait for their turn at a port which is going away.
    ///
    /// Context: may sleep.
    pub(crate) fn hurry_farewells(port: &Arc<Port>) {
        let waits = |id: &Arc<Id>| {
            let inner = id.inner.lock();
            inner.farewell_waits() && inner.route().is_some_and(|it| Arc::ptr_eq(it.port(), port))
        };
        for id in port.manager().search().ids().filter(waits) {
            // A refusal means that its turn has come meanwhile.
            let _ = id.feed(&Input::Slot, &mut InputContext::sleeping());
        }
    }
}
