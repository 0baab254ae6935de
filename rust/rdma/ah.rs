// SPDX-License-Identifier: GPL-2.0

//! Address vectors: all that an adapter needs to reach a peer.
//!
//! C header: `include/rdma/ib_verbs.h`

use crate::{
    bindings,
    device::{
        Device,
        Port, //
    },
    gid::{
        self,
        GidEntry,
        GidRef, //
    },
    mad::RecvMad,
    management::Management,
    os::net::NetDevice,
    path::PathRec,
    proto::{
        ib::{
            PathKind,
            PeerAddress, //
        },
        uapi::{
            shared,
            Plain, //
        },
    },
    sa::GroupRec, //
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*, //
};

/// The way from a local port to a peer.
///
/// It may be dropped in any context.
///
/// # Invariants
///
/// `raw` is initialised for `port`, and owns a reference to its source GID entry
/// if it has one. `port` keeps that entry's table alive.
pub struct AhAttr {
    raw: bindings::rdma_ah_attr,
    port: Port,
}

// SAFETY: The only pointer is to a GID entry, which any thread may read and put.
unsafe impl Send for AhAttr {}
// SAFETY: Nothing changes through a shared reference.
unsafe impl Sync for AhAttr {}

impl AhAttr {
    /// Follows a path, from `source` if given. On RoCE this marks `path` as resolved.
    ///
    /// Context: may sleep.
    pub fn from_path(port: &Port, path: &mut PathRec, source: Option<&GidEntry>) -> Result<Self> {
        if source.is_some_and(|entry| entry.owner() != (port.device().key(), port.number())) {
            return Err(EINVAL);
        }
        let _managed = Management::of(port.device())?;
        let mut raw = bindings::rdma_ah_attr::default();
        // SAFETY: The port is valid, and the subnet administrator's client, whose state this reads,
        // stays on it. The entry is null or one of that port's, and the rest are references.
        to_result(unsafe {
            bindings::ib_init_ah_attr_from_path(
                port.device().as_raw(),
                port.number(),
                path.as_raw(),
                &mut raw,
                GidEntry::as_raw(source),
            )
        })?;
        // INVARIANT: The call succeeded.
        Ok(Self {
            raw,
            port: port.clone(),
        })
    }

    /// Finds the way back to the sender of a datagram that `port` received.
    ///
    /// Context: may sleep; on RoCE for up to a second, until the neighbour is known.
    pub fn to_sender(port: &Port, mad: &RecvMad) -> Result<Self> {
        if let Some(known) = Self::to_known_sender(port, mad) {
            return Ok(known);
        }
        let mut raw = bindings::rdma_ah_attr::default();
        // SAFETY: The port is valid, and `mad` owns the completion and the header.
        to_result(unsafe {
            bindings::ib_init_ah_attr_from_wc(
                port.device().as_raw(),
                port.number(),
                mad.completion(),
                mad.grh(),
                &mut raw,
            )
        })?;
        // INVARIANT: The call succeeded.
        Ok(Self {
            raw,
            port: port.clone(),
        })
    }

    /// Finds what the core would, but without its work queue, if the neighbour is known.
    fn to_known_sender(port: &Port, mad: &RecvMad) -> Option<Self> {
        let (remote, local) = mad
            .addresses()
            .filter(|_| port.is_roce() && mad.is_roce_v2())?;
        let source = GidRef::first_if_on(port, local, mad.vlan())?;
        let device = source.net_device()?;
        let (from, to) = (gid::ip_of(local), gid::ip_of(remote));
        let (dmac, hop_limit) =
            (device.net_while_up()?)
                .known_hop(device.index(), from, to, |it| Some((it.mac, it.hop_limit)))?;
        let mut raw = bindings::rdma_ah_attr {
            type_: bindings::RDMA_AH_ATTR_TYPE_ROCE,
            port_num: port.number(),
            sl: mad.sl(),
            ..Default::default()
        };
        raw.__bindgen_anon_1.roce.dmac = dmac;
        let flow = u32::from_be_bytes(*mad.header().first_chunk()?);
        let (label, class, entry) = (
            flow & 0xf_ffff,
            (flow >> 20) as u8,
            GidEntry::as_raw(Some(&source)),
        );
        // SAFETY: `source` holds the entry already.
        unsafe { bindings::rdma_hold_gid_attr(entry) };
        // SAFETY: Both are references, and the entry comes with the reference just taken.
        unsafe {
            bindings::rdma_move_grh_sgid_attr(
                &mut raw,
                &mut gid::to_raw(remote),
                label,
                hop_limit as u8,
                class,
                entry,
            )
        };
        // INVARIANT: It is filled in as the core does it, and has its reference.
        Some(Self {
            raw,
            port: port.clone(),
        })
    }

