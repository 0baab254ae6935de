// SPDX-License-Identifier: GPL-2.0

//! Listeners: their service ids, their shares, and the requests that they have yet to announce.

use crate::{
    abi::parameters,
    counters::Dropped,
    id::{
        step::errno,
        Id, //
    },
    listener::RequestReservation,
    tables::{
        Claim,
        Conflict,
        ASSIGN_SERVICE_ID, //
    },
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
};
use rdma::{
    os::memcg::MemCgroup,
    path::PathRec,
    proto::{
        ib::{
            Command,
            Fingerprint,
            Input,
            Services, //
        },
        wire::{
            Packet,
            ServiceId, //
        },
    },
};

/// How often a listen searches anew because a rival has come meanwhile, before it gives `EBUSY`.
const MAX_SEARCHES: usize = 64;

/// A REQ or SIDR_REQ that has an id, of which the consumer has not heard yet.
pub(crate) struct Request {
    pub(crate) id: Arc<Id>,
    pub(crate) packet: Packet,
    /// Where the partition key of its datagram is in the port's table.
    pub(crate) pkey_index: u16,
    pub(crate) primary: Option<PathRec>,
    pub(crate) alternate: Option<PathRec>,
}

/// Counts a request against its listener until it is established or over. Context: any.
pub(crate) struct Pending(Arc<Id>);

impl Pending {
    /// Counts a further request for `listener`, if that has room for it.
    pub(crate) fn at(listener: Arc<Id>) -> Result<Self, Dropped> {
        listener.inner.lock().listener.check_room()?;
        let others = listener.pending_requests.fetch_add(1, Relaxed);
        let this = Self(listener);
        (others < parameters::max_pending_requests())
            .then_some(this)
            .ok_or(Dropped::Overrun)
    }

    pub(crate) fn listener(&self) -> &Arc<Id> {
        &self.0
    }

    /// Returns who pays for the request.
    pub(crate) fn payer(&self) -> MemCgroup {
        self.0.inner.lock().listener.payer()
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.pending_requests.fetch_sub(1, Relaxed);
    }
}

impl Id {
    /// Listens on the `wanted` services, or on a new one if the first is [`ASSIGN_SERVICE_ID`].
    ///
    /// Context: atomic.
    pub(crate) fn listen(self: &Arc<Self>, wanted: Services) -> Result {
        let claimed = self.start_listening(self.choose_services(wanted)?)?;
        claimed.map_err(|_| EBUSY)
    }

    /// Makes this new id listen, or else returns a share of the listener that its consumer has.
    ///
    /// Context: may sleep.
    pub(crate) fn listen_or_join(self: &Arc<Self>, service_id: ServiceId) -> Result<Arc<Self>> {
        let service = self.choose_services(Services::only(service_id))?;
        loop {
            let holder = match self.start_listening(service)? {
                Ok(()) => return Ok(self.clone()),
                Err(Conflict {
                    claim: Claim::Service(..),
                    holder,
                }) => holder,
                Err(_under_a_mask) => return Err(EBUSY),
            };
            let mut inner = holder.inner.lock();
            // With no shares left it has just let go of the service, so the next try differs.
            if inner.listener.is_listening() {
                self.handle.share(&holder)?;
                inner.listener.add_share();
                return Ok(holder.clone());
            }
        }
    }

    fn choose_services(&self, wanted: Services) -> Result<Services> {
        if wanted.first() == ASSIGN_SERVICE_ID {
            let assigned = self.manager.tables.lock().assign_service_id();
            Ok(Services::only(assigned))
        } else if wanted.overlaps(Services::ASSIGNED) {
            Err(EINVAL)
        } else {
            Ok(wanted)
        }
    }

    /// Claims the service and takes the first share under one lock, so that nobody sees half of it.
    ///
    /// The search for rivals comes before that lock, since it can be long.
    fn start_listening(self: &Arc<Self>, services: Services) -> Result<Result<(), Conflict<Id>>> {
        let (manager, device) = (&self.manager, self.handle.device());
        for _ in 0..MAX_SEARCHES {
            let seen = manager.tables.lock().rival_listens(services);
            let rival = match services.is_single()
                || manager.search().has_room_for_mask(device, services)
            {
                true => Ok(manager.search().listener_among(device, services)),
                false => Err(ENOSPC),
            };
            let mut inner = self.inner.lock();
            let input = Input::Command(Command::Listen(services.first()));
            let step = inner.machine.plan(input, manager.now()).map_err(errno)?;
            if let Some(rival) = rival? {
                return Ok(Err(rival));
            }
            let mut tables = manager.tables.lock();
            if tables.rival_listens(services) != seen {
                continue;
            }
            let wanted = Claim::to_listen(device, services);
            if let Err(conflict) = tables.claim(self, &mut inner.claims, &wanted) {
                return Ok(Err(conflict));
            }
            drop(tables);
            inner.machine.commit(&step, &mut None);
            inner.listener.add_share();
            self.settle(&mut inner);
            return Ok(Ok(()));
        }
        Err(EBUSY)
    }

    /// Takes the claims of an id that `request` has just made.
    ///
    /// Context: any.
    pub(crate) fn claim_request(
        self: &Arc<Self>,
        request: Fingerprint,
        pending: Pending,
    ) -> Result<(), Conflict<Self>> {
        let inner = &mut *self.inner.lock();
        (inner.request, inner.pending) = (Some(request), Some(pending));
        let wanted = Claim::needed_by(inner.machine.connection(), || inner.whereabouts());
        let claimed = self.claim(inner, &wanted);
        self.settle(inner);
        claimed
    }

    /// Queues a request for the listener's handler.
    ///
    /// Context: any.
    pub(crate) fn queue_request(
        self: &Arc<Self>,
        room: RequestReservation<Request>,
        request: Request,
    ) -> Result<(), Dropped> {
        let mut inner = self.inner.lock();
        inner.listener.check_room()?;
        inner.listener.queue(room, request);
        self.settle(&mut inner);
        Ok(())
    }
}
