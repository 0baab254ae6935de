// SPDX-License-Identifier: GPL-2.0

//! All that a channel knows of one id. It moves with the id. Context: atomic, unless stated.

use crate::mailbox::{
    Mailbox,
    News,
    Room,
    Size,
    Subject, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    static_lock_class,
    sync::Arc,
    task::might_sleep, //
};
use rdma::{
    addr::Sockaddr,
    os::memcg::{
        self,
        MemCgroup, //
    },
    proto::ucma::Delivery,
    user::{
        Number,
        Numbers,
        Space,
        Ticket,
        Turn, //
    },
};

/// The numbers of ids.
pub(crate) struct Ids;

impl Space for Ids {
    type Value = ();

    fn numbers() -> &'static Numbers<()> {
        static NUMBERS: Numbers<()> = Numbers::new(c"rdma_ucm::ids", || static_lock_class!());
        &NUMBERS
    }
}

/// The numbers of multicast groups. Each leads to the number of its id.
pub(crate) struct Groups;

impl Space for Groups {
    type Value = u32;

    fn numbers() -> &'static Numbers<u32> {
        static NUMBERS: Numbers<u32> = Numbers::new(c"rdma_ucm::groups", || static_lock_class!());
        &NUMBERS
    }
}

/// An id that is in no channel yet. That of a request joins the one that it is read from.
pub(crate) struct Newcomer<C> {
    pub(crate) number: u32,
    pub(crate) context: Arc<C>,
    pub(crate) slot: RBTreeNode<u32, Slot<C>>,
}

impl<C> Newcomer<C> {
    /// Takes a number, and gives it to `make` for the context.
    ///
    /// Context: may sleep.
    pub(crate) fn new(uid: u64, make: impl FnOnce(u32) -> Result<Arc<C>>) -> Result<Self> {
        let taken = Number::take(())?;
        let (number, context) = (taken.get(), make(taken.get())?);
        let slot = Slot {
            number: taken,
            context: context.clone(),
            uid,
            mailbox: Mailbox::default(),
            turn: Turn::new()?,
            arrived: Ticket::default(),
            reported: 0,
            backlog: None,
            groups: RBTree::new(),
        };
        Ok(Self {
            number,
            context,
            slot: RBTreeNode::new(number, slot, memcg::flags())?,
        })
    }
}

/// What only a listener has.
pub(crate) struct Backlog {
    /// How many more requests may be unread.
    pub(crate) left: u32,
    pub(crate) payer: MemCgroup,
}

/// One join of a multicast group.
pub(crate) struct Group<C> {
    _number: Number<Groups>,
    uid: u64,
    /// Where the manager was given it. It is missing while the join is under way.
    pub(crate) address: Option<KBox<Sockaddr>>,
    /// For the outcome of the join, and for the loss of the group.
    rooms: [Option<Room<Newcomer<C>>>; 2],
    tickets: [Option<Ticket>; 2],
    pub(crate) reported: u32,
}

impl<C> Group<C> {
    /// Makes a group of the id that has `number`, and returns it with its own.
    ///
    /// Context: may sleep.
    pub(crate) fn new(id: u32, uid: u64) -> Result<(u32, RBTreeNode<u32, Self>)> {
        let taken = Number::take(id)?;
        let number = taken.get();
        let room = || {
            Room::new(Size::Detailed, memcg::flags())
                .map(|it| Some(it.about(Subject::Group(number))))
        };
        let group = Self {
            _number: taken,
            uid,
            address: None,
            rooms: [room()?, room()?],
            tickets: [None; 2],
            reported: 0,
        };
        Ok((number, RBTreeNode::new(number, group, memcg::flags())?))
    }
}

