// SPDX-License-Identifier: GPL-2.0

//! Which messages may be sent, and when each is posted.
//!
//! A peer's next message can overtake its acknowledgment of our last, so the QP may be full when
//! an answer is due. The answer then waits here. The peer has not seen those that wait, so one that
//! keeps at most `depth` messages unanswered never makes more than `depth` of them wait.

use core::ops::Range;
use kernel::{
    alloc::flags::__GFP_NOWARN,
    prelude::*, //
};

/// A buffer that is filled.
#[derive(Clone, Copy, Default)]
pub(super) struct Message {
    pub(super) index: usize,
    pub(super) length: usize,
}

pub(super) struct Outbox {
    /// How many sends the QP takes.
    depth: usize,
    posted: usize,
    /// How many messages may be sent before the next completion. At most `depth`.
    room: usize,
    idle: KVec<usize>,
    /// A ring with a place for every buffer. Messages wait only while the QP is full or broken.
    waiting: KVec<Message>,
    first_waiting: usize,
    waiting_count: usize,
}

/// Context: any, unless stated.
impl Outbox {
    /// Takes charge of the buffers with these indices.
    ///
    /// Context: may sleep.
    pub(super) fn new(depth: usize, buffers: Range<usize>) -> Result<Self> {
        let flags = GFP_KERNEL | __GFP_NOWARN;
        let waiting = KVec::from_elem(Message::default(), buffers.len(), flags)?;
        let mut idle = KVec::with_capacity(buffers.len(), flags)?;
        for index in buffers {
            idle.push(index, flags)?;
        }
        Ok(Self {
            depth,
            posted: 0,
            room: depth,
            idle,
            waiting,
            first_waiting: 0,
            waiting_count: 0,
        })
    }

    /// Allows one more message.
    pub(super) fn make_room(&mut self) {
        self.room = self.depth.min(self.room.saturating_add(1));
    }

    /// Hands out a buffer for [`Outbox::submit`], if there is room.
    pub(super) fn reserve(&mut self) -> Option<usize> {
        let room = self.room.checked_sub(1)?;
        self.idle.pop().inspect(|_| self.room = room)
    }

    /// Posts `message`, or has it wait its turn. After a failure it is not sent.
    pub(super) fn submit(
        &mut self,
        message: Message,
        post: impl FnOnce(Message) -> Result,
    ) -> Result {
        if self.posted < self.depth {
            post(message).inspect_err(|_| self.put_back(message.index))?;
            self.posted = self.posted.saturating_add(1);
        } else {
            let place = self.place(self.waiting_count);
            *self.waiting.get_mut(place).ok_or(EINVAL)? = message;
            self.waiting_count = self.waiting_count.saturating_add(1);
        }
        Ok(())
    }

    /// Takes back a buffer that has been sent, and posts the next message in its place.
    ///
    /// After a failure the connection must end.
    pub(super) fn complete(
        &mut self,
        index: usize,
        post: impl FnOnce(Message) -> Result,
    ) -> Result {
        self.put_back(index);
        let Some(others) = self.waiting_count.checked_sub(1) else {
            self.posted = self.posted.saturating_sub(1);
            return Ok(());
        };
        // It stays first until it is posted, so that no later one takes its turn.
        post(*self.waiting.get(self.first_waiting).ok_or(EINVAL)?)?;
        (self.first_waiting, self.waiting_count) = (self.place(1), others);
        Ok(())
    }

    fn put_back(&mut self, index: usize) {
        let _has_room = self.idle.push_within_capacity(index);
        self.make_room();
    }

    /// Returns where the message is that has `ahead` others waiting before it.
    fn place(&self, ahead: usize) -> usize {
        let place = self.first_waiting.saturating_add(ahead);
        place.checked_rem(self.waiting.len()).unwrap_or(0)
    }
}
