// SPDX-License-Identifier: GPL-2.0

//! Telling those who watch of events and failures.
//!
//! Anybody can make a broadcast slow, so no connection waits for one: its news is queued for a work
//! item. Nothing waits for memory or for a reader. What a socket should have got is counted
//! instead.

use super::{
    family,
    filter::Filter,
    owner::Numbers,
    Attr,
    Failure,
    Message,
    Name,
    Subject,
    Viewer, //
};
use crate::os::{
    fifo::{
        Fifo,
        FifoReservation, //
    },
    genetlink::{
        Family,
        Request,
        Socket, //
    },
    global::{
        GlobalMutex,
        GlobalSpinLock, //
    },
    memcg,
    net::Net,
    notifier::{
        self,
        Watch, //
    },
    workqueue, //
};
use kernel::{
    alloc::flags::__GFP_NOWARN,
    impl_has_work,
    new_work,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    static_lock_class,
    sync::{
        aref::ARef,
        Arc, //
    },
    task::might_sleep,
    workqueue::{
        Work,
        WorkItem, //
    }, //
};
use rdma_proto::report::Command;

const MAX_QUEUED: usize = 4096;

/// Each event is held against every filter, so users other than root have a limit.
const MAX_WATCHERS: usize = 128;
const MAX_WATCHERS_OF_A_USER: usize = 16;

enum News {
    Event(Subject, Name<32>, i32),
    Failure(Failure),
}

impl News {
    fn subject(&self) -> &Subject {
        match self {
            Self::Event(subject, ..) | Self::Failure(Failure { subject, .. }) => subject,
        }
    }

    fn write(&self, message: &Message, numbers: Numbers) {
        self.subject().write(message, numbers);
        match self {
            Self::Event(_, name, status) => {
                message.text(Attr::Event, name);
                message.put(Attr::Status, &status.to_ne_bytes());
            }
            Self::Failure(failure) => failure.write_cause(message),
        }
    }
}

/// A socket that has set a filter. One that has only joined the group gets all that it may see.
struct Watcher {
    socket: ARef<Socket>,
    filter: KBox<Filter>,
    /// The number of the first news that is for it.
    since: u64,
    offered: u64,
}

struct Audience {
    usher: Arc<Usher>,
    /// By the key of the socket.
    watchers: RBTree<usize, Watcher>,
    /// With the number of each.
    queue: Fifo<(u64, KBox<News>)>,
    next_number: u64,
}

impl Audience {
    fn has_room_for(&self, uid: u32) -> bool {
        let users = || self.watchers.values().map(|it| it.socket.uid());
        uid == 0
            || users().filter(|&it| it != 0).count() < MAX_WATCHERS
                && users().filter(|&it| it == uid).count() < MAX_WATCHERS_OF_A_USER
    }
}

static AUDIENCE: GlobalSpinLock<Audience> =
    GlobalSpinLock::new(c"rust_rdma::audience", || static_lock_class!());

static FAMILY: GlobalMutex<Family> =
    GlobalMutex::new(c"rust_rdma::family", || static_lock_class!());

/// Returns whether any socket is in the group.
///
/// Context: any.
#[inline]
pub fn is_watched() -> bool {
    family::has_listeners()
}

/// Tells of an event that a consumer is about to get.
///
/// Context: any.
#[inline(never)]
pub fn announce_event(subject: &Subject, name: &str, status: i32) {
    announce(subject, || {
        News::Event(*subject, Name::new(name.as_bytes()), status)
    });
}

/// Context: any.
#[inline(never)]
pub(super) fn announce_failure(failure: &Failure) {
    if is_watched() {
        announce(&failure.subject, || News::Failure(*failure));
    }
}

fn announce(subject: &Subject, news: impl FnOnce() -> News) -> Option<()> {
    let (mut audience, flags) = (AUDIENCE.lock(), GFP_NOWAIT | __GFP_NOWARN);
    let audience = (*audience).as_mut()?;
    for watcher in audience.watchers.values_mut() {
        watcher.offered += u64::from(watcher.filter.admits(subject));
    }
    let has_room = audience.queue.len() < MAX_QUEUED;
    let room = has_room.then(|| FifoReservation::new(flags))?.ok()?;
    let news = KBox::new(news(), flags).ok()?;
    audience.queue.push(room, (audience.next_number, news));
    audience.next_number += 1;
    let _may_be_queued = kernel::workqueue::system_dfl().enqueue(audience.usher.clone());
    Some(())
}

/// Returns what numbers `socket` is shown, if the news with this number is for it.
fn numbers_for(socket: &Socket, number: u64, subject: &Subject) -> Option<Numbers> {
    match AUDIENCE.lock().as_ref()?.watchers.get(&socket.key()) {
        Some(it) => (it.since <= number && it.filter.admits(subject))
            .then(|| it.filter.viewer.broadcast_numbers()),
        None => Viewer::of_socket(socket)
            .may_see(&subject.owner)
            .then_some(Numbers::None),
    }
}

