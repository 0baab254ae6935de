// SPDX-License-Identifier: GPL-2.0

//! Which ports there are, and which ids have which device and port number.
//!
//! Context: may sleep, since a mutex guards it all.

use crate::{
    id::Id,
    index::{
        Index,
        Room, //
    },
    port::{
        Port,
        Seat, //
    },
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    device::DeviceKey,
    os::net::NetKey,
    proto::cma::PortSpace, //
};

/// A port number, as opposed to a port of a device.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Number {
    pub(crate) net: NetKey,
    pub(crate) space: PortSpace,
    pub(crate) port: u16,
}

#[derive(Default)]
pub(crate) struct Registry {
    /// The ports of all devices, the oldest first.
    pub(crate) ports: KVec<Arc<Port>>,
    pub(crate) seated: Index<DeviceKey>,
    pub(crate) bound: Index<Number>,
    /// The listeners that follow devices as they come.
    pub(crate) wildcards: Index<()>,
    /// The ids that listen for those on one device each, by the wildcard's serial.
    pub(crate) deputies: Index<u64>,
    /// The ids that await the subnet administrator, by the token of their query.
    pub(crate) asking: Index<usize>,
    pub(crate) last_ephemeral: u16,
}

impl Registry {
    pub(crate) fn port(&self, device: DeviceKey, number: u32) -> Option<&Arc<Port>> {
        let mut ports = self.ports.iter();
        ports.find(|port| port.device_key() == device && port.hardware.number() == number)
    }

    /// Gives `id` its device, unless either of them is going.
    pub(crate) fn seat(&mut self, room: Room<DeviceKey>, id: &Arc<Id>, seat: Seat) -> Result {
        if !self.ports.iter().any(|port| Arc::ptr_eq(port, &seat.port)) {
            return Err(ENODEV);
        }
        let mut inner = id.lock_unless_destroyed()?;
        if inner.seat.is_some() {
            return Err(EINVAL);
        }
        self.seated.insert(room, seat.port.device_key(), id);
        inner.seat = Some(seat);
        Ok(())
    }

    /// Takes away the device and the port number of `id`.
    pub(crate) fn release(&mut self, id: &Id) {
        let mut inner = id.inner.lock();
        if let Some(binding) = inner.binding.take() {
            self.bound.remove(binding.number, id);
        }
        if let Some(seat) = inner.seat.take() {
            self.seated.remove(seat.port.device_key(), id);
            id.manager.seat_freed.notify_all();
        }
    }
}
