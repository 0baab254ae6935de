// SPDX-License-Identifier: GPL-2.0

//! What stays with an id from its creation to its end, whichever channel it is in.

use crate::{
    channel::{
        Channel,
        Glimpse, //
    },
    slot::Slot, //
};
use kernel::{
    impl_has_work, new_mutex, new_spinlock, new_work,
    prelude::*,
    rbtree::RBTreeNode,
    static_lock_class,
    sync::{
        Arc,
        Mutex,
        MutexGuard,
        SpinLock, //
    },
    workqueue::{
        Work,
        WorkItem, //
    },
};
use rdma::{
    os::{
        global::GlobalSpinLock,
        memcg,
        workqueue::WorkQueue, //
    },
    rdma_cm,
    user::Ticket,
    verbs::QpType, //
};

pub(crate) type Id = rdma_cm::Id<Context>;

struct Home {
    /// The one that has its slot. That of a request has none until it is read.
    channel: Option<Arc<Channel<Context>>>,
    device_gone: bool,
}

/// Its id holds it, until [`Context::close`].
#[pin_data]
pub(crate) struct Context {
    pub(crate) number: u32,
    pub(crate) is_for_datagrams: bool,
    /// Lets one call run at a time.
    #[pin]
    id: Mutex<Option<Id>>,
    #[pin]
    home: SpinLock<Home>,
    #[pin]
    closing: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for Context { self.closing }
}

/// Context: may sleep.
impl Context {
    /// Creates one that has neither an id nor a channel.
    pub(crate) fn new(number: u32, qp_type: QpType) -> Result<Arc<Self>> {
        let home = Home {
            channel: None,
            device_gone: false,
        };
        let this = pin_init!(Self {
            number,
            is_for_datagrams: qp_type == QpType::UD,
            id <- new_mutex!(None, "rdma_ucm::id"),
            home <- new_spinlock!(home, "rdma_ucm::home"),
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
            None if self.home.lock().device_gone => Err(ENXIO),
            None => Err(ENOENT),
        }
    }

    /// Waits for a running call and for a running handler, and destroys the id.
    pub(crate) fn close(&self) {
        // Under the lock, so that a second caller finds the port free too.
        *self.id.lock() = None;
    }
}

/// Context: atomic.
impl Context {
    /// Runs `change` on the slot, with the ticket for a new event. Fails once the id is destroyed.
    pub(crate) fn change<R>(
        &self,
        change: impl FnOnce(&mut Slot<Self>, Ticket) -> Result<R>,
    ) -> Result<R> {
        let home = self.home.lock();
        (home.channel.as_ref())
            .and_then(|it| it.change(self.number, change))
            .ok_or(ENOENT)?
    }

    /// As [`Context::change`], for a change that queues an event if it succeeds.
    pub(crate) fn post(&self, change: impl FnOnce(&mut Slot<Self>, Ticket) -> Result) -> Result {
        let home = self.home.lock();
        let channel = home.channel.as_ref().ok_or(ENOENT)?;
        channel.change(self.number, change).ok_or(ENOENT)??;
        channel.wake();
        Ok(())
    }

    /// Makes `channel` its home, if `enter` gets its slot there. No event falls in between.
    fn move_to<R>(
        &self,
        channel: &Arc<Channel<Self>>,
        enter: impl FnOnce(&Home) -> Result<R>,
    ) -> Result<R> {
        let mut home = self.home.lock();
        enter(&home).inspect(|_| home.channel = Some(channel.clone()))
    }

    /// Puts a new id in `channel`.
    pub(crate) fn join(
        &self,
        channel: &Arc<Channel<Self>>,
        slot: RBTreeNode<u32, Slot<Self>>,
    ) -> Result {
        self.move_to(channel, |_| {
            channel.insert(slot);
            Ok(())
        })
    }

    /// Moves it between two channels, and returns how many of its events have been read.
    pub(crate) fn migrate(&self, from: &Channel<Self>, to: &Arc<Channel<Self>>) -> Result<u32> {
        self.move_to(to, |home| match home.device_gone {
            true => Err(ENXIO),
            false => to.take_over(from, self.number).ok_or(ENOENT),
        })
    }

    /// Counts an event of `channel` as read, unless it has gone. A request is then at home there.
    pub(crate) fn consume(channel: &Arc<Channel<Self>>, event: &Glimpse<Self>) -> Result {
        let consume = || channel.consume(event).ok_or(ENOENT);
        match &event.request {
            Some(request) => request.move_to(channel, |_| consume()),
            None => consume(),
        }
    }

    /// Has the id destroyed, which the removal of its device waits for. The program is not waited for.
    pub(crate) fn lose_device(self: &Arc<Self>) {
        self.home.lock().device_gone = true;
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
