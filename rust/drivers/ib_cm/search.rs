// SPDX-License-Identifier: GPL-2.0

//! Walks through the tables. Their lock keeps interrupts off, so it is taken anew for each step.
//!
//! Context: any, unless said otherwise.

use crate::tables::{
    Claim,
    Conflict,
    Tables, //
};
use core::iter;
use kernel::sync::{
    Arc,
    SpinLockIrq, //
};
use rdma::{
    device::DeviceKey,
    proto::{
        ib::{
            Peer,
            Services, //
        },
        wire::CommId, //
    },
};

/// How many listeners with a mask a device may have. They are searched one by one.
const MAX_MASKED: usize = 1024;

/// How many listeners a new mask is compared with, if they lie in its gaps.
const MAX_IN_GAPS: usize = 4096;

/// Tables that are not locked.
pub(crate) struct Search<'a, T>(pub(crate) &'a SpinLockIrq<Tables<T>>);

impl<T> Clone for Search<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Search<'_, T> {}

impl<'a, T> Search<'a, T> {
    /// Returns every id.
    ///
    /// Context: may sleep.
    pub(crate) fn ids(self) -> impl Iterator<Item = Arc<T>> + 'a {
        let mut from = Some(0);
        let entries = iter::from_fn(move || {
            kernel::task::might_sleep();
            let (number, id) = self.0.lock().first_from(CommId(from?))?;
            from = number.0.checked_add(1);
            Some(id)
        });
        entries.flatten()
    }

    /// Returns the claims that are held, in order, from `first` on.
    fn claims_from(self, first: Claim) -> impl Iterator<Item = Conflict<T>> + 'a {
        let mut from = (first, true);
        iter::from_fn(move || {
            let held = self.0.lock().next_claim(from.0, from.1)?;
            from = (held.claim, false);
            Some(held)
        })
    }

    /// Returns the ids that are paired with the QP of `peer`, at any place.
    pub(crate) fn holders_of_qp(self, peer: Peer) -> impl Iterator<Item = Arc<T>> + 'a {
        self.claims_from(Claim::PeerQp(peer.guid, peer.qpn, 0))
            .map_while(move |held| match held.claim {
                Claim::PeerQp(guid, qpn, _) if (guid, qpn) == (peer.guid, peer.qpn) => {
                    Some(held.holder)
                }
                _ => None,
            })
    }

    fn masked_listeners(
        self,
        device: DeviceKey,
    ) -> impl Iterator<Item = (Services, Conflict<T>)> + 'a {
        self.claims_from(Claim::Masked(device, Services::ALL))
            .map_while(move |held| match held.claim {
                Claim::Masked(on, services) if on == device => Some((services, held)),
                _ => None,
            })
    }

    /// Returns the listeners on single services, from the lowest to the highest of `span`.
    fn listeners_within(
        self,
        device: DeviceKey,
        span: Services,
    ) -> impl Iterator<Item = (Services, Conflict<T>)> + 'a {
        self.claims_from(Claim::Service(device, span.first()))
            .map_while(move |held| match held.claim {
                Claim::Service(on, id) if on == device && id <= span.last() => {
                    Some((Services::only(id), held))
                }
                _ => None,
            })
    }

    /// Returns whether the searches for and against a masked listener would stay short.
    pub(crate) fn has_room_for_mask(self, device: DeviceKey, services: Services) -> bool {
        let in_gaps = self.listeners_within(device, services);
        let mut in_gaps = in_gaps.take_while(|(held, _)| !held.overlaps(services));
        self.masked_listeners(device).count() < MAX_MASKED && in_gaps.nth(MAX_IN_GAPS).is_none()
    }

    /// Returns a listener that has any of `services`.
    pub(crate) fn listener_among(
        self,
        device: DeviceKey,
        services: Services,
    ) -> Option<Conflict<T>> {
        let singles = self.listeners_within(device, services);
        let mut all = singles.chain(self.masked_listeners(device));
        all.find_map(|(held, listener)| held.overlaps(services).then_some(listener))
    }
}
