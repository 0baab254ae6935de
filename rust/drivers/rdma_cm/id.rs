// SPDX-License-Identifier: GPL-2.0

//! An id: one listener, or one end of a connection.
//!
//! This file keeps its parts in step. The calls and the events that move it are in files of their own.

use crate::{
    abi::{
        Handle,
        IdParams, //
    },
    index::{
        IndexReservation,
        Serial, //
    },
    lower::Lower,
    manager::Manager,
    multicast::{
        Groups,
        Messenger, //
    },
    neighbours::{
        Neighbour,
        Peer,
        PeerWatch, //
    },
    options::Options,
    pending::{
        Pending,
        Waiting, //
    },
    port::{
        Addressing,
        DeviceAttachment, //
    },
    qp::ManagedQp,
    query::RouteQuery,
    registry::{
        Number,
        Registry, //
    },
};
use kernel::{
    impl_has_work,
    new_spinlock_irq,
    new_work,
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq,
        SpinLockIrqGuard, //
    },
    time::{
        BootTime,
        Delta,
        Instant, //
    },
    workqueue::Work, //
};
use rdma::{
    addr::Resolution,
    device::DeviceKey,
    diagnosis::{
        names,
        Owner, //
    },
    os::{
        lender::{
            Lender,
            Loan, //
        },
        memcg::{
            self,
            MemCgroup, //
        },
        net::Net, //
    },
    path::PathRec,
    proto::cma::{
        Begun,
        Call,
        Claim,
        Depths,
        Ends,
        Machine,
        State, //
    },
    sa::Query,
    trace,
    verbs::{
        EventType,
        QpType, //
    },
};

/// The work that reports most events.
pub(crate) const EVENTS: u64 = 0;
/// The work that reports the end of a search for an address.
pub(crate) const SEARCH: u64 = 1;
/// The work that tells other ids that their peer has moved.
pub(crate) const MOVE: u64 = 2;

/// What has been said about read depths.
#[derive(Default)]
pub(crate) struct Negotiation {
    pub(crate) own: Depths,
    pub(crate) peer: Depths,
    pub(crate) agreed: Option<Depths>,
}

/// An id's port number.
#[derive(Clone, Copy)]
pub(crate) struct Binding {
    pub(crate) number: Number,
    /// Holds unless the consumer has chosen.
    pub(crate) family_only: bool,
}

/// Whatever may sleep when it is dropped holds the id, and is taken out by its destruction. So the
/// last reference to an id may go in any context.
///
/// It just fits a slab object of 2 KiB.
#[pin_data]
pub(crate) struct Id {
    #[pin]
    pub(crate) handle: Handle,
    manager: Arc<Manager>,
    serial: u64,
    owner: Owner,
    born: Instant<BootTime>,
    /// Set if this is a per-device listener.
    wildcard: Option<Arc<Id>>,
    #[pin]
    inner: SpinLockIrq<Inner>,
    #[pin]
    lower: Lender<Lower<Id>>,
    #[pin]
    events_work: Work<Self, EVENTS>,
    #[pin]
    search_work: Work<Self, SEARCH>,
    #[pin]
    move_work: Work<Self, MOVE>,
}

impl_has_work! {
    impl HasWork<Self, EVENTS> for Id { self.events_work }
    impl HasWork<Self, SEARCH> for Id { self.search_work }
    impl HasWork<Self, MOVE> for Id { self.move_work }
}

#[derive(Default)]
struct Inner {
    machine: Machine,
    options: Options,
    binding: Option<Binding>,
    attachment: Option<DeviceAttachment>,
    /// The latest search for the peer's address, which is kept after its end.
    search: Option<Arc<Resolution<Id>>>,
    query: RouteQuery,
    peer_watch: PeerWatch,
    depths: Negotiation,
    /// Zero until it is known.
    qkey: u32,
    /// From the first join on.
    groups: Option<Arc<Groups>>,
    pending: Pending,
    /// Who pays for the requests of a listener.
    payer: MemCgroup,
}

