// SPDX-License-Identifier: GPL-2.0

//! The ids of one open file, and the order of their events. Context: atomic, unless stated.

use crate::{
    mailbox::Subject,
    slot::{
        Ids,
        Slot, //
    },
};
use kernel::{
    fs::File,
    new_spinlock,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    static_lock_class,
    sync::{
        poll::{
            PollCondVarBox,
            PollTable, //
        },
        Arc,
        SpinLock, //
    },
};
use rdma::{
    os::{
        cdev::Readiness,
        memcg, //
    },
    proto::ucma::Delivery,
    user::{
        Queue,
        Space,
        Ticket, //
    },
};

struct Table<C> {
    slots: RBTree<u32, Slot<C>>,
    queue: Queue,
}

impl<C> Table<C> {
    fn find(&self, number: u32) -> Result<&Slot<C>> {
        self.slots
            .get(&number)
            .ok_or_else(|| match Ids::numbers().get(number) {
                Some(()) => EINVAL,
                None => ENOENT,
            })
    }

    /// Runs `change` on a slot, with a new ticket, and moves the slot to where it then belongs.
    fn change<R>(
        &mut self,
        number: u32,
        change: impl FnOnce(&mut Slot<C>, Ticket) -> R,
    ) -> Option<R> {
        let slot = self.slots.get_mut(&number)?;
        let result = change(slot, self.queue.draw());
        let next = slot.next_turn();
        self.queue.place(number, &mut slot.turn, next);
        Some(result)
    }

    fn remove(&mut self, number: u32) -> Option<RBTreeNode<u32, Slot<C>>> {
        self.queue
            .place(number, &mut self.slots.get_mut(&number)?.turn, None);
        self.slots.remove_node(&number)
    }
}

/// An event that has been looked at, and is still queued.
pub(crate) struct Glimpse<C> {
    number: u32,
    ticket: Ticket,
    /// The context of a request.
    pub(crate) request: Option<Arc<C>>,
}

/// `C` is the context of an id.
#[pin_data]
pub(crate) struct Channel<C> {
    #[pin]
    table: SpinLock<Table<C>>,
    readable: PollCondVarBox,
}

impl<C> Channel<C> {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Arc<Self>> {
        let table = Table {
            slots: RBTree::new(),
            queue: Queue::default(),
        };
        let this = try_pin_init!(Self {
            table <- new_spinlock!(table, "rdma_ucm::table"),
            readable: PollCondVarBox::new(c"rdma_ucm::readable", static_lock_class!())?,
        });
        Arc::pin_init(this, memcg::flags())
    }

    /// Finds an id. It fails with `EINVAL` for that of another channel, and else with `ENOENT`.
    pub(crate) fn context(&self, number: u32) -> Result<Arc<C>> {
        Ok(self.table.lock().find(number)?.context.clone())
    }

    /// Runs `change` on the slot of an id, if that is here, with the ticket for a new event.
    pub(crate) fn change<R>(
        &self,
        number: u32,
        change: impl FnOnce(&mut Slot<C>, Ticket) -> R,
    ) -> Option<R> {
        self.table.lock().change(number, change)
    }

    /// Wakes those who wait, after an event has been queued.
    pub(crate) fn wake(&self) {
        self.readable.notify_all();
    }

    /// Adds a new id, which has no events.
    pub(crate) fn insert(&self, slot: RBTreeNode<u32, Slot<C>>) {
        self.table.lock().slots.insert(slot);
    }

    /// Takes an id out, with its events.
    pub(crate) fn remove(&self, number: u32) -> Result<Slot<C>> {
        let mut table = self.table.lock();
        table.find(number)?;
        Ok(table.remove(number).ok_or(ENOENT)?.to_key_value().1)
    }

    /// Takes any id out.
    pub(crate) fn pop(&self) -> Option<Slot<C>> {
        let mut table = self.table.lock();
        let first = *table.slots.keys().next()?;
        Some(table.remove(first)?.to_key_value().1)
    }

    /// Moves an id here, and its events behind those that are here. Returns how many it has had read.
    pub(crate) fn take_over(&self, from: &Self, number: u32) -> Option<u32> {
        let (slot, left) = {
            let mut table = from.table.lock();
            (table.remove(number)?, table.queue.draw())
        };
        let mut table = self.table.lock();
        table.queue.catch_up(left);
        table.slots.insert(slot);
        let reported = table.change(number, |slot, now| {
            slot.arrived = now;
            slot.reported
        });
        drop(table);
        self.wake();
        reported
    }

    /// Returns the oldest event, and leaves it where it is.
    ///
    /// Context: may sleep.
    pub(crate) fn peek(&self, may_wait: bool) -> Result<(Delivery, Glimpse<C>)> {
        let mut table = self.table.lock();
        let (_, number) = loop {
            match table.queue.first() {
                Some(first) => break first,
                None if !may_wait => return Err(EAGAIN),
                None if self.readable.wait_interruptible_freezable(&mut table) => {
                    return Err(ERESTARTSYS)
                }
                None => (),
            }
        };
        let (slot, mut request) = (table.find(number)?, None);
        let ticket = slot.mailbox.first().ok_or(ENOENT)?;
        let delivery = slot.read(ticket, &mut request).ok_or(ENOENT)?;
        Ok((
            delivery,
            Glimpse {
                number,
                ticket,
                request,
            },
        ))
    }

    /// Counts an event as read. Returns `None` if it has been taken, discarded or moved meanwhile.
    pub(crate) fn consume(&self, event: &Glimpse<C>) -> Option<()> {
        let mut table = self.table.lock();
        if let Subject::Request(new) =
            table.change(event.number, |slot, _| slot.consume(event.ticket))??
        {
            table.slots.insert(new.slot);
        }
        Some(())
    }

    /// Context: may sleep.
    pub(crate) fn poll(&self, file: &File, poll: &PollTable<'_>) -> Readiness {
        poll.register_wait(file, &self.readable);
        match self.table.lock().queue.is_empty() {
            true => Readiness::Idle,
            false => Readiness::Readable,
        }
    }
}
