// SPDX-License-Identifier: GPL-2.0

//! Which ids rely on which hardware address of a neighbour.
//!
//! A neighbour is updated in soft irq, and may be the peer of any number of ids. So those that have
//! found the same address form a party, whose work tells them.

use crate::{
    id::Id,
    index::Serial,
    manager::Manager,
    pending::Waiting,
    port::Addressing, //
};
use kernel::{
    impl_has_work,
    new_spinlock_irq,
    new_work,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::{
        Arc,
        SpinLockIrq, //
    },
    task::might_sleep,
    workqueue::{
        Work,
        WorkItem, //
    }, //
};
use rdma::{
    os::{
        memcg,
        net::{
            HardwareAddress,
            NetKey, //
        },
        sparse::{
            Spare,
            Sparse, //
        }, //
    },
    proto::wire::Gid, //
};

/// Names an entry of the neighbour tables.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Neighbour {
    pub(crate) ip: Gid,
    pub(crate) interface: i32,
    pub(crate) net: NetKey,
}

/// A neighbour, and the hardware address that some ids have found for it.
type Key = (Neighbour, [u8; 32]);

/// The ids that have found one address for one neighbour.
#[pin_data]
pub(crate) struct Party {
    key: Key,
    manager: Arc<Manager>,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for Party { self.work }
}

/// How many members share a node.
const ROW: usize = 6;

struct Roll {
    party: Arc<Party>,
    /// By serial, each with what `changes` was when it came. There is at least one.
    members: Sparse<(Arc<Id>, u64), ROW>,
    /// How often the neighbour has been seen with another address.
    changes: u64,
}

/// The ids that have a RoCE route, by their peer.
#[pin_data]
pub(crate) struct Neighbours {
    #[pin]
    parties: SpinLockIrq<RBTree<Key, Roll>>,
}

impl Neighbours {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            parties <- new_spinlock_irq!(RBTree::new(), "rdma_cm::neighbours"),
        })
    }

    /// Enters an id that is in no party, unless its peer has no IP address.
    ///
    /// Context: may sleep.
    #[inline(never)]
    pub(crate) fn enter(
        &self,
        id: &Arc<Id>,
        addressing: &Addressing,
    ) -> Result<Option<Arc<Party>>> {
        let Some(ip) = addressing.ends.remote.roce_gid() else {
            return Ok(None);
        };
        let (interface, net) = (addressing.link.interface, id.handle.net().key());
        let key = (
            Neighbour { ip, interface, net },
            addressing.link.destination,
        );
        let (mut new, mut spare) = (None, Spare::default());
        loop {
            let mut parties = self.parties.lock();
            // A new party comes with a spare, so it is not left without a member.
            if let Some(node) = new.take_if(|_| parties.get(&key).is_none()) {
                parties.insert(node);
            }
            let entered = parties.get_mut(&key).map(|roll| {
                let member = || (id.clone(), roll.changes);
                (roll.members.insert(id.serial(), &mut spare, member)).map(|()| roll.party.clone())
            });
            drop(parties);
            match entered {
                None => new = Some(Party::founded(id.manager(), key)?),
                Some(Err(ENOMEM)) => (),
                Some(outcome) => return outcome.map(Some),
            }
            spare = Spare::new(memcg::flags())?;
        }
    }

    /// Context: any.
    pub(crate) fn leave(&self, id: &Id, party: &Party) {
        let mut parties = self.parties.lock();
        if let Some(mut roll) = parties.find_mut(&party.key) {
            roll.get_mut().members.remove(id.serial());
            if roll.get().members.is_empty() {
                roll.remove_node();
            }
        }
    }

    /// Has the ids told that have found another address for `neighbour`.
    ///
    /// Context: any.
    pub(crate) fn update(&self, neighbour: Neighbour, address: &HardwareAddress) {
        let mut parties = self.parties.lock();
        let mut cursor = parties.cursor_lower_bound_mut(&(neighbour, [0; 32]));
        while let Some(mut at) = cursor.filter(|it| it.current().0 .0 == neighbour) {
            let roll = at.current_mut().1;
            if !address.matches(&roll.party.key.1) {
                roll.changes += 1;
                roll.party.manager.events.enqueue(&roll.party);
            }
            cursor = at.move_next();
        }
    }
}

impl Party {
    #[inline(never)]
    fn founded(manager: &Arc<Manager>, key: Key) -> Result<RBTreeNode<Key, Roll>> {
        let party = pin_init!(Self {
            key,
            manager: manager.clone(),
            work <- new_work!("rdma_cm::move"),
        });
        let roll = Roll {
            party: Arc::pin_init(party, memcg::flags())?,
            members: Sparse::default(),
            changes: 0,
        };
        RBTreeNode::new(key, roll, memcg::flags())
    }
}

impl WorkItem for Party {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        // The lock is taken anew for each, since it keeps interrupts off.
        let next = |from| {
            let parties = this.manager.neighbours.parties.lock();
            let roll = parties.get(&this.key)?;
            let (_, (id, changes)) = roll.members.first_from(from)?;
            Some((id.clone(), *changes != roll.changes))
        };
        for (id, is_left_behind) in core::iter::successors(next(0), |it| next(it.0.serial() + 1)) {
            if is_left_behind {
                id.post(Waiting::PeerMoved);
            }
            might_sleep();
        }
    }
}
