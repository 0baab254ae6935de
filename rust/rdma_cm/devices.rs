// SPDX-License-Identifier: GPL-2.0

//! The coming and going of devices. Context: may sleep.

use crate::{
    abi::{
        trace,
        Handle, //
    },
    event::{
        Event,
        Kind, //
    },
    id::Id,
    manager::Manager,
    port::Port, //
};
use core::iter;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    client::Client,
    device::{
        Device,
        DeviceKey, //
    },
    diagnosis::Cause,
    proto::cma::Happening, //
};

impl Client for Manager {
    const NAME: &'static CStr = c"cma";

    fn add(device: &Device) -> Result {
        if !device
            .ports()
            .any(|port| port.speaks_ib_cm() || port.speaks_iw_cm())
        {
            return Err(EOPNOTSUPP);
        }
        let manager = Self::get()?;
        let first_port = manager.add_ports(device)?;
        let next = |previous: Option<&Id>| manager.registry.lock().wildcards.next((), previous);
        for listener in iter::successors(next(None), |id| next(Some(id))) {
            if let Err(error) = listener.post_deputy(&first_port) {
                let (guid, port) = (device.guid().0, listener.claim().local.port());
                pr_warn!("cannot listen on port {port} of device {guid:016x}: {error:?}\n");
            }
        }
        trace::device_added(device);
        Ok(())
    }

    fn remove(device: &Device) {
        let Ok(manager) = Self::get() else { return };
        trace::device_removed(device);
        let device = device.key();
        // From here on no id can be given this device.
        manager
            .registry
            .lock()
            .ports
            .retain(|port| port.device_key() != device);

        let next = |previous: Option<&Id>| manager.registry.lock().seated.next(device, previous);
        for id in iter::successors(next(None), |id| next(Some(id))) {
            id.evict(device);
        }
        let mut registry = manager.registry.lock();
        while registry.seated.next(device, None).is_some() {
            manager.seat_freed.wait(&mut registry);
        }
    }
}

impl Manager {
    /// Adds all of the device's ports or none, and returns the first.
    fn add_ports(&self, device: &Device) -> Result<Arc<Port>> {
        // Serials are drawn under the lock, so that the list is in their order.
        let mut registry = self.registry.lock();
        let before = registry.ports.len();
        let added = device.ports().try_for_each(|hardware| -> Result {
            let port = Port::new(hardware, self.next_serial())?;
            Ok(registry.ports.push(port, GFP_KERNEL)?)
        });
        added.inspect_err(|_| registry.ports.truncate(before))?;
        registry.ports.get(before).cloned().ok_or(ENODEV)
    }
}

impl Id {
    /// Tells the consumer, who must then destroy the id, now or later.
    fn evict(self: &Arc<Self>, device: DeviceKey) {
        if self.wildcard.is_some() {
            return self.destroy();
        }
        let held = self.handle.lock_handler();
        let seat = self.seat();
        // A call that failed may have given the device back meanwhile.
        let Some(seat) = seat.filter(|seat| seat.port.device_key() == device) else {
            return;
        };
        if !self.step(|machine| machine.admit(Happening::Removal)) {
            return;
        }
        self.note(Cause::DeviceRemoved);
        // A call that is under way has not shown it yet, and no other device can follow now.
        Handle::list(self, seat);
        let doom = self.heed(&held, held.call(&Event::plain(Kind::DeviceRemoval)));
        drop(held);
        if let Some(doom) = doom {
            doom.carry_out();
        }
    }
}