impl Serial for Id {
    fn serial(&self) -> u64 {
        self.serial
    }
}

impl Messenger for Id {
    fn news_came(self: Arc<Self>) {
        self.wake();
    }
}

/// Context: may sleep.
impl Id {
    /// Creates an id that has no consumer yet.
    pub(crate) fn create(
        manager: &Arc<Manager>,
        net: &Net,
        params: IdParams,
        owner: Owner,
        wildcard: Option<Arc<Self>>,
    ) -> Result<Arc<Self>> {
        Arc::pin_init(
            pin_init!(Self {
                handle <- Handle::new(net, params),
                manager: manager.clone(),
                serial: manager.next_serial(),
                owner,
                born: Instant::now(),
                wildcard,
                inner <- new_spinlock_irq!(Inner::default(), "rdma_cm::id"),
                lower <- Lender::new(),
                events_work <- new_work!("rdma_cm::events"),
                search_work <- new_work!("rdma_cm::search"),
                move_work <- new_work!("rdma_cm::move"),
            }),
            memcg::flags(),
        )
    }

    /// Lets C see the id's device, if it has one. That is final, so no call may still fail and
    /// give the device back.
    pub(crate) fn show_device(self: &Arc<Self>) {
        if let Some(attachment) = self.attachment() {
            Handle::list(self, attachment);
        }
    }

    /// Gives the id its device, unless either of them is going.
    pub(crate) fn attach(
        self: &Arc<Self>,
        registry: &mut Registry<Self>,
        memory: IndexReservation<DeviceKey, Self>,
        attachment: DeviceAttachment,
    ) -> Result {
        let mut inner = self.lock_unless_destroyed()?;
        if inner.attachment.is_some() {
            return Err(EINVAL);
        }
        registry.attach(memory, &attachment.port, self)?;
        inner.attachment = Some(attachment);
        Ok(())
    }

    /// Gives the id its port number, and the addresses that have it.
    pub(crate) fn bind(
        self: &Arc<Self>,
        registry: &mut Registry<Self>,
        memory: IndexReservation<Number, Self>,
        binding: Binding,
        addressing: &Addressing,
    ) -> Result {
        let mut inner = self.lock_unless_destroyed()?;
        registry.bind(memory, binding.number, self);
        inner.binding = Some(binding);
        self.handle.set_addressing(&mut inner, addressing);
        Ok(())
    }

    /// Takes away its device and its port number.
    pub(crate) fn release(&self, registry: &mut Registry<Self>) {
        let mut inner = self.inner.lock();
        if let Some(binding) = inner.binding.take() {
            registry.unbind(binding.number, self);
        }
        if let Some(attachment) = inner.attachment.take() {
            registry.detach(&attachment.port, self);
            self.manager.detached.notify_all();
        }
    }

    /// Keeps a search that is about to start from `addressing`, in place of the last one.
    pub(crate) fn keep_search(
        &self,
        search: Arc<Resolution<Self>>,
        addressing: &Addressing,
    ) -> Result {
        let mut inner = self.lock_unless_destroyed()?;
        self.handle.set_addressing(&mut inner, addressing);
        let previous = inner.search.replace(search);
        drop(inner);
        drop(previous);
        Ok(())
    }

    /// Has `query` cancelled when the id is destroyed.
    pub(crate) fn keep_query(&self, query: Query) {
        let too_late = self.inner.lock().query.keep(query);
        too_late.into_iter().for_each(Query::cancel);
    }

    /// Cancels the search and the query of an id that is being destroyed.
    pub(crate) fn stop_asking(&self) {
        let mut inner = self.inner.lock();
        let (search, query) = (inner.search.take(), inner.query.close());
        drop(inner);
        drop(search);
        query.into_iter().for_each(Query::cancel);
    }

    /// Returns its multicast groups, which are made for the first join.
    pub(crate) fn make_groups(&self) -> Result<Arc<Groups>> {
        let groups = self.groups().map_or_else(Groups::new, Ok)?;
        Ok(self
            .lock_unless_destroyed()?
            .groups
            .get_or_insert(groups)
            .clone())
    }

