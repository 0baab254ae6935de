// SPDX-License-Identifier: GPL-2.0

//! Giving an id a local address, a port number and the device that has the address.
//!
//! Context: may sleep.

use crate::{
    abi,
    failures,
    id::{
        Addressing,
        Id, //
    },
    index::Room,
    port::Seat,
    registry::{
        Number,
        Registry, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    addr,
    diagnosis::{
        Cause,
        Step, //
    },
    os::random_u32,
    proto::cma::{
        ephemeral_ports,
        Address,
        Call,
        Claim,
        Conflict,
        Ends,
        Link,
        PortSpace, //
    }, //
};

const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

#[derive(Clone, Copy)]
pub(crate) struct Binding {
    pub(crate) number: Number,
    /// Holds unless the consumer has chosen.
    family_only: bool,
}

impl Id {
    pub(crate) fn bind(self: &Arc<Self>, local: &Address) -> Result {
        check_family(local)?;
        self.attempt(Call::Bind, |_| self.take_address(local, &local.blank(), 0))?;
        self.show_device();
        Ok(())
    }

    /// Binds the id in one step, or changes nothing. `interface` is zero for any.
    pub(crate) fn take_address(
        self: &Arc<Self>,
        local: &Address,
        remote: &Address,
        interface: i32,
    ) -> Result {
        let ends = Ends {
            local: *local,
            remote: *remote,
        };
        let link = self.link_for(local, interface).inspect_err(|&error| {
            let cause = match error {
                EADDRNOTAVAIL => Cause::NoSuchAddress,
                _ => Cause::Failed(Step::Bind, error),
            };
            self.failure(cause, &ends).record();
        })?;
        let mut addressing = Addressing { ends, link };
        let (options, family_only) = (self.options(), self.is_family_only_by_default(local));
        let claim = Claim {
            local: *local,
            remote: *remote,
            reusable: options.reusable,
            family_only: options.family_only.unwrap_or(family_only),
        };
        let (room_for_number, room_for_seat) = (Room::new()?, Room::new()?);

        let mut registry = self.manager.registry.lock();
        let seat = (!local.is_wildcard()).then(|| self.find_seat(&registry, &addressing));
        let seat = seat.transpose()?;
        let number = self
            .choose_number(&mut registry, &claim)
            .inspect_err(|&error| {
                self.failure(failures::of_port(local.port(), error), &ends)
                    .record();
            })?;
        if let Some(seat) = seat {
            registry.seat(room_for_seat, self, seat)?;
        }
        number
            .space
            .set_port(&mut addressing.ends.local, number.port);
        let mut inner = self.lock_unless_destroyed()?;
        registry.bound.insert(room_for_number, number, self);
        inner.binding = Some(Binding {
            number,
            family_only,
        });
        self.handle.set_addressing(&mut inner, &addressing);
        Ok(())
    }

    /// Takes back [`Id::take_address`], for a call that went on to fail.
    pub(crate) fn give_up_address(&self) {
        self.manager.registry.lock().release(self);
        self.set_addressing(&Addressing::default());
    }

    fn link_for(&self, local: &Address, interface: i32) -> Result<Link> {
        let interface = match local.link_scope() {
            Some(0) => return Err(EINVAL),
            Some(scope) => scope,
            None => interface,
        };
        if local.is_wildcard() {
            return Ok(Link {
                interface,
                ..Link::default()
            });
        }
        addr::link_of_address(self.handle.net(), local, interface)
    }

    fn is_family_only_by_default(&self, local: &Address) -> bool {
        match local {
            Address::V4(_) => true,
            Address::V6(_) => self.handle.net().binds_v6_only(),
            Address::Ib(_) | Address::Other(_) => false,
        }
    }

    /// Finds the first port that has the local address.
    pub(crate) fn find_seat(&self, registry: &Registry, addressing: &Addressing) -> Result<Seat> {
        check_link(self.handle.space(), &addressing.link)?;
        let (options, ports) = (self.options(), registry.ports.iter());
        ports
            .filter(|port| options.allow(port.hardware.device()))
            .find_map(|port| port.seat_for(self.handle.net(), addressing))
            .ok_or_else(|| self.note_no_gid(addressing))
    }

    fn choose_number(&self, registry: &mut Registry, claim: &Claim) -> Result<Number> {
        let (net, space) = (self.handle.net(), self.handle.space());
        let wanted = Number {
            net: net.key(),
            space: space.for_address(&claim.local).ok_or(EPROTONOSUPPORT)?,
            port: claim.local.port(),
        };
        if wanted.port != 0 {
            if wanted.port < FIRST_UNPRIVILEGED_PORT && !abi::may_bind_privileged_port() {
                return Err(EACCES);
            }
            return self
                .check_conflicts(registry, wanted, claim)
                .map(|()| wanted);
        }
        let is_free = |number: &Number| {
            let mut holders = registry.bound.ids(*number);
            holders.all(|holder| claim.is_distinct_from(&holder.claim()))
        };
        let number = ephemeral_ports(net.ephemeral_ports(), random_u32(), registry.last_ephemeral)
            .map(|port| Number { port, ..wanted })
            .find(is_free)
            .ok_or(EADDRNOTAVAIL)?;
        registry.last_ephemeral = number.port;
        Ok(number)
    }

    /// Checks `claim` against the other ids that have `number`. The youngest decides the errno.
    pub(crate) fn check_conflicts(
        &self,
        registry: &Registry,
        number: Number,
        claim: &Claim,
    ) -> Result {
        let others = registry
            .bound
            .ids(number)
            .filter(|id| id.serial != self.serial);
        match others.filter_map(|id| claim.conflict(&id.claim())).last() {
            None => Ok(()),
            Some(Conflict::Wildcard) => Err(EADDRNOTAVAIL),
            Some(Conflict::SameAddress) => Err(EADDRINUSE),
        }
    }

    /// Context: any.
    pub(crate) fn claim(&self) -> Claim {
        let inner = self.inner.lock();
        let Ends { local, remote } = self.handle.addressing(&inner).ends;
        let by_default = inner.binding.is_some_and(|binding| binding.family_only);
        Claim {
            local,
            remote,
            reusable: inner.options.reusable,
            family_only: inner.options.family_only.unwrap_or(by_default),
        }
    }
}

pub(crate) fn check_family(address: &Address) -> Result {
    match address {
        Address::Other(_) => Err(EAFNOSUPPORT),
        _ => Ok(()),
    }
}

pub(crate) fn check_link(space: PortSpace, link: &Link) -> Result {
    if space == PortSpace::IPOIB && !link.is_infiniband() {
        return Err(EINVAL);
    }
    Ok(())
}
