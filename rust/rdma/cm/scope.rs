// SPDX-License-Identifier: GPL-2.0

//! What keeps a module's listeners and connections from outlasting it.

use crate::os::{
    fifo::{
        Fifo,
        FifoReservation,
        Ticket, //
    },
    lender::Lender,
    noio::NoIo,
    workqueue::WorkQueue, //
};
use crate::verbs::SharedReceives;
use kernel::{
    new_condvar, new_mutex,
    prelude::*,
    sync::{
        Arc,
        CondVar,
        Mutex, //
    },
    workqueue::{
        HasWork,
        WorkItem, //
    },
};

/// The kernel's default.
const UNLIMITED: u16 = 0;

/// The home of some listeners and connections, with the work queue that their handlers run in.
///
/// Dropping it closes them all, and waits until their handlers have been dropped. That may sleep,
/// and would never end if one of those handlers did it, or a [direct](super::Options::direct) one.
///
/// # Examples
///
/// ```
/// use rdma::cm::{Connection, ConnectionHandler, Scope};
///
/// /// Fields are dropped in order, and any order would do.
/// struct MyModule<H: ConnectionHandler> {
///     _connection: Connection<H>,
///     _scope: Scope,
/// }
/// ```
pub struct Scope(pub(super) Arc<Home>);

/// How a scope is set up. Start from the default, and change fields.
///
/// # Examples
///
/// ```
/// use kernel::prelude::*;
/// use rdma::cm::{Scope, ScopeOptions};
///
/// fn for_storage() -> Result<Scope> {
///     let mut options = ScopeOptions::default();
///     options.for_reclaim = true;
///     Scope::with_options(c"my_disk", &options)
/// }
/// ```
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct ScopeOptions {
    /// Whether its handlers run even when no thread can be started, and start no I/O when they
    /// allocate, as storage needs. They may then not wait for each other, nor flush a work queue
    /// that lacks a rescuer.
    pub for_reclaim: bool,
    /// How many buffers the queue of [`Receives::Shared`](crate::verbs::Receives::Shared) has on
    /// each device; 1,024 by default. When they run out, peers wait, or on iWARP are disconnected.
    pub shared_buffers: u32,
    /// The size of each of those, in bytes; 4,096 by default.
    pub shared_size: u32,
}

impl Default for ScopeOptions {
    fn default() -> Self {
        Self {
            for_reclaim: false,
            shared_buffers: 1024,
            shared_size: 4096,
        }
    }
}

impl Scope {
    /// Creates a scope. `owner` is the name that `rdma-cm` and `rdma resource` show.
    ///
    /// Context: may sleep.
    pub fn new(owner: &'static CStr) -> Result<Self> {
        Self::with_options(owner, &ScopeOptions::default())
    }

    /// As [`Scope::new`], with options.
    ///
    /// Context: may sleep.
    pub fn with_options(owner: &'static CStr, options: &ScopeOptions) -> Result<Self> {
        let shared = SharedReceives::new(owner, options.shared_buffers, options.shared_size)?;
        let home = pin_init!(Home {
            owner,
            for_reclaim: options.for_reclaim,
            shared,
            queue: Lender::default(),
            members <- new_mutex!(Members::default(), "Scope::members"),
            member_left <- new_condvar!("Scope::member_left"),
        });
        let home = Arc::pin_init(home, GFP_KERNEL)?;
        home.queue.fill(|| match options.for_reclaim {
            true => WorkQueue::per_cpu_for_reclaim(owner, UNLIMITED),
            false => WorkQueue::per_cpu(owner, UNLIMITED),
        })?;
        Ok(Self(home))
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        let mut members = self.0.members.lock();
        members.closed = true;
        members.all.iter().for_each(|member| member.clone().close());
        while !members.all.is_empty() {
            self.0.member_left.wait(&mut members);
        }
        drop(members);
        drop(self.0.queue.close());
    }
}

/// A listener or a connection.
pub(super) trait Member: Send + Sync {
    /// Has its work release everything, and then [`Home::leave`].
    ///
    /// Context: any.
    fn close(self: Arc<Self>);
}

#[derive(Default)]
struct Members {
    all: Fifo<Arc<dyn Member>>,
    closed: bool,
}

/// The part of a scope that its members hold. The last of them may drop it in any context.
#[pin_data]
pub(super) struct Home {
    pub(super) owner: &'static CStr,
    for_reclaim: bool,
    pub(super) shared: Arc<SharedReceives>,
    queue: Lender<WorkQueue>,
    #[pin]
    members: Mutex<Members>,
    #[pin]
    member_left: CondVar,
}

impl Home {
    /// Enters `member`, unless the scope is being dropped. `keep` runs before the scope can close
    /// it.
    ///
    /// Context: may sleep.
    pub(super) fn join(&self, member: Arc<dyn Member>, keep: impl FnOnce(Ticket)) -> Result {
        let room = FifoReservation::new(GFP_KERNEL)?;
        let mut members = self.members.lock();
        if members.closed {
            return Err(ECONNABORTED);
        }
        keep(members.all.push(room, member));
        Ok(())
    }

    /// Context: may sleep.
    pub(super) fn leave(&self, ticket: Ticket) {
        self.members.lock().all.remove(ticket);
        self.member_left.notify_all();
    }

    /// Returns what to hold while a member's handler or work runs.
    ///
    /// Context: in a task.
    #[inline]
    pub(super) fn enter(&self) -> Option<NoIo> {
        self.for_reclaim.then(NoIo::begin)
    }

    /// Has a member's work run. No two runs of one member overlap.
    ///
    /// Context: any.
    pub(super) fn wake<T>(&self, member: &Arc<T>)
    where
        T: WorkItem<Pointer = Arc<T>> + HasWork<T> + Send + Sync + 'static,
    {
        if let Some(queue) = self.queue.borrow() {
            queue.enqueue(member);
        }
    }
}
