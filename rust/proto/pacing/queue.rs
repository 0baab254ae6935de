// SPDX-License-Identifier: GPL-2.0

//! A peer's window, with those who wait for it.

use super::{
    Errand,
    Lane,
    Turn,
    Window,
    LANES, //
};

/// Waiters, the oldest first. The host provides it, since this crate does not allocate.
pub trait Queue: Default {
    /// Who waits.
    type Waiter;
    /// Names an entry.
    type Ticket: Copy;

    /// Appends an entry, unless there is no memory for it.
    fn push(&mut self, waiter: Self::Waiter) -> Option<Self::Ticket>;

    /// Takes out the oldest entry.
    fn pop(&mut self) -> Option<Self::Waiter>;

    /// Takes out an entry, and returns whether it was still there.
    fn remove(&mut self, ticket: Self::Ticket) -> bool;

    /// Returns whether an entry is still there.
    fn contains(&self, ticket: Self::Ticket) -> bool;
}

/// A slot in a window, or a place in the queue for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place<T> {
    /// Its lane.
    pub lane: Lane,
    /// Set if it has had to queue, even if its turn has come since.
    pub ticket: Option<T>,
}

/// The requests for one peer that are in flight, and those that wait.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PeerWindow<Q> {
    window: Window,
    waiting: [Q; LANES],
}

impl<Q: Queue> PeerWindow<Q> {
    /// Returns the counts.
    pub fn window(&self) -> &Window {
        &self.window
    }

    /// Takes a slot, or queues for one. Without the memory for that, the request goes unpaced.
    pub fn enter(
        &mut self,
        errand: Errand,
        waiter: impl FnOnce() -> Q::Waiter,
    ) -> Option<Place<Q::Ticket>> {
        let (lane, turn) = self.window.enter(errand);
        let mut ticket = None;
        if turn == Turn::Later {
            ticket = self.waiting[lane.index()].push(waiter());
            if ticket.is_none() {
                self.window.withdraw(lane);
                return None;
            }
        }
        Some(Place { lane, ticket })
    }

    /// Returns whether `place` is a slot by now.
    pub fn has_slot(&self, place: Place<Q::Ticket>) -> bool {
        !(place.ticket).is_some_and(|it| self.waiting[place.lane.index()].contains(it))
    }

    /// Gives `place` up, and returns who has its slot now.
    pub fn leave(&mut self, place: Place<Q::Ticket>) -> Option<Q::Waiter> {
        if (place.ticket).is_some_and(|it| self.waiting[place.lane.index()].remove(it)) {
            self.window.withdraw(place.lane);
            return None;
        }
        self.waiting[self.window.release(place.lane)?.index()].pop()
    }
}
