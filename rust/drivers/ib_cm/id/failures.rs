// SPDX-License-Identifier: GPL-2.0

//! Saying why an id has failed. Context: any.

use crate::id::Id;
use rdma::{
    diagnosis::{
        Cause,
        Failure, //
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
        },
    },
};

impl Id {
    /// Records an event that is about to be reported, if it is a failure.
    pub(super) fn note_event(&self, event: &Event<RecvMad>) {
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
    pub(super) fn note_backlog_full(&self) {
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
