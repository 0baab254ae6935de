// SPDX-License-Identifier: GPL-2.0

//! A file's handles. Each keeps its own events, in room that it has from the start.

use crate::module_parameters;
use core::iter;
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    static_lock_class,
    sync::aref::ARef, //
};
use rdma::{
    device::Device,
    os::memcg,
    proto::ucm::{
        Delivery,
        Event,
        Request, //
    },
    user::{
        Numbers,
        Queue,
        Space,
        Ticket,
        Turn, //
    },
};

/// Room for the five events of a connection, and for three that the last one still had under way.
const EVENTS_PER_HANDLE: usize = 8;

/// An MRA, the APR and the peer's next LAP; then a DREQ, a DREP and the end of timewait.
const EVENTS_FROM_A_LAP_ON: usize = 6;

const _: () = assert!(size_of::<[Queued; EVENTS_PER_HANDLE]>() <= 2048);

/// The numbers of the handles.
pub(crate) struct Handles;

impl Space for Handles {
    type Value = ();

    fn numbers() -> &'static Numbers<()> {
        static NUMBERS: Numbers<()> = Numbers::new(c"ib_ucm::numbers", || static_lock_class!());
        &NUMBERS
    }
}

struct Queued {
    ticket: Ticket,
    /// The handle's cookie when the event came, or else its first.
    cookie: u64,
    event: Event,
}

enum Stage {
    /// Its number has not reached the caller yet.
    Unannounced,
    /// The request that made it has not been fetched.
    Requested {
        ticket: Ticket,
        listener: u32,
        listener_cookie: u64,
        request: KBox<Request>,
    },
    Open,
}

/// All that the file knows of a handle.
pub(crate) struct Slot<H> {
    handle: H,
    stage: Stage,
    /// libibcm takes the cookie for a pointer, so events wait until there is one.
    cookie: Option<u64>,
    events: KVec<Queued>,
    turn: Turn,
    /// How many events have been fetched. Requests count for their listener.
    reported: u32,
    unfetched_requests: u32,
}

impl<H> Slot<H> {
    pub(crate) fn handle(&self) -> &H {
        &self.handle
    }

    fn next_ticket(&self) -> Option<Ticket> {
        match self.stage {
            Stage::Unannounced => None,
            Stage::Requested { ticket, .. } => Some(ticket),
            Stage::Open => self.cookie.and(self.events.first()).map(|it| it.ticket),
        }
    }

    fn set_cookie(&mut self, cookie: u64) {
        if self.cookie.replace(cookie).is_none() {
            self.events.iter_mut().for_each(|it| it.cookie = cookie);
        }
    }
}

/// All the memory that a handle will need of its file.
pub(crate) struct SlotReservation<H> {
    slot: Slot<H>,
    node: RBTreeNodeReservation<u32, Slot<H>>,
}

impl<H> SlotReservation<H> {
    pub(crate) fn new(handle: H) -> Result<Self> {
        let flags = memcg::flags();
        let slot = Slot {
            handle,
            stage: Stage::Unannounced,
            cookie: None,
            events: KVec::with_capacity(EVENTS_PER_HANDLE, flags)?,
            turn: Turn::new()?,
            reported: 0,
            unfetched_requests: 0,
        };
        RBTreeNodeReservation::new(flags).map(|node| Self { slot, node })
    }
}

/// Handles that have left the table, and whose ids are still to be destroyed.
pub(crate) type Removed<H> = RBTree<u32, Slot<H>>;

pub(crate) struct Table<H> {
    /// `None` once the device is removed or the file closed. The table is empty then.
    device: Option<ARef<Device>>,
    slots: RBTree<u32, Slot<H>>,
    count: u32,
    queue: Queue,
}

impl<H> Default for Table<H> {
    fn default() -> Self {
        Self {
            device: None,
            slots: RBTree::new(),
            count: 0,
            queue: Queue::default(),
        }
    }
}

