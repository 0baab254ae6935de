// SPDX-License-Identifier: GPL-2.0

//! One id's unread events, and the room for those to come. Context: atomic, unless stated.
//!
//! A call that will be answered by an event leaves room for that first. Each kind that comes
//! unasked has a place of twelve bytes, which a repeat shares for as long as it is unread. So an
//! idle or established id has only those places.

use core::mem;
use kernel::{
    alloc::{
        flags::__GFP_NOWARN,
        Flags, //
    },
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
};
use rdma::{
    proto::ucma::{
        Delivery,
        Detail, //
    },
    rdma_cm::EventType,
    user::Ticket, //
};

const UNASKED: [EventType; 8] = [
    EventType::Unreachable,
    EventType::Rejected,
    EventType::Disconnected,
    EventType::TimewaitExit,
    EventType::AddrChange,
    EventType::DeviceRemoval,
    EventType::AltPathLoaded,
    EventType::AltPathError,
];

/// What an event is about, if not about the id that has it. `R` is a request.
pub(crate) enum Subject<R> {
    Id,
    /// With the group's number.
    Group(u32),
    Request(R),
}

struct Particulars<R> {
    detail: Detail,
    subject: Subject<R>,
}

enum Body<R> {
    Brief,
    /// What a program has written.
    Argument(u64),
    Detailed(KBox<Particulars<R>>),
}

struct Record<R> {
    kind: u32,
    status: i32,
    body: Body<R>,
}

/// How much an event has to say.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Size {
    /// Its kind and its status.
    Brief,
    Detailed,
}

/// The memory for one event.
pub(crate) struct Room<R> {
    node: RBTreeNodeReservation<Ticket, Record<R>>,
    body: Body<R>,
}

impl<R> Room<R> {
    /// Context: as `flags` allow.
    pub(crate) fn new(size: Size, flags: Flags) -> Result<Self> {
        let body = match size {
            Size::Brief => Body::Brief,
            Size::Detailed => Body::Detailed(KBox::new(
                Particulars {
                    detail: Detail::NONE,
                    subject: Subject::Id,
                },
                flags,
            )?),
        };
        Ok(Self {
            node: RBTreeNodeReservation::new(flags)?,
            body,
        })
    }

    /// Says what the event in a detailed room is about.
    pub(crate) fn about(mut self, subject: Subject<R>) -> Self {
        if let Body::Detailed(it) = &mut self.body {
            it.subject = subject;
        }
        self
    }

    pub(crate) fn with_argument(self, argument: u64) -> Self {
        Self {
            body: Body::Argument(argument),
            ..self
        }
    }
}

/// An event as it comes in.
pub(crate) struct News<'a> {
    /// An `enum rdma_cm_event_type`.
    pub(crate) kind: u32,
    pub(crate) status: i32,
    pub(crate) detail: Option<&'a Detail>,
}

impl News<'_> {
    /// Returns the room that a call has left for it, if it can be the answer to one.
    fn answers(&self) -> Option<Size> {
        use EventType::*;
        match EventType::from_raw(self.kind)? {
            ConnectResponse | Established | Rejected | ConnectError => Some(Size::Detailed),
            // As the answer to a request for a datagram service.
            Unreachable | AddrError if self.detail.is_some() => Some(Size::Detailed),
            AddrResolved | AddrError | RouteResolved | RouteError | AddrInfoResolved
            | AddrInfoError => Some(Size::Brief),
            _ => None,
        }
    }
}

pub(crate) struct Mailbox<R> {
    records: RBTree<Ticket, Record<R>>,
    /// Blank records. No more than three calls can be unanswered or under way.
    spares: RBTree<Ticket, Record<R>>,
    /// For each of [`UNASKED`]. The default stands for a vacant place.
    tickets: [Ticket; UNASKED.len()],
    statuses: [i32; UNASKED.len()],
}

impl<R> Default for Mailbox<R> {
    fn default() -> Self {
        Self {
            records: RBTree::new(),
            spares: RBTree::new(),
            tickets: Default::default(),
            statuses: Default::default(),
        }
    }
}

