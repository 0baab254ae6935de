// SPDX-License-Identifier: GPL-2.0

//! Agreeing on how many RDMA READs may be outstanding.

/// Read depths, always from the local end's side.
///
/// What a peer says is turned around: its `responder` is the most that we may use as `initiator`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depths {
    /// How many READs this end issues at once: its ORD.
    pub initiator: u8,
    /// How many READs it serves at once: its IRD.
    pub responder: u8,
}

impl Depths {
    /// Lowers each depth to that of `limit`, unless that is zero.
    ///
    /// A zero says nothing. Clients send it and then go by the reply, and a QP that is held to it
    /// would never complete a READ.
    pub fn within(self, limit: Self) -> Self {
        let lower = |depth: u8, limit| match limit {
            0 => depth,
            _ => depth.min(limit),
        };
        Self {
            initiator: lower(self.initiator, limit.initiator),
            responder: lower(self.responder, limit.responder),
        }
    }

    /// Exchanges the two.
    pub fn swapped(self) -> Self {
        Self {
            initiator: self.responder,
            responder: self.initiator,
        }
    }

    /// Returns what to accept a `request` with, when the consumer wants `self`.
    pub fn answering(self, request: Self, device: Self) -> Self {
        self.within(request).within(device)
    }

    /// Returns what to give the QP, when the consumer wants `self` and the reply says `reply`.
    ///
    /// Serving more than was agreed does no harm, and a peer may issue more than it has said.
    pub fn serving(self, reply: Self, device: Self) -> Self {
        Self {
            initiator: reply.initiator,
            ..self.within(device)
        }
    }

    /// Returns what to use after a `reply` to a request for `self`.
    ///
    /// The peer's QP is set by then. If it will issue more READs than were offered, they have to be
    /// served, or the connection has to fail.
    pub fn after_reply(self, reply: Self, device: Self) -> Self {
        Self {
            responder: reply.responder,
            ..reply.within(self).within(device)
        }
    }
}
