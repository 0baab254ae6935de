// SPDX-License-Identifier: GPL-2.0

//! Saying why a request was turned away, or why an id has failed. Context: any.

use crate::{
    counters::Dropped,
    id::Id,
    manager::Manager,
    port::Port, //
};
use kernel::prelude::*;
use rdma::{
    diagnosis::{
        Cause,
        Endpoint,
        Failure,
        Host,
        Service,
        Step, //
    },
    mad::RecvMad,
    proto::{
        ib::{
            Event,
            Notice, //
        },
        wire::{
            AprStatus,
            Header,
            Kind,
            Message,
            Packet, //
        }, //
    }, //
};

impl Port {
    /// Records a datagram that has no effect, if it is a request.
    #[inline(never)]
    pub(crate) fn note_refusal(&self, mad: &RecvMad, reason: Dropped) {
        let service = Service::from(match Packet::parse(mad.bytes()).map(|it| it.message) {
            Ok(Message::Req(req)) => req.service_id,
            Ok(Message::SidrReq(req)) => req.service_id,
            _ => return,
        });
        let cause = match reason {
            Dropped::NoListener => Cause::NoListener(service),
            Dropped::Overrun => Cause::BacklogFull,
            Dropped::BadPath | Dropped::SenderHeldOff => Cause::NoWayBack,
            Dropped::Stale => Cause::Stale,
            Dropped::NoMemory => Cause::Failed(Step::TakeRequest, ENOMEM),
            _ => Cause::Failed(Step::TakeRequest, EINVAL),
        };
        let (remote, local) = match mad.addresses() {
            Some((source, destination)) => (source.into(), destination.into()),
            None => (Host::Lid(mad.slid()), Host::Any),
        };
        let failure = Failure {
            cause,
            owner: Manager::owner(),
            local: Endpoint(local, Some(service)),
            remote: Endpoint(remote, None),
        };
        match cause {
            Cause::BacklogFull => failure.record_and_log(),
            _ => failure.record(),
        }
    }
}

impl Id {
    /// Records an event that is about to be reported, if it is a failure.
    pub(crate) fn note_event(&self, event: &Event<RecvMad>) {
        let may_be_failure = match event {
            Event::Notice(notice) => {
                !matches!(notice, Notice::UserEstablished | Notice::TimewaitExit)
            }
            Event::Received(mad) => matches!(
                Header::parse(mad.bytes()).kind(),
                Some(Kind::Rej | Kind::SidrRep | Kind::Apr)
            ),
        };
        if may_be_failure {
            if let Some(failure) = self.cause_of(event).and_then(|it| self.failure(it)) {
                failure.record();
            }
        }
    }

    /// Records that the consumer has had no room for the request that made this id.
    pub(crate) fn note_backlog_full(&self) {
        if let Some(failure) = self.failure(Cause::BacklogFull) {
            failure.record_and_log();
        }
    }

    #[inline(never)]
    fn cause_of(&self, event: &Event<RecvMad>) -> Option<Cause> {
        let Event::Received(mad) = event else {
            return Some(Cause::Silent(self.inner.lock().wire_info().tries));
        };
        let service = self.inner.lock().machine.connection().service_id().into();
        match Packet::parse(mad.bytes()).ok()?.message {
            Message::Rej(rej) => Some(Cause::of_rej(rej.reason, service)),
            Message::SidrRep(rep) => Cause::of_sidr_rep(rep.status, service),
            Message::Apr(apr) if apr.status != AprStatus::SUCCESS => {
                Some(Cause::PathRefused(apr.status))
            }
            _ => None,
        }
    }

    fn failure(&self, cause: Cause) -> Option<Failure> {
        let (local, remote) = self.inner.lock().endpoints();
        Some(Failure {
            cause,
            owner: self.owner()?,
            local,
            remote,
        })
    }
}
