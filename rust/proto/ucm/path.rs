// SPDX-License-Identifier: GPL-2.0

//! Path records, to and from user space.

use crate::{
    ib::{
        Path,
        PathKind,
        MAX_MTU, //
    },
    time::TimeCode,
    uapi::{
        require,
        shared::PathRec,
        Be,
        Plain,
        Refusal, //
    },
    wire::Gid, //
};

/// The selector that says "exactly".
const EXACTLY: u8 = 2;

/// librdmacm leaves the four bits before the label in the field. On RoCE one is of the peer's MAC.
const FLOW_LABEL_MASK: u32 = 0xf_ffff;

impl PathRec {
    /// Checks the path of a connection.
    pub(super) fn for_connection(&self) -> Result<Path, Refusal> {
        require((1..=MAX_MTU.into()).contains(&self.mtu))?;
        Ok(Path {
            mtu: self.mtu as u8,
            ..self.for_datagram()?
        })
    }

    /// Checks a path whose MTU does not matter. See [`Path::starting_at`] for its kind.
    pub(super) fn for_datagram(&self) -> Result<Path, Refusal> {
        require(self.sl >> 4 == 0 && self.rate >> 6 == 0 && self.packet_life_time >> 6 == 0)?;
        Ok(Path {
            kind: PathKind::Ib,
            sgid: Gid(self.sgid),
            dgid: Gid(self.dgid),
            slid: self.slid.0.into(),
            dlid: self.dlid.0.into(),
            flow_label: self.flow_label.0 & FLOW_LABEL_MASK,
            hop_limit: self.hop_limit,
            traffic_class: self.traffic_class,
            pkey: self.pkey.0,
            sl: self.sl,
            mtu: 0,
            rate: self.rate,
            // The subnet administrator's field is one bit wider than a message's.
            packet_life: TimeCode::new(self.packet_life_time),
        })
    }
}

impl Path {
    /// Completes a path from user space, given the kind of address that it starts at.
    ///
    /// An Omni-Path LID that does not fit the record is zero there, and the GID carries it.
    ///
    /// Context: any.
    pub fn starting_at(self, kind: PathKind) -> Self {
        let carried = |lid, gid: Gid| gid.opa_lid().filter(|_| lid == 0 && kind == PathKind::Ib);
        match (carried(self.slid, self.sgid), carried(self.dlid, self.dgid)) {
            (None, None) => Self { kind, ..self },
            (slid, dlid) => Self {
                kind: PathKind::Opa,
                slid: slid.unwrap_or(self.slid),
                dlid: dlid.unwrap_or(self.dlid),
                ..self
            },
        }
    }
}

impl From<Path> for PathRec {
    /// A LID of more than 16 bits becomes zero; the GID carries it.
    fn from(path: Path) -> Self {
        Self {
            dgid: path.dgid.0,
            sgid: path.sgid.0,
            dlid: Be(path.dlid.try_into().unwrap_or(0)),
            slid: Be(path.slid.try_into().unwrap_or(0)),
            flow_label: Be(path.flow_label),
            reversible: 1,
            mtu: path.mtu.into(),
            pkey: Be(path.pkey),
            hop_limit: path.hop_limit,
            traffic_class: path.traffic_class,
            sl: path.sl,
            mtu_selector: EXACTLY,
            rate_selector: EXACTLY,
            rate: path.rate,
            packet_life_time_selector: EXACTLY,
            packet_life_time: path.packet_life.get(),
            ..Self::ZERO
        }
    }
}
