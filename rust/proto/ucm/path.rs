// SPDX-License-Identifier: GPL-2.0

//! Path records, to and from user space.

use super::{
    abi::{
        shared::PathRec,
        Be,
        Plain, //
    },
    action::exponent,
    require,
    Refusal, //
};
use crate::{
    ib::{
        Path,
        PathKind, //
    },
    wire::Gid,
};

/// The selector that says "exactly".
const EXACTLY: u8 = 2;

impl PathRec {
    /// Checks the path of a connection.
    pub(super) fn for_connection(&self) -> Result<Path, Refusal> {
        require((1..=5).contains(&self.mtu))?;
        Ok(Path {
            mtu: self.mtu as u8,
            ..self.for_datagram()?
        })
    }

    /// Checks a path whose MTU does not matter. Its kind is for the port to say.
    pub(super) fn for_datagram(&self) -> Result<Path, Refusal> {
        require(self.flow_label.0 >> 20 == 0 && self.sl >> 4 == 0 && self.rate >> 6 == 0)?;
        Ok(Path {
            kind: PathKind::Ib,
            sgid: Gid(self.sgid),
            dgid: Gid(self.dgid),
            slid: self.slid.0.into(),
            dlid: self.dlid.0.into(),
            flow_label: self.flow_label.0,
            hop_limit: self.hop_limit,
            traffic_class: self.traffic_class,
            pkey: self.pkey.0,
            sl: self.sl,
            mtu: 0,
            rate: self.rate,
            packet_life: exponent(self.packet_life_time)?,
        })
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
