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
    /// Lowers each depth to that of `limit`.
    pub fn within(self, limit: Self) -> Self {
        Self {
            initiator: self.initiator.min(limit.initiator),
            responder: self.responder.min(limit.responder),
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

    /// Returns what to use after a `reply` to a request for `self`.
    ///
    /// The peer's QP is set by then. If it will issue more READs than were offered, they have to be
    /// served, or the connection has to fail.
    pub fn after_reply(self, reply: Self, device: Self) -> Self {
        Self {
            responder: reply.responder,
            ..self.within(reply).within(device)
        }
    }
}
