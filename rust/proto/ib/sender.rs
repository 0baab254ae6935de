// SPDX-License-Identifier: GPL-2.0

//! Whether a datagram comes from a connection's peer.
//!
//! Ids and QP numbers are no secret, so they alone must not let another host end a connection.

use super::Connection;
use crate::wire::*;

/// Tells apart the peers of one port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerAddress {
    /// Zero on RoCE.
    pub lid: u32,
    /// Zero if packets to the peer have no global header.
    pub gid: Gid,
}

/// Where a datagram came from, as far as its headers tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sender {
    lid: Option<u32>,
    /// The bits of a LID that tell ports apart, as far as they are known.
    lid_mask: u32,
    gid: Option<Gid>,
}

impl Sender {
    /// Describes the sender of a RoCE datagram.
    #[inline]
    pub fn on_ethernet(gid: Option<Gid>) -> Self {
        Self {
            lid: None,
            lid_mask: 0,
            gid,
        }
    }

    /// Describes the sender of a datagram in a subnet whose ports each have 2^`lmc` LIDs.
    ///
    /// `global` has the source and the destination in its global header, if it has one.
    pub fn on_infiniband(lid: u32, lmc: u8, global: Option<(Gid, Gid)>) -> Self {
        // All hosts behind a router come with that router's LID.
        let routed = global.is_some_and(|(from, to)| from.0[..8] != to.0[..8]);
        Self {
            lid: (!routed).then_some(lid),
            lid_mask: u32::MAX << lmc.min(7),
            gid: global.map(|(from, _)| from),
        }
    }

    /// As [`Sender::on_infiniband`], for an adapter that reports only the low half of a LID.
    ///
    /// It makes up a global header with the whole LID, unless the datagram has one of its own.
    pub fn on_omni_path(lid: u32, lmc: u8, global: Option<(Gid, Gid)>) -> Self {
        let whole = global.and_then(|(from, _)| from.opa_lid());
        let mut sender = Self::on_infiniband(whole.unwrap_or(lid), lmc, global);
        if global.is_some() && whole.is_none() {
            sender.lid_mask &= 0xffff;
        }
        sender
    }

    /// Returns whether this is the port that `peer` names.
    #[inline]
    pub fn is(&self, peer: &PeerAddress) -> bool {
        let same_lids = |lid: u32| (lid ^ peer.lid) & self.lid_mask == 0;
        self.lid.is_some_and(same_lids) || self.gid == Some(peer.gid) && peer.gid != Gid::default()
    }
}

/// An inquiry into whether a peer is still at its address. It takes one round a second.
///
/// A peer that was renumbered looks like a stranger that knows the ids. But only the first leaves
/// nobody behind, and then the connection is lost anyway.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Inquiry {
    rounds: u8,
    unanswered: u8,
}

/// Why a peer's silence may not count against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excuse {
    /// Its address is a known neighbour on the link.
    Neighbour,
    /// Our port is down, or cannot send.
    CannotAsk,
}

/// What a round of an [`Inquiry`] comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// Nothing yet.
    Wait,
    /// Nothing yet; send a [probe](Connection::probe). Its answer ends the inquiry.
    Probe,
    /// The peer is where it was.
    Present,
    /// Nobody is there.
    Gone,
}

impl Inquiry {
    const ROUNDS: u8 = 60;
    const PROBES: u8 = 5;

    /// The network stack finds out sooner that a neighbour has left, unless its entry is static or
    /// a proxy answers for it.
    const NEIGHBOUR_TRUSTED_FOR: u8 = Self::ROUNDS - Self::PROBES;

    /// Makes a round.
    pub fn round(&mut self, excuse: Option<Excuse>) -> Finding {
        self.rounds = self.rounds.saturating_add(1);
        self.unanswered = match excuse {
            Some(Excuse::CannotAsk) => 0,
            Some(Excuse::Neighbour) if self.rounds <= Self::NEIGHBOUR_TRUSTED_FOR => 0,
            _ => self.unanswered.saturating_add(1),
        };
        match self.unanswered {
            0 if self.rounds >= Self::ROUNDS => Finding::Present,
            0 => Finding::Wait,
            1..=Self::PROBES => Finding::Probe,
            _ => Finding::Gone,
        }
    }
}

impl Connection {
    /// The transaction of [`Connection::goodbye`], whose DREP no consumer sees.
    pub(super) const GOODBYE: Tid = Tid(u64::MAX);

    /// Returns the DREQ for the peer of a connection that has been killed.
    pub fn goodbye(&self) -> Packet {
        let dreq = Dreq {
            local_id: self.local_id,
            remote_id: self.peer.id,
            remote_qpn: self.peer.qpn,
        };
        Packet::new(Self::GOODBYE, dreq)
    }

    /// Returns a DREQ that names no connection. Any manager answers it, and no consumer sees it.
    pub fn probe(&self) -> Packet {
        let dreq = Dreq {
            local_id: self.local_id,
            remote_id: CommId(!self.peer.id.0),
            ..Dreq::default()
        };
        Packet::new(self.own_tid(), dreq)
    }

    /// Returns whether `drep` answers [`Connection::probe`].
    pub fn is_probe_answered_by(&self, drep: &Drep) -> bool {
        drep.local_id.0 == !self.peer.id.0
    }
}
