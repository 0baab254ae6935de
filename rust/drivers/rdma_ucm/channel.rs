// SPDX-License-Identifier: GPL-2.0

//! The ids of one open file, and the order of their events. Context: atomic, unless stated.
//!
//! Each id keeps its own events, each under a ticket that is drawn here. The channel has the id
//! under the ticket of its oldest. So nothing that is done to one id depends on the events of
//! others.

use crate::{
    context::{Context, BY_NUMBER, BY_TURN},
    slot::Ids,
};
use kernel::{
    fs::File,
    new_spinlock,
    prelude::*,
    static_lock_class,
    sync::{
        poll::{PollCondVarBox, PollTable},
        Arc, SpinLock, SpinLockGuard,
    },
};
use rdma::{
    os::{cdev::Readiness, memcg, tree::Tree},
    user::{Space, Ticket},
};

/// An id's part of it changes only under that id's lock as well.
#[derive(Default)]
pub(crate) struct Table {
    ids: Tree<Context, BY_NUMBER>,
    turns: Tree<Context, BY_TURN>,
    /// The latest that has been drawn.
    pub(crate) tickets: Ticket,
}

impl Table {
    /// Adds an id, which has no turn yet.
    pub(crate) fn insert(&mut self, id: &Arc<Context>) {
        self.ids.insert(id.number, id);
    }

    pub(crate) fn remove(&mut self, id: &Arc<Context>) {
        self.turns.remove(id);
        self.ids.remove(id);
    }

    /// Gives an id the turn of its `oldest` event, or none.
    ///
    /// A turn never moves forward, so the events that a migration has brought count from its time.
    pub(crate) fn place(&mut self, id: &Arc<Context>, oldest: Option<Ticket>) {
        if let Some(turn) = self.turns.key_of(id) {
            if oldest.is_some_and(|it| it <= turn) {
                return;
            }
            self.turns.remove(id);
        }
        if let Some(ticket) = oldest {
            self.turns.insert(ticket, id);
        }
    }
}

#[pin_data]
pub(crate) struct Channel {
    #[pin]
    table: SpinLock<Table>,
    readable: PollCondVarBox,
}

impl Channel {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Arc<Self>> {
        let this = try_pin_init!(Self {
            table <- new_spinlock!(Table::default(), "rdma_ucm::table"),
            readable: PollCondVarBox::new(c"rdma_ucm::readable", static_lock_class!())?,
        });
        Arc::pin_init(this, memcg::flags())
    }

    pub(crate) fn lock(&self) -> SpinLockGuard<'_, Table> {
        self.table.lock()
    }

    /// Finds an id. It fails with `EINVAL` for that of another channel, and else with `ENOENT`.
    pub(crate) fn context(&self, number: u32) -> Result<Arc<Context>> {
        let found = self.lock().ids.get(&number).map(Arc::from);
        found.ok_or_else(|| Ids::numbers().get(number).map_or(ENOENT, |()| EINVAL))
    }

    /// Returns any of its ids.
    pub(crate) fn any(&self) -> Option<Arc<Context>> {
        self.lock().ids.first().map(|it| it.1.into())
    }

    /// Wakes those who wait, after an event has been queued.
    pub(crate) fn wake(&self) {
        self.readable.notify_all();
    }

    /// Returns the id that has the oldest event, and its turn.
    ///
    /// Context: may sleep.
    pub(crate) fn next(&self, may_wait: bool) -> Result<(Ticket, Arc<Context>)> {
        let mut table = self.lock();
        loop {
            if let Some((turn, id)) = table.turns.first() {
                return Ok((turn, id.into()));
            }
            if !may_wait {
                return Err(EAGAIN);
            }
            if self.readable.wait_interruptible_freezable(&mut table) {
                return Err(ERESTARTSYS);
            }
        }
    }

    /// Context: may sleep.
    pub(crate) fn poll(&self, file: &File, poll: &PollTable<'_>) -> Readiness {
        poll.register_wait(file, &self.readable);
        match self.lock().turns.is_empty() {
            true => Readiness::Idle,
            false => Readiness::Readable,
        }
    }
}