    /// Locks the QP that it moves for its consumer.
    pub(crate) fn qp(&self) -> ManagedQp<'_> {
        ManagedQp::of(&self.handle)
    }

    /// Gives it the lower id that `make` returns, unless it has had one.
    pub(crate) fn set_lower(&self, make: impl FnOnce() -> Result<Lower<Self>>) -> Result {
        self.lower.fill(make)
    }

    /// Takes the lower id out for good, once nobody uses it.
    pub(crate) fn close_lower(&self) -> Option<Lower<Self>> {
        self.lower.close()
    }
}

/// Context: any.
impl Id {
    /// Locks the id in order to store something that its destruction must take out again.
    ///
    /// A handler can have the id destroyed while the call that caused its event is still running.
    fn lock_unless_destroyed(&self) -> Result<SpinLockIrqGuard<'_, Inner>> {
        let inner = self.inner.lock();
        match inner.machine.state() {
            State::Destroying => Err(EINVAL),
            _ => Ok(inner),
        }
    }

    /// The one way to change the state, since `ib_core` reads a copy of it.
    pub(crate) fn step<R>(&self, change: impl FnOnce(&mut Machine) -> R) -> R {
        let mut inner = self.inner.lock();
        let from = inner.machine.state();
        let result = change(&mut inner.machine);
        let to = inner.machine.state();
        if from != to {
            self.handle.show_state(to);
            trace::rdma_transition(
                self.handle.number(),
                names::rdma_state(from),
                names::rdma_state(to),
            );
        }
        result
    }

    /// Does the `work` of a call in the state that it leads to, and goes back if that fails.
    ///
    /// Context: as `work` allows.
    pub(crate) fn attempt(&self, call: Call, work: impl FnOnce(Begun) -> Result) -> Result {
        let begun = self.step(|machine| machine.begin(call)).ok_or(EINVAL)?;
        work(begun).inspect_err(|_| {
            self.step(|machine| machine.undo(begun));
        })
    }

    pub(crate) fn state(&self) -> State {
        self.inner.lock().machine.state()
    }

    pub(crate) fn manager(&self) -> &Arc<Manager> {
        &self.manager
    }

    pub(crate) fn owner(&self) -> Owner {
        self.owner
    }

    pub(crate) fn age(&self) -> Delta {
        self.born.elapsed()
    }

    /// Returns the listener that this one listens for on one device.
    pub(crate) fn wildcard(&self) -> Option<&Self> {
        self.wildcard.as_deref()
    }

    /// Returns the id that the consumer knows this listener by.
    pub(crate) fn front(&self) -> &Self {
        self.wildcard().unwrap_or(self)
    }

    pub(crate) fn is_for_datagrams(&self) -> bool {
        self.handle.qp_type() == QpType::UD
    }

    /// Borrows the id of `ib_cm` or `iw_cm`. No loan may be held while the consumer is called.
    pub(crate) fn lower(&self) -> Option<Loan<'_, Lower<Self>>> {
        self.lower.borrow()
    }

    /// Passes on what the adapter has said of the QP. Nothing is allocated.
    pub(crate) fn notify(&self, event: EventType) -> Result {
        match &*self.lower().ok_or(EINVAL)? {
            // The consumer would wait for an event that is no longer reported.
            Lower::Ib(_) if self.state() == State::DeviceRemoval => Err(ENODEV),
            Lower::Ib(ib) => ib.notify(event),
            Lower::Iw(_) => Ok(()),
        }
    }

    pub(crate) fn attachment(&self) -> Option<DeviceAttachment> {
        self.inner.lock().attachment.clone()
    }

    pub(crate) fn is_on(&self, device: DeviceKey) -> bool {
        let inner = self.inner.lock();
        inner
            .attachment
            .as_ref()
            .is_some_and(|attachment| attachment.port.device_key() == device)
    }

    pub(crate) fn addressing(&self) -> Addressing {
        self.handle.addressing(&self.inner.lock())
    }

    pub(crate) fn set_addressing(&self, addressing: &Addressing) {
        self.handle
            .set_addressing(&mut self.inner.lock(), addressing);
    }

    pub(crate) fn number(&self) -> Option<Number> {
        Some(self.inner.lock().binding?.number)
    }

    /// Returns what it asks of its port number.
    pub(crate) fn claim(&self) -> Claim {
        let inner = self.inner.lock();
        let Ends { local, remote } = self.handle.addressing(&inner).ends;
        let by_default = inner.binding.is_some_and(|binding| binding.family_only);
        Claim {
            local,
            remote,
            reusable: inner.options.reusable,
            family_only: inner.options.family_only.unwrap_or(by_default),
        }
    }

    /// Stores an alternate path for the request, which must be yet to be sent.
    pub(crate) fn set_first_alternate_path(&self, path: &PathRec) -> Result {
        let mut inner = self.inner.lock();
        match inner.machine.state() {
            State::RouteResolved => self.handle.set_alternate_path(&mut inner, path),
            _ => Err(EINVAL),
        }
    }

    pub(crate) fn with_payer<R>(&self, change: impl FnOnce(&mut MemCgroup) -> R) -> R {
        change(&mut self.inner.lock().payer)
    }

    pub(crate) fn options(&self) -> Options {
        self.inner.lock().options
    }

    /// Lets `change` at the options, in a state that lasts meanwhile.
    pub(crate) fn configure<R>(&self, change: impl FnOnce(&mut Options, State) -> R) -> R {
        let inner = &mut *self.inner.lock();
        change(&mut inner.options, inner.machine.state())
    }

    pub(crate) fn with_depths<R>(&self, change: impl FnOnce(&mut Negotiation) -> R) -> R {
        change(&mut self.inner.lock().depths)
    }

    pub(crate) fn read_depths(&self) -> Result<Depths> {
        self.inner.lock().depths.agreed.ok_or(ENOTCONN)
    }

    pub(crate) fn with_qkey<R>(&self, change: impl FnOnce(&mut u32) -> R) -> R {
        change(&mut self.inner.lock().qkey)
    }

    pub(crate) fn groups(&self) -> Option<Arc<Groups>> {
        self.inner.lock().groups.clone()
    }

    pub(crate) fn with_peer_watch<R>(&self, change: impl FnOnce(&mut PeerWatch) -> R) -> R {
        change(&mut self.inner.lock().peer_watch)
    }

    /// Has it told if its peer's IP address comes to have another hardware address.
    pub(crate) fn watch_peer(
        self: &Arc<Self>,
        memory: IndexReservation<Peer, Self>,
        addressing: &Addressing,
    ) {
        let mut neighbours = self.manager.neighbours.lock();
        let (Some(ip), Ok(mut inner)) = (addressing.ends.remote.ip(), self.lock_unless_destroyed())
        else {
            return;
        };
        let neighbour = Neighbour {
            net: self.handle.net().key(),
            interface: addressing.link.interface,
            ip,
        };
        let (peer, now) = (
            (neighbour, addressing.link.destination),
            self.manager.next_serial(),
        );
        neighbours.enter(memory, self, &mut inner.peer_watch, peer, now);
    }

    pub(crate) fn stop_watching_peer(&self) {
        if self.with_peer_watch(|it| it.is_entered()) {
            let mut neighbours = self.manager.neighbours.lock();
            self.with_peer_watch(|it| neighbours.remove(self, it));
        }
    }

    pub(crate) fn with_pending<R>(&self, change: impl FnOnce(&mut Pending) -> R) -> R {
        change(&mut self.inner.lock().pending)
    }

    /// Has an event reported by the id's work.
    pub(crate) fn post(self: &Arc<Self>, event: Waiting) {
        self.with_pending(|it| it.add(event));
        self.wake();
    }

    /// Has the waiting events reported.
    pub(crate) fn wake(self: &Arc<Self>) {
        self.manager.events.enqueue::<_, EVENTS>(self);
    }
}
