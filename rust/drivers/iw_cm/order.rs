// SPDX-License-Identifier: GPL-2.0

//! Whose turn it is. The events of each peer stand in a line, and only the first is due.
//!
//! One whose handler sleeps is passed, so that it holds up no other connection. But a server that
//! takes one client must hear of the old connection's end before the next request. So a close is
//! only set aside, and the peer's requests queue up behind it there.
//!
//! Nothing here allocates or walks with the lock held.

use crate::{
    id::Id,
    manager::Manager, //
};
use core::net::{
    IpAddr,
    Ipv4Addr, //
};
use kernel::{
    alloc::Flags,
    new_spinlock_irq,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::{
        Arc,
        SpinLockIrq, //
    },
    time::{
        Delta,
        Instant,
        Monotonic,
        Msecs, //
    },
    workqueue::WorkItem, //
};
use rdma::{
    addr::SockaddrStorage,
    os::workqueue, //
};

/// A handler that has taken this long is passed when it is found asleep.
pub(crate) const NAP: Msecs = 10;

/// No event holds up another for longer, whatever its handler does.
const LONGEST_TURN: Delta = Delta::from_secs(1);

/// The least of all addresses, which also stands for those that are of no IP family.
const NO_HOST: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);

/// Returns the host, in the one form that it has for sockets of either family.
pub(crate) fn host(address: &SockaddrStorage) -> IpAddr {
    address.parse().map_or(NO_HOST, |it| it.ip().to_canonical())
}

/// What stands in line.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Matter {
    /// How an id's connection began.
    Opening,
    /// That it has ended.
    Close,
    /// The request in this slot of a listener's backlog.
    Request(usize),
    /// A call that later events wait for. It is never due, and never passed.
    Call,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Line {
    Main,
    Aside,
    /// These hold up nothing, and are kept for their memory.
    Passed,
}

/// Names a place in line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    peer: IpAddr,
    number: u64,
}

type Place = (Line, Ticket);

/// An id's address in memory, and a ticket's number.
type DueKey = (usize, u64);
type DueRoom = RBTreeNodeReservation<DueKey, (Ticket, Matter)>;

struct Entry {
    id: Arc<Id>,
    matter: Matter,
    /// Until it becomes due.
    room: Option<DueRoom>,
    due_since: Option<Instant<Monotonic>>,
}

/// The memory for one place in line.
pub(crate) struct TurnReservation(RBTreeNodeReservation<Place, Entry>, DueRoom);

impl TurnReservation {
    /// Context: may sleep.
    pub(crate) fn new(flags: Flags) -> Result<Self> {
        let entry = RBTreeNodeReservation::new(flags)?;
        Ok(Self(entry, RBTreeNodeReservation::new(flags)?))
    }
}

/// A turn that is being taken. It must be given to [`Manager::end_turn`].
#[must_use]
pub(crate) struct Turn {
    pub(crate) ticket: Ticket,
    pub(crate) matter: Matter,
    room: DueRoom,
}

#[derive(Default)]
struct Lines {
    entries: RBTree<Place, Entry>,
    /// The turns that have come, and that their ids have yet to take.
    due: RBTree<DueKey, (Ticket, Matter)>,
    issued: u64,
    /// Whether the manager's watch is set.
    watched: bool,
}

fn key_of(id: &Id) -> usize {
    core::ptr::from_ref(id).addr()
}

impl Lines {
    /// Returns the first place from `from` on that can hold up another.
    fn next_place(&self, from: Place) -> Option<Place> {
        let place = *self.entries.cursor_lower_bound(&from)?.current().0;
        (place.0 != Line::Passed).then_some(place)
    }

    fn first(&self, line: Line, peer: IpAddr) -> Option<Place> {
        let place = self.next_place((line, Ticket { peer, number: 0 }))?;
        (place.0 == line && place.1.peer == peer).then_some(place)
    }

    fn first_due(&self, id: &Id) -> Option<DueKey> {
        let key = *self.due.cursor_lower_bound(&(key_of(id), 0))?.current().0;
        (key.0 == key_of(id)).then_some(key)
    }

    fn shift(&mut self, from: Place, to: Line) -> Option<()> {
        let old = self.entries.get_mut(&from)?;
        let entry = Entry {
            id: old.id.clone(),
            room: old.room.take(),
            ..*old
        };
        let room = self.entries.remove_node(&from)?.into_reservation();
        self.entries.insert(room.into_node((to, from.1), entry));
        Some(())
    }

    /// Moves the first of a line on, unless it is due already.
    fn step(&mut self, line: Line, peer: IpAddr) -> Option<()> {
        let place @ (_, ticket) = self.first(line, peer)?;
        let behind_a_close = line == Line::Main && self.first(Line::Aside, peer).is_some();
        let entry = self.entries.get_mut(&place)?;
        if entry.room.is_some() && behind_a_close && matches!(entry.matter, Matter::Request(_)) {
            return self.shift(place, Line::Aside);
        }
        let (room, key) = (entry.room.take()?, (key_of(&entry.id), ticket.number));
        entry.due_since = Some(Instant::now());
        self.due.insert(room.into_node(key, (ticket, entry.matter)));
        entry.id.wake();
        Some(())
    }
}

