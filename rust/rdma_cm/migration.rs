// SPDX-License-Identifier: GPL-2.0

//! Alternate paths. Context: may sleep.
//!
//! A consumer hears of them only once it has shown that it knows the events, by setting one.

use crate::{
    abi::{
        IbId,
        Lower,
        QpEvent,
        QpType, //
    },
    event::{
        Detail,
        Event,
        Kind, //
    },
    id::Id,
};
use kernel::prelude::*;
use rdma::{
    path::PathRec,
    proto::{
        cma::State,
        wire::AprStatus, //
    },
};

pub(crate) enum PathEvent {
    /// The peer has sent a LAP.
    Proposed,
    /// It has answered ours, with this status.
    Answered(AprStatus),
    /// It has not.
    TimedOut,
}

impl Id {
    /// Without a path, only asks for the events.
    pub(crate) fn set_alternate_path(&self, path: Option<PathRec>) -> Result {
        // First, since the answer may come at once.
        let knew = core::mem::replace(&mut self.inner.lock().options.knows_migration, true);
        let offered = path.map_or(Ok(()), |path| self.offer_path(path));
        offered.inspect_err(|_| self.inner.lock().options.knows_migration = knew)
    }

    fn offer_path(&self, path: PathRec) -> Result {
        let seat = self.seat().ok_or(EINVAL)?;
        if !seat.hardware().is_infiniband() {
            return Err(EOPNOTSUPP);
        }
        let (primary, wanted) = (
            self.handle.paths().ok_or(EINVAL)?.primary.path(),
            path.path(),
        );
        // A connection has one partition and one MTU, and its QP one device.
        if self.handle.qp_type() == QpType::UD
            || (wanted.pkey, wanted.mtu) != (primary.pkey, primary.mtu)
            || seat
                .hardware()
                .device()
                .port_with_gid(wanted.sgid, wanted.kind)
                .is_none()
        {
            return Err(EINVAL);
        }
        let mut inner = self.inner.lock();
        match inner.machine.state() {
            State::RouteResolved => self.handle.set_alternate_path(&mut inner, &path),
            State::Connect => {
                drop(inner);
                match &*self.lower.borrow().ok_or(EINVAL)? {
                    Lower::Ib(ib) => ib.propose_path(path),
                    Lower::Iw(_) => Err(EOPNOTSUPP),
                }
            }
            _ => Err(EINVAL),
        }
    }

    /// Returns what the consumer is to be told.
    pub(crate) fn take_path_event(&self, event: PathEvent) -> Option<Event<'static>> {
        let knows = self.options().knows_migration;
        let lower = self.lower.borrow()?;
        let lower @ Lower::Ib(ib) = &*lower else {
            return None;
        };
        let loaded = Event::plain(Kind::AltPathLoaded);
        let event = match event {
            PathEvent::Proposed => self.answer_proposal(lower, ib, knows).then_some(loaded)?,
            PathEvent::Answered(AprStatus::SUCCESS) => match self.rearm_qp(lower) {
                Ok(()) => loaded,
                Err(error) => Event::failure(Kind::AltPathError, error),
            },
            PathEvent::Answered(status) => {
                Event::new(Kind::AltPathError, status.0.into(), Detail::None)
            }
            PathEvent::TimedOut => {
                // A notification is refused while a LAP is under way.
                self.follow_migration();
                Event::failure(Kind::AltPathError, ETIMEDOUT)
            }
        };
        knows.then_some(event)
    }

    /// Has further messages take the path that the QP is on, though the consumer has not told us.
    pub(crate) fn follow_migration(&self) {
        if self.take_migration() {
            // Twice: after a LAP has shown an earlier migration, `ib_cm` takes the first for that.
            for _ in 0..2 {
                let _may_know_already = self.notify(QpEvent::MIGRATED);
            }
        }
    }

    /// The peer is told of success only if someone will arm the QP at this end.
    fn answer_proposal(&self, lower: &Lower, ib: &IbId, consumer_knows: bool) -> bool {
        let status = if !self.has_qp() && !consumer_knows {
            AprStatus::UNSUPPORTED
        } else if self.rearm_qp(lower).is_err() {
            AprStatus::REJECT
        } else {
            AprStatus::SUCCESS
        };
        ib.answer_proposal(status).is_ok() && status == AprStatus::SUCCESS
    }
}
