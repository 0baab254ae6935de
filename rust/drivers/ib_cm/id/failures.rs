// SPDX-License-Identifier: GPL-2.0

//! Telling operators of an id's events, and why it has failed. Context: may sleep.
//!
//! Each function is for an event that is about to be reported, unless stated.

use crate::id::Id;
use rdma::{
    diagnosis::{
        self,
        obstacle,
        Cause,
        Failure,
        Owner, //
    },
    gid::ip_of,
    proto::{
        ib::{
            Loss,
            Notice,
            State, //
        },
        wire::{
            AprStatus,
            Message,
            RejectReason, //
        }, //
    }, //
};

impl Id {
    #[inline(never)]
    pub(super) fn note_notice(&self, notice: Notice) {
        self.announce_event(match notice {
            Notice::UserEstablished => "USER_ESTABLISHED",
            Notice::TimewaitExit => "TIMEWAIT_EXIT",
            Notice::ReqTimedOut => "REQ_ERROR",
            Notice::RepTimedOut => "REP_ERROR",
            Notice::DreqTimedOut => "DREQ_ERROR",
            Notice::LapTimedOut => "LAP_ERROR",
            Notice::SidrReqTimedOut => "SIDR_REQ_ERROR",
        });
        if !matches!(notice, Notice::UserEstablished | Notice::TimewaitExit) {
            self.note(|| self.explain_silence(), None);
        }
    }

    #[inline(never)]
    pub(super) fn note_loss(&self, loss: Loss) {
        self.announce_event("DREQ_RECEIVED");
        let obstacle = || (loss == Loss::Silence).then(|| self.obstacle()).flatten();
        self.note(|| obstacle().unwrap_or(Cause::Lost(loss)), None);
    }

    #[inline(never)]
    pub(super) fn note_message(&self, message: &Message) {
        self.announce_event(RECEIVED[message.kind() as usize]);
        let service = || self.inner.lock().machine.connection().service_id().into();
        let cause = match message {
            Message::Mra(_) => return self.inner.lock().record.acknowledge(),
            Message::Rej(rej) if rej.reason == RejectReason::TIMEOUT && self.has_not_sent() => {
                Some(Cause::ClientGaveUp)
            }
            Message::Rej(rej) => Some(Cause::of_rej(rej.reason, service())),
            Message::SidrRep(rep) => Cause::of_sidr_rep(rep.status, service()),
            Message::Apr(apr) if apr.status != AprStatus::SUCCESS => {
                Some(Cause::PathRefused(apr.status))
            }
            _ => None,
        };
        if let Some(cause) = cause {
            self.note(|| cause, None);
        }
    }

    /// For the request that has made this id.
    pub(super) fn note_request(&self, message: &Message) {
        self.announce_event(RECEIVED[message.kind() as usize]);
    }

    /// Records that the consumer has had no room for the request that made this id.
    #[inline(never)]
    pub(super) fn note_backlog_full(&self) {
        if let Some(subject) = self.subject() {
            Failure::new(subject, Cause::BacklogFull).record_and_log();
        }
    }

    /// Records that the consumer destroys an id that is in `state`, if that is to give up.
    #[inline]
    pub(super) fn note_destruction(&self, state: State) {
        if let State::ReqSent | State::MraReqRcvd | State::SidrReqSent = state {
            let age = self.inner.lock().record.age_ms(self.manager.now());
            self.note(
                || self.explain_silence(),
                Some(age.try_into().unwrap_or(u32::MAX)),
            );
        }
    }

    /// Records, once, that the DREQ of a destroyed id is overdue.
    ///
    /// An owner that finds its peer gone, as `nvme_rdma` does, hangs up and does not wait.
    #[inline]
    pub(super) fn note_unanswered_farewell(&self) {
        let mut inner = self.inner.lock();
        let is_overdue =
            inner.orphan && (inner.machine.connection()).is_dreq_overdue(self.manager.now());
        if is_overdue && inner.record.note_farewell() {
            drop(inner);
            self.note_farewell();
        }
    }

    #[cold]
    #[inline(never)]
    fn note_farewell(&self) {
        let Some(mut subject) = self.subject() else {
            return;
        };
        let inner = self.inner.lock();
        let (connection, route) = (inner.machine.connection(), inner.route().cloned());
        let server = match connection.has_connected_actively() {
            true => &mut subject.remote,
            false => &mut subject.local,
        };
        server.1 = Some(connection.service_id().into());
        drop(inner);
        let link = route.and_then(|it| it.to.source()?.net_device());
        if let Some(net) = link.and_then(|it| it.net_while_up()) {
            subject.owner = Owner::module(b"ib_cm", &net);
        }
        let obstacle = self.obstacle_for(&subject.owner);
        Failure::new(subject, obstacle.unwrap_or(Cause::FarewellUnanswered)).record();
    }

    #[inline]
    fn announce_event(&self, name: &str) {
        if diagnosis::is_watched() {
            self.announce_to_watchers(name);
        }
    }

    #[cold]
    fn announce_to_watchers(&self, name: &str) {
        if let Some(subject) = &mut self.subject() {
            subject.set_states(self.handle.state_name(), None);
            diagnosis::announce_event(subject, name, 0);
        }
    }

    /// The cause is not looked for if the id's consumer shows its failures itself.
    #[inline(never)]
    fn note(&self, cause: impl FnOnce() -> Cause, given_up: Option<u32>) {
        if let Some(subject) = self.subject() {
            Failure {
                subject,
                cause: cause(),
                given_up,
            }
            .record();
        }
    }

    fn has_not_sent(&self) -> bool {
        self.inner.lock().record.resends_and_tries().1 == 0
    }

    #[inline(never)]
    fn explain_silence(&self) -> Cause {
        self.obstacle().unwrap_or_else(|| {
            let record = &self.inner.lock().record;
            match record.is_acknowledged() {
                true => Cause::Acknowledged,
                false => Cause::Silent(record.resends_and_tries().1),
            }
        })
    }

    #[inline(never)]
    fn obstacle(&self) -> Option<Cause> {
        self.obstacle_for(&self.owner()?)
    }

    #[inline(never)]
    fn obstacle_for(&self, owner: &Owner) -> Option<Cause> {
        let route = self.inner.lock().route().cloned()?;
        let port = route.port().hardware();
        obstacle::on_port(port, &*owner.net()?).or_else(|| {
            let source = route.to.source().filter(|_| port.is_roce())?;
            let Some(link) = source.net_device() else {
                return Some(Cause::NoSuchAddress);
            };
            let (from, to) = (ip_of(source.gid()), ip_of(route.to.peer().gid));
            obstacle::on_link(&link)
                .or_else(|| obstacle::on_route(&*link.net_while_up()?, link.index(), from, to))
        })
    }
}

/// The names of the events, in the order of the kinds of message.
const RECEIVED: [&str; 11] = [
    "REQ_RECEIVED",
    "MRA_RECEIVED",
    "REJ_RECEIVED",
    "REP_RECEIVED",
    "RTU_RECEIVED",
    "DREQ_RECEIVED",
    "DREP_RECEIVED",
    "SIDR_REQ_RECEIVED",
    "SIDR_REP_RECEIVED",
    "LAP_RECEIVED",
    "APR_RECEIVED",
];
