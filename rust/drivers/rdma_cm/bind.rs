// SPDX-License-Identifier: GPL-2.0

//! Giving an id a local address, a port number and the device that has the address.
//!
//! Context: may sleep.

use crate::{
    failures,
    followers,
    id::{
        Binding,
        Id, //
    },
    index::Serial,
    port::{
        Addressing,
        DeviceAttachment, //
    },
    registry::{
        Attaching,
        Number,
        Registry, //
    }, //
};
use kernel::{
    prelude::*,
    sync::{
        Arc,
        ArcBorrow, //
    }, //
};
use rdma::{
    addr,
    diagnosis::{
        Cause,
        Step, //
    },
    os,
    proto::cma::{
        ephemeral_ports, //
        Address,
        Call,
        Claim,
        Conflict,
        Ends,
        Link,
        PortSpace,
    }, //
};

const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

pub(crate) fn bind(id: &Arc<Id>, local: &Address) -> Result {
    check_family(local)?;
    id.attempt(Call::Bind, |_| {
        let addressing = &mut Addressing::default();
        match is_for_address_alone(id, local) {
            true => take_address_alone(id, local, addressing),
            false => take_address(id, local, &local.blank(), 0, addressing),
        }
    })?;
    id.show_device();
    Ok(())
}

/// Returns whether an explicit bind to `local` is to give the id no device.
#[inline(never)]
fn is_for_address_alone(id: &Id, local: &Address) -> bool {
    let is_host = local.ip().is_some() && !local.is_wildcard() && local.link_scope() != Some(0);
    let is_missing = || link_for(id, local, 0).err() == Some(EADDRNOTAVAIL);
    is_host && (id.options().freebind || followers::may_be_nonlocal(id, local) && is_missing())
}

#[inline(never)]
fn take_address_alone(id: &Arc<Id>, local: &Address, addressing: &mut Addressing) -> Result {
    addressing.ends = Ends {
        local: *local,
        remote: local.blank(),
    };
    addressing.link.interface = local.link_scope().unwrap_or(0);
    take_port(id, None, addressing)
}

/// Binds the id in one step, or changes nothing. `interface` is zero for any.
///
/// `addressing` gets what the id has then.
#[inline(never)]
pub(crate) fn take_address(
    id: &Arc<Id>,
    local: &Address,
    remote: &Address,
    interface: i32,
    addressing: &mut Addressing,
) -> Result {
    addressing.ends = Ends {
        local: *local,
        remote: *remote,
    };
    find_link(id, interface, addressing)?;
    let attachment = (!local.is_wildcard()).then(|| find_attachment(id, addressing));
    take_port(id, attachment.transpose()?, addressing)
}

/// Fills in the link that has the local address.
#[inline]
pub(crate) fn find_link(id: &Id, interface: i32, addressing: &mut Addressing) -> Result {
    addressing.link = link_for(id, &addressing.ends.local, interface).inspect_err(|&error| {
        let cause = match error {
            EADDRNOTAVAIL => Cause::NoSuchAddress,
            _ => Cause::Failed(Step::Bind, error),
        };
        failures::note_at(id, cause, &addressing.ends);
    })?;
    Ok(())
}

#[inline(always)]
fn take_port(
    id: &Arc<Id>,
    attachment: Option<DeviceAttachment>,
    addressing: &mut Addressing,
) -> Result {
    let Ends { local, remote } = &addressing.ends;
    let (options, family_only) = (id.options(), is_family_only_by_default(id, local));
    let claim = Claim {
        local: *local,
        remote: *remote,
        reusable: options.reusable,
        family_only: options.family_only.unwrap_or(family_only),
    };

    let (mut registry, space, port) =
        choose_number(id, &claim, attachment.is_some()).inspect_err(|&error| {
            failures::note_at(id, failures::of_port(local.port(), error), &addressing.ends);
        })?;
    if let Some(attachment) = attachment {
        id.attach(&mut registry, attachment)?;
    }
    space.set_port(&mut addressing.ends.local, port);
    id.bind(
        &mut registry,
        Binding {
            space,
            port,
            family_only,
        },
        addressing,
    )
}

/// Takes back [`take_address`], for a call that went on to fail.
#[inline(never)]
pub(crate) fn give_up_address(id: &Arc<Id>) {
    let attachment = id.handle.detach();
    id.release(&mut id.manager().registry.lock(), attachment);
    id.set_addressing(&Addressing::default());
}

fn link_for(id: &Id, local: &Address, interface: i32) -> Result<Link> {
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
    addr::link_of_address(id.handle.net(), local, interface)
}

fn is_family_only_by_default(id: &Id, local: &Address) -> bool {
    match local {
        Address::V4(_) => true,
        Address::V6(_) => id.handle.net().binds_v6_only(),
        Address::Ib(_) | Address::Other(_) => false,
    }
}

/// Finds the first port that has the local address.
pub(crate) fn find_attachment(id: &Id, addressing: &Addressing) -> Result<DeviceAttachment> {
    check_link(id.handle.space(), &addressing.link)?;
    let (options, ports) = (id.options(), id.manager().ports());
    ports
        .filter(|port| options.allow(port.hardware.device()))
        .find_map(|port| port.attachment_for(id.handle.net(), addressing))
        .ok_or_else(|| failures::note_no_gid(id, addressing))
}

/// Returns the registry, still locked, and a number that is free in it.
fn choose_number<'a>(
    id: &'a Id,
    claim: &Claim,
    to_attach: bool,
) -> Result<(Attaching<'a>, PortSpace, u16)> {
    let (net, manager, wanted) = (id.handle.net(), id.manager(), claim.local.port());
    let space = (id.handle.space().for_address(&claim.local)).ok_or(EPROTONOSUPPORT)?;
    let lock = || manager.attaching(to_attach.then_some(id));
    if wanted != 0 {
        if wanted < FIRST_UNPRIVILEGED_PORT && !os::may_bind_privileged_port() {
            return Err(EACCES);
        }
        let registry = lock()?;
        check_conflicts(id, &registry, Number::new(net.key(), space, wanted), claim)?;
        return Ok((registry, space, wanted));
    }
    for port in ephemeral_ports(net.ephemeral_ports(), os::random_u32(), 0) {
        let mut registry = lock()?;
        let may_share = |holder: ArcBorrow<'_, Id>| claim.is_distinct_from(&holder.claim());
        if port != registry.last_ephemeral
            && registry
                .holders(Number::new(net.key(), space, port))
                .all(may_share)
        {
            registry.last_ephemeral = port;
            return Ok((registry, space, port));
        }
    }
    Err(EADDRNOTAVAIL)
}

/// Checks `claim` against the other ids that have `number`. The youngest decides the errno.
pub(crate) fn check_conflicts(
    id: &Id,
    registry: &Registry,
    number: Number,
    claim: &Claim,
) -> Result {
    let others = registry
        .holders(number)
        .filter(|it| it.serial() != id.serial());
    match others.filter_map(|it| claim.conflict(&it.claim())).last() {
        None => Ok(()),
        Some(Conflict::Wildcard) => Err(EADDRNOTAVAIL),
        Some(Conflict::SameAddress) => Err(EADDRINUSE),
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
