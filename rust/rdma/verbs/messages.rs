// SPDX-License-Identifier: GPL-2.0

//! Posting receives, and sending copies. Context: atomic, unless stated.

use super::{
    cq::Report,
    hardware::Hardware,
    work::{
        Role,
        Work,
        NO_SPANS, //
    },
    Breakage,
    Buffer,
    Queues,
    Receives, //
};
use crate::bindings;
use kernel::{
    error::to_result,
    prelude::*, //
};

impl Queues {
    /// Posts every receive of its own queue. `supply` is asked for those that are the user's.
    ///
    /// Context: as `supply` needs.
    pub(crate) fn start(&self, supply: &mut dyn FnMut() -> Result<Buffer>) -> Result {
        let hardware = self.hardware.borrow().ok_or(ENOTCONN)?;
        (0..self.shape.receives).try_for_each(|_| match self.shape.plan.receives {
            Receives::Own(_) => self.receive(supply()?),
            _ => {
                let work = self.books.lock().idle_receives.pop();
                self.post_receive(&hardware, work.ok_or(EINVAL)?)
            }
        })
    }

    pub(crate) fn receive(&self, buffer: Buffer) -> Result {
        let hardware = self.hardware.borrow().ok_or(ENOTCONN)?;
        let Receives::Own(_) = self.shape.plan.receives else {
            return Err(EINVAL);
        };
        let work = self.books.lock().idle_receives.pop();
        let mut work = work.ok_or(ENOBUFS)?;
        work.job.message = buffer;
        self.post_receive(&hardware, work)
    }

    #[inline]
    fn post_receive(&self, hardware: &Hardware, mut work: KBox<Work>) -> Result {
        work.job.message.set_len(usize::MAX);
        if let Err(error) = work.offer_message(hardware, bindings::DMA_FROM_DEVICE) {
            drop(work.finish());
            self.books.lock().shelve(work);
            return Err(error);
        }
        self.post(hardware, work, |work, ticket| {
            let spans = &mut { NO_SPANS };
            let request = work.receive_request(hardware.local_key, ticket, spans);
            // SAFETY: The QP is valid, and the buffer stays mapped while the adapter has it.
            to_result(unsafe { bindings::ib_post_recv(hardware.qp(), &request) })
        });
        Ok(())
    }

    /// Takes back a buffer of the library's from the handler.
    pub(super) fn receive_again(&self, work: KBox<Work>) {
        let Some(hardware) = self.hardware.borrow() else {
            return;
        };
        match hardware
            .shared()
            .filter(|_| work.role == Role::SharedReceive)
        {
            Some(shared) => {
                self.books.lock().borrowed -= 1;
                shared.post(work);
            }
            None => {
                let _is_still_mapped = self.post_receive(&hardware, work);
            }
        }
    }

    pub(super) fn complete_shared(
        &self,
        hardware: &Hardware,
        index: usize,
        report: Report,
    ) -> Result<(), Breakage> {
        let shared = hardware.shared().ok_or(Breakage::Failed)?;
        let mut work = shared.take(index).ok_or(Breakage::Failed)?;
        let mut books = self.books.lock();
        match report {
            Report::Done {
                len,
                invalidated: None,
            } if books.borrowed < self.shape.shared_receives() && !books.has_gap => {
                work.job.message.set_len(len);
                books.borrowed += 1;
                books.push_done(work);
                Ok(())
            }
            _ => {
                books.has_gap = true;
                drop(books);
                shared.post(work);
                Err(match report {
                    Report::Flushed => Breakage::Flushed,
                    _ => Breakage::Failed,
                })
            }
        }
    }

    /// Sends a copy of `message`.
    pub(crate) fn send(&self, message: &[u8]) -> Result {
        let hardware = self.hardware.borrow().ok_or(ENOTCONN)?;
        if message.len() > self.shape.plan.message_size as usize {
            return Err(EMSGSIZE);
        }
        let mut books = self.books.lock();
        let credit = books.credit.checked_sub(1).ok_or(EAGAIN)?;
        let mut work = books.idle_copies.pop().ok_or(EAGAIN)?;
        books.credit = credit;
        drop(books);
        work.job.message.set_len(message.len());
        work.job.message.first_mut().copy_from_slice(message);
        if let Err(error) = work.offer_message(&hardware, bindings::DMA_TO_DEVICE) {
            let mut books = self.books.lock();
            books.credit = books.credit.saturating_add(1);
            books.shelve(work);
            return Err(error);
        }
        self.post_send(&hardware, work, None);
        Ok(())
    }

    /// Sends the message of `work`, which is mapped.
    pub(super) fn post_send(
        &self,
        hardware: &Hardware,
        work: KBox<Work>,
        invalidates: Option<u32>,
    ) {
        self.post(hardware, work, |work, ticket| {
            let spans = &mut { NO_SPANS };
            let request = work.send_request(hardware.local_key, ticket, spans, invalidates);
            // SAFETY: The QP is valid, and the buffer stays mapped while the adapter has it.
            to_result(unsafe { bindings::ib_post_send(hardware.qp(), &request) })
        });
    }
}
