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
    },
    registry::Registry, //
};
use core::iter;
use kernel::{
    prelude::*,
    sync::Arc,
    time::Delta, //
};
use rdma::{
    client::Client,
    device::{
        Device,
        DeviceKey, //
    },
    diagnosis::{
        Cause,
        Endpoint,
        Name,
        Owner, //
    },
    os::wait,
    proto::cma::{
        Happening,
        State, //
    },
    rdma_cm::EventType, //
};

/// When a removal that waits says for whom, and how often it repeats that.
const FIRST_COMPLAINT_MS: i64 = 2000;
const NEXT_COMPLAINT_MS: i64 = 60_000;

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
        let (name, device) = (device.name(), device.key());
        manager.registry.lock().remove_ports(device);

        for id in manager.attached().filter(|it| it.is_on(device)) {
            evict(&id, device);
        }
        let mut patience = FIRST_COMPLAINT_MS;
        while !has_gone_within(&manager, device, patience) {
            name_owners(&manager, device, &name);
            patience = NEXT_COMPLAINT_MS;
        }
    }
}

/// Waits for the last id of a device that is being removed.
fn has_gone_within(manager: &Manager, device: DeviceKey, millis: i64) -> bool {
    let pending = |it: &Registry| it.has_ids_on(device);
    let (limit, registry) = (Delta::from_millis(millis), manager.registry.lock());
    wait::at_most(limit, &manager.detached, registry, pending).remove_ports(device)
}

/// Logs whose ids the removal of a device waits for, with a line for each of the first few owners.
#[inline(never)]
fn name_owners(manager: &Manager, device: DeviceKey, name: &Name<64>) {
    let mut named: [Option<Owner>; 4] = [None; _];
    for id in manager.attached().filter(|it| it.is_on(device)) {
        let owner = id.owner();
        let Some(place) = named
            .iter_mut()
            .find(|it| it.is_none_or(|it| it.is_like(&owner)))
        else {
            return;
        };
        if place.replace(owner).is_none() {
            let local = Endpoint::from(id.ends().local);
            pr_notice!(
                "the removal of {name} waits for {owner} to destroy its id at {}\n",
                format_args!("{local}")
            );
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
