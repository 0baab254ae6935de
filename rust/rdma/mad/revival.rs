// SPDX-License-Identifier: GPL-2.0

//! Bringing back a QP1 that is in the error state.
//!
//! rxe puts it there when its link goes down or one send fails, and the MAD layer leaves it there.
//! The way out is a reset, which drops without a completion whatever is posted. So it is made while
//! no send is posted and every receive has been flushed. The MAD layer keeps the buffers of flushed
//! receives, and they are posted again.
//!
//! C header: `drivers/infiniband/core/mad_priv.h`

use super::{
    Qp1,
    Receiver, //
};
use crate::{
    bindings,
    verbs::{
        Attr,
        Qp,
        QpAttr,
        QpState, //
    },
};
use kernel::{
    error::to_result,
    prelude::*, //
};

/// While this exists, no send is posted on the QP, and nobody else makes one of these for it.
struct SendsHeld<'a, R>(&'a Qp1<R>);

impl<'a, R> SendsHeld<'a, R> {
    fn new(qp: &'a Qp1<R>) -> Option<Self> {
        // SAFETY: The QP is the MAD layer's by its invariant.
        unsafe { bindings::ib_mad_hold_sends(qp.raw.as_ptr()) }.then(|| Self(qp))
    }
}

impl<R> Drop for SendsHeld<'_, R> {
    fn drop(&mut self) {
        // SAFETY: `new` has held them.
        unsafe { bindings::ib_mad_resume_sends(self.0.raw.as_ptr()) }
    }
}

impl<R: Receiver> Qp1<R> {
    fn qp(&self) -> &Qp {
        // SAFETY: By the invariant it lives as long as the context, which holds its device.
        unsafe { Qp::from_raw(self.raw.as_ptr()) }
    }

    /// Returns the size of the receive queue, if the QP is in the error state.
    fn failed(&self) -> Result<Option<u32>> {
        let (state, room) = self.qp().state_and_room()?;
        Ok((state == QpState::Err).then_some(room))
    }

    /// Brings the QP back if it is in the error state, and returns whether it was.
    ///
    /// Fails with `EAGAIN` while sends are still being flushed, and with `EOPNOTSUPP` on any
    /// provider but rxe, whose reset is the only one that this is known to be right for.
    ///
    /// Context: may sleep; not in a [`Receiver`]'s callback, which it would wait for.
    pub fn revive(&self) -> Result<bool> {
        if !self.context.port.routes_each_packet() {
            return Err(EOPNOTSUPP);
        }
        if self.failed()?.is_none() {
            return Ok(false);
        }
        let _held = SendsHeld::new(self).ok_or(EAGAIN)?;
        let Some(room) = self.failed()? else {
            return Ok(false);
        };
        let qp = self.raw.as_ptr();
        // SAFETY: The QP is the MAD layer's by the invariant.
        if room <= unsafe { bindings::ib_mad_recv_queue_size(qp) } {
            // Draining takes one more receive.
            return Err(ENOSPC);
        }
        // Each receive that came in before the error has its successor posted during the first.
        for _ in 0..2 {
            // SAFETY: The QP is valid, its CQ is polled by a work queue, and there is room in both.
            unsafe { bindings::ib_drain_rq(qp) };
        }
        match self.restart() {
            // rxe's send task, still busy with what it has flushed, can fail the QP anew.
            Err(EINVAL) if self.failed()?.is_some() => Err(EAGAIN),
            result => result.map(|()| true),
        }
    }

    /// Takes the QP from the error state to RTS, once all that was posted has completed.
    fn restart(&self) -> Result {
        self.qp().modify(&QpAttr::to(QpState::Reset))?;
        // A send names its own partition, and any PSN will do.
        let init = QpAttr::to(QpState::Init).with(Attr::PkeyIndex(0));
        self.qp()
            .modify(&init.with(Attr::Qkey(bindings::IB_QP1_QKEY)))?;
        // SAFETY: No receive is posted or has a completion pending. One that completes meanwhile
        // waits for the list's lock before it adds a successor, so no buffer is posted twice.
        to_result(unsafe { bindings::ib_mad_repost_receives(self.raw.as_ptr()) })?;
        self.qp().modify(&QpAttr::to(QpState::Rtr))?;
        self.qp()
            .modify(&QpAttr::to(QpState::Rts).with(Attr::SqPsn(0)))
    }
}
