// SPDX-License-Identifier: GPL-2.0

//! Finding the peer's link address, and the device that reaches it. Context: may sleep.

use crate::{
    bind::{
        self,
        check_family, //
    },
    dispatch,
    failures,
    id::Id,
    manager::Manager,
    pending::Question,
    port::{
        Addressing,
        DeviceAttachment, //
    },
    search, //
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
    proto::{
        cma::{
            Address,
            Call,
            Ends,
            IbAddress,
            Link,
            State, //
        },
        wire::Gid, //
    }, //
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
        let addressing = &mut Addressing::default();
        if begun.was_idle() {
            bind::take_address(id, &local, remote, interface, addressing)?;
            return look_for(id, addressing, remote, timeout_ms)
                .inspect_err(|_| bind::give_up_address(id));
        }
        look_from_bound_address(id, addressing, remote, timeout_ms)
    })?;
    id.show_device();
    Ok(())
}

#[inline(never)]
fn look_from_bound_address(
    id: &Arc<Id>,
    it: &mut Addressing,
    remote: &Address,
    timeout_ms: c_ulong,
) -> Result {
    let before = id.addressing();
    *it = before;
    if id.attachment().is_none() && it.ends.local.ip().is_some() && !it.ends.local.is_wildcard() {
        // It is bound to its address alone, which must be there by now.
        bind::find_link(id, 0, it)?;
        if remote.is_wildcard() && remote.family() == it.ends.local.family() {
            attach_if_needed(id, || bind::find_attachment(id, it))?;
        }
    }
    look_for(id, it, remote, timeout_ms).inspect_err(|_| id.set_addressing(&before))
}

#[inline(never)]
fn look_for(id: &Arc<Id>, it: &mut Addressing, remote: &Address, timeout_ms: c_ulong) -> Result {
    if it.ends.local.family() != remote.family() {
        return Err(EINVAL);
    }
    it.ends.remote = *remote;
    let manager = id.manager();
    let peer = match remote {
        _ if remote.is_wildcard() => {
            attach_if_needed(id, || loopback_attachment(manager, it)).map(|()| it.link.source_gid())
        }
        Address::Ib(peer) => {
            attach_if_needed(id, || native_attachment(manager, peer, it)).map(|()| peer.gid)
        }
        _ if id.handle.is_nowait() && answer_from_tables(id, it) => return Ok(()),
        _ => return search::start(id, it, timeout_ms),
    };
    let note = |&error: &Error| {
        failures::note_at(id, Cause::Failed(Step::ResolveAddress, error), &it.ends)
    };
    let peer = peer.inspect_err(note)?;
    it.link.set_destination_gid(peer);
    id.set_addressing(it);
    dispatch::answer(id, Question::Address);
    Ok(())
}

/// Reports the end of the search within the call, and returns true, if the neighbour is known.
fn answer_from_tables(id: &Arc<Id>, it: &Addressing) -> bool {
    let Some((local, link)) = addr::resolve_at_once(id.handle.net(), &it.ends, it.link.interface)
    else {
        return false;
    };
    let found = Addressing {
        ends: Ends { local, ..it.ends },
        link,
    };
    dispatch::at_once(id, |held| {
        let adopted = adopt(id, &found).inspect_err(|_| id.set_addressing(it));
        dispatch::report_outcome(id, held, Question::Address, adopted)
    })
}

/// Takes on what a search has found. It fails if no device has the route's source address.
pub(crate) fn adopt(id: &Arc<Id>, addressing: &Addressing) -> Result {
    attach_if_needed(id, || bind::find_attachment(id, addressing))?;
    id.set_addressing(addressing);
    Ok(())
}

fn attach_if_needed(id: &Arc<Id>, find: impl FnOnce() -> Result<DeviceAttachment>) -> Result {
    if id.attachment().is_some() {
        return Ok(());
    }
    let attachment = find()?;
    id.attach(&mut id.manager().attaching(Some(id))?, attachment)
}

/// Any port reaches this host; one that is active is preferred.
#[inline(never)]
fn loopback_attachment(manager: &Manager, addressing: &mut Addressing) -> Result<DeviceAttachment> {
    let native = matches!(addressing.ends.local, Address::Ib(_));
    let ports = || {
        manager
            .ports()
            .filter(|port| !native || port.hardware.cap_ib_cm())
    };
    let active = ports().find(|port| port.hardware.is_active());
    let attachment = DeviceAttachment::on(&active.or_else(|| ports().next()).ok_or(ENODEV)?);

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
#[inline(never)]
fn native_attachment(
    manager: &Manager,
    peer: &IbAddress,
    addressing: &mut Addressing,
) -> Result<DeviceAttachment> {
    let found = manager.ports().find_map(|port| {
        let it = &port.hardware;
        if !it.takes_native_addresses() || it.find_pkey(peer.pkey).is_err() {
            return None;
        }
        let active = it.is_active();
        let gid = it
            .gids()
            .find(|gid| *gid == peer.gid || (active && gid.0[..8] == peer.gid.0[..8]))?;
        Some((port, gid))
    });
    let (port, gid) = found.ok_or(ENODEV)?;
    if let Address::Ib(local) = &mut addressing.ends.local {
        local.gid = gid;
        addressing.link.set_ib_source(local);
    }
    Ok(DeviceAttachment::on(&port))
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
