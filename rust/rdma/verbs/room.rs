// SPDX-License-Identifier: GPL-2.0

//! A place in a connection's send queue, and what can be done there.

use super::{
    cq::PART,
    hardware::Hardware,
    list::Extent,
    work::{
        Work,
        NO_SPANS, //
    },
    Buffer,
    Completion,
    Operation,
    Queues, //
};
use crate::bindings;
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    }, //
};

/// Where bytes are in a peer's memory, as that has told us.
///
/// # Examples
///
/// ```
/// use rdma::verbs::Remote;
///
/// fn parse(message: &[u8]) -> Option<Remote> {
///     let (address, rest) = message.split_first_chunk()?;
///     Some(Remote {
///         address: u64::from_be_bytes(*address),
///         key: u32::from_be_bytes(*rest.first_chunk()?),
///     })
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Remote {
    /// That of the first byte.
    pub address: u64,
    /// That of the region. An access that it does not allow ends the connection.
    pub key: u32,
}

/// The right to post one operation, from [`Link::reserve`](crate::cm::Link::reserve).
///
/// A post cannot fail for want of room, and so returns nothing. Whatever becomes of it, the handler
/// gets one [`Completion`] with the buffers and the `tag`, and the room is free again by then.
/// Operations start in the order of their posts. Dropping a room, in any context, frees it.
///
/// # Examples
///
/// ```
/// use kernel::prelude::*;
/// use rdma::{
///     cm::{ConnectionHandler, Link},
///     verbs::Buffer,
/// };
///
/// /// What is left stays in `backlog`, for when `ConnectionEvent::Room` comes.
/// fn catch_up<H: ConnectionHandler>(link: &Link<H>, backlog: &mut KVec<Buffer>) -> Result {
///     while !backlog.is_empty() {
///         let room = link.reserve()?;
///         room.send(backlog.remove(0)?, 0);
///     }
///     Ok(())
/// }
/// ```
///
/// It serves once:
///
/// ```compile_fail,E0382
/// use rdma::verbs::{Buffer, Room};
///
/// fn overfill(room: Room, first: Buffer, second: Buffer) {
///     room.send(first, 1);
///     room.send(second, 2);
/// }
/// ```
///
/// And it takes no memory that is only borrowed:
///
/// ```compile_fail,E0308
/// use rdma::verbs::Room;
///
/// fn from_the_stack(room: Room) {
///     room.send(&[1, 2, 3], 0);
/// }
/// ```
#[must_use = "dropping a room frees it"]
pub struct Room {
    pub(super) queues: Arc<Queues>,
    work: Option<KBox<Work>>,
    invalidates: Option<u32>,
}

impl Room {
    /// Context: any.
    #[inline]
    pub(crate) fn new(queues: &Arc<Queues>) -> Result<Self> {
        let mut books = queues.books.lock();
        if books.is_stopped {
            return Err(ENOTCONN);
        }
        let work = books.idle_rooms.pop();
        books.wants_room |= work.is_none();
        Ok(Self {
            work: Some(work.ok_or(EAGAIN)?),
            queues: queues.clone(),
            invalidates: None,
        })
    }

    /// Has the message that is sent from here invalidate the peer's region with this key.
    ///
    /// Context: any.
    pub fn invalidating(mut self, key: u32) -> Self {
        self.invalidates = Some(key);
        self
    }

    /// Sends `message`. It completes when the peer has it, or on iWARP when TCP has.
    ///
    /// Context: atomic.
    pub fn send(mut self, message: Buffer, tag: u64) {
        let job = Completion::new(Operation::Send, tag, message, Buffer::default());
        let invalidates = self.invalidates;
        self.launch(
            job,
            |_, hardware, work| work.offer_message(hardware, bindings::DMA_TO_DEVICE),
            |queues, hardware, work| queues.post_send(hardware, work, invalidates),
        );
    }

    /// Fills `data` from the peer's memory. Its segments must meet at the borders of pages.
    ///
    /// Context: may sleep, but starts no I/O for memory.
    pub fn read(self, data: Buffer, from: Remote, tag: u64) {
        self.transfer(
            Completion::new(Operation::Read, tag, Buffer::default(), data),
            from,
        );
    }

    /// Copies `data` to the peer's memory. The peer is not told.
    ///
    /// Context: may sleep, but starts no I/O for memory.
    pub fn write(self, data: Buffer, to: Remote, tag: u64) {
        self.transfer(
            Completion::new(Operation::Write, tag, Buffer::default(), data),
            to,
        );
    }

    /// As [`Room::write`] and then [`Room::send`], with one post and one completion. The peer gets
    /// the message only once it has the data.
    ///
    /// Context: may sleep, but starts no I/O for memory.
    pub fn write_and_send(self, data: Buffer, to: Remote, message: Buffer, tag: u64) {
        self.transfer(
            Completion::new(Operation::WriteAndSend, tag, message, data),
            to,
        );
    }

