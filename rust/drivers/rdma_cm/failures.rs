// SPDX-License-Identifier: GPL-2.0

//! Saying why a call, a request or a connection has failed. Context: any.

use crate::{
    event::Event,
    id::Id,
    port::Addressing, //
};
use kernel::{
    error::to_result,
    prelude::*, //
};
use rdma::{
    diagnosis::{
        Cause,
        Endpoint,
        Failure,
        Host,
        Owner,
        Service,
        Step, //
    },
    os::net::Net,
    proto::{
        cma::{
            Ends,
            Happening,
            Target, //
        },
        ib::Loss,
        wire::{
            AprStatus,
            RejectReason,
            ServiceId,
            SidrStatus, //
        },
    },
    rdma_cm::EventType, //
};

/// Explains why an id did not get the port that it `wanted`, or any if that is zero.
pub(crate) fn of_port(wanted: u16, error: Error) -> Cause {
    match error {
        EACCES => Cause::PortPrivileged(wanted),
        EADDRNOTAVAIL if wanted == 0 => Cause::NoFreePort,
        EADDRNOTAVAIL | EADDRINUSE => Cause::PortInUse(wanted),
        _ => Cause::Failed(Step::Bind, error),
    }
}

/// Explains why the way to the peer was not found.
pub(crate) fn of_resolution(error: Error) -> Cause {
    match error {
        ENETUNREACH | EHOSTUNREACH => Cause::NoRoute,
        ETIMEDOUT => Cause::NoNeighbour,
        _ => Cause::Failed(Step::ResolveAddress, error),
    }
}

/// Records a request that has found no listener in `net`.
#[inline(never)]
pub(crate) fn note_refusal(cause: Cause, net: &Net, target: &Target, service_id: ServiceId) {
    let (local, remote) = match target {
        Target::Ip(ends) => (ends.local.into(), ends.remote.into()),
        Target::Native => (
            Endpoint(Host::Any, Some(service_id.into())),
            Endpoint::default(),
        ),
    };
    let owner = Owner::module(b"rdma_cm", net);
    Failure {
        cause,
        owner,
        local,
        remote,
    }
    .record();
}

pub(crate) fn failure(id: &Id, cause: Cause, ends: &Ends) -> Failure {
    Failure {
        cause,
        owner: id.owner(),
        local: ends.local.into(),
        remote: ends.remote.into(),
    }
}

/// Records a failure at the id's present addresses.
#[inline(never)]
pub(crate) fn note(id: &Id, cause: Cause) {
    note_at(id, cause, &id.ends());
}

/// Records a failure at the given addresses.
#[inline(never)]
pub(crate) fn note_at(id: &Id, cause: Cause, ends: &Ends) {
    failure(id, cause, ends).record();
}

/// Records that no device has the local address, and returns the error for that.
#[inline(never)]
pub(crate) fn note_no_gid(id: &Id, addressing: &Addressing) -> Error {
    let interface = id.handle.net().device(addressing.link.interface);
    let cause = Cause::NoGid(interface.map(|it| it.name()));
    failure(id, cause, &addressing.ends).record();
    ENODEV
}

#[inline(never)]
pub(crate) fn note_failed_connect(id: &Id, error: Error) {
    note(
        id,
        match error {
            // siw makes its TCP connection within the call.
            ECONNREFUSED => Cause::NoListener(remote_service(id)),
            ETIMEDOUT => Cause::Silent(0),
            _ => Cause::Failed(Step::Connect, error),
        },
    );
}

/// Records that the handler has returned `errno` for the request that made this id.
#[inline(never)]
pub(crate) fn note_unwanted(id: &Id, errno: c_int) {
    match to_result(errno).err().unwrap_or(ECONNREFUSED) {
        // The C `rdma_ucm` says the same when it has no memory.
        ENOMEM if id.creator().is_process() => {
            failure(id, Cause::BacklogFull, &id.ends()).record_and_log();
        }
        error => note(id, Cause::Failed(Step::TakeRequest, error)),
    }
}

/// Records an event whose status is not zero.
#[inline(never)]
pub(crate) fn note_event(id: &Id, happening: Happening, event: &Event<'_>) {
    let cause = match (happening, to_result(event.status)) {
        // It has been noted, where more was known.
        (Happening::AddrQueryEnded(_), _) => None,
        // The consumer has asked for it.
        (Happening::Withdrawal, _) => None,
        (Happening::TimedOut, _) => Some(Cause::Lost(Loss::Silence)),
        (Happening::PeerMoved, _) => Some(Cause::PeerMoved),
        (_, Ok(())) => peers_reason(id, event),
        (_, Err(error)) => Some(cause_of(id, event.kind, error)),
    };
    if let Some(cause) = cause {
        note(id, cause);
    }
}

fn peers_reason(id: &Id, event: &Event<'_>) -> Option<Cause> {
    let (status, service) = (event.status, remote_service(id));
    match event.kind {
        EventType::Rejected => Some(Cause::of_rej(RejectReason(status as u16), service)),
        EventType::Unreachable => Cause::of_sidr_rep(SidrStatus(status as u8), service),
        EventType::AltPathError => Some(Cause::PathRefused(AprStatus(status as u8))),
        _ => None,
    }
}

fn cause_of(id: &Id, kind: EventType, error: Error) -> Cause {
    let step = match kind {
        EventType::Rejected => return Cause::Rejected(None),
        EventType::AddrError | EventType::RouteError => Step::ResolveRoute,
        EventType::AddrInfoError => Step::ResolveService,
        _ if error == ETIMEDOUT => return Cause::Silent(tries(id)),
        EventType::Disconnected => Step::Disconnect,
        EventType::AltPathError => Step::LoadPath,
        _ => Step::Connect,
    };
    Cause::Failed(step, error)
}

fn tries(id: &Id) -> u32 {
    (id.lower().and_then(|it| it.info())).map_or(0, |info| info.tries)
}

fn remote_service(id: &Id) -> Service {
    id.handle.space().service_id(&id.ends().remote).into()
}
