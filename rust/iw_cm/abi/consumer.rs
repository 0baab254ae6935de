// SPDX-License-Identifier: GPL-2.0

//! A consumer's hold on an id, and its handler. Context: may sleep.
//!
//! The hold begins when the consumer creates the id or is told of it. It ends when the consumer
//! destroys the id, by a call or by what its handler returns. The driver can do neither.

use super::{
    Event,
    Handle, //
};
use crate::id::Id;
use kernel::{
    new_condvar,
    new_spinlock,
    prelude::*,
    sync::{
        Arc,
        CondVar,
        SpinLock, //
    },
    task::Pid, //
};
use rdma::bindings;

/// A consumer's handler and its argument.
pub(super) struct Consumer {
    pub(super) handler: bindings::iw_cm_handler,
    pub(super) context: *mut c_void,
}

/// What a handler wants done with its id.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    Keep,
    Destroy,
}

#[derive(Default)]
struct State {
    /// The reference that the consumer's pointer stands for.
    owner: Option<Arc<Id>>,
    /// The task that is using the handler and the context. The id's gate keeps a second one away.
    user: Option<Pid>,
}

#[pin_data]
pub(super) struct Hold {
    #[pin]
    state: SpinLock<State>,
    #[pin]
    unused: CondVar,
}

impl Hold {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            state <- new_spinlock!(State::default(), "iw_cm::hold"),
            unused <- new_condvar!("iw_cm::unused"),
        })
    }
}

impl Handle {
    /// Gives `id` to `consumer`, unless it has ever had one.
    pub(super) fn hand_over(id: &Arc<Id>, consumer: Consumer) -> bool {
        let mut state = id.handle.hold.state.lock();
        let is_new = state.owner.is_none() && id.handle.consumer().handler.is_none();
        if is_new {
            id.handle.set_consumer(consumer);
            state.owner = Some(id.clone());
        }
        is_new
    }

    /// Ends the consumer's hold, and waits for its handler unless that is the caller.
    pub(super) fn dismiss(&self) {
        let this_task = current!().pid();
        let mut state = self.hold.state.lock();
        state.owner = None;
        while state.user.is_some_and(|task| task != this_task) {
            self.hold.unused.wait(&mut state);
        }
    }

    /// Runs `call` unless the consumer has gone, and has its destroy wait for that.
    fn with_consumer(&self, call: impl FnOnce(Consumer) -> Verdict) -> Option<Verdict> {
        {
            let mut state = self.hold.state.lock();
            if state.owner.is_none() || state.user.is_some() {
                return None;
            }
            state.user = Some(current!().pid());
        }
        let verdict = call(self.consumer());
        self.hold.state.lock().user = None;
        self.hold.unused.notify_all();
        Some(verdict)
    }

    /// Gives the new `id` of a request to this listener's consumer.
    pub(crate) fn announce(&self, id: &Arc<Id>, request: &mut Event) -> Verdict {
        let announce = |consumer| match Self::hand_over(id, consumer) {
            true => id.handle.report(request),
            false => Verdict::Destroy,
        };
        self.with_consumer(announce).unwrap_or(Verdict::Destroy)
    }

    /// Calls the handler.
    pub(crate) fn report(&self, event: &mut Event) -> Verdict {
        let report = |consumer: Consumer| {
            let Some(handler) = consumer.handler else {
                return Verdict::Keep;
            };
            // SAFETY: The consumer has the id, and its destroy waits for this call. `event` keeps
            // alive what the C event points to.
            if unsafe { handler(self.as_raw(), &mut event.as_raw()) } == 0 {
                return Verdict::Keep;
            }
            self.dismiss();
            Verdict::Destroy
        };
        self.with_consumer(report).unwrap_or(Verdict::Keep)
    }
}
