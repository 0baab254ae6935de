// SPDX-License-Identifier: GPL-2.0

//! Listeners: their service ids, their shares, and the requests that they have yet to announce.

use crate::{
    abi::{
        parameters,
        Consumer, //
    },
    counters::Dropped,
    exchange::errno,
    id::Id,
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
    device::Device,
    mad::RecvMad,
    os::fifo::{
        Fifo,
        Room, //
    },
    path::PathRec,
    proto::{
        ib::{
            Command,
            Input,
            Services, //
        },
        wire::ServiceId,
    },
};

/// How many requests may wait for a listener's handler. Further ones are dropped, to be resent.
const MAX_REQUESTS: usize = 1024;

/// How often a listen searches anew because a rival has come meanwhile, before it gives `EBUSY`.
const MAX_SEARCHES: usize = 64;

/// A REQ or SIDR_REQ that has an id, of which the consumer has not heard yet.
pub(crate) struct Request {
    pub(crate) id: Arc<Id>,
    pub(crate) mad: RecvMad,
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
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.pending_requests.fetch_sub(1, Relaxed);
    }
}

/// The part of an id that only a listener uses. Context: any.
#[derive(Default)]
pub(crate) struct Listener {
    /// How many destroys it takes to stop it; zero if it is not listening.
    shares: usize,
    requests: Fifo<Request>,
}

impl Listener {
    pub(crate) fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    pub(crate) fn next_request(&mut self) -> Option<Request> {
        self.requests.pop()
    }

    /// Returns why a request cannot be queued, if there is a reason.
    fn check_room(&self) -> Result<(), Dropped> {
        if self.shares == 0 {
            Err(Dropped::NoListener)
        } else if self.requests.len() >= MAX_REQUESTS {
            Err(Dropped::Overrun)
        } else {
            Ok(())
        }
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

    /// Returns a share of the listener that `consumer` has on a service, creating it if need be.
    ///
    /// Context: may sleep.
    pub(crate) fn listen_shared(
        device: &Device,
        consumer: Consumer,
        service_id: ServiceId,
    ) -> Result<Arc<Self>> {
        let new = Self::create(device)?;
        new.handle.set_consumer(consumer);
        let listener = new.listen_or_join(consumer, service_id);
        if !listener.as_ref().is_ok_and(|it| Arc::ptr_eq(it, &new)) {
            new.destroy(false);
        }
        listener
    }

    fn listen_or_join(
        self: &Arc<Self>,
        consumer: Consumer,
        service_id: ServiceId,
    ) -> Result<Arc<Self>> {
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
            if inner.listener.shares > 0 {
                if holder.handle.consumer() != consumer {
                    return Err(EINVAL);
                }
                inner.listener.shares += 1;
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
        let (manager, device) = (&self.manager, self.device.key);
        for _ in 0..MAX_SEARCHES {
            let seen = manager.tables.lock().rival_listens(services);
            let rival = match services.is_single() || manager.has_room_for_mask(device, services) {
                true => Ok(manager.listener_among(device, services)),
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
            let wanted = [Claim::to_listen(device, services)];
            if let Err(conflict) = tables.claim(self, &mut inner.claims, &wanted) {
                return Ok(Err(conflict));
            }
            drop(tables);
            inner.machine.commit(&step, &mut None);
            inner.listener.shares = 1;
            self.settle(&mut inner);
            return Ok(Ok(()));
        }
        Err(EBUSY)
    }

    /// Returns whether the caller was the id's last user. If so, it takes no further request.
    ///
    /// Context: any.
    pub(crate) fn give_up_share(&self) -> bool {
        let mut inner = self.inner.lock();
        let shares = inner.listener.shares;
        inner.listener.shares = shares.saturating_sub(1);
        if shares == 1 {
            self.manager.tables.lock().release(&mut inner.claims);
        }
        shares <= 1
    }

    /// Queues a request for the listener's handler.
    ///
    /// Context: any.
    pub(crate) fn queue_request(
        self: &Arc<Self>,
        room: Room<Request>,
        request: Request,
    ) -> Result<(), Dropped> {
        let mut inner = self.inner.lock();
        inner.listener.check_room()?;
        inner.listener.requests.push(room, request);
        self.settle(&mut inner);
        Ok(())
    }

    /// Rejects the requests that a destroyed listener will never announce.
    ///
    /// Context: may sleep.
    pub(crate) fn refuse_requests(&self) {
        let mut requests = core::mem::take(&mut self.inner.lock().listener.requests);
        while let Some(request) = requests.pop() {
            request.id.destroy(false);
        }
    }
}