    /// Finds the way to a multicast group; on RoCE, from an address of `net_device`.
    ///
    /// Context: any.
    pub fn to_group(
        port: &Port,
        mut group: GroupRec,
        net_device: Option<&NetDevice>,
        kind: PathKind,
    ) -> Result<Self> {
        let mut raw = bindings::rdma_ah_attr::default();
        // SAFETY: The port is valid, the net device is too unless it is null, and the rest are
        // references.
        to_result(unsafe {
            bindings::ib_init_ah_from_mcmember(
                port.device().as_raw(),
                port.number(),
                &mut group.0,
                net_device.map_or(ptr::null_mut(), NetDevice::as_raw),
                gid::type_for(kind),
                &mut raw,
            )
        })?;
        // INVARIANT: The call succeeded.
        Ok(Self {
            raw,
            port: port.clone(),
        })
    }

    /// Returns the same way from another RoCE address, with the next hop from there if that is
    /// known.
    ///
    /// Context: may sleep.
    pub fn moved_to(&self, source: &GidRef) -> Option<Self> {
        let (port, device, mut raw) = (source.port(), source.net_device()?, self.raw);
        let (from, to) = (gid::ip_of(source.gid()), gid::ip_of(self.peer().gid));
        let known = device
            .net_while_up()?
            .known_hop(device.index(), from, to, |it| Some(it.mac));
        raw.__bindgen_anon_1.roce.dmac = known.unwrap_or(self.dmac().filter(|_| port.is_roce())?);
        raw.port_num = port.number();
        let (grh, entry) = (&mut { raw.grh }, GidEntry::as_raw(Some(source)));
        // SAFETY: `source` holds the entry already.
        unsafe { bindings::rdma_hold_gid_attr(entry) };
        // SAFETY: Both are references, and the entry comes with the reference just taken. The one
        // that it replaces is only borrowed, and is not put.
        unsafe {
            bindings::rdma_move_grh_sgid_attr(
                &mut raw,
                &mut grh.dgid,
                grh.flow_label,
                grh.hop_limit,
                grh.traffic_class,
                entry,
            )
        };
        // INVARIANT: It is for the port of its new entry, and has a reference to that.
        Some(Self {
            raw,
            port: port.clone(),
        })
    }

    /// Returns a copy of the C structure. It borrows the reference to the source GID entry.
    ///
    /// Context: any.
    pub fn to_raw(&self) -> bindings::rdma_ah_attr {
        self.raw
    }

    /// Returns the local port.
    ///
    /// Context: any.
    pub fn port(&self) -> &Port {
        &self.port
    }

    /// Returns the local address, if packets carry a global header.
    ///
    /// Context: any.
    pub fn source(&self) -> Option<&GidEntry> {
        // SAFETY: By the invariant the pointer is null or a reference that `self` owns.
        unsafe { GidEntry::from_raw(self.raw.grh.sgid_attr) }
    }

    /// Returns whether the local RoCE address has been removed from its net device since.
    ///
    /// Its place in the GID table stays taken until this is dropped.
    ///
    /// Context: any.
    #[inline]
    pub fn is_source_removed(&self) -> bool {
        let entry = self.raw.grh.sgid_attr;
        self.raw.type_ == bindings::RDMA_AH_ATTR_TYPE_ROCE
            && !entry.is_null()
            // SAFETY: By the invariant `self` owns a reference to the entry. The result is not
            // followed.
            && unsafe { bindings::ib_gid_attr_ndev_rcu(entry) }.is_null()
    }

    /// Returns the hop limit; zero without a global header.
    ///
    /// Context: any.
    pub fn hop_limit(&self) -> u8 {
        self.raw.grh.hop_limit
    }

    /// Returns the flow label; zero without a global header.
    ///
    /// Context: any.
    pub fn flow_label(&self) -> u32 {
        self.raw.grh.flow_label
    }

