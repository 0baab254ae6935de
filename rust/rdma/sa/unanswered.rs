// SPDX-License-Identifier: GPL-2.0

//! The queries that have had no answer yet.
//!
//! The RDMA core frees a query after answering it. Cancelling one then can hit another that has got
//! its number and its address, and cancelling it meanwhile is a use after free. So a cancel holds a
//! lock that the answer has to pass. The core also answers twice if a cancel comes between the
//! reply and the completion of the send, and only the first answer gets past here.

use crate::{
    bindings,
    os::{
        global::GlobalSpinLock,
        memcg, //
    },
    sa::{
        Arc,
        Asker, //
    },
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    static_lock_class, //
};

static UNANSWERED: GlobalSpinLock<Unanswered> =
    GlobalSpinLock::new(c"rust_rdma::unanswered", || static_lock_class!());

#[derive(Default)]
struct Unanswered {
    by_serial: RBTree<usize, Entry>,
    last_serial: usize,
}

/// # Invariants
///
/// `sent` names a query that the core does not free while this entry is listed.
struct Entry {
    asker: Arc<dyn Asker>,
    sent: Option<(c_int, *mut bindings::ib_sa_query)>,
}

// SAFETY: Any thread may cancel a query.
unsafe impl Send for Entry {}

/// Names a query that may still be under way. A later one is greater.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Query(usize);

impl Query {
    /// Sends a query by `send`, which is given its context and the place for its address.
    ///
    /// # Safety
    ///
    /// `send` must return an error, or the number of a query whose callback calls [`answer`].
    pub(super) unsafe fn start(
        asker: Arc<dyn Asker>,
        send: impl FnOnce(*mut c_void, &mut *mut bindings::ib_sa_query) -> c_int,
    ) -> Result<Self> {
        let room = RBTreeNodeReservation::new(memcg::flags())?;
        let serial = {
            let mut all = UNANSWERED.lock();
            let all = all.get_or_insert_default();
            all.last_serial = all.last_serial.wrapping_add(1);
            let node = room.into_node(all.last_serial, Entry { asker, sent: None });
            all.by_serial.insert(node);
            all.last_serial
        };
        let (context, mut raw) = (ptr::without_provenance_mut(serial), ptr::null_mut());
        let id = send(context, &mut raw);
        to_result(id).inspect_err(|_| _ = answer(context))?;
        let mut all = UNANSWERED.lock();
        if let Some(entry) = (*all)
            .as_mut()
            .and_then(|all| all.by_serial.get_mut(&serial))
        {
            // INVARIANT: The core calls back before it frees a query, and that unlists the entry.
            entry.sent = Some((id, raw));
        }
        Ok(Self(serial))
    }

    /// Has the answer come soon, as an error, unless it has come already.
    ///
    /// Context: atomic.
    pub fn cancel(self) {
        let all = UNANSWERED.lock();
        if let Some((id, raw)) = all
            .as_ref()
            .and_then(|all| all.by_serial.get(&self.0)?.sent)
        {
            // SAFETY: The lock keeps the entry listed, and so the query alive. The core does not
            // call back from within this.
            unsafe { bindings::ib_sa_cancel_query(id, raw) }
        }
    }
}

/// Returns who has made the query with this context, if this is its first answer.
pub(super) fn answer(context: *mut c_void) -> Option<Arc<dyn Asker>> {
    let mut all = UNANSWERED.lock();
    Some((*all).as_mut()?.by_serial.remove(&context.addr())?.asker)
}
