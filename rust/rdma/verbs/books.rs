// SPDX-License-Identifier: GPL-2.0

//! Where each work of a connection is. Nothing is allocated after the start.

use super::{
    shape::Shape,
    work::{
        Role,
        Work, //
    },
    Receives, //
};
use kernel::prelude::*;

/// A place for each work of a queue, by its index.
pub(super) type Table = KVVec<Option<KBox<Work>>>;

/// Context: may sleep.
pub(super) fn new_table(places: usize) -> Result<Table> {
    let mut table = KVVec::with_capacity(places, GFP_KERNEL)?;
    (0..places).try_for_each(|_| table.push(None, GFP_KERNEL))?;
    Ok(table)
}

/// Context: any, unless stated.
pub(super) struct Books {
    /// What the adapter has, or has failed at. That comes back only when the QP has gone.
    pub(super) posted: Table,
    /// A ring of what waits for the handler, with a place for every work.
    done: Table,
    first_done: usize,
    pub(super) done_count: usize,
    pub(super) idle_rooms: KVVec<KBox<Work>>,
    pub(super) idle_copies: KVVec<KBox<Work>>,
    pub(super) idle_receives: KVVec<KBox<Work>>,
    /// How many copies may be sent before the next completion. At most the depth.
    pub(super) credit: u16,
    /// How many buffers of a shared queue it holds.
    pub(super) borrowed: usize,
    /// Whether a message was refused, so that no later one may be delivered.
    pub(super) has_gap: bool,
    /// Whether the user has asked for a room in vain, and not been told of one since.
    pub(super) wants_room: bool,
    /// Whether the QP is being drained, so that nothing more may be posted.
    pub(super) is_stopped: bool,
}

impl Books {
    /// The rooms come first, so that their indices are those of their regions.
    ///
    /// Context: may sleep.
    pub(super) fn new(shape: &Shape) -> Result<Self> {
        let (plan, mut count) = (&shape.plan, 0);
        let mut many = |number, make: &dyn Fn(usize) -> Result<KBox<Work>>| -> Result<_> {
            let mut all = KVVec::with_capacity(number, GFP_KERNEL)?;
            for index in count..count + number {
                all.push(make(index)?, GFP_KERNEL)?;
            }
            count += number;
            Ok(all)
        };
        let (segments, pages) = (plan.capacity.segments.into(), plan.capacity.pages as usize);
        let data_entries = match shape.read_regions {
            0 => pages.min(segments),
            _ => pages,
        };
        let room = |index| Work::new(index, Role::Room, (shape.send_spans, data_entries));
        let copy = |index| Work::with_buffer(index, Role::Copy, plan.message_size);
        let receive = |index| match plan.receives {
            Receives::Own(_) => Work::new(index, Role::OwnReceive, (shape.receive_spans, 0)),
            _ => Work::with_buffer(index, Role::LentReceive, plan.message_size),
        };
        Ok(Self {
            idle_rooms: many(shape.rooms, &room)?,
            idle_copies: many(shape.copies, &copy)?,
            idle_receives: many(shape.receives, &receive)?,
            posted: new_table(count)?,
            done: new_table(count + shape.shared_receives())?,
            first_done: 0,
            done_count: 0,
            credit: plan.depth,
            borrowed: 0,
            has_gap: false,
            wants_room: false,
            is_stopped: false,
        })
    }

    #[inline]
    pub(super) fn push_done(&mut self, work: KBox<Work>) {
        let place = self.wrapped(self.first_done + self.done_count);
        self.done[place] = Some(work);
        self.done_count += 1;
    }

    #[inline]
    pub(super) fn pop_done(&mut self) -> Option<KBox<Work>> {
        let work = self.done.get_mut(self.first_done)?.take()?;
        self.first_done = self.wrapped(self.first_done + 1);
        self.done_count -= 1;
        Some(work)
    }

    #[inline]
    fn wrapped(&self, place: usize) -> usize {
        place.checked_sub(self.done.len()).unwrap_or(place)
    }

    /// Takes back a work that has nothing mapped.
    #[inline]
    pub(super) fn shelve(&mut self, work: KBox<Work>) {
        let idle = match work.role {
            Role::Room => &mut self.idle_rooms,
            Role::Copy => &mut self.idle_copies,
            _ => &mut self.idle_receives,
        };
        let _had_this_place = idle.push_within_capacity(work);
    }
}
