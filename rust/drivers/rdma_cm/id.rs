// SPDX-License-Identifier: GPL-2.0

//! An id: one listener, or one end of a connection.
//!
//! This file keeps its parts in step. The calls and the events that move it are in files of their
//! own.

use crate::{
    abi::{
        Handle,
        IdParams, //
    },
    index::Serial,
    lower::Lower,
    manager::Manager,
    multicast::{
        Groups,
        Messenger, //
    },
    neighbours::Party,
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
        Attaching,
        Number,
        Registry, //
    },
    search::{
        self,
        Search, //
    }, //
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
    workqueue::Work, //
};
use rdma::{
    addr::Resolution,
    device::DeviceKey,
    diagnosis::{
        names, //
        Creator,
        Owner,
    },
    impl_linked,
    os::{
        lender::{
            Lender,
            Loan, //
        },
        memcg::{
            self,
            MemCgroup, //
        },
        net::Net,
        tree::Link, //
    },
    path::PathRec,
    proto::cma::{
        Begun,
        Call,
        Claim,
        Depths,
        Ends,
        Machine,
        PortSpace,
        State, //
    },
    sa::Query,
    trace,
    verbs::{
        EventType,
        QpType, //
    }, //
};

/// The link by which it has its port number.
pub(crate) const BOUND: u64 = 0;

/// Lets 32 bits hold an age of 13 years.
const MILLIS_PER_TICK: i64 = 100;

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
    pub(crate) space: PortSpace,
    pub(crate) port: u16,
    /// Holds unless the consumer has chosen.
    pub(crate) family_only: bool,
}

/// Whatever may sleep when it is dropped holds the id, and is taken out by its destruction. So the
/// last reference to an id may go in any context.
///
/// It just fits a slab object of 1 KiB.
#[pin_data]
pub(crate) struct Id {
    #[pin]
    pub(crate) handle: Handle,
    /// Set if this is a per-device listener.
    wildcard: Option<Arc<Id>>,
    bound: Link<Number>,
    lower: Lender<Lower<Id>>,
    #[pin]
    events: Work<Self>,
}

/// The rest of an id, which its handle keeps for it.
#[pin_data]
pub(crate) struct Parts {
    manager: Arc<Manager>,
    serial: u64,
    creator: Creator,
    born: u32,
    #[pin]
    inner: SpinLockIrq<Inner>,
}

impl_linked!(Id, BOUND, bound: Number);

impl_has_work! {
    impl HasWork<Self> for Id { self.events }
}

#[derive(Default)]
struct Inner {
    machine: Machine,
    options: Options,
    binding: Option<Binding>,
    watch: Option<Arc<Party>>,
    depths: Negotiation,
    /// Zero until it is known.
    qkey: u32,
    pending: Pending,
    rare: Option<KBox<Rare>>,
}

/// What an id needs only if it listens, joins, or has to ask for its way.
#[derive(Default)]
struct Rare {
    /// The latest search for the peer's address, which is kept after its end.
    search: Option<Arc<Resolution<Search>>>,
    query: RouteQuery,
    /// From the first join on.
    groups: Option<Arc<Groups>>,
    /// Who pays for the requests of a listener.
    payer: MemCgroup,
    backlog: c_int,
}

