// SPDX-License-Identifier: GPL-2.0

//! Alternate paths. Context: may sleep.
//!
//! A consumer hears of them only once it has shown that it knows the events, by setting one.

use crate::{
    event::{
        Detail,
        Event, //
    },
    id::Id,
    lower::Lower, //
};
use kernel::prelude::*;
use rdma::{
    path::PathRec,
    proto::{
        cma::State,
        wire::AprStatus, //
    },
    rdma_cm::EventType,
    verbs, //
};

/// Without a path, only asks for the events.
pub(crate) fn set_alternate_path(id: &Id, path: Option<PathRec>) -> Result {
    // First, since the answer may come at once.
    let knew = id.configure(|it, _| core::mem::replace(&mut it.knows_migration, true));
    let offered = path.map_or(Ok(()), |path| offer_path(id, path));
    offered.inspect_err(|_| id.configure(|it, _| it.knows_migration = knew))
}

fn offer_path(id: &Id, mut path: PathRec) -> Result {
    let attachment = id.attachment().ok_or(EINVAL)?;
    let port = attachment.hardware();
    if !port.is_infiniband() {
        return Err(EOPNOTSUPP);
    }
    let (primary, wanted) = (id.handle.primary_path().ok_or(EINVAL)?.path(), path.path());
    // A connection has one partition and one MTU, and its QP one device.
    if id.is_for_datagrams()
        || (wanted.pkey, wanted.mtu) != (primary.pkey, primary.mtu)
        || port
            .device()
            .port_with_gid(wanted.sgid, wanted.kind)
            .is_none()
    {
        return Err(EINVAL);
    }
    id.set_first_alternate_path(&path).or_else(|error| {
        let lower = id
            .lower()
            .filter(|_| id.state() == State::Connect)
            .ok_or(error)?;
        lower.as_ib().ok_or(EOPNOTSUPP)?.send_lap(&mut path, &[])
    })
}

fn rearm(id: &Id, lower: &Lower<Id>) -> Result {
    id.qp().rearm(&|state| lower.init_qp_attr(state))
}

/// Answers the peer's LAP. It is told of success only if someone will arm the QP at this end.
pub(crate) fn take_lap(id: &Id) -> Option<Event<'static>> {
    let lower = id.lower()?;
    let status = if !id.qp().exists() && !id.options().knows_migration {
        AprStatus::UNSUPPORTED
    } else if rearm(id, &lower).is_err() {
        AprStatus::REJECT
    } else {
        AprStatus::SUCCESS
    };
    lower.as_ib()?.send_apr(status, &[], &[]).ok()?;
    if_known(id, Event::plain(EventType::AltPathLoaded)).filter(|_| status == AprStatus::SUCCESS)
}

/// Takes the answer to our LAP.
pub(crate) fn take_apr(id: &Id, status: AprStatus) -> Option<Event<'static>> {
    let event = match status {
        AprStatus::SUCCESS => match rearm(id, &*id.lower()?) {
            Ok(()) => Event::plain(EventType::AltPathLoaded),
            Err(error) => Event::failure(EventType::AltPathError, error),
        },
        _ => Event::new(EventType::AltPathError, status.0.into(), Detail::None),
    };
    if_known(id, event)
}

/// Notes that our LAP has gone unanswered.
pub(crate) fn take_timeout(id: &Id) -> Option<Event<'static>> {
    // A notification is refused while a LAP is under way.
    follow(id);
    if_known(id, Event::failure(EventType::AltPathError, ETIMEDOUT))
}

fn if_known(id: &Id, event: Event<'static>) -> Option<Event<'static>> {
    id.options().knows_migration.then_some(event)
}

/// Has further messages take the path that the QP is on, though the consumer has not told us.
pub(crate) fn follow(id: &Id) {
    if id.handle.may_have_qp() && id.qp().take_migration() {
        // Twice: after a LAP has shown an earlier migration, `ib_cm` takes the first for that.
        for _ in 0..2 {
            let _may_know_already = id.notify(verbs::EventType::PATH_MIG);
        }
    }
}
