// SPDX-License-Identifier: GPL-2.0

//! Whether a datagram comes from a connection's peer.
//!
//! Ids and QP numbers are no secret, so they alone must not let another host end a connection.

use crate::wire::Gid;

/// Tells apart the peers of one port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    lid_mask_bits: u8,
    gid: Option<Gid>,
}

impl Sender {
    /// Describes the sender of a RoCE datagram.
    pub fn on_ethernet(gid: Option<Gid>) -> Self {
        Self {
            lid: None,
            lid_mask_bits: 0,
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
            lid_mask_bits: lmc.min(7),
            gid: global.map(|(from, _)| from),
        }
    }

    /// Returns whether this is the port that `peer` names.
    pub fn is(&self, peer: &PeerAddress) -> bool {
        let same_lids = |lid: u32| (lid ^ peer.lid) >> self.lid_mask_bits == 0;
        self.lid.is_some_and(same_lids) || self.gid == Some(peer.gid) && peer.gid != Gid::default()
    }
}