impl Serial for Id {
    fn serial(&self) -> u64 {
        self.parts().serial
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
    #[inline(never)]
    pub(crate) fn create(
        manager: Arc<Manager>,
        net: &Net,
        params: IdParams,
        creator: Creator,
        wildcard: Option<Arc<Self>>,
    ) -> Result<Arc<Self>> {
        let parts = pin_init!(Parts {
            serial: manager.next_serial(),
            born: (manager.age().as_millis() / MILLIS_PER_TICK) as u32,
            manager,
            creator,
            inner <- new_spinlock_irq!(Inner::default(), "rdma_cm::id"),
        });
        let flags = memcg::flags();
        let id = try_pin_init!(Self {
            handle <- Handle::new(net, params, parts, flags),
            wildcard,
            bound: Link::default(),
            lower: Lender::default(),
            events <- new_work!("rdma_cm::events"),
        });
        Arc::pin_init(id, flags)
    }

    /// Lets C see the id's device, if it has one. That is final, so no call may still fail and
    /// give the device back.
    pub(crate) fn show_device(self: &Arc<Self>) {
        Handle::list(self, None);
    }

    /// Gives the id its device, unless either of them is going.
    pub(crate) fn attach(
        self: &Arc<Self>,
        registry: &mut Attaching<'_>,
        attachment: DeviceAttachment,
    ) -> Result {
        let _inner = self.lock_unless_destroyed()?;
        if self.attachment().is_some() {
            return Err(EINVAL);
        }
        let port = attachment.port.clone();
        registry.attach(&port, self)?;
        (self.handle.attach(attachment)).inspect_err(|_| _ = registry.detach(&port, self))
    }

    /// Gives the id its port number, and the addresses that have it.
    pub(crate) fn bind(
        self: &Arc<Self>,
        registry: &mut Registry,
        binding: Binding,
        addressing: &Addressing,
    ) -> Result {
        let mut inner = self.lock_unless_destroyed()?;
        registry.bind(self.number_of(binding), self);
        inner.binding = Some(binding);
        self.handle.set_addressing(&mut inner, addressing);
        Ok(())
    }

    /// Takes away its port number, and notes that it has left the device of `attachment`.
    pub(crate) fn release(
        self: &Arc<Self>,
        registry: &mut Registry,
        attachment: Option<DeviceAttachment>,
    ) {
        if registry.unbind(self) {
            self.parts().inner.lock().binding = None;
        }
        self.leave_device(registry, attachment);
    }

    /// Notes that it has left the device of `attachment`.
    pub(crate) fn leave_device(
        &self,
        registry: &mut Registry,
        attachment: Option<DeviceAttachment>,
    ) {
        let is_awaited = attachment.is_some_and(|it| registry.detach(&it.port, self));
        if is_awaited || self.wildcard.is_some() {
            self.manager().detached.notify_all();
        }
    }

    /// Lets `change` at what few ids need, which is allocated for the first that does.
    #[inline(never)]
    fn with_rare<R>(&self, change: impl FnOnce(&mut Rare) -> R) -> Result<R> {
        let is_missing = self.parts().inner.lock().rare.is_none();
        let mut new = is_missing
            .then(|| KBox::new(Rare::default(), memcg::flags()))
            .transpose()?;
        let mut inner = self.lock_unless_destroyed()?;
        if inner.rare.is_none() {
            inner.rare = new.take();
        }
        inner.rare.as_deref_mut().map(change).ok_or(ENOMEM)
    }

    /// Keeps a search that is about to start, in place of the last one.
    pub(crate) fn keep_search(&self, search: &Arc<Resolution<Search>>) -> Result {
        self.with_rare(|it| it.search.replace(search.clone()))
            .map(drop)
    }

    /// Has the query that `start` sends cancelled when the id is destroyed.
    pub(crate) fn keep_query(&self, start: impl FnOnce() -> Result<Query>) -> Result {
        self.with_rare(|_| ())?;
        let query = start()?;
        let too_late =
            (self.parts().inner.lock().rare.as_mut()).and_then(|it| it.query.keep(query));
        too_late.into_iter().for_each(Query::cancel);
        Ok(())
    }

    /// Cancels the search and the query of an id that is being destroyed, and ends the watch on its
    /// peer.
    ///
    /// Returns its multicast groups.
    pub(crate) fn stop_asking(&self) -> Option<Arc<Groups>> {
        let mut inner = self.parts().inner.lock();
        let watch = inner.watch.take();
        let rare =
            (inner.rare.as_mut()).map(|it| (it.search.take(), it.query.close(), it.groups.clone()));
        drop(inner);
        if let Some(party) = watch {
            self.manager().neighbours.leave(self, &party);
        }
        let (search, query, groups) = rare?;
        search.into_iter().for_each(search::cancel);
        query.into_iter().for_each(Query::cancel);
        groups
    }

    /// Returns its multicast groups, which are made for the first join.
    pub(crate) fn make_groups(&self) -> Result<Arc<Groups>> {
        let groups = self.groups().map_or_else(Groups::new, Ok)?;
        self.with_rare(|it| it.groups.get_or_insert_with(|| groups.clone()).clone())
    }

    /// Has the caller's payer, if any, pay for the requests of this listener.
    pub(crate) fn note_listening(&self, backlog: c_int) -> Result {
        self.with_rare(|it| (it.payer, it.backlog) = (MemCgroup::paying(), backlog))
    }

    /// Has it told if its peer's IP address comes to have another hardware address.
    pub(crate) fn watch_peer(self: &Arc<Self>, addressing: &Addressing) -> Result {
        let neighbours = &self.manager().neighbours;
        let former = self.parts().inner.lock().watch.take();
        former.inspect(|party| neighbours.leave(self, party));
        let Some(party) = neighbours.enter(self, addressing)? else {
            return Ok(());
        };
        match self.lock_unless_destroyed() {
            Ok(mut inner) => inner.watch = Some(party),
            Err(_) => neighbours.leave(self, &party),
        }
        Ok(())
    }

    /// Stores an alternate path for the request, which must be yet to be sent.
    pub(crate) fn set_first_alternate_path(&self, path: &PathRec) -> Result {
        if self.state() == State::RouteResolved {
            self.handle.make_room_for_alternate_path()?;
        }
        let mut inner = self.parts().inner.lock();
        match inner.machine.state() {
            State::RouteResolved => self.handle.set_alternate_path(&mut inner, path),
            _ => Err(EINVAL),
        }
    }

    /// Locks the QP that it moves for its consumer.
    pub(crate) fn qp(&self) -> ManagedQp<'_> {
        ManagedQp::of(&self.handle)
    }

