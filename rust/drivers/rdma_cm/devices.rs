// SPDX-License-Identifier: GPL-2.0

//! The coming and going of devices. Context: may sleep.

use crate::abi::Handle;
use crate::{
    abi::trace,
    destroy::destroy,
    dispatch,
    event::Event,
    failures,
    id::Id,
    index::Serial,
    listen,
    manager::{
        Manager, //
        MANAGER,
    }, //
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
    proto::cma::{
        Happening,
        State, //
    },
    rdma_cm::EventType, //
};

impl Client for Manager {
    const NAME: &'static CStr = c"cma";

    fn add(device: &Device) -> Result {
        if !device
            .ports()
            .any(|port| port.cap_ib_cm() || port.cap_iw_cm())
        {
            return Err(EOPNOTSUPP);
        }
        let manager = MANAGER.get()?;
        // Serials are drawn under the lock, so that the list is in their order.
        let first_port = (manager.registry.lock()).add_ports(device, || manager.next_serial())?;
        let next = |from| manager.registry.lock().listeners.wildcard_from(from);
        for listener in iter::successors(next(0), |id| next(id.serial() + 1)) {
            let listen = || listen::listen_on_device(&listener, &first_port);
            // Its owner could not be told of a failure, so a cgroup that is full is let off.
            let charged = listener.payer().charge(listen);
            if let Err(error) = charged.or_else(|it| if it == ENOMEM { listen() } else { Err(it) })
            {
                let (guid, port) = (device.guid().0, listener.claim().local.port());
                pr_warn!("cannot listen on port {port} of device {guid:016x}: {error:?}\n");
            }
        }
        trace::device_added(device);
        Ok(())
    }

    fn remove(device: &Device) {
        let Ok(manager) = MANAGER.get() else { return };
        trace::device_removed(device);
        let device = device.key();
        manager.registry.lock().remove_ports(device);

        for id in manager.attached().filter(|it| it.is_on(device)) {
            evict(&id, device);
        }
        let mut registry = manager.registry.lock();
        while !registry.remove_ports(device) {
            manager.detached.wait(&mut registry);
        }
    }
}

/// Tells the consumer, who must then destroy the id, now or later. A listener that follows the
/// devices only lets go of its own.
fn evict(id: &Arc<Id>, device: DeviceKey) {
    if id.wildcard().is_some() {
        return destroy(id);
    }
    dispatch::under_handler_mutex(id, |held| {
        // A call that is under way has not shown the device yet, and one that has failed gives it
        // back.
        Handle::list(id, Some(device)).then_some(())?;
        if id.state() == State::Listen && id.manager().registry.lock().listeners.has_wildcard(id) {
            if let Some(attachment) = Handle::shed_device(id) {
                id.leave_device(&mut id.manager().registry.lock(), Some(attachment));
                return None;
            }
        }
        id.step(|machine| machine.admit(Happening::Removal))
            .then_some(())?;
        failures::note(id, Cause::DeviceRemoved);
        dispatch::report(id, held, &Event::plain(EventType::DeviceRemoval))
    });
}
