// SPDX-License-Identifier: GPL-2.0

//! Walks through the tables. Their lock keeps interrupts off, so it is taken anew for each step.
//!
//! Context: any, unless said otherwise.

use crate::{
    id::Id,
    tables::{
        Claim,
        Conflict,
        Tables, //
    }, //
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
    }, //
};

/// How many listeners with a mask a device may have. They are searched one by one.
const MAX_MASKED: usize = 1024;

/// How many listeners a new mask is compared with, if they lie in its gaps.
const MAX_IN_GAPS: usize = 4096;

/// Tables that are not locked.
#[derive(Clone, Copy)]
pub(crate) struct Search<'a>(pub(crate) &'a SpinLockIrq<Tables>);

impl<'a> Search<'a> {
    /// Returns every id.
    ///
    /// Context: may sleep.
    pub(crate) fn ids(self) -> impl Iterator<Item = Arc<Id>> + 'a {
        let first_from = move |from| {
            kernel::task::might_sleep();
            self.0.lock().first_from(from)
        };
        iter::successors(first_from(0), move |it| {
            first_from(u64::from(it.local_id().0) + 1)
        })
    }

    /// Returns the claims of listeners, in order, from `first` on.
    fn claims_from(self, first: Claim) -> impl Iterator<Item = Conflict> + 'a {
        let mut from = (first, true);
        iter::from_fn(move || {
            let held = self.0.lock().next_listener(from.0, from.1)?;
            from = (held.claim, false);
            Some(held)
        })
    }

    /// Returns the ids but `except` that are paired with the QP of `peer`, at any place.
    pub(crate) fn holders_of_qp(
        self,
        peer: Peer,
        except: CommId,
    ) -> impl Iterator<Item = Arc<Id>> + 'a {
        let next = move |place| self.0.lock().next_holder_of_qp(peer, place, except);
        iter::successors(next(0), move |it| next(it.0.checked_add(1)?)).map(|it| it.1)
    }

    fn masked_listeners(
        self,
        device: DeviceKey,
    ) -> impl Iterator<Item = (Services, Conflict)> + 'a {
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
    ) -> impl Iterator<Item = (Services, Conflict)> + 'a {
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
    pub(crate) fn listener_among(self, device: DeviceKey, services: Services) -> Option<Conflict> {
        let singles = self.listeners_within(device, services);
        let mut all = singles.chain(self.masked_listeners(device));
        all.find_map(|(held, listener)| held.overlaps(services).then_some(listener))
    }
}
