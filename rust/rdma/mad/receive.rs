// SPDX-License-Identifier: GPL-2.0

//! Received datagrams, and what their headers say.

use crate::{
    bindings,
    device::Port,
    os::ring::Chained,
    proto::{
        ib::Sender,
        wire::{
            self,
            Encapsulation,
            Gid,
            Mad, //
        },
    },
};
use core::ptr::NonNull;
use kernel::prelude::*;

const NEXT_HEADER_UDP: u8 = 17;

/// Tells the senders at a port apart. On RoCE it has all that decides the way back.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// Without the bits in which the LIDs of one port differ.
    lid: u32,
    addresses: Option<(Gid, Gid)>,
    vlan: Option<u16>,
    /// RoCE v1 or v2 as the adapter reports it; otherwise the next header tells.
    network: Option<u8>,
    next_header: u8,
}

/// A received datagram. It does not depend on its agent, and may be dropped in any context.
///
/// # Invariants
///
/// It owns the receive, which nothing writes to any more.
pub struct RecvMad(pub(super) NonNull<bindings::ib_mad_recv_wc>);

// SAFETY: It is plain memory that any thread may free.
unsafe impl Send for RecvMad {}
// SAFETY: Nothing changes through a shared reference.
unsafe impl Sync for RecvMad {}

// SAFETY: The word is the work request's id, which means nothing once that has been completed.
unsafe impl Chained for RecvMad {
    type Raw = bindings::ib_mad_recv_wc;

    #[inline]
    fn as_raw(&self) -> NonNull<Self::Raw> {
        self.0
    }

    #[inline]
    unsafe fn from_raw(raw: NonNull<Self::Raw>) -> Self {
        Self(raw)
    }

    #[inline]
    unsafe fn next(raw: NonNull<Self::Raw>) -> *mut NonNull<Self::Raw> {
        // SAFETY: The caller owns the receive, of which the completion is a part.
        unsafe { &raw mut (*raw.as_ref().wc).__bindgen_anon_1 }.cast()
    }
}

impl RecvMad {
    #[inline]
    fn raw(&self) -> &bindings::ib_mad_recv_wc {
        // SAFETY: Valid and unchanging by the invariant.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(crate) fn completion(&self) -> &bindings::ib_wc {
        // SAFETY: The completion is part of the receive.
        unsafe { &*self.raw().wc }
    }

    #[inline]
    fn has(&self, flag: bindings::ib_wc_flags) -> bool {
        self.completion().wc_flags & flag as c_int != 0
    }

    #[inline]
    fn network(&self) -> Option<u8> {
        (self.has(bindings::IB_WC_WITH_NETWORK_HDR_TYPE))
            .then_some(self.completion().network_hdr_type)
    }

    pub(crate) fn grh(&self) -> *const bindings::ib_grh {
        self.raw().recv_buf.grh
    }

    /// Returns the datagram; see [`RecvMad::is_truncated`].
    ///
    /// Context: any.
    #[inline]
    pub fn bytes(&self) -> &Mad {
        // SAFETY: Both members of the union are the same pointer.
        let mad = unsafe { self.raw().recv_buf.__bindgen_anon_1.mad };
        // SAFETY: It points into the receive, at a buffer that was zeroed and is at least this big.
        unsafe { &*mad.cast() }
    }

    /// Returns whether the end of [`RecvMad::bytes`] surely did not come from the wire at `port`.
    ///
    /// Context: any.
    #[inline]
    pub fn is_truncated(&self, port: &Port) -> bool {
        let header = self.header();
        let roce = port.is_roce().then(|| match self.header_type() {
            bindings::RDMA_NETWORK_IPV4 => Encapsulation::Ipv4,
            _ if header[6] == NEXT_HEADER_UDP => Encapsulation::Ipv6,
            _ => Encapsulation::Grh,
        });
        wire::is_truncated(self.completion().byte_len as usize, roce.zip(Some(header)))
    }