impl<R> Mailbox<R> {
    /// Keeps `room` for the answer to a call. The ticket only tells it from the others.
    pub(crate) fn reserve(&mut self, ticket: Ticket, room: Room<R>) {
        let blank = Record {
            kind: 0,
            status: 0,
            body: room.body,
        };
        self.spares.insert(room.node.into_node(ticket, blank));
    }

    /// Takes back one of those rooms.
    pub(crate) fn take_spare(&mut self, size: Size) -> Option<Room<R>> {
        let fits = |record: &Record<R>| matches!(record.body, Body::Brief) == (size == Size::Brief);
        let (&ticket, spare) = self.spares.iter_mut().find(|(_, it)| fits(it))?;
        let body = mem::replace(&mut spare.body, Body::Brief);
        let node = self.spares.remove_node(&ticket)?.into_reservation();
        Some(Room { node, body })
    }

    /// Queues an event in a room of its own.
    pub(crate) fn push(&mut self, ticket: Ticket, room: Room<R>, news: &News<'_>) {
        let Room { node, mut body } = room;
        if let (Body::Detailed(it), Some(detail)) = (&mut body, news.detail) {
            it.detail = *detail;
        }
        let record = Record {
            kind: news.kind,
            status: news.status,
            body,
        };
        self.records.insert(node.into_node(ticket, record));
    }

    /// Queues an event of the id itself. That fails only for one that no manager reports then.
    pub(crate) fn post(&mut self, ticket: Ticket, news: &News<'_>) -> Result {
        let place = UNASKED.iter().position(|&it| it as u32 == news.kind);
        let room = news
            .answers()
            .and_then(|size| self.take_spare(size))
            .or_else(|| {
                // A peer that rejects after it has answered is heard in any case, but perhaps not its data.
                let is_wanted = place.is_none() || news.detail.is_some();
                is_wanted.then(|| Room::new(Size::Detailed, GFP_NOWAIT | __GFP_NOWARN).ok())?
            });
        if let Some(room) = room {
            self.push(ticket, room, news);
            return Ok(());
        }
        let place = place.ok_or(ENOMEM)?;
        if self.tickets[place] == Ticket::default() {
            self.tickets[place] = ticket;
        }
        self.statuses[place] = news.status;
        Ok(())
    }

    /// Returns the ticket of the oldest event.
    pub(crate) fn first(&self) -> Option<Ticket> {
        let unasked = self.tickets.iter().filter(|&&it| it != Ticket::default());
        Iterator::chain(unasked, self.records.keys().next())
            .min()
            .copied()
    }

    fn place_of(&self, ticket: Ticket) -> Option<usize> {
        self.tickets.iter().position(|&it| it == ticket)
    }

    /// Builds the response for an event. `name` gives the cookie and the number that it is to have.
    pub(crate) fn read(
        &self,
        ticket: Ticket,
        name: impl FnOnce(&Subject<R>) -> (u64, u32),
    ) -> Option<Delivery> {
        let (kind, status, body) = match self.place_of(ticket) {
            Some(place) => (UNASKED[place] as u32, self.statuses[place], &Body::Brief),
            None => self
                .records
                .get(&ticket)
                .map(|it| (it.kind, it.status, &it.body))?,
        };
        let (uid, number) = name(match body {
            Body::Detailed(it) => &it.subject,
            _ => &Subject::Id,
        });
        let mut delivery = Delivery::new(uid, number, kind, status);
        match body {
            Body::Brief => (),
            Body::Argument(argument) => delivery.set_argument(*argument),
            Body::Detailed(it) => delivery.set_detail(&it.detail),
        }
        Some(delivery)
    }

    /// Takes an event out, if it is still there, and returns what it was about.
    pub(crate) fn remove(&mut self, ticket: Ticket) -> Option<Subject<R>> {
        if let Some(place) = self.place_of(ticket) {
            self.tickets[place] = Ticket::default();
            return Some(Subject::Id);
        }
        Some(match self.records.remove(&ticket)?.body {
            Body::Detailed(mut it) => mem::replace(&mut it.subject, Subject::Id),
            _ => Subject::Id,
        })
    }
}
