// SPDX-License-Identifier: GPL-2.0

//! Paths on RoCE, where no subnet administrator gives them out.

use super::{
    Address,
    Ends,
    Link,
    Network, //
};
use crate::{
    ib::{
        Path,
        PathKind, //
    },
    time::TimeCode,
};

/// The most that headers and the checksum add to a payload: GRH, UDP, BTH, XRC, atomic and ICRC.
const OVERHEAD: u32 = 40 + 8 + 12 + 4 + 28 + 4;

/// About a quarter of a second.
const DEFAULT_PACKET_LIFE: TimeCode = TimeCode::new(16);

const FLOW_LABEL_MASK: u32 = 0xf_ffff;

/// Returns the code of the largest InfiniBand MTU that fits a net device's: 1 is 256, 5 is 4096.
pub fn roce_mtu(device_mtu: u32) -> Option<u8> {
    let payload = device_mtu.saturating_sub(OVERHEAD);
    (1..=5).rev().find(|code| 128 << code <= payload)
}

impl Link {
    /// Returns the kind of RoCE path to use, given the port's choice. Only v2 passes a router.
    pub fn roce_kind(&self, preferred: PathKind) -> PathKind {
        match self.network {
            Network::Local => preferred,
            Network::Ipv4 | Network::Ipv6 => PathKind::RoceV2,
        }
    }
}

/// What goes into a RoCE path, besides the addresses.
#[derive(Clone, Copy, Debug)]
pub struct RoceRoute {
    /// The port's choice of version.
    pub preferred: PathKind,
    /// Whether the port can do RoCE v2, whose UDP source port comes from the flow label.
    pub labels_flows: bool,
    /// The net device's MTU.
    pub device_mtu: u32,
    /// The type of service.
    pub tos: u8,
    /// The Ethernet priority for that.
    pub priority: u8,
    /// The consumer's ACK timeout, if it set one.
    pub ack_timeout: Option<u8>,
}

impl RoceRoute {
    /// Makes the path, unless the MTU is too small.
    pub fn path(&self, ends: &Ends, link: &Link) -> Option<Path> {
        // An acknowledgment takes two packet lives. A timeout of zero means none.
        let packet_life = self.ack_timeout.and_then(|code| code.checked_sub(1));
        Some(Path {
            kind: link.roce_kind(self.preferred),
            sgid: ends.local.roce_gid().unwrap_or_default(),
            dgid: ends.remote.roce_gid().unwrap_or_default(),
            flow_label: if self.labels_flows {
                flow_label(ends)
            } else {
                0
            },
            hop_limit: ends.remote.ip().map_or(1, |_| link.hop_limit as u8),
            traffic_class: self.tos,
            pkey: 0xffff,
            sl: self.priority,
            mtu: roce_mtu(self.device_mtu)?,
            packet_life: packet_life.map_or(DEFAULT_PACKET_LIFE, TimeCode::new),
            ..Path::default()
        })
    }
}

/// The consumer's label, or one that spreads connections over a network's equal paths.
fn flow_label(ends: &Ends) -> u32 {
    let label = match ends.local {
        Address::V6(v6) if v6.flowinfo() & FLOW_LABEL_MASK != 0 => v6.flowinfo(),
        _ => u32::from(ends.local.port()) * 31 + u32::from(ends.remote.port()),
    };
    label & FLOW_LABEL_MASK
}
