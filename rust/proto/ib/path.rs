// SPDX-License-Identifier: GPL-2.0

//! Paths: how the requester describes one, and how the responder turns it around.

use crate::{
    time::TimeCode,
    wire::{
        Gid,
        PathBlock,
        Req, //
    },
};

/// The LID that a requester gives when a router hides the real one.
const PERMISSIVE_LID: u16 = 0xffff;

/// LIDs from here up are multicast on InfiniBand, and extended unicast on Omni-Path.
const EXTENDED_LID_BASE: u32 = 0xc000;

/// The OUI that marks a GID as the carrier of an extended LID.
const OPA_OUI: [u8; 3] = [0x00, 0x06, 0x6a];

impl Gid {
    /// Returns the Omni-Path LID that this GID carries, if it is such a carrier.
    pub fn opa_lid(self) -> Option<u32> {
        let [.., o0, o1, o2, _, _, _, _, _] = self.0;
        ([o0, o1, o2] == OPA_OUI).then(|| self.low_word())
    }

    fn low_word(self) -> u32 {
        let [.., a, b, c, d] = self.0;
        u32::from_be_bytes([a, b, c, d])
    }

    /// Returns a GID of the same subnet that carries an Omni-Path LID.
    pub fn carrying(mut self, lid: u32) -> Self {
        let [o0, o1, o2] = OPA_OUI;
        let [a, b, c, d] = lid.to_be_bytes();
        self.0[8..].copy_from_slice(&[o0, o1, o2, 0, a, b, c, d]);
        self
    }
}

/// How a path is addressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PathKind {
    /// By 16-bit LID.
    #[default]
    Ib,
    /// By GID, over Ethernet.
    RoceV1,
    /// By IP address.
    RoceV2,
    /// By 32-bit LID.
    Opa,
}

/// A path from the local port (source) to the peer's (destination).
///
/// # Examples
///
/// ```
/// use rdma_proto::ib::Path;
///
/// /// With an LMC, a port answers to further LIDs, which switches may route another way.
/// fn by_next_lids(first: Path) -> Path {
///     Path { slid: first.slid + 1, dlid: first.dlid + 1, ..first }
/// }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Path {
    /// How it is addressed.
    pub kind: PathKind,
    /// Source GID.
    pub sgid: Gid,
    /// Destination GID.
    pub dgid: Gid,
    /// Source LID; zero on RoCE.
    pub slid: u32,
    /// Destination LID; zero on RoCE.
    pub dlid: u32,
    /// Flow label.
    pub flow_label: u32,
    /// Hop limit; above one, a router may be crossed.
    pub hop_limit: u8,
    /// Traffic class.
    pub traffic_class: u8,
    /// Partition key.
    pub pkey: u16,
    /// Service level.
    pub sl: u8,
    /// MTU code.
    pub mtu: u8,
    /// Static rate.
    pub rate: u8,
    /// How long a packet can take one way.
    pub packet_life: TimeCode,
}

impl Path {
    /// Returns how long a packet and its acknowledgment can be under way.
    pub(super) fn round_trip(&self) -> TimeCode {
        self.packet_life.doubled()
    }

    pub(super) fn has_unicast_lids(&self) -> bool {
        let end = if self.kind == PathKind::Opa {
            0xf000_0000
        } else {
            EXTENDED_LID_BASE
        };
        [self.slid, self.dlid]
            .iter()
            .all(|lid| (1..end).contains(lid))
    }

    /// Describes the path for a LAP, which does not travel along it and so cannot show its LIDs.
    pub(super) fn describe_by_lids(&self, ack_delay: TimeCode) -> PathBlock {
        let local = Self {
            hop_limit: 0,
            ..*self
        };
        PathBlock {
            hop_limit: self.hop_limit,
            ..local.describe(ack_delay, None)
        }
    }

