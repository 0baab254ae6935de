// SPDX-License-Identifier: GPL-2.0

//! Finding ids. Context: any, unless said otherwise.

use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::Arc, //
};
use rdma::{
    device::DeviceKey,
    os::{
        memcg,
        random_u32, //
    },
    proto::{
        ib::{
            self,
            Services, //
        },
        wire::{
            CommId,
            ServiceId, //
        },
    },
};

/// The first service id that the manager gives out, and the value that asks for one.
pub(crate) const ASSIGN_SERVICE_ID: ServiceId = Services::ASSIGNED.first();

pub(crate) type Claim = ib::Claim<DeviceKey>;

/// A claim that another id holds.
pub(crate) struct Conflict<T> {
    pub(crate) claim: Claim,
    pub(crate) holder: Arc<T>,
}

enum Node<T> {
    Spare(RBTreeNodeReservation<Claim, Arc<T>>),
    InTable(Claim),
}

/// An id's claims, with the memory for them from the start so that claiming cannot run out.
pub(crate) struct HeldClaims<T>([Option<Node<T>>; 2]);

impl<T> HeldClaims<T> {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Self> {
        let spare = || RBTreeNodeReservation::new(memcg::flags()).map(Node::Spare);
        Ok(Self([Some(spare()?), Some(spare()?)]))
    }

    pub(crate) fn any_held(&self) -> bool {
        matches!(self.0[0], Some(Node::InTable(_)))
    }
}

/// The memory for an id's entry in [`Tables`].
pub(crate) type IdReservation<T> = RBTreeNodeReservation<CommId, Option<Arc<T>>>;

pub(crate) struct Tables<T> {
    /// `None` while the id is being built.
    ids: RBTree<CommId, Option<Arc<T>>>,
    claims: RBTree<Claim, Arc<T>>,
    last_id: u32,
    /// Keeps a reloaded module from reusing the ids that peers still remember.
    id_mask: u32,
    next_service_id: ServiceId,
    /// How many listeners there have been, and how many of them with a mask.
    listens: [u32; 2],
}

impl<T> Tables<T> {
    pub(crate) fn new() -> Self {
        Self {
            ids: RBTree::new(),
            claims: RBTree::new(),
            last_id: 0,
            id_mask: random_u32(),
            next_service_id: ASSIGN_SERVICE_ID,
            listens: [0; 2],
        }
    }

    /// Picks an unused id, as late as possible after its last use.
    pub(crate) fn reserve_id(&mut self, node: IdReservation<T>) -> CommId {
        // Memory runs out long before the ids do, so this ends.
        loop {
            self.last_id = self.last_id.wrapping_add(1);
            let id = CommId(self.last_id ^ self.id_mask);
            // Zero means "unknown" on the wire.
            if id != CommId(0) && self.ids.get(&id).is_none() {
                self.ids.insert(node.into_node(id, None));
                return id;
            }
        }
    }

    pub(crate) fn publish(&mut self, local_id: CommId, id: &Arc<T>) {
        if let Some(entry) = self.ids.get_mut(&local_id) {
            *entry = Some(id.clone());
        }
    }

    pub(crate) fn remove(&mut self, local_id: CommId) {
        self.ids.remove(&local_id);
    }

    pub(crate) fn get(&self, local_id: CommId) -> Option<Arc<T>> {
        self.ids.get(&local_id)?.clone()
    }

    /// Returns the first number in use that is not below `from`, and its id if that is published.
    pub(crate) fn first_from(&self, from: CommId) -> Option<(CommId, Option<Arc<T>>)> {
        let cursor = self.ids.cursor_lower_bound(&from)?;
        let (local_id, id) = cursor.current();
        Some((*local_id, id.clone()))
    }

    pub(crate) fn holder(&self, claim: Claim) -> Option<Arc<T>> {
        self.conflict(&[Some(claim), None])
            .map(|conflict| conflict.holder)
    }

    /// Returns the first claim that is held from `from` on, or after it, and its holder.
    pub(crate) fn next_claim(&self, from: Claim, inclusive: bool) -> Option<Conflict<T>> {
        let cursor = self.claims.cursor_lower_bound(&from)?;
        let (&claim, holder) = match cursor.current() {
            (claim, _) if *claim == from && !inclusive => cursor.peek_next()?,
            first => first,
        };
        let holder = holder.clone();
        Some(Conflict { claim, holder })
    }

    /// Returns a number that changes whenever a listener begins that only a search would find to
    /// overlap with `services`.
    pub(crate) fn rival_listens(&self, services: Services) -> u32 {
        let [all, masked] = self.listens;
        match services.is_single() {
            true => masked,
            false => all,
        }
    }

    /// Returns the first of `wanted` that is taken. Listeners that only overlap are not found.
    pub(crate) fn conflict(&self, wanted: &ib::Claims<DeviceKey>) -> Option<Conflict<T>> {
        wanted.iter().flatten().find_map(|&claim| {
            let holder = self.claims.get(&claim)?.clone();
            Some(Conflict { claim, holder })
        })
    }

    /// Gives `id`, which holds nothing, all of `wanted` or none.
    pub(crate) fn claim(
        &mut self,
        id: &Arc<T>,
        claims: &mut HeldClaims<T>,
        wanted: &ib::Claims<DeviceKey>,
    ) -> Result<(), Conflict<T>> {
        if let Some(conflict) = self.conflict(wanted) {
            return Err(conflict);
        }
        for (node, &claim) in claims.0.iter_mut().zip(wanted.iter().flatten()) {
            if let Some(Node::Spare(spare)) = node.replace(Node::InTable(claim)) {
                self.claims.insert(spare.into_node(claim, id.clone()));
            }
            let counts = match claim {
                Claim::Service(..) => 1,
                Claim::Masked(..) => 2,
                _ => 0,
            };
            (self.listens.iter_mut().take(counts)).for_each(|it| *it = it.wrapping_add(1));
        }
        Ok(())
    }

    pub(crate) fn release(&mut self, claims: &mut HeldClaims<T>) {
        for node in &mut claims.0 {
            if let Some(Node::InTable(claim)) = node {
                let entry = self.claims.remove_node(claim);
                *node = entry.map(|entry| Node::Spare(entry.into_reservation()));
            }
        }
    }

    pub(crate) fn assign_service_id(&mut self) -> ServiceId {
        let assigned = self.next_service_id;
        self.next_service_id.0 += 1;
        assigned
    }
}
