// SPDX-License-Identifier: GPL-2.0

//! Finding ids. Context: any, unless said otherwise.

use crate::id::Id;
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::Arc,
};
use rdma::{
    device::DeviceKey,
    os::random_u32,
    proto::{
        ib::{
            Peer,
            PeerAddress,
            Services, //
        },
        wire::{
            CommId,
            Guid,
            Qpn,
            ServiceId, //
        },
    },
};

/// The first service id that the manager gives out, and the value that asks for one.
pub(crate) const ASSIGN_SERVICE_ID: ServiceId = Services::ASSIGNED.first();

/// Something that only one id can hold at a time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Claim {
    /// Listening on a service.
    Service(DeviceKey, ServiceId),
    /// Listening on several services, none of which has another listener.
    Masked(DeviceKey, Services),
    /// Being paired with a peer's id. A second request for it is a duplicate.
    PeerId(Guid, CommId),
    /// Being paired with a peer's QP at a [place](crate::port::Port::place_of). A second request
    /// for it shows the holder to be stale.
    PeerQp(Guid, Qpn, u32),
    /// Answering a SIDR_REQ.
    Resolution(PeerAddress, CommId),
}

impl Claim {
    /// Returns the claim of a listener.
    pub(crate) fn to_listen(device: DeviceKey, services: Services) -> Self {
        if services.is_single() {
            Self::Service(device, services.first())
        } else {
            Self::Masked(device, services)
        }
    }

    /// Returns the claims of a connection, in the order in which conflicts matter.
    pub(crate) fn on(peer: Peer, place: u32) -> [Self; 2] {
        [
            Self::PeerId(peer.guid, peer.id),
            Self::PeerQp(peer.guid, peer.qpn, place),
        ]
    }
}

/// A claim that another id holds.
pub(crate) struct Conflict {
    pub(crate) claim: Claim,
    pub(crate) holder: Arc<Id>,
}

enum Node {
    Spare(RBTreeNodeReservation<Claim, Arc<Id>>),
    InTable(Claim),
}

/// An id's claims, with the memory for them from the start so that claiming cannot run out.
pub(crate) struct Claims([Option<Node>; 2]);

impl Claims {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Self> {
        let spare = || RBTreeNodeReservation::new(GFP_KERNEL).map(Node::Spare);
        Ok(Self([Some(spare()?), Some(spare()?)]))
    }

    pub(crate) fn any_held(&self) -> bool {
        matches!(self.0[0], Some(Node::InTable(_)))
    }
}

/// The memory for an id's entry in [`Tables`].
pub(crate) type IdNode = RBTreeNodeReservation<CommId, Option<Arc<Id>>>;

pub(crate) struct Tables {
    /// `None` while the id is being built. An entry is the reference behind the consumer's pointer.
    ids: RBTree<CommId, Option<Arc<Id>>>,
    claims: RBTree<Claim, Arc<Id>>,
    last_id: u32,
    /// Keeps a reloaded module from reusing the ids that peers still remember.
    id_mask: u32,
    next_service_id: ServiceId,
    /// How many listeners there have been, and how many of them with a mask.
    listens: [u32; 2],
}

impl Tables {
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
    pub(crate) fn reserve_id(&mut self, node: IdNode) -> CommId {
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

    pub(crate) fn publish(&mut self, id: &Arc<Id>) {
        if let Some(entry) = self.ids.get_mut(&id.local_id) {
            *entry = Some(id.clone());
        }
    }

    pub(crate) fn remove(&mut self, local_id: CommId) {
        self.ids.remove(&local_id);
    }

    pub(crate) fn get(&self, local_id: CommId) -> Option<Arc<Id>> {
        self.ids.get(&local_id)?.clone()
    }

    /// Returns the first number in use that is not below `from`, and its id if that is published.
    pub(crate) fn first_from(&self, from: CommId) -> Option<(CommId, Option<Arc<Id>>)> {
        let cursor = self.ids.cursor_lower_bound(&from)?;
        let (local_id, id) = cursor.current();
        Some((*local_id, id.clone()))
    }

    pub(crate) fn holder(&self, claim: Claim) -> Option<Arc<Id>> {
        self.conflict(&[claim]).map(|conflict| conflict.holder)
    }

    /// Returns the first claim that is held from `from` on, or after it, and its holder.
    pub(crate) fn next_claim(&self, from: Claim, inclusive: bool) -> Option<Conflict> {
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
    pub(crate) fn conflict(&self, wanted: &[Claim]) -> Option<Conflict> {
        wanted.iter().find_map(|&claim| {
            let holder = self.claims.get(&claim)?.clone();
            Some(Conflict { claim, holder })
        })
    }

    /// Gives `id`, which holds nothing, all of `wanted` or none.
    pub(crate) fn claim(
        &mut self,
        id: &Arc<Id>,
        claims: &mut Claims,
        wanted: &[Claim],
    ) -> Result<(), Conflict> {
        if let Some(conflict) = self.conflict(wanted) {
            return Err(conflict);
        }
        for (node, &claim) in claims.0.iter_mut().zip(wanted) {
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

    pub(crate) fn release(&mut self, claims: &mut Claims) {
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
