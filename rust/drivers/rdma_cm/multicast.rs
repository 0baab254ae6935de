// SPDX-License-Identifier: GPL-2.0

//! The multicast groups that one id has joined, and the news of them. Context: may sleep.

use crate::abi::Cookie;
use core::{
    cmp::Reverse,
    iter, //
};
use kernel::{
    new_condvar,
    new_spinlock_irq,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::{
        Arc,
        CondVar,
        SpinLockIrq, //
    },
    task::Pid, //
};
use rdma::{
    os::{
        fifo::{
            Fifo,
            FifoReservation,
            Ticket, //
        },
        memcg,
        net::IgmpMembership, //
    },
    proto::cma::Address,
    sa::{
        GroupRec,
        Member,
        Membership, //
    },
};

/// Who passes the news on to the consumer.
pub(crate) trait Messenger: Send + Sync {
    /// Has [`Groups::tell`] called for as long as there is news.
    fn news_came(self: Arc<Self>);
}

/// What keeps the group's packets coming. Dropping it may sleep.
#[expect(dead_code, reason = "only ever dropped")]
pub(crate) enum Subscription {
    Sa(Membership<Subscriber>),
    Igmp(IgmpMembership),
}

struct News {
    group: u64,
    outcome: Result<GroupRec>,
}

/// How a consumer names a group.
#[derive(Clone, Copy)]
pub(crate) struct GroupName {
    pub(crate) address: Address,
    /// Where it keeps the address. Only this tells apart two joins of one group by `rdma_ucm`,
    /// which frees the cookie of the one that it leaves.
    pub(crate) kept_at: usize,
}

/// Sorts the joins by address, then by where that is kept, and then the latest first.
type NameKey = ([u8; Address::SIZE], usize, Reverse<u64>);

impl GroupName {
    fn key(&self, serial: u64) -> NameKey {
        (self.address.encode(), self.kept_at, Reverse(serial))
    }
}

struct Group {
    name: GroupName,
    cookie: Cookie,
    /// For the outcome of the join, and for the loss of the group.
    rooms: [Option<FifoReservation<News>>; 2],
    queued: [Option<Ticket>; 2],
    subscription: Option<Subscription>,
}

#[derive(Default)]
struct Table {
    joined: RBTree<u64, Group>,
    names: RBTree<NameKey, ()>,
    news: Fifo<News>,
    /// The group that the handler is hearing of, and the task that it runs in.
    telling: Option<(u64, Pid)>,
    joins: u64,
    closed: bool,
}

impl Table {
    fn post(&mut self, serial: u64, outcome: Result<GroupRec>) -> Option<()> {
        let group = self.joined.get_mut(&serial)?;
        let mut slots = group.rooms.iter_mut().zip(&mut group.queued);
        let (room, queued) = slots.find_map(|(room, queued)| Some((room.take()?, queued)))?;
        let news = News {
            group: serial,
            outcome,
        };
        *queued = Some(self.news.push(room, news));
        Some(())
    }

    /// Returns the first place from `kept_at` on that a join of `address` has, and its latest join.
    fn latest_from(&self, address: Address, kept_at: usize) -> Option<(usize, u64)> {
        let wanted = GroupName { address, kept_at }.key(u64::MAX);
        let cursor = self.names.cursor_lower_bound(&wanted)?;
        let &(found, kept_at, Reverse(serial)) = cursor.current().0;
        (found == wanted.0).then_some((kept_at, serial))
    }

    fn remove(&mut self, serial: u64) -> Option<Group> {
        let group = self.joined.remove(&serial)?;
        self.names.remove(&group.name.key(serial));
        for ticket in group.queued.into_iter().flatten() {
            self.news.remove(ticket);
        }
        Some(group)
    }
}

/// Takes the news of one group.
pub(crate) struct Subscriber {
    groups: Arc<Groups>,
    group: u64,
    messenger: Arc<dyn Messenger>,
}

impl Member for Subscriber {
    fn membership_changed(&self, outcome: Result<GroupRec>) {
        self.groups.table.lock().post(self.group, outcome);
        self.messenger.clone().news_came();
    }
}

