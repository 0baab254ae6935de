// SPDX-License-Identifier: GPL-2.0

//! Listening, on one device or on all. Context: may sleep.
//!
//! A listener that has no device gets a *deputy* on each: an id that no consumer ever sees.

use crate::{
    abi::{
        IbId,
        IwId,
        Lower, //
    },
    id::{
        Addressing,
        Id, //
    },
    index::Room,
    port::{
        Port,
        Seat, //
    },
    registry::Registry, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    device::DeviceKey,
    diagnosis::{
        Cause,
        Step, //
    },
    proto::cma::{
        Address,
        Call,
        Claim,
        State, //
    }, //
};

impl Id {
    /// Binds to any IPv4 address and port first, unless the id is bound already.
    pub(crate) fn listen(self: &Arc<Self>, backlog: c_int) -> Result {
        self.attempt(Call::Listen, |begun| {
            if begun.was_idle() {
                self.take_address(&Address::ANY_V4, &Address::ANY_V4, 0)?;
            }
            let before = self.options();
            self.start_listening(backlog).inspect_err(|&error| {
                self.note(match error {
                    EADDRINUSE | EADDRNOTAVAIL | EBUSY => {
                        Cause::PortInUse(self.claim().local.port())
                    }
                    _ => Cause::Failed(Step::Listen, error),
                });
                self.stop_following_devices();
                self.inner.lock().options = before;
                if begun.was_idle() {
                    self.give_up_address();
                }
            })
        })
    }

    fn start_listening(self: &Arc<Self>, backlog: c_int) -> Result {
        self.handle.mark_as_listener();
        self.stop_sharing_port()?;
        self.inner.lock().options.backlog = backlog;
        match self.seat() {
            Some(seat) => self.listen_below(&seat),
            None => self.follow_devices(),
        }
    }

    fn stop_sharing_port(&self) -> Result {
        let registry = self.manager.registry.lock();
        let claim = self.claim();
        if claim.reusable {
            let number = self.inner.lock().binding.ok_or(EINVAL)?.number;
            let alone = Claim {
                reusable: false,
                ..claim
            };
            self.check_conflicts(&registry, number, &alone)?;
            self.inner.lock().options.reusable = false;
        }
        Ok(())
    }

    fn listen_below(self: &Arc<Self>, seat: &Seat) -> Result {
        let (port, front) = (seat.hardware(), self.front());
        let (claim, options) = (front.claim(), front.options());
        self.lower.fill(|| {
            if port.speaks_ib_cm() {
                let service_id = self.handle.space().service_id(&claim.local);
                IbId::listen(port.device(), service_id).map(Lower::Ib)
            } else if port.speaks_iw_cm() {
                IwId::listen(port.device(), self, &claim, &options).map(Lower::Iw)
            } else {
                Err(ENOSYS)
            }
        })
    }

    /// Returns the id that the consumer knows this listener by.
    ///
    /// Context: any.
    pub(crate) fn front(&self) -> &Self {
        self.wildcard.as_deref().unwrap_or(self)
    }

    /// Returns this wildcard listener's deputy on `device`.
    pub(crate) fn deputy_on(&self, registry: &Registry, device: DeviceKey) -> Option<Arc<Self>> {
        let mut deputies = registry.deputies.ids(self.serial);
        deputies.find(|deputy| deputy.is_on(device))
    }

    /// Context: any.
    pub(crate) fn is_on(&self, device: DeviceKey) -> bool {
        let inner = self.inner.lock();
        inner
            .seat
            .as_ref()
            .is_some_and(|seat| seat.port.device_key() == device)
    }

    fn follow_devices(self: &Arc<Self>) -> Result {
        let room = Room::new()?;
        {
            let mut registry = self.manager.registry.lock();
            let _inner = self.lock_unless_destroyed()?;
            registry.wildcards.insert(room, (), self);
        }
        // Devices that come from now on find the listener themselves.
        let next_device = |previous: Option<&Arc<Port>>| {
            let is_later = |port: &&Arc<Port>| {
                previous.is_none_or(|it| {
                    port.serial > it.serial && port.device_key() != it.device_key()
                })
            };
            self.manager
                .registry
                .lock()
                .ports
                .iter()
                .find(is_later)
                .cloned()
        };
        let mut current = next_device(None);
        while let Some(first_port) = current {
            self.post_deputy(&first_port)?;
            current = next_device(Some(&first_port));
        }
        Ok(())
    }

    /// Makes this wildcard listener listen on a device, if that suits it and is still needed.
    pub(crate) fn post_deputy(self: &Arc<Self>, first_port: &Arc<Port>) -> Result {
        let (port, local) = (&first_port.hardware, self.claim().local);
        let native = matches!(local, Address::Ib(_));
        if !self.options().allow(port.device()) || (native && !port.speaks_ib_cm()) {
            return Ok(());
        }
        let blueprint = self.handle.blueprint();
        let deputy = Self::create(
            &self.manager,
            self.handle.net(),
            blueprint,
            self.owner,
            Some(self.clone()),
        )?;
        deputy.handle.mark_as_listener();
        let mut addressing = Addressing::default();
        addressing.ends.local = local;
        deputy.set_addressing(&addressing);

        let seat = Seat {
            every_port: true,
            ..Seat::on(first_port)
        };
        let posted = deputy.attempt(Call::Listen, |_| {
            if !self.enlist(&deputy, seat.clone())? {
                return Err(EALREADY);
            }
            deputy.show_device();
            deputy.listen_below(&seat)
        });
        match posted {
            Ok(()) => Ok(()),
            Err(error) => {
                let overtaken = error == EALREADY || deputy.state() == State::Destroying;
                deputy.destroy();
                if overtaken {
                    return Ok(());
                }
                Err(error)
            }
        }
    }

    /// Returns false if the listener or the device has gone, or another deputy came first.
    fn enlist(&self, deputy: &Arc<Self>, seat: Seat) -> Result<bool> {
        let (room_for_deputy, room_for_seat) = (Room::new()?, Room::new()?);
        let mut registry = self.manager.registry.lock();
        let enlisted = registry.wildcards.contains((), self)
            && self.deputy_on(&registry, seat.port.device_key()).is_none()
            && deputy.handle.name_after(&self.handle).is_ok()
            && registry.seat(room_for_seat, deputy, seat).is_ok();
        if enlisted {
            registry
                .deputies
                .insert(room_for_deputy, self.serial, deputy);
        }
        Ok(enlisted)
    }

    /// Destroys the deputies, if there are any, and lets no more be posted.
    pub(crate) fn stop_following_devices(&self) {
        let mut registry = self.manager.registry.lock();
        registry.wildcards.remove((), self);
        while let Some(deputy) = registry.deputies.next(self.serial, None) {
            drop(registry);
            deputy.destroy();
            registry = self.manager.registry.lock();
            // The removal of its device may have come first, and still be at it.
            while registry.deputies.contains(self.serial, &deputy) {
                self.manager.seat_freed.wait(&mut registry);
            }
        }
    }
}
