// SPDX-License-Identifier: GPL-2.0

//! An id, from its creation to its end, whichever channel it is in.

use crate::{
    channel::Channel,
    mailbox::{
        Subject,
        Unread, //
    },
    slot::{
        Glimpse,
        Rare,
        Slot, //
    }, //
};
use kernel::{
    impl_has_work,
    new_mutex,
    new_spinlock,
    new_work,
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{
            AtomicFlag,
            Relaxed, //
        }, //
        Arc,
        Mutex,
        MutexGuard,
        SpinLock,
    },
    task::might_sleep,
    workqueue::{
        Work,
        WorkItem, //
    }, //
};
use rdma::{
    impl_linked,
    os::{
        global::GlobalSpinLock,
        memcg,
        tree::Link,
        workqueue::WorkQueue, //
    },
    rdma_cm,
    user::{
        Number,
        Ticket, //
    },
    verbs::QpType, //
};

pub(crate) type Id = rdma_cm::Id<Context>;

/// The links by which its channel has it.
pub(crate) const BY_NUMBER: u64 = 0;
pub(crate) const BY_TURN: u64 = 1;

/// Its id holds it, until [`Context::close`]. It just fits a slab object of 256 bytes.
#[pin_data]
pub(crate) struct Context {
    pub(crate) number: u32,
    pub(crate) is_for_datagrams: bool,
    device_gone: AtomicFlag,
    /// Lets one call run at a time.
    #[pin]
    id: Mutex<Option<Id>>,
    #[pin]
    state: SpinLock<Slot>,
    by_number: Link<u32>,
    by_turn: Link<Ticket>,
    #[pin]
    closing: Work<Self>,
}

impl_linked!(Context, BY_NUMBER, by_number: u32);
impl_linked!(Context, BY_TURN, by_turn: Ticket);

impl_has_work! {
    impl HasWork<Self> for Context { self.closing }
}

/// Context: may sleep.
impl Context {
    /// Creates one that has a number, but neither an id nor a channel.
    pub(crate) fn new(uid: u64, qp_type: QpType) -> Result<Arc<Self>> {
        let taken = Number::take(())?;
        let (number, blank) = (taken.get(), Slot::new(taken, uid)?);
        let this = pin_init!(Self {
            number,
            is_for_datagrams: qp_type == QpType::UD,
            device_gone: AtomicFlag::new(false),
            id <- new_mutex!(None, "rdma_ucm::id"),
            state <- new_spinlock!(blank, "rdma_ucm::slot"),
            by_number: Link::default(),
            by_turn: Link::default(),
            closing <- new_work!("rdma_ucm::closing"),
        });
        Arc::pin_init(this, memcg::flags())
    }

    /// Returns the place for the id of a context that nobody else knows yet. This does not wait.
    pub(crate) fn lock_new(&self) -> Result<MutexGuard<'_, Option<Id>>> {
        self.id.try_lock().ok_or(EBUSY)
    }

    /// Makes a call on the id, which must not touch user memory.
    pub(crate) fn call<R>(&self, call: impl FnOnce(&mut Id) -> Result<R>) -> Result<R> {
        match &mut *self.id.lock() {
            Some(id) => call(id),
            None if self.device_gone.load(Relaxed) => Err(ENXIO),
            None => Err(ENOENT),
        }
    }

    /// Waits for a running call and for a running handler, and destroys the id.
    fn close(&self) {
        // Under the lock, so that a second caller finds the port free too.
        *self.id.lock() = None;
    }

    /// As [`Context::change`], for what few ids have. That is allocated first.
    pub(crate) fn change_rare<R>(&self, change: impl FnOnce(&mut Rare) -> Result<R>) -> Result<R> {
        let is_missing = self.state.lock().rare.is_none();
        let mut new = is_missing
            .then(|| KBox::new(Rare::default(), memcg::flags()))
            .transpose()?;
        self.change(|slot| {
            if slot.rare.is_none() {
                slot.rare = new.take();
            }
            change(slot.rare.as_mut().ok_or(ENOMEM)?)
        })
    }

    /// Destroys an id of `channel` and its unread requests, and returns how many of its events were
    /// read.
    ///
    /// Fails as [`Channel::context`] does, if the id has left meanwhile.
    #[inline(never)]
    pub(crate) fn destroy(self: &Arc<Self>, channel: &Channel) -> Result<u32> {
        let mut slot = self.state.lock();
        if !slot.is_in(channel) {
            return Err(slot.number.as_ref().map_or(ENOENT, |_| EINVAL));
        }
        channel.lock().remove(self);
        // The number goes at once, or the id would seem to be in another channel.
        (slot.channel, slot.number) = (None, None);
        let (reported, mut rare, mut unread) =
            (slot.reported, slot.rare.take(), slot.mailbox.first());
        drop(slot);
        self.close();
        while let Some(ticket) = unread {
            let mut slot = self.state.lock();
            let event = slot.mailbox.discard(ticket);
            unread = slot.mailbox.first();
            drop(slot);
            if let Some(Subject::Request(new)) = event.as_ref().map(Unread::subject) {
                new.close();
            }
            might_sleep();
        }
        while let Some(group) = rare.as_mut().and_then(|it| it.groups.cursor_front_mut()) {
            group.remove_current();
            might_sleep();
        }
        Ok(reported)
    }
}

