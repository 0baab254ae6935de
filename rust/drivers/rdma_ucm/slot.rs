// SPDX-License-Identifier: GPL-2.0

//! All that an id's lock protects. Context: atomic, unless stated.

use crate::{
    channel::Channel,
    mailbox::{
        Mailbox,
        News,
        Record,
        Room,
        Subject,
        Unread, //
    }, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    static_lock_class,
    sync::Arc, //
};
use rdma::{
    addr::Sockaddr,
    os::memcg::{
        self,
        MemCgroup, //
    },
    user::{
        Number,
        Numbers,
        Space,
        Ticket, //
    }, //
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

/// What only a listener has.
pub(crate) struct Backlog {
    /// How many more requests may be unread.
    pub(crate) left: u32,
    pub(crate) payer: MemCgroup,
}

/// One join of a multicast group.
pub(crate) struct Group {
    _number: Number<Groups>,
    uid: u64,
    /// Where the manager was given it. It is missing while the join is under way.
    pub(crate) address: Option<KBox<Sockaddr>>,
    /// For the outcome of the join, and for the loss of the group.
    rooms: [Option<Room>; 2],
    tickets: [Option<Ticket>; 2],
    pub(crate) reported: u32,
}

impl Group {
    /// Makes a group of the id that has `number`, and returns it with its own.
    ///
    /// Context: may sleep.
    pub(crate) fn new(id: u32, uid: u64) -> Result<(u32, RBTreeNode<u32, Self>)> {
        let taken = Number::take(id)?;
        let number = taken.get();
        let room = || Record::room(Subject::Group(number), memcg::flags()).map(Some);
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

/// What an id has only once it has listened or joined.
#[derive(Default)]
pub(crate) struct Rare {
    pub(crate) backlog: Option<Backlog>,
    pub(crate) groups: RBTree<u32, Group>,
}

/// An event that is still queued, and the cookie and the number that it is read with.
pub(crate) struct Glimpse {
    pub(crate) ticket: Ticket,
    pub(crate) event: Unread,
    pub(crate) uid: u64,
    pub(crate) number: u32,
}

pub(crate) struct Slot {
    /// That of a request has none until it is read, and one that is destroyed has none again.
    pub(crate) channel: Option<Arc<Channel>>,
    /// Until it is destroyed.
    pub(crate) number: Option<Number<Ids>>,
    /// The program's cookie. librdmacm takes it for a pointer, so there are no events without one.
    pub(crate) uid: u64,
    pub(crate) mailbox: Mailbox,
    /// How many events have been read, those of its groups and its requests included.
    pub(crate) reported: u32,
    pub(crate) rare: Option<KBox<Rare>>,
}

impl Slot {
    /// Context: may sleep.
    pub(crate) fn new(number: Number<Ids>, uid: u64) -> Result<Self> {
        Ok(Self {
            channel: None,
            number: Some(number),
            uid,
            mailbox: Mailbox::new()?,
            reported: 0,
            rare: None,
        })
    }

    /// Returns whether it is at home in `channel`.
    pub(crate) fn is_in(&self, channel: &Channel) -> bool {
        self.channel
            .as_deref()
            .is_some_and(|it| core::ptr::eq(it, channel))
    }

    /// Returns the backlog of a listener, or `EMFILE` if it is full.
    pub(crate) fn backlog_with_room(&mut self) -> Result<&mut Backlog> {
        let backlog = self.backlog().ok_or(EINVAL)?;
        (backlog.left > 0).then_some(backlog).ok_or(EMFILE)
    }

    fn backlog(&mut self) -> Option<&mut Backlog> {
        self.rare.as_mut()?.backlog.as_mut()
    }

    pub(crate) fn group(&mut self, number: u32) -> Option<&mut Group> {
        self.rare.as_mut()?.groups.get_mut(&number)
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
        let group = self.group(number)?;
        let mut places = group.rooms.iter_mut().zip(&mut group.tickets);
        let (mut room, place) = places.find_map(|(room, place)| Some((room.take()?, place)))?;
        *place = Some(ticket);
        room.fill(news);
        self.mailbox.push(ticket, room);
        Some(())
    }

    /// Takes a group out, and discards its unread events. The id's turn must be set anew.
    pub(crate) fn remove_group(&mut self, number: u32) -> Option<Group> {
        let group = self.rare.as_mut()?.groups.remove(&number)?;
        for ticket in group.tickets.into_iter().flatten() {
            self.mailbox.discard(ticket);
        }
        Some(group)
    }

    /// Looks at the oldest event of the id that has `number`.
    pub(crate) fn glimpse(&self, number: u32) -> Option<Glimpse> {
        let ticket = self.mailbox.first()?;
        let event = self.mailbox.get(ticket)?;
        let (uid, number) = match event.subject() {
            Subject::Id => (self.uid, number),
            Subject::Group(number) => {
                let group = self.rare.as_ref().and_then(|it| it.groups.get(number));
                (group.map_or(0, |it| it.uid), *number)
            }
            Subject::Request(new) => (self.uid, new.number),
        };
        Some(Glimpse {
            ticket,
            event,
            uid,
            number,
        })
    }

    /// Counts an event as read, if it is still there.
    pub(crate) fn consume(&mut self, seen: &Glimpse) -> Option<()> {
        self.mailbox.remove(seen.ticket, &seen.event)?;
        self.reported = self.reported.wrapping_add(1);
        // A listen can fail on one device after another has brought a request.
        let count = match *seen.event.subject() {
            Subject::Id => None,
            Subject::Group(number) => self.group(number).map(|it| &mut it.reported),
            Subject::Request(_) => self.backlog().map(|it| &mut it.left),
        };
        if let Some(count) = count {
            *count = count.saturating_add(1);
        }
        Some(())
    }
}
