// SPDX-License-Identifier: GPL-2.0

//! The queues of a reliable QP: posting, completing, delivering, and the end of it all.
//!
//! A work comes back when the adapter has completed it well, or else when the QP has gone. So
//! nothing depends on how a driver flushes, and no failure can leave memory within a peer's reach.

use super::{
    books::Books,
    cq::{
        Report,
        Source,
        Ticket, //
    },
    hardware::Hardware,
    shape::Shape,
    work::{
        Role,
        Work, //
    },
    Breakage,
    Completion,
    EventType,
    Observer,
    Plan,
    SharedReceives, //
};
use crate::{
    bindings,
    device::Port,
    lock_class::with_class,
    os::lender::Lender,
    proto::cma::Depths, //
};
use core::{
    iter,
    mem, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::AtomicFlag,
        Arc,
        SpinLockIrq, //
    },
};

/// Something for the handler.
pub(crate) enum Delivery<'a> {
    /// A message has come in a buffer of the library's.
    Message(&'a [u8]),
    /// A copy has been sent.
    Sent,
    Completed(Completion),
    Room,
}

/// Once it is dismantled it is only memory, which any context may drop.
///
/// # Invariants
///
/// The works in `books` belong to `hardware`, or to its shared queue. Requests are posted only
/// under that lock, while `is_stopped` is not set, and their work goes into `posted` before it is
/// released.
#[pin_data]
pub(crate) struct Queues {
    pub(super) shape: Shape,
    tickets: KVVec<Ticket>,
    pub(super) hardware: Lender<Hardware>,
    /// Whether the peer has agreed to serve READs.
    pub(crate) may_read: AtomicFlag,
    #[pin]
    pub(super) books: SpinLockIrq<Books>,
}

impl Queues {
    /// Makes the queues. Nothing is posted yet.
    ///
    /// Context: may sleep.
    ///
    /// # Safety
    ///
    /// `create_qp` must return a new QP made of its arguments. After success the caller must call
    /// [`Queues::dismantle`], and only that may destroy the QP.
    pub(crate) unsafe fn new(
        port: Port,
        plan: &Plan,
        shared: &Arc<SharedReceives>,
        observer: Arc<dyn Observer>,
        create_qp: impl FnOnce(
            *mut bindings::ib_pd,
            &mut bindings::ib_qp_init_attr,
        ) -> Result<*mut bindings::ib_qp>,
    ) -> Result<Arc<Self>> {
        let this = Self::without_hardware(Shape::new(plan, &port)?)?;
        let attrs = bindings::ib_qp_init_attr {
            event_handler: Some(on_event),
            qp_context: Arc::as_ptr(&this).cast_mut().cast(),
            cap: this.shape.qp_capabilities(),
            sq_sig_type: bindings::IB_SIGNAL_REQ_WR,
            qp_type: bindings::IB_QPT_RC,
            ..Default::default()
        };
        this.hardware.fill(|| {
            let mut hardware = Hardware::new(port, &this.shape, shared, observer)?;
            // SAFETY: `dismantle` destroys the QP, as the last that it does with the hardware.
            unsafe { hardware.add_qp(attrs, create_qp) }.map(|()| hardware)
        })?;
        Ok(this)
    }