/// Context: atomic.
impl Context {
    /// Runs a `change` that leaves the unread events as they are. Fails once the id is destroyed.
    pub(crate) fn change<R>(&self, change: impl FnOnce(&mut Slot) -> Result<R>) -> Result<R> {
        let mut slot = self.state.lock();
        slot.channel.as_ref().ok_or(ENOENT)?;
        change(&mut slot)
    }

    /// As [`Context::change`], for a change that takes events out.
    pub(crate) fn discard<R>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Slot) -> Result<R>,
    ) -> Result<R> {
        self.change(|slot| {
            let result = change(slot)?;
            let channel = slot.channel.as_ref().ok_or(ENOENT)?;
            channel.lock().place(self, slot.mailbox.first());
            Ok(result)
        })
    }

    /// As [`Context::change`], for a change that queues an event under the ticket if it succeeds.
    pub(crate) fn post(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Slot, Ticket) -> Result,
    ) -> Result {
        self.change(|slot| {
            let channel = slot.channel.clone().ok_or(ENOENT)?;
            // Held until the event is there, so that none with a later ticket is read before it.
            let mut table = channel.lock();
            change(slot, table.tickets.draw())?;
            table.place(self, slot.mailbox.first());
            drop(table);
            channel.wake();
            Ok(())
        })
    }

    /// Puts a new id in `channel`.
    pub(crate) fn join(self: &Arc<Self>, channel: &Arc<Channel>) {
        let mut slot = self.state.lock();
        slot.channel = Some(channel.clone());
        channel.lock().insert(self);
    }

    /// Moves it and its events behind those of another channel. Returns how many have been read.
    pub(crate) fn migrate(self: &Arc<Self>, from: &Channel, to: &Arc<Channel>) -> Result<u32> {
        let mut slot = self.state.lock();
        if self.device_gone.load(Relaxed) {
            return Err(ENXIO);
        }
        if !slot.is_in(from) {
            return Err(ENOENT);
        }
        let left = {
            let mut table = from.lock();
            table.remove(self);
            table.tickets
        };
        let mut table = to.lock();
        table.tickets = table.tickets.max(left);
        let now = table.tickets.draw();
        table.insert(self);
        table.place(self, slot.mailbox.first().map(|_| now));
        drop(table);
        slot.channel = Some(to.clone());
        to.wake();
        Ok(slot.reported)
    }

    /// Looks at its oldest event, if that is in `channel` and due at `turn`.
    pub(crate) fn peek(&self, channel: &Channel, turn: Ticket) -> Option<Glimpse> {
        let slot = self.state.lock();
        slot.glimpse(self.number)
            .filter(|it| it.ticket <= turn && slot.is_in(channel))
    }

    /// Counts an event of `channel` as read, unless it has gone. A request is then at home there.
    pub(crate) fn consume(self: &Arc<Self>, channel: &Arc<Channel>, seen: &Glimpse) -> Result {
        self.discard(|slot| {
            slot.is_in(channel)
                .then(|| slot.consume(seen))
                .flatten()
                .ok_or(ENOENT)
        })?;
        if let Subject::Request(new) = seen.event.subject() {
            new.join(channel);
        }
        Ok(())
    }

    /// Has the id destroyed, which the removal of its device waits for. The program is not waited
    /// for.
    pub(crate) fn lose_device(self: &Arc<Self>) {
        self.device_gone.store(true, Relaxed);
        if let Some(queue) = &*CLOSINGS.lock() {
            queue.enqueue(self);
        }
    }
}

impl WorkItem for Context {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.close();
    }
}

static CLOSINGS: GlobalSpinLock<WorkQueue> =
    GlobalSpinLock::new(c"rdma_ucm::closings", || static_lock_class!());

/// The queue of those works, for as long as the module is loaded.
pub(crate) struct Closings(());

impl Closings {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Self> {
        let queue = WorkQueue::unbound(c"rdma_ucm")?;
        *CLOSINGS.lock() = Some(queue);
        Ok(Self(()))
    }
}

impl Drop for Closings {
    fn drop(&mut self) {
        let queue = CLOSINGS.lock().take();
        drop(queue);
    }
}
