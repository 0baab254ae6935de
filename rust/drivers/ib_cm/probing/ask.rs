// SPDX-License-Identifier: GPL-2.0

//! Sending a roll's probes, and acting on their answers or the lack of them. Context: may sleep.

use crate::{
    counters::{
        Dropped,
        Probing, //
    },
    id::Id,
    peer::{
        Peer,
        Roll, //
    },
    port::Port,
    route::{
        Near,
        Route, //
    },
    sender::Source, //
};
use core::iter;
use kernel::{
    prelude::*,
    sync::Arc,
    task::might_sleep, //
};
use rdma::{
    mad::RecvMad,
    os::hop::Hop,
    proto::{
        ib::Purpose,
        liveness::{
            Answer,
            Buckets,
            Member,
            Order,
            Pairs,
            Question,
            Task, //
        },
        time::Instant,
        wire::{
            Mad,
            MAD_SIZE, //
        }, //
    }, //
};

/// The work of one roll.
struct Watch<'a> {
    peer: &'a Arc<Peer>,
    near: Near,
}

/// Does what is due for each of the peer's rolls.
#[inline(never)]
pub(crate) fn keep_vigils(peer: &Arc<Peer>) {
    let next = |last| peer.lock().next_roll(last);
    for near in iter::successors(next(None), |&it| next(Some(it))) {
        while (Watch { peer, near }).take_turn().is_some() {
            might_sleep();
        }
    }
}

impl Watch<'_> {
    fn with_roll<T>(&self, change: impl FnOnce(&mut Roll) -> T) -> Option<T> {
        self.peer.lock().roll(&self.near).map(change)
    }

    /// Returns the members from the key `from` on. The lock is taken anew for each.
    fn members(&self, from: u64) -> impl Iterator<Item = (u64, Arc<Id>)> + '_ {
        let next = |from| {
            self.with_roll(|it| {
                it.members
                    .first_from(&from)
                    .map(|(key, id)| (key, id.into()))
            })?
        };
        iter::successors(next(from), move |(key, _)| next(key + 1)).inspect(|_| might_sleep())
    }

    /// Returns `None` unless a probe was due.
    fn take_turn(&self) -> Option<()> {
        let (port, now) = (self.peer.port(), self.peer.port().manager().now());
        // A port that is down sends nothing, and so takes no turn from the others.
        let reserve = || match port.hardware().is_active() {
            true => port.manager().probe_rate.lock().reserve(now),
            false => now,
        };
        let (order, needs_walk, is_silent) = self.with_roll(|roll| {
            roll.review(now);
            let vigil = &mut roll.vigil;
            (
                vigil.poll(now, reserve),
                vigil.is_overdue() || roll.census.is_stale(),
                vigil.silent_for(now).is_some(),
            )
        })?;
        if needs_walk {
            self.with_roll(|it| it.census.recount());
            self.members(0).for_each(|(_, id)| id.end_if_outlasted());
            self.with_roll(|it| it.review(now));
        }
        if is_silent {
            port.keep_listed(self.peer.address(), now);
        }
        if self.probe(&order?, now).is_err() {
            self.with_roll(|it| it.vigil.unasked(now));
        }
        Some(())
    }

    /// Fails if the probe has not gone, for a reason that says nothing of the peer or the way
    /// there.
    #[inline(never)]
    fn probe(&self, order: &Order, now: Instant) -> Result {
        let mad = &mut [0; MAD_SIZE];
        let sample = match order.task {
            Task::Audit(suspects, from) => self.write_audit(order, suspects, from, now, mad),
            Task::Presence | Task::Compare => self.write_question(order, mad),
        };
        let Some(sample) = sample else { return Ok(()) };
        if sample.follow_address() {
            self.members(0).for_each(|(_, id)| _ = id.follow_address());
        }
        let route = sample.route_to_probe(detours(order)).ok_or(ENOTCONN)?;
        send(&self.in_turn(route, order), mad)
    }

    /// Returns `own` or another route of the roll: after a failover, only some have the peer's MAC.
    fn in_turn(&self, own: Arc<Route>, order: &Order) -> Arc<Route> {
        let peer = self.peer.lock();
        let is_other = |it: &&Arc<Route>| *it.near() == self.near && !Arc::ptr_eq(it, &own);
        let others = || {
            peer.shared()
                .filter(is_other)
                .filter(|it| !it.to.is_source_removed())
        };
        let turn = usize::from(order.attempt / 2).checked_rem(others().count() + 1);
        let other = turn
            .and_then(|it| others().nth(it.checked_sub(1)?))
            .cloned();
        drop(peer);
        other
            .filter(|_| Arc::ptr_eq(own.peer(), self.peer))
            .unwrap_or(own)
    }

    /// Returns the connection that the probe goes with.
    fn write_question(&self, order: &Order, mad: &mut Mad) -> Option<Arc<Id>> {
        self.with_roll(|roll| {
            let detour = detours(order).then(|| roll.next_with_alternate()).flatten();
            let sample = detour.or_else(|| Some(roll.members.first()?.1.into()))?;
            let question = match order.task {
                Task::Compare => Question::Compare(roll.census.digests()),
                _ => Question::Presence,
            };
            question.write(sample.handle.pair(), order, mad);
            Some(sample)
        })?
    }

    /// The probe goes with one of those that it asks for, since another's answer may end any other.
    #[inline(never)]
    fn write_audit(
        &self,
        order: &Order,
        suspects: Buckets,
        from: u64,
        now: Instant,
        mad: &mut Mad,
    ) -> Option<Arc<Id>> {
        let (mut pairs, mut sample, mut next) = (Pairs::default(), None, None);
        for (key, id) in self
            .members(from)
            .take_while(|it| Member::COMPARED.contains(&it.0))
        {
            if pairs.is_full() {
                next = Some(key);
                break;
            } else if let Some(pair) = id.compared_pair().filter(|&it| suspects.contain(it)) {
                pairs.push(pair);
                sample.get_or_insert(id);
            }
        }
        self.with_roll(|it| it.vigil.audited(now, next, sample.is_some()));
        Question::Audit(&pairs).write(*pairs.as_slice().first()?, order, mad);
        sample
    }
}

