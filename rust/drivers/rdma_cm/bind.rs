// SPDX-License-Identifier: GPL-2.0

//! Giving an id a local address, a port number and the device that has the address.
//!
//! Context: may sleep.

use crate::{
    failures,
    id::{
        Binding,
        Id, //
    },
    index::{
        IndexReservation,
        Serial, //
    },
    port::{
        Addressing,
        DeviceAttachment, //
    },
    registry::{
        Number,
        Registry, //
    },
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
    os,
    proto::cma::{
        Address,
        Call,
        Claim,
        Conflict,
        Ends,
        Link,
        PortSpace, //
    },
};

const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

pub(crate) fn bind(id: &Arc<Id>, local: &Address) -> Result {
    check_family(local)?;
    id.attempt(Call::Bind, |_| take_address(id, local, &local.blank(), 0))?;
    id.show_device();
    Ok(())
}

/// Binds the id in one step, or changes nothing. `interface` is zero for any.
pub(crate) fn take_address(
    id: &Arc<Id>,
    local: &Address,
    remote: &Address,
    interface: i32,
) -> Result {
    let ends = Ends {
        local: *local,
        remote: *remote,
    };
    let link = link_for(id, local, interface).inspect_err(|&error| {
        let cause = match error {
            EADDRNOTAVAIL => Cause::NoSuchAddress,
            _ => Cause::Failed(Step::Bind, error),
        };
        failures::failure(id, cause, &ends).record();
    })?;
    let mut addressing = Addressing { ends, link };
    let (options, family_only) = (id.options(), is_family_only_by_default(id, local));
    let claim = Claim {
        local: *local,
        remote: *remote,
        reusable: options.reusable,
        family_only: options.family_only.unwrap_or(family_only),
    };
    let (for_number, for_device) = (IndexReservation::new()?, IndexReservation::new()?);

    let mut registry = id.manager().registry.lock();
    let attachment = (!local.is_wildcard()).then(|| find_attachment(id, &registry, &addressing));
    let attachment = attachment.transpose()?;
    let number = choose_number(id, &mut registry, &claim).inspect_err(|&error| {
        failures::failure(id, failures::of_port(local.port(), error), &ends).record();
    })?;
    if let Some(attachment) = attachment {
        id.attach(&mut registry, for_device, attachment)?;
    }
    number
        .space
        .set_port(&mut addressing.ends.local, number.port);
    id.bind(
        &mut registry,
        for_number,
        Binding {
            number,
            family_only,
        },
        &addressing,
    )
}

/// Takes back [`take_address`], for a call that went on to fail.
pub(crate) fn give_up_address(id: &Id) {
    id.release(&mut id.manager().registry.lock());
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
pub(crate) fn find_attachment(
    id: &Id,
    registry: &Registry<Id>,
    addressing: &Addressing,
) -> Result<DeviceAttachment> {
    check_link(id.handle.space(), &addressing.link)?;
    let (options, ports) = (id.options(), registry.ports());
    ports
        .filter(|port| options.allow(port.hardware.device()))
        .find_map(|port| port.attachment_for(id.handle.net(), addressing))
        .ok_or_else(|| failures::note_no_gid(id, addressing))
}

fn choose_number(id: &Id, registry: &mut Registry<Id>, claim: &Claim) -> Result<Number> {
    let (net, space) = (id.handle.net(), id.handle.space());
    let wanted = Number {
        net: net.key(),
        space: space.for_address(&claim.local).ok_or(EPROTONOSUPPORT)?,
        port: claim.local.port(),
    };
    if wanted.port != 0 {
        if wanted.port < FIRST_UNPRIVILEGED_PORT && !os::may_bind_privileged_port() {
            return Err(EACCES);
        }
        return check_conflicts(id, registry, wanted, claim).map(|()| wanted);
    }
    let may_share = |holder: &Id| claim.is_distinct_from(&holder.claim());
    registry
        .ephemeral(net, wanted, may_share)
        .ok_or(EADDRNOTAVAIL)
}

/// Checks `claim` against the other ids that have `number`. The youngest decides the errno.
pub(crate) fn check_conflicts(
    id: &Id,
    registry: &Registry<Id>,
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
