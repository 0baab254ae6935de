// SPDX-License-Identifier: GPL-2.0

//! Saying why a call, a request or a connection has failed. Context: any.

use crate::{
    abi::Lower,
    event::{
        Event,
        Kind, //
    },
    id::{
        Addressing,
        Id, //
    }, //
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
        wire::{
            AprStatus,
            RejectReason,
            ServiceId,
            SidrStatus, //
        }, //
    }, //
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

impl Id {
    pub(crate) fn failure(&self, cause: Cause, ends: &Ends) -> Failure {
        Failure {
            cause,
            owner: self.owner,
            local: ends.local.into(),
            remote: ends.remote.into(),
        }
    }

    /// Records a failure at the id's present addresses.
    #[inline(never)]
    pub(crate) fn note(&self, cause: Cause) {
        self.failure(cause, &self.addressing().ends).record();
    }

    /// Records that no device has the local address, and returns the error for that.
    pub(crate) fn note_no_gid(&self, addressing: &Addressing) -> Error {
        let interface = self.handle.net().device(addressing.link.interface);
        let cause = Cause::NoGid(interface.map(|it| it.name()));
        self.failure(cause, &addressing.ends).record();
        ENODEV
    }

    pub(crate) fn note_failed_connect(&self, error: Error) {
        self.note(match error {
            // siw makes its TCP connection within the call.
            ECONNREFUSED => Cause::NoListener(self.remote_service()),
            ETIMEDOUT => Cause::Silent(0),
            _ => Cause::Failed(Step::Connect, error),
        });
    }

    /// Records that the handler has returned `errno` for the request that made this id.
    pub(crate) fn note_unwanted(&self, errno: c_int) {
        match to_result(errno).err().unwrap_or(ECONNREFUSED) {
            // That is all that `rdma_ucm` says of it.
            ENOMEM if self.owner.is_process() => {
                self.failure(Cause::BacklogFull, &self.addressing().ends)
                    .record_and_log();
            }
            error => self.note(Cause::Failed(Step::TakeRequest, error)),
        }
    }

    /// Records an event whose status is not zero.
    pub(crate) fn note_event(&self, happening: Happening, event: &Event<'_>) {
        let cause = match (happening, to_result(event.status)) {
            // It has been noted, where more was known.
            (Happening::AddrQueryEnded(_), _) => None,
            (Happening::PeerMoved, _) => Some(Cause::PeerMoved),
            (_, Ok(())) => self.peers_reason(event),
            (_, Err(error)) => Some(self.cause_of(event.kind, error)),
        };
        if let Some(cause) = cause {
            self.note(cause);
        }
    }

    fn peers_reason(&self, event: &Event<'_>) -> Option<Cause> {
        let (status, service) = (event.status, self.remote_service());
        match event.kind {
            Kind::Rejected => Some(Cause::of_rej(RejectReason(status as u16), service)),
            Kind::Unreachable => Cause::of_sidr_rep(SidrStatus(status as u8), service),
            Kind::AltPathError => Some(Cause::PathRefused(AprStatus(status as u8))),
            _ => None,
        }
    }

    fn cause_of(&self, kind: Kind, error: Error) -> Cause {
        let step = match kind {
            Kind::Rejected => return Cause::Rejected(None),
            Kind::AddrError | Kind::RouteError => Step::ResolveRoute,
            Kind::AddrInfoError => Step::ResolveService,
            _ if error == ETIMEDOUT => return Cause::Silent(self.tries()),
            Kind::Disconnected => Step::Disconnect,
            Kind::AltPathError => Step::LoadPath,
            _ => Step::Connect,
        };
        Cause::Failed(step, error)
    }

    fn tries(&self) -> u32 {
        match self.lower.borrow().as_deref() {
            Some(Lower::Ib(lower)) => lower.info().map_or(0, |info| info.tries),
            _ => 0,
        }
    }

    fn remote_service(&self) -> Service {
        self.handle
            .space()
            .service_id(&self.addressing().ends.remote)
            .into()
    }
}
