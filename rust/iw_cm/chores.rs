// SPDX-License-Identifier: GPL-2.0

//! What an upcall cannot do because it may sleep, and what must not wait for a handler.

use crate::{
    abi::Qp,
    id::{
        Id,
        Inner,
        CHORES, //
    },
};
use kernel::{
    sync::Arc,
    workqueue::WorkItem, //
};

impl Inner {
    /// Returns whether the QP of a connection that is over is still held. Its destruction waits.
    ///
    /// Context: any.
    pub(crate) fn has_spent_qp(&self) -> bool {
        self.qp.is_some() && self.machine.is_over()
    }

    /// Context: any.
    pub(crate) fn take_spent_qp(&mut self) -> Option<Qp> {
        self.qp.take_if(|_| self.machine.is_over())
    }
}

impl WorkItem<CHORES> for Id {
    type Pointer = Arc<Self>;

    fn run(id: Arc<Self>) {
        let qp = id.inner.lock().take_spent_qp();
        drop(qp);

        // If the listener is being destroyed, the requests are left for its destroyer to refuse.
        let Ok(provider) = id.provider() else { return };
        let take_excess = || id.inner.lock().backlog.as_mut()?.take_excess();
        while let Some((request, stand_in)) = take_excess() {
            stand_in.refuse(Some(request), &provider);
        }
    }
}
