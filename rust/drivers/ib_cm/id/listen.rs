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
    route::Opening,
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
    os::memcg::{self, MemCgroup},
    path::PathRec,
    proto::{
        ib::{
            Command,
            Fingerprint,
            Input,
            Services,
            Step, //
        },
        wire::{
            Mad,
            Packet,
            ServiceId, //
        },
    },
};

/// How often a listen searches anew because a rival has come meanwhile, before it gives `EBUSY`.
const MAX_SEARCHES: usize = 64;

/// The paths of a REQ as its consumer gets them: the primary one, and the alternate.
pub(crate) type PathRecs = [Option<PathRec>; 2];

/// A REQ or SIDR_REQ that has an id, of which the consumer has not heard yet.
pub(crate) struct Request<'a> {
    pub(crate) id: &'a Arc<Id>,
    pub(crate) packet: &'a Packet,
    pub(crate) mad: &'a Mad,
    /// Where the partition key of its datagram is in the port's table.
    pub(crate) pkey_index: u16,
    pub(crate) paths: &'a mut PathRecs,
}

/// A [`Request`] in its listener's queue.
pub(crate) struct Queued {
    pub(crate) id: Arc<Id>,
    pub(super) packet: Packet,
    pub(super) mad: Mad,
    pub(super) pkey_index: u16,
    pub(super) paths: PathRecs,
}

/// Counts a request against its listener until it is established or over. Context: any.
pub(crate) struct Pending(Arc<Id>);

impl Pending {
    /// Counts a further request for `listener`, if that has room for it. Also returns who pays.
    pub(crate) fn at(listener: Arc<Id>) -> Result<(Self, MemCgroup), Dropped> {
        let inner = listener.inner.lock();
        let payer = inner
            .listener
            .check_room()
            .map(|()| inner.listener.payer())?;
        drop(inner);
        let others = listener.handle.under_way.fetch_add(1, Relaxed);
        let this = Self(listener);
        (others < parameters::max_pending_requests())
            .then_some((this, payer))
            .ok_or(Dropped::Overrun)
    }

    pub(crate) fn listener(&self) -> &Arc<Id> {
        &self.0
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.handle.under_way.fetch_sub(1, Relaxed);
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
    fn start_listening(self: &Arc<Self>, services: Services) -> Result<Result<(), Conflict>> {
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
            let step = &mut Step::staying(inner.machine.connection());
            (inner.machine.plan_into(step, &input, manager.now())).map_err(errno)?;
            if let Some(rival) = rival? {
                return Ok(Err(rival));
            }
            let mut tables = manager.tables.lock();
            if tables.rival_listens(services) != seen {
                continue;
            }
            let wanted = Claim::to_listen(device, services);
            if let Err(conflict) = tables.claim(&self.claimant, &wanted) {
                return Ok(Err(conflict));
            }
            drop(tables);
            inner.has_claims = true;
            inner.machine.commit(step);
            inner.listener.add_share();
            self.settle(&mut inner);
            return Ok(Ok(()));
        }
        Err(EBUSY)
    }

    /// Gives an id that `request` has just made its routes, and takes its claims.
    ///
    /// Context: any.
    #[inline(never)]
    pub(crate) fn claim_request(
        self: &Arc<Self>,
        request: Fingerprint,
        pending: Pending,
        opening: Opening,
    ) -> Result<(), Conflict> {
        let inner = &mut *self.inner.lock();
        (inner.request, inner.pending) = (Some(request), Some(pending));
        (inner.routes, inner.flow_label) = (Some(opening.0), opening.1);
        let wanted = Claim::needed_by(inner.machine.connection(), || inner.whereabouts());
        let claimed = self.claim(inner, &wanted);
        self.settle(inner);
        claimed
    }

    /// Queues a request for the listener's handler.
    ///
    /// Context: may sleep.
    #[inline(never)]
    pub(crate) fn queue_request(self: &Arc<Self>, request: &Request<'_>) -> Result<(), Dropped> {
        let queued = init!(Queued {
            id: request.id.clone(),
            packet: *request.packet,
            mad: *request.mad,
            pkey_index: request.pkey_index,
            paths: *request.paths,
        });
        let queued = KBox::init(queued, memcg::flags()).map_err(|_| Dropped::NoMemory)?;
        let room = RequestReservation::new(memcg::flags()).map_err(|_| Dropped::NoMemory)?;
        let mut inner = self.inner.lock();
        inner.listener.check_room()?;
        inner.listener.queue(room, queued);
        self.settle_events(&mut inner);
        Ok(())
    }
}
