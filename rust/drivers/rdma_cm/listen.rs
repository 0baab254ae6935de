// SPDX-License-Identifier: GPL-2.0

//! Listening, on one device or on all. Context: may sleep.
//!
//! A listener that has no device, or is to outlive its own, gets a per-device listener on each.

use crate::{
    bind,
    destroy,
    failures,
    followers,
    id::Id,
    index::{
        IndexReservation,
        Serial, //
    },
    lower::Lower,
    port::{
        Addressing,
        DeviceAttachment,
        Port, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    diagnosis::{
        Cause,
        Step, //
    },
    ib_cm,
    iw_cm,
    proto::cma::{
        Address,
        Call,
        Claim,
        Ends,
        State, //
    }, //
};

/// Binds to any IPv4 address and port first, unless the id is bound already.
pub(crate) fn listen(id: &Arc<Id>, backlog: c_int) -> Result {
    id.attempt(Call::Listen, |begun| {
        if begun.was_idle() {
            bind::take_address(
                id,
                &Address::ANY_V4,
                &Address::ANY_V4,
                0,
                &mut Addressing::default(),
            )?;
        }
        let before = id.options();
        start_listening(id, backlog).inspect_err(|&error| {
            failures::note(
                id,
                match error {
                    EADDRINUSE | EADDRNOTAVAIL | EBUSY => Cause::PortInUse(id.claim().local.port()),
                    _ => Cause::Failed(Step::Listen, error),
                },
            );
            destroy::stop_following_devices(id);
            id.configure(|it, _| *it = before);
            if begun.was_idle() {
                bind::give_up_address(id);
            }
        })
    })
}

fn start_listening(id: &Arc<Id>, backlog: c_int) -> Result {
    id.handle.mark_as_listener();
    stop_sharing_port(id)?;
    id.note_listening(backlog)?;
    let port = id.claim().local.port();
    id.manager().openings.during(port, id.serial(), || {
        match id.attachment() {
            Some(it) if !followers::outlives_its_device(id) => return listen_below(id, &it),
            // An iWARP device on the same link would take the port of a TCP server.
            Some(it) => id.configure(|options, _| options.keep_to_kind_of(it.hardware().device())),
            None => (),
        }
        follow_devices(id)
    })
}

fn stop_sharing_port(id: &Id) -> Result {
    let registry = id.manager().registry.lock();
    let claim = id.claim();
    if claim.reusable {
        let number = id.number().ok_or(EINVAL)?;
        let alone = Claim {
            reusable: false,
            ..claim
        };
        bind::check_conflicts(id, &registry, number, &alone)?;
        id.configure(|it, _| it.reusable = false);
    }
    Ok(())
}

fn listen_below(id: &Arc<Id>, attachment: &DeviceAttachment) -> Result {
    let (port, front) = (attachment.hardware(), id.front());
    let (claim, options) = (front.claim(), front.options());
    id.set_lower(|| {
        if port.cap_ib_cm() {
            let service_id = id.handle.space().service_id(&claim.local);
            Lower::hidden(
                ib_cm::Id::insert_listen(port.device(), service_id)?,
                &front.handle,
            )
            .map(Lower::Ib)
        } else if port.cap_iw_cm() {
            let ends = Ends {
                local: claim.local,
                ..Ends::default()
            };
            let lower = iw_cm::Id::new(
                port.device(),
                id.clone(),
                &ends,
                options.tos,
                claim.family_only,
            )?;
            lower.listen(front.backlog()).map(|()| Lower::Iw(lower))
        } else {
            Err(ENOSYS)
        }
    })
}

fn follow_devices(id: &Arc<Id>) -> Result {
    let room = IndexReservation::new()?;
    {
        let mut registry = id.manager().registry.lock();
        // A destruction that begins after this look takes the registry next, and so finds the
        // entry.
        if id.state() == State::Destroying {
            return Err(EINVAL);
        }
        registry.listeners.add_wildcard(room, id);
    }
    // Devices that come from now on find the listener themselves.
    (id.manager().first_ports()).try_for_each(|it| listen_on_device(id, &it))
}

/// Makes this wildcard listener listen on a device, if that suits it and is still needed.
pub(crate) fn listen_on_device(id: &Arc<Id>, first_port: &Arc<Port>) -> Result {
    let (port, local) = (&first_port.hardware, id.claim().local);
    let native = matches!(local, Address::Ib(_));
    if !id.options().allow(port.device())
        || (native && !port.cap_ib_cm())
        || !followers::can_listen_on(id, first_port)
    {
        return Ok(());
    }
    let params = id.handle.params();
    let listener = Id::create(
        id.manager().clone(),
        id.handle.net(),
        params,
        id.creator(),
        Some(id.clone()),
    )?;
    listener.handle.mark_as_listener();
    let mut addressing = Addressing::default();
    addressing.ends.local = local;
    listener.set_addressing(&addressing);

    let attachment = DeviceAttachment {
        every_port: true,
        ..DeviceAttachment::on(first_port)
    };
    let posted = listener.attempt(Call::Listen, |_| {
        if !enlist(id, &listener, attachment.clone())? {
            return Err(EALREADY);
        }
        listener.show_device();
        listen_below(&listener, &attachment)
    });
    match posted {
        Ok(()) => Ok(()),
        Err(error) => {
            let overtaken = error == EALREADY || listener.state() == State::Destroying;
            destroy::destroy(&listener);
            // An address with a scope passes for present as soon as its interface is.
            if overtaken || error == EADDRNOTAVAIL && !local.is_wildcard() {
                return Ok(());
            }
            Err(error)
        }
    }
}

/// Returns false if the wildcard or the device has gone, or another listener came first.
fn enlist(wildcard: &Id, listener: &Arc<Id>, attachment: DeviceAttachment) -> Result<bool> {
    let for_listener = IndexReservation::new()?;
    let mut registry = wildcard.manager().attaching(Some(listener))?;
    let device = attachment.port.device_key();
    let enlisted = registry.listeners.has_wildcard(wildcard)
        && !registry
            .listeners
            .per_device(wildcard)
            .any(|it| it.is_on(device))
        && listener.handle.name_after(&wildcard.handle).is_ok()
        && listener.attach(&mut registry, attachment).is_ok();
    if enlisted {
        registry
            .listeners
            .add_per_device(for_listener, wildcard, listener);
    }
    Ok(enlisted)
}