    /// Returns whether a handle for one would serve for the other, but for the flow label.
    ///
    /// The source's entry stands for its GID, its VLAN and its namespace.
    ///
    /// Context: any.
    pub fn is_like(&self, other: &Self) -> bool {
        let ([a, b], [from, to]) = ([&self.raw, &other.raw], [&self.raw.grh, &other.raw.grh]);
        (from.sgid_attr, from.hop_limit, from.traffic_class)
            == (to.sgid_attr, to.hop_limit, to.traffic_class)
            && (a.static_rate, a.ah_flags, a.type_) == (b.static_rate, b.ah_flags, b.type_)
            && self.dmac() == other.dmac()
            && self.is_same_way(other)
    }

    /// Returns the peer's LID; zero on RoCE.
    ///
    /// Context: any.
    #[inline]
    pub fn dlid(&self) -> u32 {
        // SAFETY: The structure is initialised by the invariant.
        unsafe { bindings::rdma_ah_get_dlid(&self.raw) }
    }

    /// Returns the next hop's MAC address, on RoCE.
    ///
    /// Context: any.
    pub fn dmac(&self) -> Option<[u8; 6]> {
        if self.raw.type_ != bindings::RDMA_AH_ATTR_TYPE_ROCE {
            return None;
        }
        // SAFETY: `type_` names the member in use.
        Some(unsafe { self.raw.__bindgen_anon_1.roce.dmac })
    }

    /// Returns which of its port's LIDs it starts at.
    ///
    /// Context: any.
    pub fn path_bits(&self) -> u8 {
        // SAFETY: The structure is initialised by the invariant.
        unsafe { bindings::rdma_ah_get_path_bits(&self.raw) }
    }

    /// Returns whether packets take the same way with `other`.
    ///
    /// Context: any.
    pub fn is_same_way(&self, other: &Self) -> bool {
        let way = |it: &Self| {
            (
                it.port.device().key(),
                it.port.number(),
                it.path_bits(),
                it.raw.sl,
                it.peer(),
            )
        };
        way(self) == way(other)
    }

    /// Returns who is at the far end.
    ///
    /// Context: any.
    #[inline]
    pub fn peer(&self) -> PeerAddress {
        PeerAddress {
            lid: self.dlid(),
            gid: gid::from_raw(self.raw.grh.dgid),
        }
    }
}

impl Drop for AhAttr {
    fn drop(&mut self) {
        // SAFETY: This puts the reference of the invariant; `port` is dropped afterwards.
        unsafe { bindings::rdma_destroy_ah_attr(&mut self.raw) }
    }
}

pub(crate) fn has_grh(address: &bindings::rdma_ah_attr) -> bool {
    u32::from(address.ah_flags) & bindings::IB_AH_GRH != 0
}

/// Returns an address of `device` as user space takes it. Its GID entry is not looked at.
///
/// An Omni-Path LID that does not fit is carried by the GID instead.
///
/// Context: any.
#[doc(alias = "ib_copy_ah_attr_to_user")]
pub(crate) fn to_user(device: &Device, from: &bindings::rdma_ah_attr) -> shared::AhAttr {
    // SAFETY: `from` is a reference.
    let dlid = unsafe { bindings::rdma_ah_get_dlid(from) };
    let grh = if dlid > u16::MAX.into() {
        let own = device
            .port(from.port_num)
            .and_then(|port| port.default_gid().ok());
        own.map(|it| shared::GlobalRoute {
            dgid: it.carrying(dlid).0,
            hop_limit: 1,
            ..Plain::ZERO
        })
    } else {
        has_grh(from).then_some(shared::GlobalRoute {
            dgid: gid::from_raw(from.grh.dgid).0,
            flow_label: from.grh.flow_label,
            sgid_index: from.grh.sgid_index,
            hop_limit: from.grh.hop_limit,
            traffic_class: from.grh.traffic_class,
            reserved: Plain::ZERO,
        })
    };
    shared::AhAttr {
        grh: grh.unwrap_or(Plain::ZERO),
        dlid: dlid.try_into().unwrap_or(0),
        sl: from.sl,
        // SAFETY: `from` is a reference.
        src_path_bits: unsafe { bindings::rdma_ah_get_path_bits(from) },
        static_rate: from.static_rate,
        is_global: grh.is_some().into(),
        port_num: from.port_num as u8,
        reserved: Plain::ZERO,
    }
}