    /// Every header but IPv4's has the layout of IPv6's.
    #[inline]
    fn header_type(&self) -> bindings::rdma_network_type {
        match self.network() {
            Some(reported) => reported.into(),
            // SAFETY: The header is part of the receive.
            None => match unsafe { bindings::ib_get_rdma_header_version(self.grh().cast()) } {
                4 => bindings::RDMA_NETWORK_IPV4,
                _ => bindings::RDMA_NETWORK_IPV6,
            },
        }
    }

    /// Returns the source and the destination in its global header; on RoCE there always is one.
    ///
    /// Context: any.
    #[inline]
    pub fn addresses(&self) -> Option<(Gid, Gid)> {
        if !self.has(bindings::IB_WC_GRH) {
            return None;
        }
        match self.header_type() {
            bindings::RDMA_NETWORK_IPV4 => Some(Encapsulation::Ipv4.addresses(self.header())),
            bindings::RDMA_NETWORK_IB
            | bindings::RDMA_NETWORK_ROCE_V1
            | bindings::RDMA_NETWORK_IPV6 => Some(Encapsulation::Grh.addresses(self.header())),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn header(&self) -> &[u8; wire::GRH_SIZE] {
        // SAFETY: The header is part of the receive, and has this size.
        unsafe { &*self.grh().cast() }
    }

    /// Returns whether it has come over UDP, given that it has come to a RoCE port.
    pub(crate) fn is_roce_v2(&self) -> bool {
        match self.header_type() {
            bindings::RDMA_NETWORK_IPV4 => {
                self.network().is_some() || self.header()[29] == NEXT_HEADER_UDP
            }
            bindings::RDMA_NETWORK_IPV6 => {
                self.network().is_some() || self.header()[6] == NEXT_HEADER_UDP
            }
            _ => false,
        }
    }

    /// Returns the VLAN that the adapter says it has come on.
    #[inline]
    pub(crate) fn vlan(&self) -> Option<u16> {
        (self.has(bindings::IB_WC_WITH_VLAN)).then_some(self.completion().vlan_id)
    }

    /// Returns where it came to `port` from.
    ///
    /// Context: any.
    #[inline]
    pub fn origin(&self, port: &Port) -> Origin {
        if !port.is_roce() {
            return Origin {
                lid: self.slid() >> port.lmc(),
                ..Origin::default()
            };
        }
        Origin {
            lid: 0,
            addresses: self.addresses(),
            vlan: self.vlan(),
            network: self.network(),
            // SAFETY: The header is part of the receive.
            next_header: unsafe { (*self.grh()).next_hdr },
        }
    }

    /// Returns who sent it to `port`, given its [`RecvMad::addresses`].
    ///
    /// Context: any.
    #[inline]
    pub fn sender(&self, port: &Port, addresses: Option<(Gid, Gid)>) -> Sender {
        if port.is_roce() {
            Sender::on_ethernet(addresses.map(|(source, _)| source))
        } else if port.is_opa() {
            Sender::on_omni_path(self.slid(), port.lmc(), addresses)
        } else {
            Sender::on_infiniband(self.slid(), port.lmc(), addresses)
        }
    }

    /// Returns the LID that it came from.
    ///
    /// Context: any.
    pub fn slid(&self) -> u32 {
        self.completion().slid
    }

    /// Returns the low bits of the LID that it went to.
    ///
    /// Context: any.
    pub fn dlid_path_bits(&self) -> u8 {
        self.completion().dlid_path_bits
    }

    /// Returns its service level.
    ///
    /// Context: any.
    pub fn sl(&self) -> u8 {
        self.completion().sl
    }

    /// Returns where its partition key is in the port's table.
    ///
    /// Context: any.
    pub fn pkey_index(&self) -> u16 {
        self.completion().pkey_index
    }
}

impl Drop for RecvMad {
    fn drop(&mut self) {
        // SAFETY: The receive is ours by the invariant.
        unsafe { bindings::ib_free_recv_mad(self.0.as_ptr()) }
    }
}