    /// Describes the path for a REQ sent by an adapter with the given `ack_delay`.
    pub(super) fn describe(&self, ack_delay: TimeCode, inbound_lid: Option<u16>) -> PathBlock {
        let extended = self.kind == PathKind::Opa && self.slid.max(self.dlid) >= EXTENDED_LID_BASE;
        let subnet_local = self.hop_limit <= 1;
        let (local_lid, remote_lid) = match (subnet_local, extended) {
            (false, _) => (inbound_lid.unwrap_or(PERMISSIVE_LID), PERMISSIVE_LID),
            (true, true) => (0, 0),
            (true, false) => (self.slid as u16, self.dlid as u16),
        };
        let (local_gid, remote_gid) = if extended {
            (self.sgid.carrying(self.slid), self.dgid.carrying(self.dlid))
        } else {
            (self.sgid, self.dgid)
        };
        PathBlock {
            local_lid,
            remote_lid,
            local_gid,
            remote_gid,
            flow_label: self.flow_label,
            rate: self.rate,
            traffic_class: self.traffic_class,
            hop_limit: self.hop_limit,
            sl: self.sl,
            subnet_local,
            ack_timeout: self.round_trip().plus(ack_delay),
        }
    }
}

/// What the adapter saw of the packet that carried a REQ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arrival {
    /// The addressing of the port, or on RoCE of the GID, that took the packet.
    pub kind: PathKind,
    /// The LID it came from.
    pub slid: u32,
    /// The low bits of the LID it went to.
    pub dlid_path_bits: u8,
    /// Its service level.
    pub sl: u8,
    /// The hop limit for the way back; zero if it had no global header.
    pub hop_limit: u8,
}

/// The paths of a REQ, from the responder's side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestPaths {
    /// The path to use.
    pub primary: Path,
    /// The path to fall back on.
    pub alternate: Option<Path>,
    /// The LID to send data to, where it need not be the one that the REQ came from.
    pub data_lid: Option<u16>,
}

impl RequestPaths {
    /// Turns the paths of `req` around.
    pub fn new(req: &Req, arrival: &Arrival) -> Self {
        let kind = match arrival.kind {
            // Omni-Path peers with small LIDs speak plain InfiniBand.
            PathKind::Opa if req.primary.local_gid.opa_lid().is_none() => PathKind::Ib,
            kind => kind,
        };
        let mut primary = reverse(req, &req.primary, kind, arrival);
        primary.hop_limit = arrival.hop_limit;

        let mut data_lid = None;
        if kind == PathKind::Ib {
            data_lid = u16::try_from(primary.dlid).ok();
            // Connection messages go back the way this one came.
            primary.dlid = arrival.slid;
        }
        Self {
            primary,
            alternate: req
                .has_alternate()
                .then(|| reverse(req, &req.alternate, kind, arrival)),
            data_lid,
        }
    }
}

impl Req {
    pub(super) fn has_alternate(&self) -> bool {
        self.alternate.local_lid != 0 || self.alternate.local_gid.opa_lid().is_some()
    }
}

impl PathBlock {
    /// Returns the ACK timeout for the receiver's QP.
    pub(super) fn round_trip(&self) -> TimeCode {
        self.ack_timeout.halved().doubled()
    }

    /// Returns the path from the receiver's side.
    pub(super) fn reversed(&self, kind: PathKind, pkey: u16, mtu: u8) -> Path {
        let (slid, dlid) = match kind {
            PathKind::RoceV1 | PathKind::RoceV2 => (0, 0),
            PathKind::Opa => (self.remote_gid.low_word(), self.local_gid.low_word()),
            PathKind::Ib => (self.remote_lid.into(), self.local_lid.into()),
        };
        Path {
            kind,
            sgid: self.remote_gid,
            dgid: self.local_gid,
            slid,
            dlid,
            flow_label: self.flow_label,
            hop_limit: self.hop_limit,
            traffic_class: self.traffic_class,
            pkey,
            sl: self.sl,
            mtu,
            rate: self.rate,
            packet_life: self.ack_timeout.halved(),
        }
    }
}

fn reverse(req: &Req, block: &PathBlock, kind: PathKind, arrival: &Arrival) -> Path {
    let mut path = block.reversed(kind, req.pkey, req.mtu);
    // A requester behind a router cannot know this subnet's LIDs; the packet shows them.
    let hidden = |lid| !block.subnet_local && lid == PERMISSIVE_LID;
    if kind == PathKind::Ib && hidden(block.remote_lid) {
        path.slid = arrival.dlid_path_bits.into();
    }
    if kind == PathKind::Ib && hidden(block.local_lid) {
        path.dlid = arrival.slid & 0xffff;
    }
    if matches!(kind, PathKind::Ib | PathKind::Opa) && hidden(block.local_lid) {
        path.sl = arrival.sl;
    }
    path
}