    /// Returns whether it has one, or has had one that the consumer has freed.
    pub(crate) fn has_qp(&self) -> bool {
        self.handle.may_have_qp() && self.qp().exists()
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
    fn parts(&self) -> &Parts {
        self.handle.parts()
    }

    /// Locks the id in order to store something that its destruction must take out again.
    ///
    /// A handler can have the id destroyed while the call that caused its event is still running.
    fn lock_unless_destroyed(&self) -> Result<SpinLockIrqGuard<'_, Inner>> {
        let inner = self.parts().inner.lock();
        match inner.machine.state() {
            State::Destroying => Err(EINVAL),
            _ => Ok(inner),
        }
    }

    /// Starts something that its destruction must stop again, unless that has begun.
    pub(crate) fn unless_destroyed(&self, start: impl FnOnce()) {
        if let Ok(_inner) = self.lock_unless_destroyed() {
            start();
        }
    }

    /// The one way to change the state, since `ib_core` reads a copy of it.
    pub(crate) fn step<R>(&self, change: impl FnOnce(&mut Machine) -> R) -> R {
        let mut inner = self.parts().inner.lock();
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
        self.handle.shown_state()
    }

    pub(crate) fn manager(&self) -> &Arc<Manager> {
        &self.parts().manager
    }

    pub(crate) fn creator(&self) -> Creator {
        self.parts().creator
    }

    pub(crate) fn owner(&self) -> Owner {
        self.creator().in_net(self.handle.net())
    }

    pub(crate) fn age_ms(&self) -> u64 {
        let now = (self.manager().age().as_millis() / MILLIS_PER_TICK) as u32;
        u64::from(now.wrapping_sub(self.parts().born)) * MILLIS_PER_TICK as u64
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

    /// No loan may be held while the consumer is called, or the device is given back.
    pub(crate) fn attachment(&self) -> Option<Loan<'_, DeviceAttachment>> {
        self.handle.attachment()
    }

