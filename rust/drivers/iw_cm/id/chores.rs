// SPDX-License-Identifier: GPL-2.0

//! What an upcall cannot do because it may sleep, and what must not wait for a handler.

use crate::id::{
    Id,
    CHORES, //
};
use kernel::{
    sync::Arc,
    workqueue::WorkItem, //
};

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
