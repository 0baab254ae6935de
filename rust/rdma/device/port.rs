// SPDX-License-Identifier: GPL-2.0

//! The ports of a device.

use super::Device;
use crate::{
    addr::Sockaddr,
    bindings,
    gid,
    os::net::NetDevice,
    proto::{
        cma::Address,
        ib::PathKind,
        wire::Gid, //
    }, //
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*,
    sync::aref::ARef, //
};

/// A port of a device, which it keeps registered.
///
/// # Invariants
///
/// `number` is a port of `device`.
#[derive(Clone)]
pub struct Port {
    device: ARef<Device>,
    number: u32,
    /// They never change, and are asked for all the time.
    capabilities: u32,
}

impl Port {
    /// # Safety
    ///
    /// `number` must be a port of `device`.
    pub(super) unsafe fn new(device: &Device, number: u32) -> Self {
        let mut port = Self {
            device: device.into(),
            number,
            capabilities: 0,
        };
        port.capabilities = port.fixed_attributes().core_cap_flags;
        port
    }

    /// Returns the device.
    ///
    /// Context: any.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Returns the port's number.
    ///
    /// Context: any.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// Returns whether the port makes connections with the InfiniBand protocol, as RoCE does too.
    ///
    /// Context: any.
    #[inline]
    pub fn cap_ib_cm(&self) -> bool {
        self.can(bindings::RDMA_CORE_CAP_IB_CM)
    }

    /// Returns whether the port makes connections with the iWARP protocol.
    ///
    /// Context: any.
    #[inline]
    pub fn cap_iw_cm(&self) -> bool {
        self.can(bindings::RDMA_CORE_CAP_IW_CM)
    }

    /// Returns whether the port is on an InfiniBand or Omni-Path link.
    ///
    /// Context: any.
    #[inline]
    pub fn is_infiniband(&self) -> bool {
        self.can(bindings::RDMA_CORE_CAP_PROT_IB)
    }

    /// Returns whether the port does either version of RoCE.
    ///
    /// Context: any.
    #[inline]
    pub fn is_roce(&self) -> bool {
        self.supports(PathKind::RoceV1) || self.supports(PathKind::RoceV2)
    }

    /// Returns whether the port has GIDs for paths of the given kind.
    ///
    /// Context: any.
    #[inline]
    pub fn supports(&self, kind: PathKind) -> bool {
        match kind {
            PathKind::RoceV1 => self.can(bindings::RDMA_CORE_CAP_PROT_ROCE),
            PathKind::RoceV2 => self.can(bindings::RDMA_CORE_CAP_PROT_ROCE_UDP_ENCAP),
            PathKind::Ib | PathKind::Opa => !self.is_roce(),
        }
    }

    /// Returns whether a subnet administrator serves the port.
    ///
    /// Context: any.
    #[inline]
    pub fn has_sa(&self) -> bool {
        self.can(bindings::RDMA_CORE_CAP_IB_SA)
    }

    /// Returns whether the port takes `AF_IB` addresses.
    ///
    /// Context: any.
    pub fn takes_native_addresses(&self) -> bool {
        self.can(bindings::RDMA_CORE_CAP_AF_IB)
    }

    fn fixed_attributes(&self) -> &bindings::ib_port_immutable {
        // SAFETY: The port exists by the invariant.
        let raw = unsafe { bindings::ib_port_immutable_read(self.device.as_raw(), self.number) };
        // SAFETY: They last as long as the device, and never change.
        unsafe { &*raw }
    }

    #[inline]
    fn can(&self, capability: u32) -> bool {
        self.capabilities & capability != 0
    }

    /// Returns whether the port's link is up and configured.
    ///
    /// Context: any.
    pub fn is_active(&self) -> bool {
        let mut state = bindings::IB_PORT_NOP;
        // SAFETY: The port exists by the invariant, and `state` is writable.
        unsafe {
            bindings::ib_get_cached_port_state(self.device.as_raw(), self.number, &mut state)
        };
        state == bindings::IB_PORT_ACTIVE
    }

    /// Returns whether packets for `lid` reach this InfiniBand port.
    ///
    /// Context: may sleep; on Ethernet it can take the RTNL.
    pub fn has_lid(&self, lid: u32) -> Result<bool> {
        self.query().map(|it| (lid ^ it.lid) >> it.lmc.min(7) == 0)
    }

    /// Returns the `enum ib_mtu` of the port's link.
    ///
    /// Context: as for [`Port::has_lid`].
    pub fn active_mtu(&self) -> Result<u8> {
        self.query().map(|it| it.active_mtu as u8)
    }

    fn query(&self) -> Result<bindings::ib_port_attr> {
        let mut it = bindings::ib_port_attr::default();
        // SAFETY: The port exists by the invariant, and `it` is writable.
        to_result(unsafe { bindings::ib_query_port(self.device.as_raw(), self.number, &mut it) })?;
        Ok(it)
    }