/// Once it is closed, it may be dropped in any context.
#[pin_data]
pub(crate) struct Groups {
    #[pin]
    table: SpinLockIrq<Table>,
    /// Signalled when the handler returns from news.
    #[pin]
    told: CondVar,
}

impl Groups {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let groups = pin_init!(Self {
            table <- new_spinlock_irq!(Table::default(), "rdma_cm::groups"),
            told <- new_condvar!("rdma_cm::told"),
        });
        Arc::pin_init(groups, memcg::flags())
    }

    /// Adds a group, whose news `subscribe` is to have sent to what it is given.
    pub(crate) fn join(
        self: &Arc<Self>,
        name: GroupName,
        cookie: Cookie,
        messenger: Arc<dyn Messenger>,
        subscribe: impl FnOnce(Subscriber) -> Result<Option<Subscription>>,
    ) -> Result {
        let reserve = || FifoReservation::new(memcg::flags()).map(Some);
        let group = Group {
            name,
            cookie,
            rooms: [reserve()?, reserve()?],
            queued: [None; 2],
            subscription: None,
        };
        let (node, name_node) = (
            RBTreeNodeReservation::new(memcg::flags())?,
            RBTreeNodeReservation::new(memcg::flags())?,
        );
        let serial = {
            let table = &mut *self.table.lock();
            if table.closed {
                return Err(EINVAL);
            }
            table.joins += 1;
            table.joined.insert(node.into_node(table.joins, group));
            table
                .names
                .insert(name_node.into_node(name.key(table.joins), ()));
            table.joins
        };
        let subscriber = Subscriber {
            groups: self.clone(),
            group: serial,
            messenger,
        };
        let mut subscription = subscribe(subscriber).inspect_err(|_| self.leave_one(serial))?;
        // The consumer may have heard of the group, and left it, by now.
        if let Some(group) = self.table.lock().joined.get_mut(&serial) {
            group.subscription = subscription.take();
        }
        Ok(())
    }

    /// Of several joins of one group, leaves that with the very same name, or else the last.
    pub(crate) fn leave(&self, name: GroupName) {
        let from = |kept_at| self.table.lock().latest_from(name.address, kept_at);
        let found = match from(name.kept_at) {
            Some((kept_at, serial)) if kept_at == name.kept_at => Some(serial),
            _ => iter::successors(from(0), |(kept_at, _)| from(kept_at.checked_add(1)?))
                .map(|(_, serial)| serial)
                .max(),
        };
        if let Some(serial) = found {
            self.leave_one(serial);
        }
    }

    /// Leaves every group, and joins none from now on.
    pub(crate) fn close(&self) {
        self.table.lock().closed = true;
        let first = || self.table.lock().joined.keys().next().copied();
        while let Some(serial) = first() {
            self.leave_one(serial);
        }
    }

    /// Once this returns the consumer may free the cookie, unless it is the handler itself.
    fn leave_one(&self, serial: u64) {
        let this_task = current!().pid();
        let mut table = self.table.lock();
        let group = table.remove(serial);
        while (table.telling).is_some_and(|(told, task)| told == serial && task != this_task) {
            self.told.wait(&mut table);
        }
        drop(table);
        drop(group);
    }

    /// Context: any.
    pub(crate) fn has_news(&self) -> bool {
        !self.table.lock().news.is_empty()
    }

    /// Gives `report` the oldest news, if there is any. One task at a time may call this.
    pub(crate) fn tell(&self, report: impl FnOnce(Cookie, Result<GroupRec>)) -> Option<()> {
        let (cookie, outcome) = {
            let table = &mut *self.table.lock();
            let news = table.news.pop()?;
            let cookie = table.joined.get(&news.group)?.cookie;
            table.telling = Some((news.group, current!().pid()));
            (cookie, news.outcome)
        };
        report(cookie, outcome);
        self.table.lock().telling = None;
        self.told.notify_all();
        Some(())
    }
}
