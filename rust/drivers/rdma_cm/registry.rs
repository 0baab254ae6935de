// SPDX-License-Identifier: GPL-2.0

//! Which ports there are, and which ids have which device and port number.
//!
//! Context: may sleep, since a mutex guards it all.

use crate::{
    index::{
        Index,
        IndexReservation,
        Serial, //
    },
    listener::Listeners,
    port::Port, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    device::{
        Device,
        DeviceKey, //
    },
    os::{
        net::{
            Net,
            NetKey, //
        },
        random_u32, //
    },
    proto::cma::{
        ephemeral_ports,
        PortSpace, //
    },
};

/// A port number, as opposed to a port of a device.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Number {
    pub(crate) net: NetKey,
    pub(crate) space: PortSpace,
    pub(crate) port: u16,
}

pub(crate) struct Registry<T> {
    /// The ports of all devices, the oldest first.
    ports: KVec<Arc<Port>>,
    attached: Index<DeviceKey, T>,
    bound: Index<Number, T>,
    pub(crate) listeners: Listeners<T>,
    last_ephemeral: u16,
}

impl<T: Serial> Registry<T> {
    pub(crate) fn new() -> Self {
        Self {
            ports: KVec::new(),
            attached: Index::default(),
            bound: Index::default(),
            listeners: Listeners::default(),
            last_ephemeral: 0,
        }
    }

    /// Returns the ports of all devices, the oldest first.
    pub(crate) fn ports(&self) -> impl Iterator<Item = &Arc<Port>> + Clone {
        self.ports.iter()
    }

    pub(crate) fn port(&self, device: DeviceKey, number: u32) -> Option<&Arc<Port>> {
        self.ports()
            .find(|port| port.device_key() == device && port.hardware.number() == number)
    }

    /// Adds all of the device's ports or none, and returns the first.
    pub(crate) fn add_ports(
        &mut self,
        device: &Device,
        next_serial: impl Fn() -> u64,
    ) -> Result<Arc<Port>> {
        let before = self.ports.len();
        let added = device.ports().try_for_each(|hardware| -> Result {
            Ok(self
                .ports
                .push(Port::new(hardware, next_serial())?, GFP_KERNEL)?)
        });
        added.inspect_err(|_| self.ports.truncate(before))?;
        self.ports.get(before).cloned().ok_or(ENODEV)
    }

    /// Afterwards no id can be attached to the device.
    pub(crate) fn remove_ports(&mut self, device: DeviceKey) {
        self.ports.retain(|port| port.device_key() != device);
    }

    /// Returns the ids that have a device.
    pub(crate) fn attached(&self) -> &Index<DeviceKey, T> {
        &self.attached
    }

    /// Enters `id` under the device of `port`, unless that is going.
    pub(crate) fn attach(
        &mut self,
        memory: IndexReservation<DeviceKey, T>,
        port: &Arc<Port>,
        id: &Arc<T>,
    ) -> Result {
        self.ports()
            .find(|it| Arc::ptr_eq(it, port))
            .ok_or(ENODEV)?;
        self.attached.insert(memory, port.device_key(), id);
        Ok(())
    }

    pub(crate) fn detach(&mut self, port: &Port, id: &T) {
        self.attached.remove(port.device_key(), id);
    }

    /// Returns the ids that have `number`, the oldest first.
    pub(crate) fn holders(&self, number: Number) -> impl Iterator<Item = Arc<T>> + '_ {
        self.bound.ids(number)
    }

    pub(crate) fn bind(
        &mut self,
        memory: IndexReservation<Number, T>,
        number: Number,
        id: &Arc<T>,
    ) {
        self.bound.insert(memory, number, id);
    }

    pub(crate) fn unbind(&mut self, number: Number, id: &T) {
        self.bound.remove(number, id);
    }

    /// Picks a port in the space of `like`, all of whose holders `may_share` it.
    pub(crate) fn ephemeral(
        &mut self,
        net: &Net,
        like: Number,
        may_share: impl Fn(&T) -> bool,
    ) -> Option<Number> {
        let number = ephemeral_ports(net.ephemeral_ports(), random_u32(), self.last_ephemeral)
            .map(|port| Number { port, ..like })
            .find(|&number| self.holders(number).all(|holder| may_share(&holder)))?;
        self.last_ephemeral = number.port;
        Some(number)
    }
}
