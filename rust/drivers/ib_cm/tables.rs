// SPDX-License-Identifier: GPL-2.0

//! Finding ids. Context: any, unless said otherwise.

use crate::id::Id;
use core::cmp::Ordering;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::{
    alloc::Flags,
    prelude::*,
    sync::Arc, //
};
use rdma::os::tree::Linked;
use rdma::{
    device::DeviceKey,
    impl_linked,
    os::{
        sparse::{
            Spare,
            Sparse, //
        },
        tree::{
            Link,
            Tree, //
        }, //
    },
    proto::{
        ib::{
            self,
            Peer,
            Services, //
        },
        wire::{
            CommId,
            Guid,
            Qpn,
            ServiceId, //
        }, //
    }, //
};

/// The first service id that the manager gives out, and the value that asks for one.
pub(crate) const ASSIGN_SERVICE_ID: ServiceId = Services::ASSIGNED.first();

/// How many ids with neighbouring numbers share a node.
const ROW: usize = 12;

pub(crate) type Claim = ib::Claim<DeviceKey>;
pub(crate) type IdSpare = Spare<Arc<Id>, ROW>;

/// A claim that another id holds.
pub(crate) struct Conflict {
    pub(crate) claim: Claim,
    pub(crate) holder: Arc<Id>,
}

/// Any claim but that of a QP, in an order that is quick for the usual one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key(Claim);

impl Ord for Key {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        #[inline(never)]
        fn of_any(claim: &Claim, other: &Claim) -> Ordering {
            claim.cmp(other)
        }

        match (&self.0, &other.0) {
            (Claim::PeerId(guid, id), Claim::PeerId(other_guid, other_id)) => {
                (id, guid).cmp(&(other_id, other_guid))
            }
            (claim, other) => of_any(claim, other),
        }
    }
}

impl PartialOrd for Key {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The claim of a QP. The places of one QP are neighbours.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PackedQp(Guid, u64);

impl PackedQp {
    fn new(guid: Guid, qpn: Qpn, place: u32) -> Self {
        Self(guid, (u64::from(qpn.get()) << 32) | u64::from(place))
    }

    fn place(self) -> u32 {
        self.1 as u32
    }
}

const FIRST: u64 = 0;
const QP: u64 = 1;

/// The memory for an id's claims, which it has from the start so that claiming cannot run out.
pub(crate) struct Claimant {
    id: CommId,
    /// Where each link was last entered.
    buckets: [Atomic<i8>; 2],
    first: Link<Key>,
    qp: Link<PackedQp>,
}

impl_linked!(Claimant, FIRST, first: Key);
impl_linked!(Claimant, QP, qp: PackedQp);

impl Claimant {
    pub(crate) fn id(&self) -> CommId {
        self.id
    }

