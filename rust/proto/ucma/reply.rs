// SPDX-License-Identifier: GPL-2.0

//! Writing the outcome of a call to the caller's memory.

use super::{
    abi::{
        ListResp,
        ServiceRec, //
    },
    Delivery,
    Whereabouts,
    Write,
    SOLE_PATH, //
};
use crate::uapi::{
    self,
    shared::{
        PackedPath,
        PathRec,
        QpAttr, //
    },
    Memory,
    Plain,
    Refusal, //
};

type Sent = Result<(), Refusal>;

impl<M: Memory> Write<'_, M> {
    fn send_at<T: Plain>(&self, offset: usize, len: usize, value: &T) -> Sent {
        let address = self
            .response
            .checked_add(offset as u64)
            .ok_or(Refusal::Fault)?;
        uapi::write::<T>(self.memory, address, len, value)
    }

    /// Older libraries have room only for the start of a structure.
    fn send<T: Plain>(&self, value: &T) -> Sent {
        self.send_at(0, self.room(), value)
    }

    /// Returns how many `T` fit behind the header of a list.
    fn room_for<T: Plain>(&self) -> usize {
        self.room().saturating_sub(ListResp::SIZE) / T::SIZE
    }

    /// Says that there are `count` items, and sends those that fit.
    fn send_list<T: Plain>(&self, count: usize, items: impl Iterator<Item = T>) -> Sent {
        self.send(&ListResp {
            num_paths: count as u32,
            ..Plain::ZERO
        })?;
        let mut items = items.take(self.room_for::<T>()).enumerate();
        items.try_for_each(|(index, it)| {
            self.send_at(ListResp::SIZE + index * T::SIZE, T::SIZE, &it)
        })
    }

    /// Sends the number of a new id or group, or how many events one has had.
    ///
    /// A migration has never had to say that there is room for it.
    pub fn send_number(&self, number: u32) -> Sent {
        self.send_at(0, u32::SIZE, &number)
    }

    /// Sends an event. It may be called again, to replace it.
    pub fn send_event(&self, event: &Delivery) -> Sent {
        self.memory
            .write(self.response, &event.0[..self.room().min(event.0.len())])
    }

    /// Sends what a QP needs to enter a state.
    pub fn send_qp_attr(&self, attr: &QpAttr) -> Sent {
        self.send(attr)
    }

    /// Answers [`Query::Route`](super::Query::Route).
    #[inline(never)]
    pub fn send_route(&self, id: &Whereabouts, paths: &[PathRec]) -> Sent {
        self.send(&id.route(paths))
    }

    /// Answers [`Query::Addresses`](super::Query::Addresses).
    #[inline(never)]
    pub fn send_addresses(&self, id: &Whereabouts) -> Sent {
        self.send(&id.addresses(&id.ends))
    }

    /// Answers [`Query::Gids`](super::Query::Gids).
    #[inline(never)]
    pub fn send_gids(&self, id: &Whereabouts) -> Sent {
        self.send(&id.addresses(&id.native_ends()))
    }

    /// Answers [`Query::Paths`](super::Query::Paths), with records as the subnet administrator has
    /// them.
    pub fn send_paths(&self, paths: &[[u8; 64]]) -> Sent {
        let flagged = |&path_rec| PackedPath {
            flags: SOLE_PATH,
            path_rec,
            ..Plain::ZERO
        };
        self.send_list(paths.len(), paths.iter().map(flagged))
    }

    /// Returns how many services [`Write::send_services`] can send.
    pub fn room_for_services(&self) -> usize {
        self.room_for::<ServiceRec>()
    }

    /// Answers [`Query::Services`](super::Query::Services) with the `first` of `count`.
    ///
    /// A caller that has room for none is not even told the count.
    pub fn send_services(&self, count: usize, first: &[ServiceRec]) -> Sent {
        match self.room_for_services() {
            0 => Ok(()),
            _ => self.send_list(count, first.iter().copied()),
        }
    }
}
