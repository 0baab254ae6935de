// SPDX-License-Identifier: GPL-2.0

//! Joining and leaving multicast groups. Context: may sleep.

use crate::{
    abi::{
        Cookie,
        HandlerLock,
        QpType, //
    },
    event::{
        Destination,
        Detail,
        Event,
        Kind, //
    },
    id::Id,
    port::Seat, //
};
use core::{
    cmp::Reverse,
    iter, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::Arc,
    task::Pid,
};
use rdma::{
    ah::AhAttr,
    os::{
        fifo::{
            Fifo,
            Room,
            Ticket, //
        },
        net::IgmpMembership,
    },
    proto::{
        cma::{
            multicast,
            roce_mtu,
            Address,
            Happening,
            PortSpace,
            State, //
        },
        ib::PathKind,
    },
    sa::{
        GroupRec,
        Join,
        Member,
        Membership, //
    },
};

const MULTICAST_QPN: u32 = 0xff_ffff;
const ROUTED_HOP_LIMIT: u8 = 64;

/// What keeps the group's packets coming. Dropping it may sleep.
#[expect(dead_code, reason = "only ever dropped")]
enum Subscription {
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
    rooms: [Option<Room<News>>; 2],
    queued: [Option<Ticket>; 2],
    subscription: Option<Subscription>,
}

pub(crate) struct Groups {
    joined: RBTree<u64, Group>,
    names: RBTree<NameKey, ()>,
    news: Fifo<News>,
    /// The group that the handler is hearing of, and the task that it runs in.
    telling: Option<(u64, Pid)>,
}

impl Default for Groups {
    fn default() -> Self {
        Self {
            joined: RBTree::new(),
            names: RBTree::new(),
            news: Fifo::default(),
            telling: None,
        }
    }
}

impl Groups {
    /// Context: any.
    pub(crate) fn has_news(&self) -> bool {
        !self.news.is_empty()
    }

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

struct Subscriber {
    id: Arc<Id>,
    group: u64,
}

impl Member for Subscriber {
    fn membership_changed(&self, outcome: Result<GroupRec>) {
        self.id.inner.lock().groups.post(self.group, outcome);
        self.id.wake();
    }
}

impl Id {
    pub(crate) fn join(
        self: &Arc<Self>,
        name: GroupName,
        join_state: u8,
        cookie: Cookie,
    ) -> Result {
        let (seat, address) = (self.seat().ok_or(EINVAL)?, &name.address);
        // A QP of the kernel would have to be attached to the group, which nothing does.
        if self.has_qp()
            || self.handle.qp_type() != QpType::UD
            || !matches!(self.state(), State::AddrBound | State::AddrResolved)
            || matches!(address, Address::Other(_))
        {
            return Err(EINVAL);
        }
        let serial = self.manager.next_serial();
        let group = Group {
            name,
            cookie,
            rooms: [Some(Room::new(GFP_KERNEL)?), Some(Room::new(GFP_KERNEL)?)],
            queued: [None; 2],
            subscription: None,
        };
        let node = RBTreeNode::new(serial, group, GFP_KERNEL)?;
        let name_node = RBTreeNode::new(name.key(serial), (), GFP_KERNEL)?;
        {
            let groups = &mut self.lock_unless_destroyed()?.groups;
            groups.joined.insert(node);
            groups.names.insert(name_node);
        }

        let subscriber = Subscriber {
            id: self.clone(),
            group: serial,
        };
        let subscribed = if seat.hardware().is_roce() {
            self.subscribe_on_ethernet(&seat, address, join_state, &subscriber)
        } else if seat.hardware().has_sa() {
            self.subscribe_with_sa(&seat, address, join_state, subscriber)
                .map(Some)
        } else {
            Err(ENOSYS)
        };
        let mut subscription = subscribed.inspect_err(|_| self.leave_group(serial))?;
        // The consumer may have heard of the group, and left it, by now.
        if let Some(group) = self.inner.lock().groups.joined.get_mut(&serial) {
            group.subscription = subscription.take();
        }
        Ok(())
    }