    /// Context: as `flags` allow.
    pub(crate) fn new(id: CommId, flags: Flags) -> Result<Arc<Self>> {
        let claimant = init!(Self {
            id,
            buckets: [Atomic::new(0), Atomic::new(0)],
            first: Link::default(),
            qp: Link::default(),
        });
        Arc::init(claimant, flags)
    }
}

/// Trees by the low byte of a number that peers count up. One that does not only gets a deeper
/// tree.
struct Buckets<const N: u64>(KBox<[Tree<Claimant, N>; 256]>)
where
    Claimant: Linked<N>;

impl<const N: u64> Buckets<N>
where
    Claimant: Linked<N>,
{
    fn new() -> Result<Self> {
        KBox::init(
            pin_init::init_array_from_fn(|_| Tree::default()),
            GFP_KERNEL,
        )
        .map(Self)
    }

    fn of(&self, number: u32) -> &Tree<Claimant, N> {
        &self.0[usize::from(number as u8)]
    }

    fn insert(
        &mut self,
        number: u32,
        key: <Claimant as Linked<N>>::Key,
        claimant: &Arc<Claimant>,
    ) -> bool {
        claimant.buckets[N as usize].store(number as i8, Relaxed);
        self.0[usize::from(number as u8)].insert_unique(key, claimant)
    }

    fn remove(&mut self, claimant: &Arc<Claimant>) -> bool {
        let bucket = claimant.buckets[N as usize].load(Relaxed) as u8;
        self.0[usize::from(bucket)].remove(claimant).is_some()
    }
}

pub(crate) struct Tables {
    ids: Sparse<Arc<Id>, ROW>,
    listeners: Tree<Claimant, FIRST>,
    /// By the peer's id.
    paired: Buckets<FIRST>,
    qps: Buckets<QP>,
    next_service_id: ServiceId,
    /// How many listeners there have been, and how many of them with a mask.
    listens: [u32; 2],
}

impl Tables {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            ids: Sparse::default(),
            listeners: Tree::default(),
            paired: Buckets::new()?,
            qps: Buckets::new()?,
            next_service_id: ASSIGN_SERVICE_ID,
            listens: [0; 2],
        })
    }

    /// Enters a new id. Fails as [`Sparse::insert`] does.
    pub(crate) fn publish(&mut self, id: &Arc<Id>, spare: &mut IdSpare) -> Result {
        self.ids
            .insert(id.local_id().0.into(), spare, || id.clone())
    }

    pub(crate) fn remove(&mut self, local_id: CommId) {
        self.ids.remove(local_id.0.into());
    }

    pub(crate) fn get(&self, local_id: CommId) -> Option<Arc<Id>> {
        self.ids.get(local_id.0.into()).cloned()
    }

    /// Returns the first id whose number is not below `from`.
    pub(crate) fn first_from(&self, from: u64) -> Option<Arc<Id>> {
        self.ids.first_from(from).map(|it| it.1.clone())
    }

    pub(crate) fn holder(&self, claim: Claim) -> Option<Arc<Id>> {
        let claimant = match claim {
            Claim::Service(..) | Claim::Masked(..) => self.listeners.get(&Key(claim)),
            Claim::PeerId(_, id) | Claim::SidrReq(_, id) => self.paired.of(id.0).get(&Key(claim)),
            Claim::PeerQp(guid, qpn, place) => {
                self.qps.of(qpn.get()).get(&PackedQp::new(guid, qpn, place))
            }
        };
        self.get(claimant?.id)
    }

    /// Returns the first listener from `from` on, or after it.
    pub(crate) fn next_listener(&self, from: Claim, inclusive: bool) -> Option<Conflict> {
        let (Key(claim), claimant) =
            (self.listeners).first_with(|it| it.0 > from || inclusive && it.0 == from)?;
        let holder = self.get(claimant.id)?;
        Some(Conflict { claim, holder })
    }

    /// Returns the first id but `except` that is paired with the QP of `peer`, and its place, from
    /// `place` on.
    pub(crate) fn next_holder_of_qp(
        &self,
        peer: Peer,
        mut place: u32,
        except: CommId,
    ) -> Option<(u32, Arc<Id>)> {
        let last = PackedQp::new(peer.guid, peer.qpn, u32::MAX);
        loop {
            let from = PackedQp::new(peer.guid, peer.qpn, place);
            let (key, claimant) = self
                .qps
                .of(peer.qpn.get())
                .first_from(&from)
                .filter(|it| it.0 <= last)?;
            if claimant.id != except {
                return Some((key.place(), self.get(claimant.id)?));
            }
            place = key.place().checked_add(1)?;
        }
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
    pub(crate) fn conflict(&self, wanted: &ib::Claims<DeviceKey>) -> Option<Conflict> {
        wanted.iter().flatten().find_map(|&claim| {
            let holder = self.holder(claim)?;
            Some(Conflict { claim, holder })
        })
    }

    /// Gives an id that holds nothing all of `wanted`, or none.
    pub(crate) fn claim(
        &mut self,
        claimant: &Arc<Claimant>,
        wanted: &ib::Claims<DeviceKey>,
    ) -> Result<(), Conflict> {
        for &claim in wanted.iter().flatten() {
            let (entered, counts) = match claim {
                Claim::Service(..) => (self.listeners.insert_unique(Key(claim), claimant), 1),
                Claim::Masked(..) => (self.listeners.insert_unique(Key(claim), claimant), 2),
                Claim::PeerId(_, id) | Claim::SidrReq(_, id) => {
                    (self.paired.insert(id.0, Key(claim), claimant), 0)
                }
                Claim::PeerQp(guid, qpn, place) => (
                    self.qps
                        .insert(qpn.get(), PackedQp::new(guid, qpn, place), claimant),
                    0,
                ),
            };
            if let Some(holder) = (!entered).then(|| self.holder(claim)).flatten() {
                self.release(claimant);
                return Err(Conflict { claim, holder });
            }
            (self.listens.iter_mut().take(counts)).for_each(|it| *it = it.wrapping_add(1));
        }
        Ok(())
    }

    pub(crate) fn release(&mut self, claimant: &Arc<Claimant>) {
        if !self.paired.remove(claimant) {
            self.listeners.remove(claimant);
        }
        self.qps.remove(claimant);
    }

    pub(crate) fn assign_service_id(&mut self) -> ServiceId {
        let assigned = self.next_service_id;
        self.next_service_id.0 += 1;
        assigned
    }
}
