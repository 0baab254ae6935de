// SPDX-License-Identifier: GPL-2.0

//! The end of an id, and of its routes.

use super::{
    Id,
    InputContext, //
};
use crate::port::Port;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::proto::ib::{
    Command,
    Input,
    State,
    Task, //
};

pub(super) fn this_task() -> Task {
    Task(current!().pid())
}

impl Id {
    /// Gives up the consumer's hold on the id. Afterwards its handler does not run, unless the id
    /// is a listener that others still share.
    ///
    /// With `drop_request`, a new connection request gets no REJ, so the peer sends it again.
    ///
    /// Context: may sleep, briefly for its DREQ, and for a handler that another task is running.
    pub(crate) fn destroy(self: &Arc<Self>, drop_request: bool) {
        kernel::task::might_sleep();
        let mut inner = self.inner.lock();
        let shares = inner.listener.give_up_share();
        match shares {
            0 => (),
            // It takes no further request.
            1 => self.release_claims(&mut inner),
            _ => return,
        }
        if drop_request && inner.machine.connection().state() == State::ReqRcvd {
            inner.request = None;
        }
        let linger = self.manager.orphans.has_room_for(inner.record.born());
        let (is_adrift, state) = (inner.is_adrift(), inner.machine.connection().state());
        drop(inner);
        self.note_destruction(state);
        if is_adrift {
            self.move_route();
        }
        let destroy = Command::Destroy {
            drop_request,
            linger,
        };
        // Only the farewell's send can fail, and the step is made without it.
        let _ = self.feed(&Input::Command(destroy), &mut InputContext::sleeping());
        let inner = self.inner.lock();
        let (waits, is_running) = (
            inner.farewell_waits(),
            inner.machine.mailbox.running().is_some(),
        );
        drop(inner);
        if waits {
            self.wait_for_farewell();
        }
        if shares == 1 {
            self.refuse_requests();
        }
        if is_running {
            self.wait_for_handler();
        }
    }

    /// Rejects the requests that a destroyed listener will never announce.
    ///
    /// Context: may sleep.
    fn refuse_requests(&self) {
        let mut listener = core::mem::take(&mut self.inner.lock().listener);
        while let Some(request) = listener.next_request() {
            request.id.destroy(false);
        }
    }

    /// Waits until the handler of this destroyed id has returned, unless it is the caller.
    ///
    /// Context: may sleep.
    fn wait_for_handler(&self) {
        let mut inner = self.inner.lock();
        while inner
            .machine
            .mailbox
            .running()
            .is_some_and(|task| task != this_task())
        {
            inner.awaited = true;
            self.manager.changed.wait(&mut inner);
        }
    }

    /// Destroys the id of a request that no consumer has heard of, without a word to the peer.
    ///
    /// Context: may sleep.
    pub(crate) fn discard(self: &Arc<Self>) {
        self.silence();
        self.destroy(true);
    }

    /// Takes away the way back to the sender of a new request, so that it gets no answer.
    ///
    /// Context: any.
    pub(crate) fn silence(self: &Arc<Self>) {
        self.drop_routes(&mut self.inner.lock());
    }

    /// Takes from every id its routes through a port that is going away, and so its timer.
    ///
    /// Context: may sleep.
    pub(crate) fn strand_all(port: &Arc<Port>) {
        let device = port.hardware().device().key();
        for id in port.manager().search().ids() {
            let mut inner = id.inner.lock();
            inner.device_gone |= id.handle.device() == device;
            id.settle(&mut inner);
        }
    }
}