pub(crate) struct Slot<C> {
    number: Number<Ids>,
    pub(crate) context: Arc<C>,
    /// The program's cookie. librdmacm takes it for a pointer, so there are no events without one.
    pub(crate) uid: u64,
    pub(crate) mailbox: Mailbox<Newcomer<C>>,
    pub(crate) turn: Turn,
    /// When it came to this channel. The events that it has brought along count as that old.
    pub(crate) arrived: Ticket,
    /// How many events have been read, those of its groups and its requests included.
    pub(crate) reported: u32,
    pub(crate) backlog: Option<Backlog>,
    pub(crate) groups: RBTree<u32, Group<C>>,
}

impl<C> Slot<C> {
    /// Returns where in its channel's queue it belongs.
    pub(crate) fn next_turn(&self) -> Option<Ticket> {
        self.mailbox.first().map(|it| it.max(self.arrived))
    }

    /// Returns the backlog of a listener, or `EMFILE` if it is full.
    pub(crate) fn backlog_with_room(&mut self) -> Result<&mut Backlog> {
        let backlog = self.backlog.as_mut().ok_or(EINVAL)?;
        (backlog.left > 0).then_some(backlog).ok_or(EMFILE)
    }

    /// Queues an event of the id itself, or fails with `ENOENT` while it has no cookie.
    pub(crate) fn post(&mut self, ticket: Ticket, news: &News<'_>) -> Result {
        match self.uid {
            0 => Err(ENOENT),
            _ => self.mailbox.post(ticket, news),
        }
    }

    /// Queues news of a group, unless that has been left.
    pub(crate) fn post_to_group(
        &mut self,
        number: u32,
        ticket: Ticket,
        news: &News<'_>,
    ) -> Option<()> {
        let group = self.groups.get_mut(&number)?;
        let mut places = group.rooms.iter_mut().zip(&mut group.tickets);
        let (room, place) = places.find_map(|(room, place)| Some((room.take()?, place)))?;
        *place = Some(ticket);
        self.mailbox.push(ticket, room, news);
        Some(())
    }

    /// Takes a group out, and discards its unread events.
    pub(crate) fn remove_group(&mut self, number: u32) -> Option<Group<C>> {
        let group = self.groups.remove(&number)?;
        for ticket in group.tickets.into_iter().flatten() {
            self.mailbox.remove(ticket);
        }
        Some(group)
    }

    /// Builds the response for an event. If that is a request, `request` is given its context.
    pub(crate) fn read(&self, ticket: Ticket, request: &mut Option<Arc<C>>) -> Option<Delivery> {
        self.mailbox.read(ticket, |subject| match subject {
            Subject::Id => (self.uid, self.number.get()),
            Subject::Group(number) => (self.groups.get(number).map_or(0, |it| it.uid), *number),
            Subject::Request(new) => {
                *request = Some(new.context.clone());
                (self.uid, new.number)
            }
        })
    }

    /// Counts an event as read, if it is still there, and returns what it was about.
    pub(crate) fn consume(&mut self, ticket: Ticket) -> Option<Subject<Newcomer<C>>> {
        let subject = self.mailbox.remove(ticket)?;
        self.reported = self.reported.wrapping_add(1);
        // A listen can fail on one device after another has brought a request.
        let count = match &subject {
            Subject::Id => None,
            Subject::Group(number) => self.groups.get_mut(number).map(|it| &mut it.reported),
            Subject::Request(_) => self.backlog.as_mut().map(|it| &mut it.left),
        };
        if let Some(count) = count {
            *count = count.saturating_add(1);
        }
        Some(subject)
    }

    /// Takes apart a slot that has left its channel, and returns how many of its events were read.
    /// `destroy` is given its context, and that of each unread request.
    ///
    /// Context: may sleep.
    #[inline(never)]
    pub(crate) fn dissolve(mut self, destroy: impl Fn(&C)) -> u32 {
        // At once, or the id would seem to be in another channel.
        drop(self.number);
        destroy(&self.context);
        while let Some(ticket) = self.mailbox.first() {
            if let Some(Subject::Request(new)) = self.mailbox.remove(ticket) {
                destroy(&new.context);
            }
            might_sleep();
        }
        while let Some(group) = self.groups.cursor_front_mut() {
            group.remove_current();
            might_sleep();
        }
        self.reported
    }
}
