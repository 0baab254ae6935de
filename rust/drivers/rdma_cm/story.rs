// SPDX-License-Identifier: GPL-2.0

//! How far an id has come, for the counters and for those who watch. Context: may sleep.

use crate::{
    event::Event,
    id::Id,
    listing, //
};
use kernel::sync::atomic::Relaxed;
use rdma::{
    diagnosis,
    rdma_cm::EventType, //
};

/// In microseconds that wrap after 71 minutes.
fn now(id: &Id) -> i32 {
    (id.manager().age().as_nanos().unsigned_abs() / 1000) as i32
}

/// Notes that it begins to wait for an address, a path or a reply.
pub(crate) fn note_question(id: &Id) {
    id.handle.asked_at().store(now(id), Relaxed);
}

/// Returns the microseconds since then.
pub(crate) fn waited(id: &Id) -> u32 {
    now(id).wrapping_sub(id.handle.asked_at().load(Relaxed)) as u32
}

pub(crate) fn note_acknowledgment(id: &Id) {
    id.handle.acknowledged().store(1, Relaxed);
}

/// Returns whether the peer has sent an MRA since its last answer.
pub(crate) fn is_acknowledged(id: &Id) -> bool {
    id.handle.acknowledged().load(Relaxed) != 0
}

/// Returns whether the consumer has been told that the peer has accepted, or confirmed.
pub(crate) fn is_connected(id: &Id) -> bool {
    id.handle.connected().load(Relaxed) != 0
}

/// Notes an event that the consumer is about to get.
#[inline]
pub(crate) fn note_event(id: &Id, event: &Event<'_>) {
    if let EventType::Established | EventType::ConnectResponse = event.kind {
        note_connection(id);
    }
    if diagnosis::is_watched() {
        announce(id, event);
    }
}

#[inline(never)]
fn note_connection(id: &Id) {
    if !id.is_for_datagrams() {
        id.handle.connected().store(1, Relaxed);
        id.handle.acknowledged().store(0, Relaxed);
        let is_client = !id.step(|it| it.is_passive());
        diagnosis::count_connection(&id.owner(), is_client.then(|| waited(id)));
    }
}

#[cold]
fn announce(id: &Id, event: &Event<'_>) {
    diagnosis::announce_event(
        &listing::subject_in_state(id),
        event.kind.name(),
        event.status,
    );
}