impl<H: Clone> Table<H> {
    pub(crate) fn attach(&mut self, device: &Device) {
        self.device = Some(device.into());
    }

    pub(crate) fn check_device(&self) -> Result {
        self.device.as_ref().map(drop).ok_or(ENODEV)
    }

    pub(crate) fn device(&self) -> Result<ARef<Device>> {
        self.device.clone().ok_or(ENODEV)
    }

    /// Finds a handle that the caller has been given.
    fn open(&mut self, id: u32) -> Result<&mut Slot<H>> {
        self.check_device()?;
        match self.slots.get_mut(&id) {
            Some(slot) if matches!(slot.stage, Stage::Open) => Ok(slot),
            None if Handles::numbers().get(id).is_some() => Err(EINVAL),
            _ => Err(ENOENT),
        }
    }

    pub(crate) fn handle(&mut self, id: u32) -> Result<H> {
        Ok(self.open(id)?.handle.clone())
    }

    pub(crate) fn check_still_there(&self, id: u32) -> Result {
        self.check_device()?;
        self.slots.get(&id).map(drop).ok_or(ENOENT)
    }

    /// Says whether [`Table::insert`] may be called.
    pub(crate) fn check_room(&self) -> Result {
        self.check_device()?;
        if self.count >= module_parameters::max_handles.value() {
            return Err(EMFILE);
        }
        Ok(())
    }

    /// Adds a handle, which commands cannot reach yet.
    pub(crate) fn insert(&mut self, id: u32, room: SlotReservation<H>) {
        self.count += 1;
        self.slots.insert(room.node.into_node(id, room.slot));
    }

    /// Lets commands reach a handle whose number the caller has been told.
    pub(crate) fn announce(&mut self, id: u32, cookie: u64) -> Result {
        let slot = self.slots.get_mut(&id).ok_or(ENODEV)?;
        (slot.stage, slot.cookie) = (Stage::Open, Some(cookie));
        Ok(())
    }

    /// Says whether [`Table::insert_request`] may be called. `EMFILE` means "not now".
    pub(crate) fn check_room_for_request(&self, listener: u32) -> Result {
        let listener = self.slots.get(&listener).ok_or(ENOENT)?;
        if listener.unfetched_requests >= module_parameters::max_requests.value() {
            return Err(EMFILE);
        }
        self.check_room()
    }

    /// Adds the handle of a request, which commands reach once the request is fetched.
    pub(crate) fn insert_request(
        &mut self,
        id: u32,
        mut room: SlotReservation<H>,
        listener: u32,
        request: KBox<Request>,
    ) {
        let listener_cookie = self.slots.get_mut(&listener).and_then(|slot| {
            slot.unfetched_requests += 1;
            slot.cookie
        });
        room.slot.stage = Stage::Requested {
            ticket: self.queue.draw(),
            listener,
            listener_cookie: listener_cookie.unwrap_or(0),
            request,
        };
        self.insert(id, room);
        self.requeue(id);
    }

    /// Gives the handle a new cookie, or zero if neither it nor the caller has one.
    pub(crate) fn set_cookie(&mut self, id: u32, cookie: Option<u64>) -> Result {
        let slot = self.open(id)?;
        slot.set_cookie(cookie.or(slot.cookie).unwrap_or(0));
        self.requeue(id);
        Ok(())
    }

    /// Says whether the handle can take the events of a new exchange, and get them to the caller.
    pub(crate) fn check_reusable(&mut self, id: u32) -> Result {
        let slot = self.open(id)?;
        slot.cookie.ok_or(EINVAL)?;
        slot.events.is_empty().then_some(()).ok_or(EBUSY)
    }

    /// Says whether the handle can take the events of another LAP, and then of the disconnect.
    pub(crate) fn check_room_for_lap(&mut self, id: u32) -> Result {
        let room = EVENTS_PER_HANDLE.saturating_sub(self.open(id)?.events.len());
        (room >= EVENTS_FROM_A_LAP_ON).then_some(()).ok_or(EBUSY)
    }

