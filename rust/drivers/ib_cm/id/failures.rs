// SPDX-License-Identifier: GPL-2.0

//! Saying why an id has failed. Context: any.

use crate::id::Id;
use rdma::{
    diagnosis::{
        Cause,
        Failure, //
    },
    proto::{
        ib::{
            Loss,
            Notice, //
        },
        wire::{
            AprStatus,
            Message, //
        }, //
    }, //
};

impl Id {
    /// Records a notice that is about to be reported, if it is a failure.
    #[inline(never)]
    pub(super) fn note_notice(&self, notice: Notice) {
        if !matches!(notice, Notice::UserEstablished | Notice::TimewaitExit) {
            let tries = self.inner.lock().wire_info().tries;
            self.failure(Cause::Silent(tries)).inspect(|it| it.record());
        }
    }

    /// Records a loss that is about to be reported.
    #[inline(never)]
    pub(super) fn note_loss(&self, loss: Loss) {
        self.failure(Cause::Lost(loss)).inspect(|it| it.record());
    }

    /// Records a message that is about to be reported, if it is a failure.
    #[inline(never)]
    pub(super) fn note_message(&self, message: &Message) {
        let service = || self.inner.lock().machine.connection().service_id().into();
        let cause = match message {
            Message::Rej(rej) => Some(Cause::of_rej(rej.reason, service())),
            Message::SidrRep(rep) => Cause::of_sidr_rep(rep.status, service()),
            Message::Apr(apr) if apr.status != AprStatus::SUCCESS => {
                Some(Cause::PathRefused(apr.status))
            }
            _ => None,
        };
        cause
            .and_then(|it| self.failure(it))
            .inspect(|it| it.record());
    }

    /// Records that the consumer has had no room for the request that made this id.
    pub(super) fn note_backlog_full(&self) {
        if let Some(failure) = self.failure(Cause::BacklogFull) {
            failure.record_and_log();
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