/// Context: may sleep.
fn broadcast(family: &Family, number: u64, news: &News) {
    let (first, subject) = (Net::initial(), news.subject());
    let other = subject.owner.net().filter(|it| it.key() != first.key());
    for net in [Some(first), other.as_deref()].into_iter().flatten() {
        for numbers in [Numbers::Initial, Numbers::None] {
            // A socket may also listen to other namespaces than its own.
            let is_for = |it: &Socket| {
                it.net_cookie() == net.cookie() && numbers_for(it, number, subject) == Some(numbers)
            };
            let write = |message: &Message| news.write(message, numbers);
            let _counted_as_missed = family.multicast(net, Command::EventNtf as u8, write, &is_for);
        }
    }
}

/// Context: may sleep.
pub(super) fn set_filter(request: &Request<'_>) -> Result {
    let (socket, filter) = (request.socket(), Filter::of(request)?);
    let watcher = Watcher {
        socket: socket.into(),
        filter,
        since: 0,
        offered: 0,
    };
    let node = RBTreeNode::new(socket.key(), watcher, memcg::CALLERS)?;
    let mut guard = AUDIENCE.lock();
    let audience = (*guard).as_mut().ok_or(ENODEV)?;
    let former = audience.watchers.get(&socket.key());
    let (since, offered) = match former.map(|it| (it.since, it.offered)) {
        Some(counts) => counts,
        None if audience.has_room_for(socket.uid()) => (audience.next_number, 0),
        None => return Err(request.refuse(ENOSPC, c"too many sockets are watching")),
    };
    let _replaced = audience.watchers.insert(node);
    if let Some(watcher) = audience.watchers.get_mut(&socket.key()) {
        (watcher.since, watcher.offered) = (since, offered);
    }
    drop(guard);
    Ok(())
}

/// The reply is behind all that it counts.
///
/// Context: may sleep.
pub(super) fn tell_offered(request: &Request<'_>) -> Result {
    let look = |audience: &Audience| {
        let watcher = audience.watchers.get(&request.socket().key())?;
        Some((watcher.offered, audience.usher.clone()))
    };
    let found = AUDIENCE.lock().as_ref().and_then(look);
    let (offered, usher) =
        found.ok_or_else(|| request.refuse(EINVAL, c"this socket has not asked to watch"))?;
    workqueue::flush(&usher);
    request.reply(|message| message.number(Attr::Count, offered))
}

/// Broadcasts what is queued, and lets go of sockets that are closed.
#[pin_data]
struct Usher {
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for Usher { self.work }
}

impl WorkItem for Usher {
    type Pointer = Arc<Self>;

    /// What comes meanwhile queues another run, so a flush ends even in a flood.
    fn run(_: Arc<Self>) {
        let count = AUDIENCE.lock().as_ref().map_or(0, |it| it.queue.len());
        let next = || (*AUDIENCE.lock()).as_mut()?.queue.pop();
        if let Some(family) = &*FAMILY.lock() {
            for (number, news) in core::iter::from_fn(next).take(count) {
                broadcast(family, number, &news);
                might_sleep();
            }
        }
    }
}

impl notifier::Watcher for Usher {
    fn generic_socket_closed(&self) {
        let take_one = || {
            let mut audience = AUDIENCE.lock();
            let watchers = &mut (*audience).as_mut()?.watchers;
            let (&key, _) = watchers.iter().find(|it| it.1.socket.is_closed())?;
            watchers.remove(&key)
        };
        // Sockets are put with interrupts on.
        while take_one().is_some() {}
    }
}

/// While this exists, things are announced.
pub(super) struct Announcer {
    _closings: Watch<Usher>,
}

impl Announcer {
    /// Context: may sleep, as does dropping it.
    pub(super) fn new(family: Family) -> Result<Self> {
        let usher = pin_init!(Usher { work <- new_work!("rust_rdma::usher") });
        let usher = Arc::pin_init(usher, GFP_KERNEL)?;
        let _closings = Watch::sockets(usher.clone())?;
        *FAMILY.lock() = Some(family);
        *AUDIENCE.lock() = Some(Audience {
            usher,
            watchers: RBTree::new(),
            queue: Fifo::default(),
            next_number: 0,
        });
        Ok(Self { _closings })
    }
}

impl Drop for Announcer {
    fn drop(&mut self) {
        let audience = AUDIENCE.lock().take();
        audience.inspect(|it| workqueue::flush(&it.usher));
        // It is unregistered after the lock is released, since its calls wait for the usher.
        let _family = FAMILY.lock().take();
    }
}