    /// Queues an event, unless its handle is gone.
    ///
    /// It allocates only if the handle was reused while more than three events were under way.
    pub(crate) fn push(&mut self, id: u32, event: &Event) -> Result {
        let ticket = self.queue.draw();
        if let Some(slot) = self.slots.get_mut(&id) {
            let queued = Queued {
                ticket,
                cookie: slot.cookie.unwrap_or(0),
                event: *event,
            };
            slot.events.push(queued, memcg::flags())?;
            self.requeue(id);
        }
        Ok(())
    }

    pub(crate) fn has_events(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Returns the oldest event, and leaves it where it is.
    // Out of line, so that only one copy is on the stack while the caller may fault.
    #[inline(never)]
    pub(crate) fn peek(&self) -> Option<(Ticket, Delivery)> {
        let (ticket, id) = self.queue.first()?;
        let slot = self.slots.get(&id)?;
        let delivery = match &slot.stage {
            Stage::Requested {
                listener,
                listener_cookie,
                request,
                ..
            } => Delivery::of_request(id, *listener, *listener_cookie, request),
            Stage::Unannounced | Stage::Open => {
                let queued = slot.events.first()?;
                Delivery::of_event(id, queued.cookie, &queued.event)
            }
        };
        Some((ticket, delivery))
    }

    /// Counts an event as fetched. Returns `None` if it was taken or discarded in the meantime.
    pub(crate) fn consume(&mut self, ticket: Ticket, new_cookie: Option<u64>) -> Option<()> {
        let id = self.queue.holder(ticket)?;
        let mut slot = self.slots.get_mut(&id)?;
        if let Stage::Requested { listener, .. } = slot.stage {
            slot.stage = Stage::Open;
            if let Some(cookie) = new_cookie {
                slot.set_cookie(cookie);
            }
            // A listener takes its unfetched requests with it, so it is still there.
            slot = self.slots.get_mut(&listener)?;
            slot.unfetched_requests -= 1;
        } else {
            slot.events.remove(0).ok()?;
        }
        slot.reported = slot.reported.wrapping_add(1);
        self.requeue(id);
        Some(())
    }

    /// Removes a handle with its events and requests, and returns how many of them were fetched.
    pub(crate) fn remove(&mut self, id: u32, removed: &mut Removed<H>) -> Result<u32> {
        let slot = self.open(id)?;
        let (reported, requests) = (slot.reported, slot.unfetched_requests);
        self.evict(id, removed);
        let mut from = Ticket::default();
        for _ in 0..requests {
            let Some((ticket, request)) = self.next_request(id, from) else {
                break;
            };
            from = ticket;
            self.evict(request, removed);
        }
        Ok(reported)
    }

    /// Removes a handle that has no requests, whatever its stage.
    pub(crate) fn evict(&mut self, id: u32, removed: &mut Removed<H>) {
        if let Some(slot) = self.slots.get_mut(&id) {
            self.queue.place(id, &mut slot.turn, None);
        }
        if let Some(node) = self.slots.remove_node(&id) {
            self.count -= 1;
            removed.insert(node);
        }
    }

    /// Removes every handle, and lets go of the device.
    pub(crate) fn clear(&mut self) -> Removed<H> {
        core::mem::take(self).slots
    }

    fn next_request(&self, of: u32, after: Ticket) -> Option<(Ticket, u32)> {
        let is_its = |slot: &Slot<H>| match slot.stage {
            Stage::Requested { listener, .. } => listener == of,
            _ => false,
        };
        iter::successors(self.queue.after(after), |it| self.queue.after(it.0))
            .find(|(_, id)| self.slots.get(id).is_some_and(is_its))
    }

    /// Moves the handle to where its next event belongs in the queue, or out of it.
    fn requeue(&mut self, id: u32) {
        if let Some(slot) = self.slots.get_mut(&id) {
            let next = slot.next_ticket();
            self.queue.place(id, &mut slot.turn, next);
        }
    }
}
