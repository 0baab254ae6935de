// SPDX-License-Identifier: GPL-2.0

//! Finding the peer's link address, and the device that reaches it. Context: may sleep.

use crate::{
    bind::check_family,
    dispatch::Outcome,
    failures,
    id::{
        Addressing,
        Id, //
    },
    index::Room,
    port::Seat,
    registry::Registry, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    addr::{
        Resolution,
        Resolver, //
    },
    diagnosis::{
        Cause,
        Step, //
    },
    proto::cma::{
        Address,
        Call,
        IbAddress,
        Link,
        State, //
    }, //
};

impl Id {
    /// Binds to `local` first, unless the id is bound already.
    pub(crate) fn resolve_address(
        self: &Arc<Self>,
        local: Option<&Address>,
        remote: &Address,
        timeout_ms: c_ulong,
    ) -> Result {
        let (local, interface) = match local {
            Some(local) => (*local, 0),
            None => (remote.implied_source(), remote.link_scope().unwrap_or(0)),
        };
        if self.state() != State::AddrBound {
            check_family(&local)?;
        }
        self.attempt(Call::ResolveAddr, |begun| {
            if begun.was_idle() {
                self.take_address(&local, remote, interface)?;
            }
            let before = self.addressing();
            self.look_for(before, remote, timeout_ms).inspect_err(|_| {
                if begun.was_idle() {
                    self.give_up_address();
                } else {
                    self.set_addressing(&before);
                }
            })
        })?;
        self.show_device();
        Ok(())
    }

    fn look_for(
        self: &Arc<Self>,
        mut it: Addressing,
        remote: &Address,
        timeout_ms: c_ulong,
    ) -> Result {
        if it.ends.local.family() != remote.family() {
            return Err(EINVAL);
        }
        it.ends.remote = *remote;
        let ends = it.ends;
        let note = |&error: &Error| {
            self.failure(Cause::Failed(Step::ResolveAddress, error), &ends)
                .record()
        };
        let peer = match remote {
            _ if remote.is_wildcard() => {
                self.seat_if_needed(|registry| loopback_seat(registry, &mut it))
                    .inspect_err(note)?;
                it.link.source_gid()
            }
            Address::Ib(peer) => {
                self.seat_if_needed(|registry| native_seat(registry, peer, &mut it))
                    .inspect_err(note)?;
                peer.gid
            }
            _ => return self.ask_neighbours(&it, timeout_ms),
        };
        it.link.set_destination_gid(peer);
        self.set_addressing(&it);
        self.conclude(Outcome::Address(Ok((it.ends.local, it.link))));
        Ok(())
    }

    fn ask_neighbours(self: &Arc<Self>, addressing: &Addressing, timeout_ms: c_ulong) -> Result {
        let resolution = Resolution::new(self.clone(), self.handle.net(), &addressing.link)?;
        // Stored first: the consumer may have started another before `start` returns.
        let previous = {
            let mut inner = self.lock_unless_destroyed()?;
            self.handle.set_addressing(&mut inner, addressing);
            inner.resolution.replace(resolution.clone())
        };
        drop(previous);
        let started = resolution.start(&addressing.ends, timeout_ms);
        started.inspect_err(|&error| self.note(failures::of_resolution(error)))
    }

    /// Takes on what the search found. It fails if no device has the route's source address.
    pub(crate) fn adopt_link(self: &Arc<Self>, local: Address, link: Link) -> Result {
        let mut addressing = self.addressing();
        (addressing.ends.local, addressing.link) = (local, link);
        self.seat_if_needed(|registry| self.find_seat(registry, &addressing))?;
        self.set_addressing(&addressing);
        Ok(())
    }

    fn seat_if_needed(self: &Arc<Self>, find: impl FnOnce(&Registry) -> Result<Seat>) -> Result {
        if self.inner.lock().seat.is_some() {
            return Ok(());
        }
        let room = Room::new()?;
        let mut registry = self.manager.registry.lock();
        let seat = find(&registry)?;
        registry.seat(room, self, seat)
    }
}

impl Resolver for Id {
    fn address_resolved(self: &Arc<Self>, outcome: Result<(Address, Link)>) {
        if let Err(error) = outcome {
            self.note(failures::of_resolution(error));
        }
        self.conclude_search(outcome);
    }
}

/// Any port reaches this host; one that is active is preferred.
fn loopback_seat(registry: &Registry, addressing: &mut Addressing) -> Result<Seat> {
    let native = matches!(addressing.ends.local, Address::Ib(_));
    let ports = registry.ports.iter();
    let mut ports = ports.filter(|port| !native || port.hardware.speaks_ib_cm());
    let active = ports.clone().find(|port| port.hardware.is_active());
    let seat = Seat::on(active.or_else(|| ports.next()).ok_or(ENODEV)?);

    let port = seat.hardware();
    let hardware = if port.is_infiniband() {
        Link::INFINIBAND
    } else {
        Link::ETHERNET
    };
    addressing
        .link
        .set_source(hardware, port.default_gid()?, port.pkey(0)?);
    addressing.ends.local.set_loopback();
    Ok(seat)
}

/// Takes the first port in the peer's partition that is the peer, or is active in its subnet.
fn native_seat(registry: &Registry, peer: &IbAddress, addressing: &mut Addressing) -> Result<Seat> {
    let found = registry.ports.iter().find_map(|port| {
        let it = &port.hardware;
        if !it.takes_native_addresses() || it.find_pkey(peer.pkey).is_err() {
            return None;
        }
        let active = it.is_active();
        let mut gids = it.gids();
        let gid = gids.find(|gid| *gid == peer.gid || (active && gid.0[..8] == peer.gid.0[..8]))?;
        Some((port, gid))
    });
    let (port, gid) = found.ok_or(ENODEV)?;
    if let Address::Ib(local) = &mut addressing.ends.local {
        local.gid = gid;
        addressing.link.set_ib_source(local);
    }
    Ok(Seat::on(port))
}
