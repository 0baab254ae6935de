// SPDX-License-Identifier: GPL-2.0

//! What operators are shown of the ids that have a device or listen. Context: may sleep.

use crate::{
    id::Id,
    index::Serial,
    kill,
    manager::MANAGER, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    diagnosis::{
        names,
        obstacle,
        put_depths,
        Attr,
        Endpoint,
        Listing,
        Message,
        Refusal,
        Slot,
        Subject,
        Table,
        Viewer, //
    },
    proto::cma::{
        Ends,
        State, //
    }, //
};

fn oldest_from(serial: u64) -> Option<Arc<Id>> {
    let manager = MANAGER.get().ok()?;
    let registry = manager.registry.lock();
    let found = [
        registry.attached_from(serial),
        registry.listeners.wildcard_from(serial),
    ];
    found.into_iter().flatten().min_by_key(|id| id.serial())
}

fn find(key: u64) -> Option<Arc<Id>> {
    oldest_from(key).filter(|id| id.serial() == key && id.wildcard().is_none())
}

impl Table for Id {
    fn first_from(from: u64) -> Option<u64> {
        oldest_from(from).map(|id| id.serial())
    }

    fn show(key: u64, listing: &mut Listing<'_>) -> Result {
        let Some(id) = find(key) else { return Ok(()) };
        let is_thorough = listing.is_thorough();
        listing.add(&subject_in_state(&id), |row| {
            describe(&id, row, is_thorough)
        })
    }

    fn kill(key: u64, viewer: &Viewer) -> Result<(), Refusal> {
        let id = find(key).filter(|it| viewer.may_see(&it.owner()));
        kill::kill(&id.ok_or(Refusal::Gone)?)
    }
}

/// Describes an id, as if it had these ends.
#[inline(never)]
pub(crate) fn subject(id: &Id, ends: &Ends) -> Subject {
    let mut subject = Subject::new(id.owner(), ends.local.into(), ends.remote.into());
    subject.device = id.attachment().map(|it| it.hardware().device().name());
    subject.interface = id.addressing().link.interface;
    subject
}

/// Describes an id as it is now.
#[inline(never)]
pub(crate) fn subject_in_state(id: &Id) -> Subject {
    let (mut subject, state) = (subject(id, &id.ends()), id.state());
    let name = names::rdma_state(state);
    let wire_state = id
        .lower()
        .and_then(|it| it.state_name())
        .filter(|_| !id.handle.has_listened());
    subject.set_states(wire_state.unwrap_or(name), Some(name));
    if state == State::Listen {
        subject.remote = Endpoint::default();
    }
    subject
}

#[inline(never)]
fn describe(id: &Id, row: &Message, is_thorough: bool) {
    row.number(Attr::Layer, Slot::RdmaIds as u8);
    row.number(Attr::Cookie, id.serial());
    row.number(Attr::AgeMs, id.age_ms());
    if id.attachment().is_some() {
        row.number(Attr::Id, id.handle.number());
    }
    if id.state() == State::Listen {
        return row.number(Attr::Backlog, id.backlog().unsigned_abs());
    }
    let (wire_state, info) = (id.lower()).map_or((None, None), |it| (it.state_name(), it.info()));
    if id.handle.qpn() != 0 {
        row.number(Attr::Qpn, id.handle.qpn());
    }
    if let Ok(depths) = id.read_depths() {
        put_depths(row, depths);
    }
    if let Some(info) = info {
        info.show(row);
    }
    let attachment = id
        .attachment()
        .filter(|_| is_thorough && wire_state == Some(c"ESTABLISHED"));
    if let Some(cause) =
        attachment.and_then(|it| obstacle::on_qp(it.hardware().device(), id.handle.qpn()))
    {
        row.text(Attr::Cause, &cause);
    }
}