    #[inline(never)]
    fn without_hardware(shape: Shape) -> Result<Arc<Self>> {
        let books = Books::new(&shape)?;
        let tickets = Ticket::many(books.posted.len(), Source::Own)?;
        let this = pin_init!(Self {
            shape,
            tickets,
            hardware: Lender::default(),
            may_read: AtomicFlag::new(false),
            books <- with_class!(c"Queues::books", SpinLockIrq::new(books)),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    /// Returns the most READs that it is to issue and serve at once.
    ///
    /// Context: any.
    pub(crate) fn read_depths(&self) -> Depths {
        let capacity = &self.shape.plan.capacity;
        let Some(hardware) = self.hardware.borrow() else {
            return Depths::default();
        };
        let most = hardware.port.device().read_depths();
        // An iWARP READ has a key for the peer to write with, which would serve every member.
        let is_exposed = hardware.port.cap_iw_cm() && hardware.shared().is_some();
        let reads = capacity.pages != 0 && !is_exposed;
        Depths {
            initiator: most.initiator.min(capacity.reads) * u8::from(reads),
            responder: most.responder.min(capacity.reads) * u8::from(capacity.regions),
        }
    }

    /// Context: any.
    pub(super) fn ticket(&self, work: &Work) -> *mut bindings::ib_cqe {
        self.tickets[work.index].as_raw()
    }

    /// Has `post` make the requests of a work that is mapped, and keeps it for the adapter.
    ///
    /// Context: atomic.
    #[inline]
    pub(super) fn post(
        &self,
        hardware: &Hardware,
        mut work: KBox<Work>,
        post: impl FnOnce(&mut Work, *mut bindings::ib_cqe) -> Result,
    ) {
        let (index, ticket) = (work.index, self.ticket(&work));
        work.awaited = 1;
        let mut books = self.books.lock();
        let posted = (!books.is_stopped).then(|| post(&mut work, ticket));
        // After a failure too, since the adapter may have taken some of them.
        books.posted[index] = Some(work);
        drop(books);
        if let Some(Err(error)) = posted {
            hardware.observer.clone().broke(breakage_of(error));
        }
    }

    /// Context: may sleep; only in a completion's callback.
    pub(super) fn complete(&self, source: Source, report: Report) {
        let Some(hardware) = self.hardware.borrow() else {
            return;
        };
        let outcome = match (source, report) {
            (Source::Shared(index), _) => self.complete_shared(&hardware, index, report),
            (_, Report::Flushed) => Err(Breakage::Flushed),
            (_, Report::Failed) => {
                self.books.lock().has_gap = true;
                Err(Breakage::Failed)
            }
            (Source::Part, _) => return,
            (Source::Own(index), Report::Done { len, invalidated }) => {
                self.complete_own(&hardware, index, len, invalidated)
            }
        };
        match outcome {
            Ok(()) => hardware.observer.clone().completed(),
            // An iWARP provider flushes before it says how the connection has ended.
            Err(Breakage::Flushed) if hardware.port.cap_iw_cm() => (),
            Err(how) => hardware.observer.clone().broke(how),
        }
    }

    fn complete_own(
        &self,
        hardware: &Hardware,
        index: usize,
        len: usize,
        invalidated: Option<u32>,
    ) -> Result<(), Breakage> {
        let books = &mut *self.books.lock();
        let work = books.posted[index].as_mut().ok_or(Breakage::Failed)?;
        work.awaited = work.awaited.checked_sub(1).ok_or(Breakage::Failed)?;
        if matches!(work.role, Role::OwnReceive | Role::LentReceive) {
            work.job.message.set_len(len);
            work.job.invalidated = invalidated;
            if let Some(key) = invalidated {
                books.has_gap |= self.note_invalidation(hardware, books, key).is_err();
            }
            if books.has_gap {
                return Err(Breakage::Failed);
            }
        }
        Self::release_if_over(hardware, books, index);
        Ok(())
    }

    /// Has a work delivered, if no request of it is under way and it has no valid key.
    #[inline]
    pub(super) fn release_if_over(hardware: &Hardware, books: &mut Books, index: usize) {
        let is_over = |it: &mut KBox<Work>| it.awaited == 0 && it.key.is_none();
        let Some(mut work) = books.posted[index].take_if(is_over) else {
            return;
        };
        match work.role {
            // SAFETY: It belongs to this hardware by the invariant.
            Role::LentReceive => unsafe { work.message_list.lend(hardware.port.device()) },
            // SAFETY: The same. It is done, and an iWARP READ has invalidated its own keys.
            _ => unsafe { work.unmap(hardware) },
        }
        books.push_done(work);
    }

    /// Gives `take` the oldest news, and returns whether there may be more.
    ///
    /// Context: atomic, or as `take` needs.
    #[inline]
    pub(crate) fn deliver(&self, take: impl FnOnce(Delivery<'_>)) -> bool {
        let mut books = self.books.lock();
        let Some(mut work) = books.pop_done() else {
            let has_room = books.wants_room && !books.idle_rooms.is_empty() && !books.is_stopped;
            books.wants_room &= !has_room;
            drop(books);
            return has_room.then(|| take(Delivery::Room)).is_some();
        };
        // What comes later wakes the observer, until the hardware has gone.
        let has_more = books.done_count != 0 || books.wants_room || books.is_stopped;
        if !matches!(work.role, Role::Room | Role::OwnReceive) {
            books.credit = books.credit.saturating_add(1).min(self.shape.plan.depth);
        }
        let delivery = match work.role {
            Role::Room | Role::OwnReceive => Delivery::Completed(work.finish()),
            Role::Copy => Delivery::Sent,
            Role::LentReceive | Role::SharedReceive => {
                drop(books);
                take(Delivery::Message(work.job.message.first()));
                self.receive_again(work);
                return has_more;
            }
        };
        books.shelve(work);
        drop(books);
        take(delivery);
        has_more
    }

    /// Lets nothing more come or go. What has been completed by then can still be delivered.
    ///
    /// Context: may sleep; not in a completion's callback.
    pub(crate) fn stop(&self) {
        let was_stopped = mem::replace(&mut self.books.lock().is_stopped, true);
        if let Some(hardware) = self.hardware.borrow().filter(|_| !was_stopped) {
            hardware.drain(&self.shape);
        }
    }

    /// Releases all that it has of the adapter. What is then delivered are the user's last buffers.
    ///
    /// Context: as for [`Queues::stop`]; not beside that or [`Queues::deliver`].
    pub(crate) fn dismantle(&self, destroy_qp: impl FnOnce()) {
        self.stop();
        let Some(mut hardware) = self.hardware.close() else {
            return;
        };
        hardware.regions.clear();
        let mut books = self.books.lock();
        let (mut posted, waiting) = (mem::take(&mut books.posted), books.done_count);
        drop(books);
        let next_done = || self.books.lock().pop_done();
        let unfinished = posted.iter_mut().filter_map(Option::take).map(|mut work| {
            (work.job.outcome, work.key) = (Err(ECONNABORTED), None);
            work
        });
        for mut work in Iterator::chain(iter::from_fn(next_done).take(waiting), unfinished) {
            if let (Role::SharedReceive, Some(shared)) = (work.role, hardware.shared()) {
                shared.post(work);
                continue;
            }
            // SAFETY: It belongs to this hardware, whose regions have gone. A key of `rdma_rw`
            // serves only its QP, and that is drained.
            unsafe { work.unmap(&hardware) };
            if matches!(work.role, Role::Room | Role::OwnReceive) {
                self.books.lock().push_done(work);
            }
        }
        destroy_qp();
    }
}

/// With `ENOTCONN`, siw says that the connection is closing.
pub(super) fn breakage_of(error: Error) -> Breakage {
    match error {
        ENOTCONN => Breakage::Closing,
        _ => Breakage::Failed,
    }
}

/// # Safety
///
/// Only for a driver to call, for the QP of a [`Queues`].
unsafe extern "C" fn on_event(event: *mut bindings::ib_event, context: *mut c_void) {
    // SAFETY: The event is valid for the call, and the queues outlast their QP.
    let (event, queues) = unsafe { (EventType((*event).event), &*context.cast::<Queues>()) };
    if let Some(hardware) = queues.hardware.borrow() {
        hardware.observer.clone().qp_event(event);
    }
}
