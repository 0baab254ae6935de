// SPDX-License-Identifier: GPL-2.0

//! The ids of a peer that wait: for their turn in its window, or for a deadline.
//!
//! No id waits for both, so one link serves.

use super::{
    Locked,
    Peer, //
};
use crate::id::{
    Id,
    Patience, //
    AGENDA,
};
use core::num::NonZeroU32;
use kernel::sync::Arc;
use rdma::{
    os::tree::Tree,
    proto::{
        pacing::{
            self,
            Errand,
            PeerWindow,
            Queue,
            Window, //
        },
        time::Instant, //
    }, //
};

/// A slot in a peer's window, or a place in the queue for one.
pub(crate) type Place = pacing::Place<NonZeroU32>;

/// The time for which a peer has had DREQs of destroyed ids in its window without a break.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spell {
    pub(crate) began: Instant,
    /// Whether a destroy has waited for a slot in vain.
    pub(crate) stalled: bool,
}

/// The ids of one lane, by the order in which they came. A ticket is the low half of that number.
#[derive(Default)]
struct Waiters {
    ids: Tree<Id, AGENDA>,
    issued: u64,
}

impl Waiters {
    fn get(&self, ticket: NonZeroU32) -> Option<Arc<Id>> {
        let since = (self.issued as u32).wrapping_sub(ticket.get());
        self.ids
            .get(&self.issued.wrapping_sub(since.into()))
            .map(Arc::from)
    }
}

impl Queue for Waiters {
    type Waiter = Arc<Id>;
    type Ticket = NonZeroU32;

    fn push(&mut self, id: Arc<Id>) -> Option<NonZeroU32> {
        self.issued = (self.issued + 1) | 1;
        NonZeroU32::new(self.issued as u32).filter(|_| self.ids.insert(self.issued, &id))
    }

    fn pop(&mut self) -> Option<Arc<Id>> {
        self.ids.pop_if(|_| true).map(|it| it.1)
    }

    fn remove(&mut self, ticket: NonZeroU32) -> bool {
        self.get(ticket)
            .and_then(|id| self.ids.remove(&id))
            .is_some()
    }

    fn contains(&self, ticket: NonZeroU32) -> bool {
        self.get(ticket).is_some()
    }
}

#[derive(Default)]
pub(super) struct Agenda {
    window: PeerWindow<Waiters>,
    spell: Spell,
    /// By deadline. Those whose turn has come are first.
    timers: Tree<Id, AGENDA>,
}

impl Agenda {
    pub(super) fn next_due(&self) -> Instant {
        self.timers
            .first()
            .map_or(Instant::NEVER, |it| Instant(it.0))
    }
}

/// The caller has the id locked, unless stated.
impl Locked<'_> {
    /// Has [`Id::ring`] called at `deadline`, in place of any earlier wish.
    pub(crate) fn set_timer(&mut self, id: &Arc<Id>, deadline: Option<Instant>, now: Instant) {
        let timers = &mut self.books.agenda.timers;
        timers.remove(id);
        if let Some(deadline) = deadline.filter(|it| timers.insert(it.0, id)) {
            self.run_by(deadline, now);
        }
    }

    /// Takes a slot for a request of an id that has no timer, or queues for one.
    pub(crate) fn enter_window(
        &mut self,
        id: &Arc<Id>,
        errand: Errand,
        now: Instant,
    ) -> Option<Place> {
        let agenda = &mut self.books.agenda;
        if errand == Errand::Farewell && !agenda.window.window().has_farewells() {
            agenda.spell = Spell {
                began: now,
                stalled: false,
            };
        }
        agenda.window.enter(errand, || id.clone())
    }

    /// Gives `place` up. Whoever has its slot now is left in `heir`, for the caller to ring, if
    /// that is given and vacant. Otherwise the work rings it.
    pub(crate) fn leave_window(&mut self, place: Place, heir: Option<&mut Option<Arc<Id>>>) {
        match (self.books.agenda.window.leave(place), heir) {
            (Some(next), Some(heir @ None)) => *heir = Some(next),
            (Some(next), _) => self.set_timer(&next, Some(Instant(0)), Instant(0)),
            (None, _) => (),
        }
    }

    pub(crate) fn has_slot(&self, place: Place) -> bool {
        self.books.agenda.window.has_slot(place)
    }

    pub(crate) fn spell(&mut self) -> &mut Spell {
        &mut self.books.agenda.spell
    }

    /// No id need be locked.
    pub(crate) fn window(&self) -> &Window {
        self.books.agenda.window.window()
    }
}

impl Peer {
    /// Rings the ids that are due by `now`.
    ///
    /// Context: may sleep.
    pub(super) fn ring_timers(&self, now: Instant) {
        let next = || {
            self.books
                .lock()
                .agenda
                .timers
                .pop_if(|deadline| deadline <= now.0)
        };
        while let Some((_, id)) = next() {
            id.ring(Patience::Sleeps);
            kernel::task::might_sleep();
        }
    }
}
