// SPDX-License-Identifier: GPL-2.0

//! Saying why a call, a request or a connection has failed. Context: may sleep.

use crate::{
    event::Event,
    id::Id,
    listing,
    lower::Lower,
    port::Addressing,
    story, //
};
use kernel::{
    error::to_result,
    prelude::*, //
};
use rdma::{
    addr,
    diagnosis::{
        obstacle,
        Cause,
        Endpoint,
        Failure,
        Host,
        Owner,
        Service,
        Step,
        Subject, //
    },
    os::net::Net,
    proto::{
        cma::{
            Ends,
            Happening,
            State,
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

/// Returns what is in the way at this end, from the link outwards.
#[inline(never)]
fn obstacle_of(id: &Id) -> Option<Cause> {
    let (Addressing { ends, link }, net) = (&id.addressing(), id.handle.net());
    let port = id.attachment().map(|it| it.port.clone());
    let on_link = || obstacle::on_link(&*net.device(link.interface)?);
    let on_route = || {
        // Once InfiniBand has a path, it needs no IP.
        let needs_ip = !link.is_infiniband() || id.handle.primary_path().is_none();
        let (from, to) = ends.local.ip().zip(ends.remote.ip()).filter(|_| needs_ip)?;
        if !ends.local.is_wildcard()
            && addr::link_of_address(net, &ends.local, link.interface).is_err()
        {
            return Some(Cause::NoSuchAddress);
        }
        obstacle::on_route(net, link.interface, from, to)
    };
    on_link()
        .or_else(|| obstacle::on_port(&port?.hardware, net))
        .or_else(on_route)
}

/// Explains why the peer's answer has not come.
fn of_silence(id: &Id) -> Cause {
    obstacle_of(id).unwrap_or_else(|| match id.lower().as_deref() {
        _ if story::is_acknowledged(id) => Cause::Acknowledged,
        Some(Lower::Iw(_)) => Cause::Unanswered,
        lower => Cause::Silent(lower.and_then(Lower::info).map_or(0, |it| it.tries)),
    })
}

/// Records that the way to the peer was not found.
#[inline(never)]
pub(crate) fn note_unresolved(id: &Id, error: Error) {
    let plain = match error {
        ENETUNREACH | EHOSTUNREACH => Cause::NoRoute,
        ETIMEDOUT => Cause::NoNeighbour,
        _ => Cause::Failed(Step::ResolveAddress, error),
    };
    note(id, obstacle_of(id).unwrap_or(plain));
}

/// Records that no path could be made, or asked for.
#[inline(never)]
pub(crate) fn note_no_path(id: &Id, error: Error) {
    let cause = match error {
        ENODEV if id.ends().remote.is_wildcard() => Some(Cause::Loopback),
        EINVAL => None,
        _ => obstacle_of(id),
    };
    note(
        id,
        cause.unwrap_or(Cause::Failed(Step::ResolveRoute, error)),
    );
}

/// Records that the consumer no longer waits for what it has asked for in `state`.
#[cold]
#[inline(never)]
pub(crate) fn note_given_up(id: &Id, state: State) {
    let has_sa = || id.attachment().is_some_and(|it| it.hardware().has_sa());
    let cause = match state {
        State::Connect if story::is_connected(id) => None,
        State::Connect => Some(of_silence(id)),
        State::RouteQuery if has_sa() => obstacle_of(id).or(Some(Cause::SaSilent)),
        // With nothing in the way, the answer is there and has only not been reported yet.
        State::AddrQuery => obstacle_of(id),
        _ => None,
    };
    if let Some(cause) = cause {
        record(id, cause, Some(story::waited(id) / 1000));
    }
}

#[inline(never)]
fn record(id: &Id, cause: Cause, given_up: Option<u32>) {
    let subject = listing::subject(id, &id.ends());
    Failure {
        subject,
        cause,
        given_up,
    }
    .record();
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
    Failure::new(Subject::new(owner, local, remote), cause).record();
}

/// Records a failure at the id's present addresses.
#[inline(never)]
pub(crate) fn note(id: &Id, cause: Cause) {
    record(id, cause, None);
}

/// Records a failure at the given addresses.
#[inline(never)]
pub(crate) fn note_at(id: &Id, cause: Cause, ends: &Ends) {
    Failure::new(listing::subject(id, ends), cause).record();
}

/// The same, for a request that is turned away.
#[inline(never)]
pub(crate) fn note_and_log(id: &Id, cause: Cause, ends: &Ends) {
    Failure::new(listing::subject(id, ends), cause).record_and_log();
}

/// Records that no device has the local address, and returns the error for that.
#[inline(never)]
pub(crate) fn note_no_gid(id: &Id, addressing: &Addressing) -> Error {
    let interface = id.handle.net().device(addressing.link.interface);
    // A link that is down may have lost its GIDs.
    let down = interface
        .as_deref()
        .filter(|it| it.carries_rdma())
        .and_then(obstacle::on_link);
    let cause = down.unwrap_or(Cause::NoGid(interface.map(|it| it.name())));
    note_at(id, cause, &addressing.ends);
    ENODEV
}

#[inline(never)]
pub(crate) fn note_failed_connect(id: &Id, error: Error) {
    note(
        id,
        match error {
            // siw makes its TCP connection within the call.
            ECONNREFUSED => Cause::NoListener(remote_service(id)),
            ETIMEDOUT => obstacle_of(id).unwrap_or(Cause::Silent(0)),
            _ => of_error(id, Step::Connect, error),
        },
    );
}

/// Records that the handler has returned `errno` for the request that made this id.
#[inline(never)]
pub(crate) fn note_unwanted(id: &Id, errno: c_int) {
    match to_result(errno).err().unwrap_or(ECONNREFUSED) {
        // The C `rdma_ucm` says the same when it has no memory.
        ENOMEM if id.creator().is_process() => {
            note_and_log(id, Cause::BacklogFull, &id.ends());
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
        (Happening::TimedOut, _) => obstacle_of(id).or(Some(Cause::Lost(Loss::Silence))),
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
        EventType::Rejected if status == RejectReason::TIMEOUT.0.into() && is_unaccepted(id) => {
            Some(Cause::ClientGaveUp)
        }
        EventType::Rejected => Some(Cause::of_rej(RejectReason(status as u16), service)),
        EventType::Unreachable => Cause::of_sidr_rep(SidrStatus(status as u8), service),
        EventType::AltPathError => Some(Cause::PathRefused(AprStatus(status as u8))),
        _ => None,
    }
}

fn cause_of(id: &Id, kind: EventType, error: Error) -> Cause {
    let step = match kind {
        EventType::Rejected => return Cause::Rejected(None),
        EventType::RouteError | EventType::AddrInfoError if error == ETIMEDOUT => {
            return obstacle_of(id).unwrap_or(Cause::SaSilent)
        }
        EventType::AddrError | EventType::RouteError => Step::ResolveRoute,
        EventType::AddrInfoError => Step::ResolveService,
        _ if error == ETIMEDOUT => return of_silence(id),
        EventType::Disconnected => Step::Disconnect,
        EventType::AltPathError => Step::LoadPath,
        _ => Step::Connect,
    };
    of_error(id, step, error)
}

/// An errno says little, so whatever is in the way comes first.
pub(crate) fn of_error(id: &Id, step: Step, error: Error) -> Cause {
    let is_about_the_way = !matches!(error, ENOMEM | ECONNABORTED);
    (is_about_the_way.then(|| obstacle_of(id)).flatten()).unwrap_or(Cause::Failed(step, error))
}

fn is_unaccepted(id: &Id) -> bool {
    id.step(|it| it.is_passive()) && id.read_depths().is_err()
}

fn remote_service(id: &Id) -> Service {
    id.handle.space().service_id(&id.ends().remote).into()
}
