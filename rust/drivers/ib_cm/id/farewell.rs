// SPDX-License-Identifier: GPL-2.0

//! The DREQ of a destroyed id. Context: any, unless said otherwise.

use super::{
    Id,
    Inner,
    InputContext, //
};
use crate::port::{
    Port,
    Spell, //
};
use kernel::{
    sync::Arc,
    time::Delta, //
};
use rdma::{
    mad::Ah,
    os::wait,
    proto::{
        ib::Input,
        time::{
            Instant,
            Millis, //
        },
    },
};

/// How long a destroy waits for its DREQ's turn: a few times what a slot lasts.
const LONGEST_WAIT: Delta = Delta::from_millis(100);
/// For how long in a row a peer can make destroys wait.
const WAITING_SPELL: Millis = Millis(1000);
/// For how long in a row DREQs that cannot leave keep their slots, and so hold back the others.
const HOLDING_SPELL: Millis = Millis(74_000);

impl Inner {
    fn spell(&self) -> Option<Spell> {
        self.place.as_ref()?.with_spell(|it| *it)
    }

    /// Returns whether the DREQ of a destroyed id is to keep its slot, as it has yet to leave.
    pub(super) fn is_orphan_on_its_way(&self, now: Instant) -> bool {
        self.orphan
            && self.ah.as_ref().is_some_and(Ah::is_shared)
            && self
                .spell()
                .is_some_and(|it| now < it.began + HOLDING_SPELL)
    }
}

impl Id {
    /// Gives the DREQ of this destroyed id a moment to get its turn.
    ///
    /// So what follows an exit, be it a new request or the removal of the address, comes after its
    /// DREQs, as with the C manager.
    ///
    /// Context: may sleep.
    pub(super) fn wait_for_farewell(&self) {
        let inner = self.inner.lock();
        let waits = |inner: &Inner| inner.orphan && inner.machine.connection().awaits_slot();
        let patient = |it: Spell| !it.stalled && self.manager.now() < it.began + WAITING_SPELL;
        if !waits(&inner) || !inner.spell().is_some_and(patient) {
            return;
        }
        let inner = wait::at_most(LONGEST_WAIT, &self.changed, inner, waits);
        if let Some(place) = inner.place.as_ref().filter(|_| waits(&inner)) {
            place.with_spell(|it| it.stalled = true);
        }
    }

    /// Sends the DREQs of the orphans that still wait for their turn at a port which is going away.
    ///
    /// Context: may sleep.
    pub(crate) fn hurry_farewells(port: &Arc<Port>) {
        let waits = |id: &Arc<Id>| {
            let inner = id.inner.lock();
            inner.orphan
                && inner.machine.connection().awaits_slot()
                && (inner.routes.as_ref()).is_some_and(|it| Arc::ptr_eq(&it.primary.port, port))
        };
        for id in port.manager().search().ids().filter(waits) {
            // A refusal means that its turn has come meanwhile.
            let _ = id.feed(Input::Slot, &mut InputContext::sleeping());
        }
    }
}