    pub(crate) fn is_on(&self, device: DeviceKey) -> bool {
        self.attachment()
            .is_some_and(|it| it.port.device_key() == device)
    }

    #[inline(never)]
    pub(crate) fn addressing(&self) -> Addressing {
        let inner = self.parts().inner.lock();
        Addressing {
            ends: self.handle.ends(&inner),
            link: self.handle.link(&inner),
        }
    }

    #[inline(never)]
    pub(crate) fn ends(&self) -> Ends {
        self.handle.ends(&self.parts().inner.lock())
    }

    /// Gives the id of a request what it starts with. `depths` are the peer's.
    pub(crate) fn start_as_request(
        &self,
        options: Options,
        depths: Depths,
        addressing: &Addressing,
    ) {
        let mut inner = self.parts().inner.lock();
        (inner.options, inner.depths.peer) = (options, depths);
        self.handle.set_addressing(&mut inner, addressing);
    }

    pub(crate) fn set_addressing(&self, addressing: &Addressing) {
        self.handle
            .set_addressing(&mut self.parts().inner.lock(), addressing);
    }

    fn number_of(&self, binding: Binding) -> Number {
        Number::new(self.handle.net().key(), binding.space, binding.port)
    }

    pub(crate) fn number(&self) -> Option<Number> {
        Some(self.number_of(self.parts().inner.lock().binding?))
    }

    /// Returns what it asks of its port number.
    pub(crate) fn claim(&self) -> Claim {
        let inner = self.parts().inner.lock();
        let Ends { local, remote } = self.handle.ends(&inner);
        let by_default = inner.binding.is_some_and(|binding| binding.family_only);
        Claim {
            local,
            remote,
            reusable: inner.options.reusable,
            family_only: inner.options.family_only.unwrap_or(by_default),
        }
    }

    pub(crate) fn payer(&self) -> MemCgroup {
        (self.parts().inner.lock().rare.as_ref())
            .map_or_else(MemCgroup::default, |it| it.payer.clone())
    }

    pub(crate) fn backlog(&self) -> c_int {
        self.parts()
            .inner
            .lock()
            .rare
            .as_ref()
            .map_or(0, |it| it.backlog)
    }

    pub(crate) fn options(&self) -> Options {
        self.parts().inner.lock().options
    }

    /// Lets `change` at the options, in a state that lasts meanwhile.
    pub(crate) fn configure<R>(&self, change: impl FnOnce(&mut Options, State) -> R) -> R {
        let inner = &mut *self.parts().inner.lock();
        change(&mut inner.options, inner.machine.state())
    }

    pub(crate) fn with_depths<R>(&self, change: impl FnOnce(&mut Negotiation) -> R) -> R {
        change(&mut self.parts().inner.lock().depths)
    }

    pub(crate) fn read_depths(&self) -> Result<Depths> {
        self.parts().inner.lock().depths.agreed.ok_or(ENOTCONN)
    }

    pub(crate) fn with_qkey<R>(&self, change: impl FnOnce(&mut u32) -> R) -> R {
        change(&mut self.parts().inner.lock().qkey)
    }

    pub(crate) fn groups(&self) -> Option<Arc<Groups>> {
        self.parts().inner.lock().rare.as_ref()?.groups.clone()
    }

    pub(crate) fn with_pending<R>(&self, change: impl FnOnce(&mut Pending) -> R) -> R {
        change(&mut self.parts().inner.lock().pending)
    }

    /// Has an event reported by the id's work.
    pub(crate) fn post(self: &Arc<Self>, event: Waiting) {
        self.with_pending(|it| it.add(event));
        self.wake();
    }

    /// Has the waiting events reported.
    pub(crate) fn wake(self: &Arc<Self>) {
        self.manager().events.enqueue(self);
    }
}
