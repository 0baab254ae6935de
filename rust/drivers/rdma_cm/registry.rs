// SPDX-License-Identifier: GPL-2.0

//! Which ports there are, and which ids have which device and port number.
//!
//! Context: may sleep, since a mutex guards it all. A walk takes that anew for each step.

use crate::{
    id::{
        Id,
        BOUND, //
    },
    index::Serial,
    listener::Listeners,
    manager::Manager,
    port::Port, //
};
use core::{
    iter,
    ops::{
        Deref,
        DerefMut, //
    },
};
use kernel::{
    prelude::*,
    sync::{
        Arc,
        ArcBorrow,
        MutexGuard, //
    },
};
use rdma::{
    device::{
        Device,
        DeviceKey, //
    },
    os::{
        memcg,
        net::NetKey,
        sparse::{
            Spare,
            Sparse, //
        },
        tree::Tree, //
    },
    proto::cma::PortSpace, //
};

/// How many ids with neighbouring serials share a node.
const ROW: usize = 12;

/// A port number in its space and its namespace, as opposed to a port of a device.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Number(u64, NetKey);

impl Number {
    pub(crate) fn new(net: NetKey, space: PortSpace, port: u16) -> Self {
        Self((u64::from(space.0) << 16) | u64::from(port), net)
    }
}

struct Entry {
    port: Arc<Port>,
    ids: usize,
    /// Its device is being removed, and waits for those ids.
    is_going: bool,
}

#[derive(Default)]
pub(crate) struct Registry {
    /// The ports of all devices, the oldest first.
    ports: KVec<Entry>,
    /// The ids that have a device, by serial.
    attached: Sparse<Arc<Id>, ROW>,
    bound: Tree<Id, BOUND>,
    pub(crate) listeners: Listeners<Id>,
    pub(crate) last_ephemeral: u16,
}

/// The registry, locked, with the memory to attach one id.
pub(crate) struct Attaching<'a>(MutexGuard<'a, Registry>, Spare<Arc<Id>, ROW>);

impl Registry {
    /// Returns the ports of all devices, the oldest first.
    pub(crate) fn ports(&self) -> impl Iterator<Item = &Arc<Port>> + Clone {
        self.ports
            .iter()
            .filter(|it| !it.is_going)
            .map(|it| &it.port)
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
            let entry = Entry {
                port: Port::new(hardware, next_serial())?,
                ids: 0,
                is_going: false,
            };
            Ok(self.ports.push(entry, GFP_KERNEL)?)
        });
        added.inspect_err(|_| self.ports.truncate(before))?;
        self.ports
            .get(before)
            .map(|it| it.port.clone())
            .ok_or(ENODEV)
    }

    /// Afterwards no id can be attached to the device. Its ports go as their last ids do.
    ///
    /// Returns whether all have gone.
    pub(crate) fn remove_ports(&mut self, device: DeviceKey) -> bool {
        self.ports.retain(|it| {
            it.is_going |= it.port.device_key() == device;
            !it.is_going || it.ids > 0
        });
        self.ports.iter().all(|it| it.port.device_key() != device)
    }

    pub(crate) fn has_ids_on(&self, device: DeviceKey) -> bool {
        self.ports
            .iter()
            .any(|it| it.ids > 0 && it.port.device_key() == device)
    }

    /// Returns the oldest id that has a device, and whose serial is not below `from`.
    pub(crate) fn attached_from(&self, from: u64) -> Option<Arc<Id>> {
        self.attached.first_from(from).map(|it| it.1.clone())
    }

    fn entry(&mut self, port: &Arc<Port>) -> Option<&mut Entry> {
        self.ports.iter_mut().find(|it| Arc::ptr_eq(&it.port, port))
    }

    /// Returns whether the removal of the device has been waiting for this.
    pub(crate) fn detach(&mut self, port: &Arc<Port>, id: &Id) -> bool {
        let entry = self
            .attached
            .remove(id.serial())
            .and_then(|_| self.entry(port));
        entry.is_some_and(|it| {
            it.ids -= 1;
            it.is_going && it.ids == 0
        })
    }

    /// Returns the ids that have `number`, in the order in which they took it.
    pub(crate) fn holders(&self, number: Number) -> impl Iterator<Item = ArcBorrow<'_, Id>> {
        self.bound.all_with(number)
    }

    pub(crate) fn bind(&mut self, number: Number, id: &Arc<Id>) {
        self.bound.insert(number, id);
    }

    /// Returns whether the id has had a number.
    pub(crate) fn unbind(&mut self, id: &Arc<Id>) -> bool {
        self.bound.remove(id).is_some()
    }
}

impl Attaching<'_> {
    /// Enters `id` under the device of `port`, unless that is going.
    pub(crate) fn attach(&mut self, port: &Arc<Port>, id: &Arc<Id>) -> Result {
        self.0.entry(port).filter(|it| !it.is_going).ok_or(ENODEV)?;
        (self.0.attached).insert(id.serial(), &mut self.1, || id.clone())?;
        self.0.entry(port).into_iter().for_each(|it| it.ids += 1);
        Ok(())
    }
}

impl Deref for Attaching<'_> {
    type Target = Registry;

    fn deref(&self) -> &Registry {
        &self.0
    }
}

impl DerefMut for Attaching<'_> {
    fn deref_mut(&mut self) -> &mut Registry {
        &mut self.0
    }
}

impl Manager {
    /// Locks the registry in order to attach `id`, if one is given.
    pub(crate) fn attaching(&self, id: Option<&Id>) -> Result<Attaching<'_>> {
        let registry = self.registry.lock();
        if id.is_none_or(|it| registry.attached.has_room_for(it.serial())) {
            return Ok(Attaching(registry, Spare::default()));
        }
        drop(registry);
        let spare = Spare::new(memcg::flags())?;
        Ok(Attaching(self.registry.lock(), spare))
    }

    /// Returns the ports of all devices, the oldest first.
    pub(crate) fn ports(&self) -> impl Iterator<Item = Arc<Port>> + '_ {
        let mut from = 0;
        iter::from_fn(move || {
            let port = self
                .registry
                .lock()
                .ports()
                .find(|it| it.serial >= from)?
                .clone();
            from = port.serial + 1;
            Some(port)
        })
    }

    /// Returns the first port of each device, the oldest first.
    pub(crate) fn first_ports(&self) -> impl Iterator<Item = Arc<Port>> + '_ {
        let mut last: Option<Arc<Port>> = None;
        self.ports().filter(move |port| {
            last.replace(port.clone())
                .is_none_or(|it| it.device_key() != port.device_key())
        })
    }

    /// Returns the ids that have a device, the oldest first.
    pub(crate) fn attached(&self) -> impl Iterator<Item = Arc<Id>> + '_ {
        let next = |from| self.registry.lock().attached_from(from);
        iter::successors(next(0), move |id| next(id.serial() + 1))
    }
}
