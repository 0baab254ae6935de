// SPDX-License-Identifier: GPL-2.0

//! Finding the peer's link address, and the device that reaches it. Context: may sleep.

use crate::{
    bind::{
        self,
        check_family, //
    },
    failures,
    id::{
        Id,
        SEARCH, //
    },
    index::IndexReservation,
    pending::{
        Outcome,
        Waiting, //
    },
    port::{
        Addressing,
        DeviceAttachment, //
    },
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
    proto::{
        cma::{
            Address,
            Call,
            IbAddress,
            Link,
            State, //
        },
        wire::Gid, //
    },
};

/// Binds to `local` first, unless the id is bound already.
pub(crate) fn resolve_addr(
    id: &Arc<Id>,
    local: &Address,
    remote: &Address,
    timeout_ms: c_ulong,
) -> Result {
    let (local, interface) = match *local {
        Address::NONE => (remote.implied_source(), remote.link_scope().unwrap_or(0)),
        local => (local, 0),
    };
    if id.state() != State::AddrBound {
        check_family(&local)?;
    }
    id.attempt(Call::ResolveAddr, |begun| {
        if begun.was_idle() {
            bind::take_address(id, &local, remote, interface)?;
        }
        let before = id.addressing();
        look_for(id, before, remote, timeout_ms).inspect_err(|_| {
            if begun.was_idle() {
                bind::give_up_address(id);
            } else {
                id.set_addressing(&before);
            }
        })
    })?;
    id.show_device();
    Ok(())
}

fn look_for(id: &Arc<Id>, mut it: Addressing, remote: &Address, timeout_ms: c_ulong) -> Result {
    if it.ends.local.family() != remote.family() {
        return Err(EINVAL);
    }
    it.ends.remote = *remote;
    let ends = it.ends;
    let note = |&error: &Error| {
        failures::failure(id, Cause::Failed(Step::ResolveAddress, error), &ends).record()
    };
    let peer = match remote {
        _ if remote.is_wildcard() => {
            attach_if_needed(id, |registry| loopback_attachment(registry, &mut it))
                .inspect_err(note)?;
            it.link.source_gid()
        }
        Address::Ib(peer) => {
            attach_if_needed(id, |registry| native_attachment(registry, peer, &mut it))
                .inspect_err(note)?;
            peer.gid
        }
        _ => return ask_neighbours(id, &it, timeout_ms),
    };
    it.link.set_destination_gid(peer);
    id.set_addressing(&it);
    id.post(Waiting::Outcome(Outcome::Address(Ok((
        it.ends.local,
        it.link,
    )))));
    Ok(())
}

fn ask_neighbours(id: &Arc<Id>, addressing: &Addressing, timeout_ms: c_ulong) -> Result {
    let resolution = Resolution::new(id.clone(), id.handle.net(), &addressing.link)?;
    // Stored first: the consumer may have started another before `start` returns.
    id.keep_search(resolution.clone(), addressing)?;
    let started = resolution.start(&addressing.ends, timeout_ms);
    started.inspect_err(|&error| failures::note(id, failures::of_resolution(error)))
}

/// Takes on what the search found. It fails if no device has the route's source address.
pub(crate) fn adopt_link(id: &Arc<Id>, local: Address, link: Link) -> Result {
    let mut addressing = id.addressing();
    (addressing.ends.local, addressing.link) = (local, link);
    attach_if_needed(id, |registry| {
        bind::find_attachment(id, registry, &addressing)
    })?;
    id.set_addressing(&addressing);
    Ok(())
}

fn attach_if_needed(
    id: &Arc<Id>,
    find: impl FnOnce(&Registry<Id>) -> Result<DeviceAttachment>,
) -> Result {
    if id.attachment().is_some() {
        return Ok(());
    }
    let room = IndexReservation::new()?;
    let mut registry = id.manager().registry.lock();
    let attachment = find(&registry)?;
    id.attach(&mut registry, room, attachment)
}

impl Resolver for Id {
    fn address_resolved(self: &Arc<Self>, outcome: Result<(Address, Link)>) {
        if let Err(error) = outcome {
            failures::note(self, failures::of_resolution(error));
        }
        self.with_pending(|it| it.add_search(outcome));
        self.manager().searches.enqueue::<_, SEARCH>(self);
    }
}

/// Any port reaches this host; one that is active is preferred.
fn loopback_attachment(
    registry: &Registry<Id>,
    addressing: &mut Addressing,
) -> Result<DeviceAttachment> {
    let native = matches!(addressing.ends.local, Address::Ib(_));
    let ports = registry.ports();
    let mut ports = ports.filter(|port| !native || port.hardware.cap_ib_cm());
    let active = ports.clone().find(|port| port.hardware.is_active());
    let attachment = DeviceAttachment::on(active.or_else(|| ports.next()).ok_or(ENODEV)?);

    let port = attachment.hardware();
    let hardware = if port.is_infiniband() {
        Link::INFINIBAND
    } else {
        Link::ETHERNET
    };
    addressing
        .link
        .set_source(hardware, port.default_gid()?, port.pkey(0)?);
    addressing.ends.local.set_loopback();
    Ok(attachment)
}

/// Takes the first port in the peer's partition that is the peer, or is active in its subnet.
fn native_attachment(
    registry: &Registry<Id>,
    peer: &IbAddress,
    addressing: &mut Addressing,
) -> Result<DeviceAttachment> {
    let found = registry.ports().find_map(|port| {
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
    Ok(DeviceAttachment::on(port))
}

/// Returns the GIDs of the id and of its peer.
///
/// Context: any.
pub(crate) fn gids(id: &Id) -> [Gid; 2] {
    let Addressing { ends, link } = id.addressing();
    match id.attachment() {
        None => [Gid::default(); 2],
        Some(it) if it.hardware().is_roce() => {
            [ends.local, ends.remote].map(|end| end.roce_gid().unwrap_or_default())
        }
        Some(_) => [link.source_gid(), link.destination_gid()],
    }
}