/// The lines of all peers. Its lock is taken inside an id's.
#[pin_data]
pub(crate) struct Order {
    #[pin]
    lines: SpinLockIrq<Lines>,
}

impl Order {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            lines <- new_spinlock_irq!(Lines::default(), "iw_cm::order"),
        })
    }

    /// Context: any.
    pub(crate) fn is_due(&self, id: &Id) -> bool {
        self.lines.lock().first_due(id).is_some()
    }

    /// Returns the oldest of the id's turns that have come.
    ///
    /// Context: any.
    pub(crate) fn take_turn(&self, id: &Id) -> Option<Turn> {
        let mut lines = self.lines.lock();
        let key = lines.first_due(id)?;
        let (ticket, matter) = *lines.due.get(&key)?;
        let room = lines.due.remove_node(&key)?.into_reservation();
        Some(Turn {
            ticket,
            matter,
            room,
        })
    }

    /// Lets the peer's next event through.
    fn advance(&self, peer: IpAddr) {
        for line in [Line::Aside, Line::Main] {
            while self.lines.lock().step(line, peer).is_some() {}
        }
    }

    /// Takes the first of a line out of the way if it has been there too long.
    fn pass(&self, place: Place) -> Option<()> {
        let lines = self.lines.lock();
        let entry = lines.entries.get(&place)?;
        let (id, matter, since) = (entry.id.clone(), entry.matter, entry.due_since?);
        drop(lines);
        let to = match (place.0, matter) {
            _ if since.elapsed() >= LONGEST_TURN => Line::Passed,
            _ if !id.handler_sleeps() => return None,
            (Line::Main, Matter::Close) => Line::Aside,
            (_, Matter::Close) => return None,
            _ => Line::Passed,
        };
        self.lines.lock().shift(place, to)?;
        self.advance(place.1.peer);
        Some(())
    }
}

impl Manager {
    fn insert(
        self: &Arc<Self>,
        room: RBTreeNodeReservation<Place, Entry>,
        peer: IpAddr,
        entry: Entry,
    ) -> Ticket {
        let mut lines = self.order.lines.lock();
        let number = lines.issued;
        lines.issued = number.wrapping_add(1);
        let ticket = Ticket { peer, number };
        let node = room.into_node((Line::Main, ticket), entry);
        lines.entries.insert(node);
        lines.step(Line::Main, peer);
        if !core::mem::replace(&mut lines.watched, true) {
            workqueue::arm(self, NAP);
        }
        ticket
    }

    /// Puts an event of `id` in line. The id's work is queued when its turn has come.
    ///
    /// Context: any.
    pub(crate) fn line_up(
        self: &Arc<Self>,
        room: TurnReservation,
        peer: IpAddr,
        id: &Arc<Id>,
        matter: Matter,
    ) -> Ticket {
        let entry = Entry {
            id: id.clone(),
            matter,
            room: Some(room.1),
            due_since: None,
        };
        self.insert(room.0, peer, entry)
    }

    /// Holds back the events that `peer` causes from now on, for the length of a call on `id`.
    ///
    /// Context: any.
    pub(crate) fn hold_back(
        self: &Arc<Self>,
        room: TurnReservation,
        peer: IpAddr,
        id: &Arc<Id>,
    ) -> Turn {
        let entry = Entry {
            id: id.clone(),
            matter: Matter::Call,
            room: None,
            due_since: None,
        };
        Turn {
            ticket: self.insert(room.0, peer, entry),
            matter: Matter::Call,
            room: room.1,
        }
    }

    /// Ends a turn, and returns its memory.
    ///
    /// Context: may sleep.
    pub(crate) fn end_turn(&self, turn: Turn) -> Option<TurnReservation> {
        let mut lines = self.order.lines.lock();
        let node = [Line::Main, Line::Aside, Line::Passed]
            .into_iter()
            .find_map(|line| lines.entries.remove_node(&(line, turn.ticket)));
        drop(lines);
        self.order.advance(turn.ticket.peer);
        Some(TurnReservation(node?.into_reservation(), turn.room))
    }
}

/// The watch, which looks at the first of each line for as long as there are any.
impl WorkItem for Manager {
    type Pointer = Arc<Self>;

    fn run(manager: Arc<Self>) {
        let order = &manager.order;
        let at = |line, peer, number| (line, Ticket { peer, number });
        let start = at(Line::Main, NO_HOST, 0);
        let next_place = |from| order.lines.lock().next_place(from);
        let mut from = start;
        while let Some(place @ (line, ticket)) = next_place(from) {
            from = match order.pass(place) {
                Some(()) => place,
                None => at(line, ticket.peer, u64::MAX),
            };
        }
        // Under the lock, so that it is not set once the last id has gone.
        let mut lines = order.lines.lock();
        lines.watched = lines.next_place(start).is_some();
        if lines.watched {
            workqueue::arm(&manager, NAP);
        }
    }
}