    fn subscribe_on_ethernet(
        &self,
        seat: &Seat,
        address: &Address,
        join_state: u8,
        subscriber: &Subscriber,
    ) -> Result<Option<Subscription>> {
        if address.is_unspecified() {
            return Err(EINVAL);
        }
        let (net, addressing) = (self.handle.net(), self.addressing());
        let mtu = net.device(addressing.link.interface).ok_or(ENODEV)?.mtu();
        let kind = seat.port.defaults().kind;
        let routed = match (kind, address) {
            (PathKind::RoceV2, Address::V4(group)) => Some(*group.ip()),
            (PathKind::RoceV2, _) => return Err(ENOTSUPP),
            _ => None,
        };
        roce_mtu(mtu).ok_or(EINVAL)?;
        let igmp = routed
            .filter(|_| join_state != multicast::SEND_ONLY)
            .map(|group| IgmpMembership::join(net, addressing.link.interface, group))
            .transpose()?;
        self.qkey_or_default()?;
        subscriber.membership_changed(Ok(GroupRec::on_ethernet(
            multicast::roce_group(address, kind),
            addressing.ends.local.roce_gid().unwrap_or_default(),
            routed.map_or(1, |_| ROUTED_HOP_LIMIT),
        )));
        Ok(igmp.map(Subscription::Igmp))
    }

    fn subscribe_with_sa(
        &self,
        seat: &Seat,
        address: &Address,
        join_state: u8,
        subscriber: Subscriber,
    ) -> Result<Subscription> {
        let (space, link) = (self.handle.space(), &self.addressing().link);
        let join = Join {
            like: GroupRec::broadcast(seat.hardware(), link)?,
            same_link_terms: space == PortSpace::IPOIB,
            group: multicast::ib_group(address, link, space),
            link,
            qkey: self.qkey_or_default()?,
            join_state,
        };
        let sa = self.manager.sa.borrow().ok_or(ENODEV)?;
        sa.join(seat.hardware(), &join, subscriber)
            .map(Subscription::Sa)
    }

    fn qkey_or_default(&self) -> Result<u32> {
        let qkey = self.inner.lock().qkey;
        match qkey {
            0 => self.use_default_qkey(),
            _ => Ok(qkey),
        }
    }

    /// Of several joins of one group, leaves that with the very same name, or else the last.
    pub(crate) fn leave(&self, name: GroupName) {
        let from = |kept_at| self.inner.lock().groups.latest_from(name.address, kept_at);
        let found = match from(name.kept_at) {
            Some((kept_at, serial)) if kept_at == name.kept_at => Some(serial),
            _ => iter::successors(from(0), |(kept_at, _)| from(kept_at.checked_add(1)?))
                .map(|(_, serial)| serial)
                .max(),
        };
        if let Some(serial) = found {
            self.leave_group(serial);
        }
    }

    pub(crate) fn leave_all_groups(&self) {
        let first = || self.inner.lock().groups.joined.keys().next().copied();
        while let Some(serial) = first() {
            self.leave_group(serial);
        }
    }

    /// Once this returns the consumer may free the cookie, unless it is the handler itself.
    fn leave_group(&self, serial: u64) {
        let this_task = current!().pid();
        let mut inner = self.inner.lock();
        let group = inner.groups.remove(serial);
        while inner
            .groups
            .telling
            .is_some_and(|(told, task)| told == serial && task != this_task)
        {
            self.news_told.wait(&mut inner);
        }
        drop(inner);
        drop(group);
    }

    /// Reports the oldest news. The handler cannot have the id destroyed over it.
    pub(crate) fn report_news(&self, held: &HandlerLock<'_>) -> Option<()> {
        let (outcome, cookie) = {
            let groups = &mut self.inner.lock().groups;
            let news = groups.news.pop()?;
            let cookie = groups.joined.get(&news.group)?.cookie;
            groups.telling = Some((news.group, current!().pid()));
            (news.outcome, cookie)
        };
        if self.step(|machine| machine.admit(Happening::Notice)) {
            let (kind, status, to) = match outcome.and_then(|rec| self.way_to_group(rec)) {
                Ok(to) => (Kind::MulticastJoin, 0, Some(to)),
                Err(error) => (Kind::MulticastError, error.to_errno(), None),
            };
            held.call(&Event::new(kind, status, Detail::Group(cookie, to)));
        }
        self.inner.lock().groups.telling = None;
        self.news_told.notify_all();
        Some(())
    }

    fn way_to_group(&self, rec: GroupRec) -> Result<Destination> {
        let seat = self.seat().ok_or(EINVAL)?;
        let qkey = if seat.hardware().has_sa() {
            self.agree_on_qkey(rec.qkey())?
        } else {
            self.inner.lock().qkey
        };
        let interface = self.handle.net().device(self.addressing().link.interface);
        let kind = seat.port.defaults().kind;
        Ok(Destination {
            way: AhAttr::to_group(seat.hardware(), rec, interface.as_deref(), kind)?,
            qpn: MULTICAST_QPN,
            qkey,
        })
    }
}
