// SPDX-License-Identifier: GPL-2.0

//! One id's unread events, and the room for those to come. Context: atomic, unless stated.
//!
//! A call that will be answered by an event leaves room for that first. Each kind that comes
//! unasked has a place, which a repeat shares for as long as it is unread. So an idle or
//! established id has only those places.

use crate::context::Context;
use kernel::{
    alloc::{
        flags::__GFP_NOWARN,
        Flags, //
    },
    prelude::*,
    sync::{
        Arc,
        UniqueArc, //
    }, //
};
use rdma::{
    impl_linked,
    os::{
        memcg,
        tree::{
            Link,
            Tree, //
        }, //
    },
    proto::{
        uapi::shared::AhAttr,
        ucma::{
            Delivery,
            Offer, //
        }, //
    },
    rdma_cm::EventType,
    user::Ticket, //
};

const UNASKED: [EventType; 8] = [
    EventType::Unreachable,
    EventType::Rejected,
    EventType::Disconnected,
    EventType::AltPathError,
    EventType::TimewaitExit,
    EventType::AddrChange,
    EventType::DeviceRemoval,
    EventType::AltPathLoaded,
];

/// The place of a rejection, and of a request that was withdrawn after its reply.
const REJECTED: usize = 1;

/// Only so many of those, from the first, can have a status other than zero.
const WITH_STATUS: usize = 4;

/// What an event is about.
pub(crate) enum Subject {
    /// The id that has it.
    Id,
    /// With the group's number.
    Group(u32),
    /// The new id, which joins the channel that this is read from.
    Request(Arc<Context>),
}

/// An event that has memory of its own.
pub(crate) struct Record {
    order: Link<Ticket>,
    pub(crate) subject: Subject,
    /// It gets its cookie and its number when it is read.
    pub(crate) delivery: Delivery,
}

impl_linked!(Record, 0, order: Ticket);

/// The memory for one event.
pub(crate) type Room = UniqueArc<Record>;

impl Record {
    /// Context: as `flags` allow.
    pub(crate) fn room(subject: Subject, flags: Flags) -> Result<Room> {
        let blank = init!(Self {
            order: Link::default(),
            subject,
            delivery: Delivery::BLANK,
        });
        UniqueArc::init(blank, flags)
    }

    /// Writes an event into a blank room.
    pub(crate) fn fill(&mut self, news: &News<'_>) {
        self.delivery.set_kind(news.kind, news.status);
        if let Some((said, destination)) = news.detail {
            self.delivery.set_detail(said, destination);
        }
    }
}

/// An event that has been looked at.
pub(crate) enum Unread {
    Recorded(Arc<Record>),
    /// With its status.
    Unasked(EventType, i32),
}

impl Unread {
    pub(crate) fn subject(&self) -> &Subject {
        match self {
            Self::Recorded(record) => &record.subject,
            Self::Unasked(..) => &Subject::Id,
        }
    }

    /// Returns the response, which lacks the cookie and the number.
    #[inline]
    pub(crate) fn delivery(&self) -> Delivery {
        match *self {
            Self::Recorded(ref record) => record.delivery,
            Self::Unasked(kind, status) => {
                let mut delivery = Delivery::BLANK;
                delivery.set_kind(kind as u32, status);
                delivery
            }
        }
    }
}

/// An event as it comes in.
pub(crate) struct News<'a> {
    /// An `enum rdma_cm_event_type`.
    pub(crate) kind: u32,
    pub(crate) status: i32,
    /// What the peer has said, and on an id for datagrams where to send them.
    pub(crate) detail: Option<(&'a Offer<'a>, Option<&'a AhAttr>)>,
}

impl News<'_> {
    /// Returns whether a call may have left room for it.
    fn is_answer(&self) -> bool {
        use EventType::*;
        match EventType::from_raw(self.kind) {
            // As the answer to a request for a datagram service.
            Some(Unreachable) => self.detail.is_some(),
            Some(
                ConnectResponse | Established | Rejected | ConnectError | AddrResolved | AddrError
                | RouteResolved | RouteError | AddrInfoResolved | AddrInfoError,
            ) => true,
            _ => false,
        }
    }
}

