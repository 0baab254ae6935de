// SPDX-License-Identifier: GPL-2.0

//! What user space may use of a device.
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
    os::net::Net,
    proto::{
        ib::PathKind,
        wire::Gid, //
    },
};
use kernel::error::from_err_ptr;

impl Device {
    /// Returns whether processes can have QPs on the device.
    ///
    /// Context: any.
    pub fn serves_user_space(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::ib_device_has_ucontexts(self.as_raw()) }
    }

    /// Returns whether the caller has `CAP_NET_RAW` over the device, not merely over a namespace of
    /// its own making.
    ///
    /// Context: may sleep.
    pub fn caller_may_forge(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::rdma_dev_has_raw_cap(self.as_raw()) }
    }

    /// Finds `gid` among the addresses that the device has in `net`, preferring RoCE v2 to v1.
    ///
    /// Context: may sleep.
    pub fn own_address(&self, gid: Gid, net: &Net) -> Option<GidRef> {
        let kinds = [PathKind::RoceV2, PathKind::RoceV1, PathKind::Ib];
        let mut ports = self.ports().filter(Port::cap_ib_cm);
        ports.find_map(|port| kinds.iter().find_map(|&kind| find(&port, gid, kind, net)))
    }
}

impl GidEntry {
    /// Returns whether the address is in `net`. An InfiniBand address is in every namespace.
    ///
    /// Context: any.
    pub fn is_in(&self, net: &Net) -> bool {
        self.path_kind() == PathKind::Ib
            || (self.net_device()).is_some_and(|device| device.net_key() == net.key())
    }
}

fn find(port: &Port, gid: Gid, kind: PathKind, net: &Net) -> Option<GidRef> {
    let first = GidRef::find(port, gid, kind, None).ok()?;
    if first.is_in(net) {
        return Some(first);
    }
    // Net devices on top of the port's, such as VLANs, can have one address in several namespaces.
    for index in 0.. {
        // SAFETY: The port is valid, and the core checks the index.
        let raw =
            unsafe { bindings::rdma_get_gid_attr(port.device().as_raw(), port.number(), index) };
        let raw = match from_err_ptr(raw.cast_mut()) {
            Ok(raw) => raw,
            Err(kernel::error::code::ENODATA) => continue,
            Err(_past_the_end) => break,
        };
        // SAFETY: The lookup took a reference, and the field never changes.
        let same = gid::from_raw(unsafe { (*raw).gid }) == gid;
        // SAFETY: That reference is held until the entry is no longer used.
        let entry = unsafe { GidEntry::from_raw(raw) }.filter(|entry| same && entry.is_in(net));
        let device = entry.and_then(GidEntry::net_device);
        // SAFETY: This puts that reference.
        unsafe { bindings::rdma_put_gid_attr(raw) };
        if let Some(device) = device {
            return GidRef::find(port, gid, kind, Some(&device)).ok();
        }
    }
    None
}