/// Every other probe takes an alternate path, if there is one. The QPs may have migrated
/// unreported.
fn detours(order: &Order) -> bool {
    order.attempt & 1 != 0
}

/// A probe that has no way to go counts as unanswered. None waits for its neighbour.
fn send(route: &Arc<Route>, mad: &Mad) -> Result {
    if route.to.is_source_removed() || !route.port().hardware().is_active() {
        return Ok(());
    } else if route.would_crowd_neighbours() {
        return Err(EBUSY);
    }
    if let Hop::Direct | Hop::Gateway = route.first_hop() {
        route.send_unasked(mad, Purpose::First)?;
        route.port().counters().count_probing(Probing::Sent);
    }
    Ok(())
}

/// Takes the answer to a probe, or counts it as dropped.
#[inline(never)]
pub(super) fn take_answer(port: &Port, answer: &Answer<'_>, mad: &RecvMad) {
    let (manager, sample) = (port.manager(), answer.sample());
    let id = |number| manager.tables.lock().get(number);
    let is_awaited = |route: &Arc<Route>| {
        let now = manager.now();
        let take = |roll: &mut Roll| roll.vigil.answered(answer.nonce(), answer.finding(), now);
        route.peer().lock().change_roll(route.near(), now, take) == Some(true)
    };
    let source = Source::of(port.hardware(), mad);
    let route = id(sample.local).and_then(|it| it.route_with(sample.remote, source.as_ref()));
    let Some(route) = route.filter(is_awaited) else {
        return port.count_drop(Dropped::UnknownId);
    };
    port.counters().count_probing(Probing::Answered);
    for (pair, guid) in answer.forgotten() {
        id(pair.local).inspect(|it| it.end_as_forgotten(pair.remote, guid, &route));
    }
}