pub(crate) struct Mailbox {
    /// Blank ones have [`Ticket::NEVER`]. No more than three calls can be unanswered or under way.
    records: Tree<Record, 0>,
    /// For each of [`UNASKED`]. A vacant place has [`Ticket::NEVER`].
    places: KBox<[Ticket; UNASKED.len()]>,
    statuses: [i32; WITH_STATUS],
}

impl Mailbox {
    /// Context: may sleep.
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            records: Tree::default(),
            places: KBox::new([Ticket::NEVER; UNASKED.len()], memcg::flags())?,
            statuses: [0; WITH_STATUS],
        })
    }

    /// Keeps `room` for the answer to a call.
    pub(crate) fn reserve(&mut self, room: Room) {
        self.push(Ticket::NEVER, room);
    }

    /// Takes back one of those rooms.
    pub(crate) fn take_spare(&mut self) -> Option<Room> {
        let (_, spare) = self.records.pop_last_if(|it| it == Ticket::NEVER)?;
        Arc::into_unique_or_drop(spare).map(Pin::into_inner)
    }

    /// Queues an event in a room of its own.
    pub(crate) fn push(&mut self, ticket: Ticket, room: Room) {
        self.records.push(ticket, room.into());
    }

    /// Queues an event of the id itself. That fails only for one that no manager reports then.
    pub(crate) fn post(&mut self, ticket: Ticket, news: &News<'_>) -> Result {
        let place = match EventType::from_raw(news.kind) {
            // Either is a request's last event, so one place serves.
            Some(EventType::ConnectError) if news.status == ECONNABORTED.to_errno() => {
                Some(REJECTED)
            }
            kind => UNASKED.iter().position(|&it| Some(it) == kind),
        };
        let spare = news.is_answer().then(|| self.take_spare()).flatten();
        let room = spare.or_else(|| {
            // A peer that rejects after it has answered is heard in any case, but perhaps not its
            // data.
            let is_wanted = place.is_none() || news.detail.is_some();
            is_wanted.then(|| Record::room(Subject::Id, GFP_NOWAIT | __GFP_NOWARN).ok())?
        });
        if let Some(mut room) = room {
            room.fill(news);
            self.push(ticket, room);
            return Ok(());
        }
        let place = place.ok_or(ENOMEM)?;
        self.places[place] = self.places[place].min(ticket);
        if let Some(status) = self.statuses.get_mut(place) {
            *status = news.status;
        }
        Ok(())
    }

    /// Returns the ticket of the oldest event.
    pub(crate) fn first(&self) -> Option<Ticket> {
        let recorded = self.records.first().map_or(Ticket::NEVER, |it| it.0);
        Some(self.places.iter().copied().fold(recorded, Ord::min)).filter(|&it| it != Ticket::NEVER)
    }

    /// Returns the ticket of a `CONNECT_RESPONSE`, if that is the oldest event that has a record.
    pub(crate) fn unread_reply(&self) -> Option<Ticket> {
        let (ticket, record) = self.records.first().filter(|it| it.0 != Ticket::NEVER)?;
        (record.delivery.kind() == EventType::ConnectResponse as u32).then_some(ticket)
    }

    fn place_of(&self, ticket: Ticket) -> Option<usize> {
        self.places.iter().position(|&it| it == ticket)
    }

    /// Returns the event that has `ticket`.
    pub(crate) fn get(&self, ticket: Ticket) -> Option<Unread> {
        if let Some(record) = self.records.get(&ticket) {
            return Some(Unread::Recorded(record.into()));
        }
        let place = self.place_of(ticket)?;
        let status = self.statuses.get(place).copied().unwrap_or(0);
        let is_withdrawal = place == REJECTED && status == ECONNABORTED.to_errno();
        Some(Unread::Unasked(
            if is_withdrawal {
                EventType::ConnectError
            } else {
                UNASKED[place]
            },
            status,
        ))
    }

    /// Takes an event out, if it is still there.
    pub(crate) fn remove(&mut self, ticket: Ticket, event: &Unread) -> Option<()> {
        match event {
            Unread::Recorded(record) => self.records.remove(record).map(drop),
            Unread::Unasked(..) => self
                .place_of(ticket)
                .map(|it| self.places[it] = Ticket::NEVER),
        }
    }

    /// Takes out the event that has `ticket`.
    pub(crate) fn discard(&mut self, ticket: Ticket) -> Option<Unread> {
        self.get(ticket).inspect(|it| _ = self.remove(ticket, it))
    }
}
