// SPDX-License-Identifier: GPL-2.0

//! The established connections between one local address and a peer, which are probed together.
//!
//! A member waits for nothing else at its peer, so the link of the agenda serves here too.

use super::{
    after,
    Locked,
    Peer, //
};
use crate::{
    abi::parameters,
    id::{
        Id,
        AGENDA, //
    },
    route::Near, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::Arc, //
};
use rdma::{
    os::{
        memcg,
        random_u64,
        tree::Tree, //
    },
    proto::{
        liveness::{
            Census,
            Duty,
            Member,
            PeerTimeout,
            Vigil, //
        },
        time::{
            Instant,
            Millis, //
        }, //
    }, //
};

pub(crate) struct Roll {
    /// How many routes that have a user start at its address. So enrolling needs no memory.
    routes: usize,
    /// By [`Member::key`].
    pub(crate) members: Tree<Id, AGENDA>,
    pub(crate) census: Census,
    pub(crate) vigil: Vigil,
    /// The key of the member whose alternate path was tried last.
    detoured: u64,
}

#[derive(Default)]
pub(super) struct Rolls(RBTree<Near, Roll>);

/// Returns the time for the ids that have none of their own.
///
/// Context: any.
pub(crate) fn system_timeout() -> PeerTimeout {
    PeerTimeout::new(parameters::peer_timeout()).unwrap_or(PeerTimeout::NONE)
}

impl Roll {
    /// Returns each member that has an alternate path in turn.
    ///
    /// Context: any.
    pub(crate) fn next_with_alternate(&mut self) -> Option<Arc<Id>> {
        let keys = Member::WITH_ALTERNATE;
        let from = |key| {
            self.members
                .first_from(&key)
                .filter(|it| keys.contains(&it.0))
        };
        let (key, id) = from(keys.start.max(self.detoured + 1)).or_else(|| from(keys.start))?;
        self.detoured = key;
        Some(id.into())
    }

    /// Has its vigil follow the members and the parameters.
    ///
    /// Context: any.
    pub(crate) fn review(&mut self, now: Instant) {
        let duty = match parameters::probe_peers() {
            0 => Duty::default(),
            _ => self.census.duty(system_timeout()),
        };
        self.vigil.set_duty(duty, now);
    }
}

impl Rolls {
    #[inline(never)]
    fn add(&mut self, near: Near, room: RBTreeNodeReservation<Near, Roll>) {
        let roll = Roll {
            routes: 1,
            members: Tree::default(),
            census: Census::default(),
            detoured: 0,
            vigil: Vigil::new(random_u64()),
        };
        self.0.insert(room.into_node(near, roll));
    }

    pub(super) fn next_due(&self) -> Instant {
        self.0
            .values()
            .map(|it| it.vigil.due())
            .min()
            .unwrap_or(Instant::NEVER)
    }
}

impl Peer {
    /// Counts a route from `near`, whose roll lasts until [`Locked::leave_roll`].
    ///
    /// Context: may sleep.
    pub(crate) fn join_roll(self: &Arc<Self>, near: &Near) -> Result {
        let count = |rolls: &mut Rolls| rolls.0.get_mut(near).map(|it| it.routes += 1).is_some();
        if !count(&mut self.books.lock().rolls) {
            let room = RBTreeNodeReservation::new(memcg::flags())?;
            let rolls = &mut self.books.lock().rolls;
            if !count(rolls) {
                rolls.add(*near, room);
            }
        }
        Ok(())
    }
}

impl Locked<'_> {
    /// Takes back [`Peer::join_roll`]. The roll stays for a while, in case another route follows.
    pub(crate) fn leave_roll(&mut self, near: &Near) {
        self.roll(near).into_iter().for_each(|it| it.routes -= 1);
    }

    pub(crate) fn roll(&mut self, near: &Near) -> Option<&mut Roll> {
        self.books.rolls.0.get_mut(near)
    }

    /// As [`Locked::roll`], for a change that may bring its next probe forward.
    #[inline]
    pub(crate) fn change_roll<T>(
        &mut self,
        near: &Near,
        now: Instant,
        change: impl FnOnce(&mut Roll) -> T,
    ) -> Option<T> {
        let roll = self.roll(near)?;
        let (result, due) = (change(roll), roll.vigil.due());
        self.run_by(due, now);
        Some(result)
    }

    /// Has every roll follow the parameters.
    pub(super) fn review_rolls(&mut self) {
        let now = self.peer.port.manager().now();
        self.books
            .rolls
            .0
            .values_mut()
            .for_each(|it| it.review(now));
        self.run_by(self.books.rolls.next_due(), now);
    }

    /// Returns the address of the roll after `last`, and drops that roll if it has no route.
    pub(crate) fn next_roll(&mut self, last: Option<Near>) -> Option<Near> {
        let near = after(&self.books.rolls.0, last)?;
        if self.roll(&near)?.routes == 0 {
            self.books.rolls.0.remove(&near);
        }
        Some(near)
    }

    /// Adds an id that is locked and waits for nothing. Returns whether it has.
    pub(crate) fn enrol(
        &mut self,
        near: &Near,
        id: &Arc<Id>,
        member: &Member,
        now: Instant,
    ) -> bool {
        let enter = |roll: &mut Roll| {
            roll.members.insert(member.key(), id).then(|| {
                roll.census.enter(member);
                roll.vigil.heard();
                roll.review(now);
            })
        };
        self.change_roll(near, now, enter).flatten().is_some()
    }

    /// Takes back [`Locked::enrol`]. The vigil finds out when it is next due.
    pub(crate) fn strike(&mut self, near: &Near, id: &Arc<Id>, member: &Member) {
        if let Some(roll) = self.roll(near) {
            roll.members
                .remove(id)
                .inspect(|_| roll.census.leave(member));
        }
    }

    /// Returns for how long the peer has been silent: to `near`, or else to any address.
    pub(crate) fn silent_for(&self, near: Option<&Near>) -> Option<Millis> {
        let (rolls, now) = (self.books.rolls.0.iter(), self.peer.port.manager().now());
        let watched =
            rolls.filter(|(at, roll)| near.is_none_or(|it| it == *at) && !roll.members.is_empty());
        watched
            .filter_map(|(_, roll)| roll.vigil.silent_for(now))
            .max()
    }
}