    fn transfer(mut self, job: Completion, remote: Remote) {
        let invalidates = self.invalidates;
        self.launch(
            job,
            |queues, hardware, work| queues.prepare_transfer(hardware, work, remote),
            |queues, hardware, work| queues.post_transfer(hardware, work, invalidates),
        );
    }

    /// If `prepare` fails, the job is completed with its error. Returns whether it was posted.
    #[inline]
    pub(super) fn launch(
        &mut self,
        job: Completion,
        prepare: impl FnOnce(&Queues, &Hardware, &mut Work) -> Result,
        post: impl FnOnce(&Queues, &Hardware, KBox<Work>),
    ) -> Option<()> {
        let (queues, mut work) = (&*self.queues, self.work.take()?);
        work.job = job;
        let hardware = queues.hardware.borrow();
        let prepared = hardware.as_deref().ok_or(ECONNABORTED);
        match prepared.and_then(|it| prepare(queues, it, &mut work).map(|()| it)) {
            Ok(hardware) => {
                post(queues, hardware, work);
                Some(())
            }
            Err(error) => {
                queues.refuse(hardware.as_deref(), work, error);
                None
            }
        }
    }
}

impl Drop for Room {
    #[inline]
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            self.queues.vacate(work);
        }
    }
}

impl Queues {
    fn vacate(&self, work: KBox<Work>) {
        let mut books = self.books.lock();
        books.shelve(work);
        let is_wanted = books.wants_room;
        drop(books);
        if let Some(hardware) = self.hardware.borrow().filter(|_| is_wanted) {
            hardware.observer.clone().wake();
        }
    }

    /// Without hardware nothing has been mapped.
    #[cold]
    fn refuse(&self, hardware: Option<&Hardware>, mut work: KBox<Work>, error: Error) {
        (work.job.outcome, work.key) = (Err(error), None);
        // SAFETY: It belongs to this hardware, and has not been posted.
        hardware.inspect(|it| unsafe { work.unmap(it) });
        self.books.lock().push_done(work);
        hardware.inspect(|it| it.observer.clone().wake());
    }

    /// Checks data for a READ, a WRITE or a region. The rules are the same on every adapter.
    pub(super) fn check_data(&self, data: &Buffer, needs_seamless: bool) -> Result {
        let (extent, capacity) = (Extent::of(data), &self.shape.plan.capacity);
        let fits = (1..=capacity.pages as usize).contains(&extent.pages)
            && data.spans().count() <= capacity.segments.into()
            && u32::try_from(data.len()).is_ok()
            && (extent.is_seamless || !needs_seamless);
        fits.then_some(()).ok_or(EINVAL)
    }

    /// Context: may sleep.
    fn prepare_transfer(&self, hardware: &Hardware, work: &mut Work, remote: Remote) -> Result {
        let is_read = work.job.operation == Operation::Read;
        self.check_data(&work.job.data, is_read)?;
        if is_read && !self.may_read.load(Relaxed) {
            return Err(EOPNOTSUPP);
        }
        match is_read && self.shape.read_regions != 0 {
            true => work.data_list.describe_pages(&work.job.data)?,
            false => work.data_list.describe(&work.job.data)?,
        }
        if work.job.operation == Operation::WriteAndSend {
            work.offer_message(hardware, bindings::DMA_TO_DEVICE)?;
        }
        let direction = match is_read {
            true => bindings::DMA_FROM_DEVICE,
            false => bindings::DMA_TO_DEVICE,
        };
        let (transfer, list) = (&mut work.transfer, &mut work.data_list);
        // SAFETY: The data has a page. All three stay in the work's box, unused, until `unmap`.
        let requests = unsafe { transfer.begin(hardware, list, remote, direction) }?;
        (requests <= self.shape.transfer_requests)
            .then_some(())
            .ok_or(EINVAL)
    }

    fn post_transfer(&self, hardware: &Hardware, work: KBox<Work>, invalidates: Option<u32>) {
        self.post(hardware, work, |work, ticket| {
            let spans = &mut { NO_SPANS };
            let mut send = (work.job.operation == Operation::WriteAndSend)
                .then(|| work.send_request(hardware.local_key, ticket, spans, invalidates));
            // SAFETY: It has begun on this hardware, and is posted below.
            let first = unsafe { work.transfer.requests(hardware, ticket, send.as_mut()) };
            // siw leaves the pages of an unsignalled request with TCP, past the completion.
            let signals_all = self.shape.is_siw && work.job.operation != Operation::Read;
            let mut next = first;
            // SAFETY: Each is null, or a request of the work's or `send`, which nothing else uses.
            while let Some(request) = unsafe { next.as_mut() }.filter(|it| !it.next.is_null()) {
                request.__bindgen_anon_1.wr_cqe = PART.as_raw();
                request.send_flags |=
                    bindings::IB_SEND_SIGNALED as c_int * c_int::from(signals_all);
                next = request.next;
            }
            // SAFETY: The QP is valid, and the buffers stay mapped while the adapter has them.
            to_result(unsafe { bindings::ib_post_send(hardware.qp(), first) })
        });
    }
}