    /// Returns in how many low bits the LIDs of one port differ; at most seven.
    ///
    /// Context: any.
    pub fn lmc(&self) -> u8 {
        let mut lmc = 0;
        // SAFETY: The port exists by the invariant, so this cannot fail, and `lmc` is writable.
        unsafe { bindings::ib_get_cached_lmc(self.device.as_raw(), self.number, &mut lmc) };
        lmc.min(7)
    }

    /// Returns whether the port has Omni-Path's 32-bit LIDs.
    ///
    /// Context: any.
    #[inline]
    pub fn is_opa(&self) -> bool {
        self.can(bindings::RDMA_CORE_CAP_OPA_AH)
    }

    /// Returns whether the provider sends through the network stack, as rxe does.
    ///
    /// A packet that has no route then fails its whole QP, and those that wait for a neighbour
    /// hold it up.
    ///
    /// Context: any.
    #[inline]
    pub fn routes_each_packet(&self) -> bool {
        self.device.driver() == bindings::RDMA_DRIVER_RXE
    }

    /// Returns where `pkey` is in the port's table.
    ///
    /// Context: any.
    pub fn find_pkey(&self, pkey: u16) -> Result<u16> {
        let mut index = 0;
        // SAFETY: The port exists by the invariant, and `index` is writable.
        to_result(unsafe {
            bindings::ib_find_cached_pkey(self.device.as_raw(), self.number, pkey, &mut index)
        })?;
        Ok(index)
    }

    /// Returns an entry of the port's partition key table.
    ///
    /// Context: any.
    pub fn pkey(&self, index: u16) -> Result<u16> {
        let mut pkey = 0;
        // SAFETY: The port exists by the invariant, and `pkey` is writable.
        to_result(unsafe {
            bindings::ib_get_cached_pkey(self.device.as_raw(), self.number, index.into(), &mut pkey)
        })?;
        Ok(pkey)
    }

    /// Returns the first entry of the port's GID table.
    ///
    /// Context: any.
    pub fn default_gid(&self) -> Result<Gid> {
        self.gid(0)
    }

    /// Returns the entries of the port's GID table that are in use.
    ///
    /// Context: any.
    pub fn gids(&self) -> impl Iterator<Item = Gid> + '_ {
        (0..self.fixed_attributes().gid_tbl_len).filter_map(|index| self.gid(index).ok())
    }

    /// Returns the entries of its GID table.
    ///
    /// Context: any.
    pub fn gid_entries(&self) -> impl Iterator<Item = gid::GidRef> + '_ {
        (0..self.fixed_attributes().gid_tbl_len).filter_map(|it| gid::GidRef::at(self, it).ok())
    }

    /// Returns the net device that a RoCE or iWARP port runs on.
    ///
    /// Context: may sleep.
    pub fn net_device(&self) -> Option<ARef<NetDevice>> {
        // SAFETY: The port exists by the invariant, and a device that is found comes held.
        unsafe {
            NetDevice::adopt(bindings::ib_device_get_netdev(
                self.device.as_raw(),
                self.number(),
            ))
        }
    }

    /// Returns the IPoIB interface on this port that has the partition, the GID and the address.
    ///
    /// Context: may sleep; takes the device's `client_data_rwsem` to read.
    pub fn ipoib_device(
        &self,
        pkey: u16,
        gid: Option<Gid>,
        address: &Address,
    ) -> Option<ARef<NetDevice>> {
        let (gid, mut address) = (gid.map(gid::to_raw), Sockaddr::new(address));
        let gid = gid.as_ref().map_or(ptr::null(), ptr::from_ref);
        let device = self.device.as_raw();
        // SAFETY: The port exists by the invariant, the address is valid, and the GID may be null.
        let found = unsafe {
            bindings::ib_get_net_dev_by_params(device, self.number, pkey, gid, address.as_raw())
        };
        // SAFETY: The lookup took a reference if it found an interface.
        unsafe { NetDevice::adopt(found) }
    }

    fn gid(&self, index: c_int) -> Result<Gid> {
        let mut gid = bindings::ib_gid::default();
        // SAFETY: The port exists by the invariant, and `gid` is writable.
        to_result(unsafe {
            bindings::rdma_query_gid(self.device.as_raw(), self.number, index, &mut gid)
        })?;
        Ok(gid::from_raw(gid))
    }

    /// Tells the subnet manager whether a connection manager serves this port.
    ///
    /// Context: may sleep.
    pub fn advertise_cm(&self, present: bool) -> Result {
        let mut change = bindings::ib_port_modify::default();
        if present {
            change.set_port_cap_mask = bindings::IB_PORT_CM_SUP;
        } else {
            change.clr_port_cap_mask = bindings::IB_PORT_CM_SUP;
        }
        // SAFETY: The port exists by the invariant, and `change` is valid.
        to_result(unsafe {
            bindings::ib_modify_port(self.device.as_raw(), self.number, 0, &mut change)
        })
    }
}
