// SPDX-License-Identifier: GPL-2.0

//! The subnet's multicast groups, as the administrator keeps them and the switch goes by them.

use crate::{
    abi::with_fabric,
    sa::{
        EXACTLY,
        MTU_2048,
        PACKET_LIFETIME,
        RATE_10_GBPS, //
    },
    topology::{
        Gid,
        Port,
        DEVICES,
        PORTS, //
    },
};
use core::ops::Range;
use kernel::{
    debugfs::Writer,
    fmt,
    prelude::*, //
};

pub(crate) const MLIDS: Range<u16> = 0xc000..0xc100;

// The parts of an `MCMemberRecord`.
const MGID: Range<usize> = 0..16;
const PORT_GID: Range<usize> = 16..32;
const TERMS: Range<usize> = 32..48;
const JOIN_STATE: usize = 48;

/// The component that a join must have to create a group.
const HAS_QKEY: u64 = 1 << 2;
const IPOIB_QKEY: u32 = 0xb1b;
/// The join states that get the group's packets, and those that may create it.
const RECEIVES: u8 = 0b0011;
const CREATES: u8 = 0b1001;

/// The Q_Key, MLID, MTU, class, P_Key, rate, life time, SL, flow label and hop limit.
type Terms = [u8; 16];

struct Group {
    mgid: Gid,
    terms: Terms,
    /// The join states of each port.
    members: [u8; (DEVICES * PORTS) as usize],
}

impl Group {
    fn mlid(&self) -> u16 {
        u16::from_be_bytes([self.terms[4], self.terms[5]])
    }
}

fn pkey(terms: &[u8]) -> u16 {
    u16::from_be_bytes([terms[8], terms[9]])
}

/// A subnet manager makes these in advance, one for each partition.
fn is_broadcast(mgid: &Gid) -> bool {
    mgid[..4] == [0xff, 0x12, 0x40, 0x1b] && mgid[6..] == [0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff]
}

pub(crate) struct Groups(KVec<Group>);

impl Groups {
    pub(crate) const fn new() -> Self {
        Self(KVec::new())
    }

    fn create(&mut self, mgid: Gid, record: &[u8], components: u64) -> Option<()> {
        let mut terms: Terms = record[TERMS].try_into().ok()?;
        if is_broadcast(&mgid) {
            terms = [0; 16];
            terms[..4].copy_from_slice(&IPOIB_QKEY.to_be_bytes());
            terms[8..10].copy_from_slice(&mgid[4..6]);
        } else if components & HAS_QKEY == 0 || record[JOIN_STATE] & CREATES == 0 {
            return None;
        }
        let is_free = |mlid: &u16| self.0.iter().all(|it| it.mlid() != *mlid);
        terms[4..6].copy_from_slice(&{ MLIDS }.find(is_free)?.to_be_bytes());
        terms[6] = EXACTLY | MTU_2048;
        terms[10] = EXACTLY | RATE_10_GBPS;
        terms[11] = EXACTLY | PACKET_LIFETIME;
        let members = Default::default();
        let group = Group {
            mgid,
            terms,
            members,
        };
        self.0.push(group, GFP_ATOMIC).ok()
    }

    /// Adds the join states of `record`, and fills it in. `components` says what it has.
    pub(crate) fn join(&mut self, record: &mut [u8], components: u64) -> Option<()> {
        let mgid: Gid = record[MGID]
            .try_into()
            .ok()
            .filter(|it: &Gid| it[0] == 0xff)?;
        let port = Port::with_gid(&record[PORT_GID])?;
        port.pkey_index(pkey(&record[TERMS]))?;
        if self.0.iter().all(|it| it.mgid != mgid) {
            self.create(mgid, record, components)?;
        }
        let group = self.0.iter_mut().find(|it| it.mgid == mgid)?;
        let is_own_key = components & HAS_QKEY == 0 || record[TERMS][..4] == group.terms[..4];
        if !is_own_key || pkey(&record[TERMS]) != pkey(&group.terms) {
            return None;
        }
        let states = &mut group.members[port.index()];
        *states |= record[JOIN_STATE] & 0xf;
        record[TERMS].copy_from_slice(&group.terms);
        record[JOIN_STATE] = (mgid[1] << 4) | *states;
        Some(())
    }

    /// Takes away the join states of `record`. A group ends with its last member.
    pub(crate) fn leave(&mut self, record: &[u8]) -> Option<()> {
        let port = Port::with_gid(&record[PORT_GID])?;
        let group = self.0.iter_mut().find(|it| it.mgid == record[MGID])?;
        group.members[port.index()] &= !record[JOIN_STATE];
        self.end_empty();
        Some(())
    }

    /// Forgets a port that has lost its link.
    pub(crate) fn expel(&mut self, port: Port) {
        self.0
            .iter_mut()
            .for_each(|it| it.members[port.index()] = 0);
        self.end_empty();
    }

    fn end_empty(&mut self) {
        self.0
            .retain(|it| it.members.iter().any(|states| *states != 0));
    }

    /// Returns whether the switch passes the packets for `mlid` on to `port`.
    pub(crate) fn reach(&self, mlid: u16, port: Port) -> bool {
        let is_member = |it: &Group| it.mlid() == mlid && it.members[port.index()] & RECEIVES != 0;
        self.0.iter().any(is_member)
    }
}

/// The file that shows each group's GID, and the join states of each port.
pub(crate) struct Listing;

impl Writer for Listing {
    fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_fabric(|fabric| {
            fabric.links.groups.0.iter().try_for_each(|group| {
                let (mgid, states) = (u128::from_be_bytes(group.mgid), group.members);
                writeln!(f, "{mgid:032x} {:08x}", u32::from_be_bytes(states))
            })
        })
    }
}
