// SPDX-License-Identifier: GPL-2.0

//! Address handles for QP1.
//!
//! Some adapters ask their firmware to make or destroy one, and spin meanwhile if they may not
//! sleep. So a handle can serve many sends, and is always destroyed by a work item.

use super::{
    Context,
    Qp1,
    Receiver, //
};
use crate::{
    ah::AhAttr,
    bindings, //
};
use core::ptr;
use kernel::{
    alloc::flags::__GFP_NOWARN,
    error::from_err_ptr,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Full,
            Relaxed, //
        }, //
        Arc,
        UniqueArc,
    },
    workqueue::{
        impl_has_work,
        new_work, //
        Work,
        WorkItem,
    }, //
};

/// # Invariants
///
/// `raw` is a handle in the PD of the context's QP1 until `work` runs. That is queued once, when
/// `users`, the number of [`Ah`]s, has dropped to zero.
#[pin_data]
struct Shared<R: Receiver> {
    raw: *mut bindings::ib_ah,
    users: Atomic<usize>,
    route: Arc<R::Route>,
    context: Arc<Context<R>>,
    #[pin]
    work: Work<Self>,
}

// SAFETY: Verbs objects belong to no thread.
unsafe impl<R: Receiver> Send for Shared<R> {}
// SAFETY: A handle does not change.
unsafe impl<R: Receiver> Sync for Shared<R> {}

impl_has_work! {
    impl{R: Receiver} HasWork<Self> for Shared<R> { self.work }
}

impl<R: Receiver> WorkItem for Shared<R> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let flags = bindings::RDMA_DESTROY_AH_SLEEPABLE;
        // SAFETY: By the invariant the handle is valid and has no user, so no send names it.
        unsafe { bindings::rdma_destroy_ah_user(this.raw, flags, ptr::null_mut()) };
    }
}

/// A counted reference to an address handle. It may be cloned and dropped in any context.
pub struct Ah<R: Receiver>(Arc<Shared<R>>);

impl<R: Receiver> Qp1<R> {
    /// Makes a handle for sends along `to`, but with this flow label.
    ///
    /// Context: may sleep if `may_sleep`, and otherwise atomic. Some providers' handles are not
    /// safe against interrupts, so hold no lock that an interrupt takes.
    pub fn create_ah(
        self,
        to: &AhAttr,
        flow_label: u32,
        route: Arc<R::Route>,
        may_sleep: bool,
    ) -> Result<Ah<R>> {
        let port = &self.context.port;
        // The core refuses a removed address only on some paths, and rxe does not survive one.
        let unusable = port.routes_each_packet() && to.is_source_removed();
        if unusable || to.port().device().key() != port.device().key() {
            return Err(EINVAL);
        }
        let (gfp, flags) = match may_sleep {
            true => (GFP_KERNEL, bindings::RDMA_CREATE_AH_SLEEPABLE),
            false => (GFP_ATOMIC | __GFP_NOWARN, 0),
        };
        let memory = UniqueArc::new_uninit(gfp)?;
        // SAFETY: The QP is valid by its invariant.
        let pd = unsafe { (*self.raw.as_ptr()).pd };
        let mut attr = to.to_raw();
        attr.grh.flow_label = flow_label;
        // SAFETY: `to` is for this PD's device, and keeps the GID entry of the copy alive.
        let raw = from_err_ptr(unsafe { bindings::rdma_create_ah(pd, &mut attr, flags) })?;
        // INVARIANT: The handle is new, and its one user is made below.
        let shared = memory.pin_init_with(pin_init!(Shared {
            raw,
            users: Atomic::new(1),
            route,
            context: self.context,
            work <- new_work!("rust_rdma::ah"),
        }));
        let Ok(shared) = shared;
        Ok(Ah(shared.into()))
    }
}

/// Context: any.
impl<R: Receiver> Ah<R> {
    pub(super) fn as_raw(&self) -> *mut bindings::ib_ah {
        self.0.raw
    }

    pub(super) fn context(&self) -> &Arc<Context<R>> {
        &self.0.context
    }

    /// Returns what it was made for.
    pub fn route(&self) -> &Arc<R::Route> {
        &self.0.route
    }

    /// Returns how many buffers its agent has in all.
    pub fn buffers(&self) -> usize {
        self.context().sends.load(Relaxed)
    }

    /// Returns whether the two are the same handle.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<R: Receiver> Clone for Ah<R> {
    fn clone(&self) -> Self {
        self.0.users.add(1, Relaxed);
        Self(self.0.clone())
    }
}

impl<R: Receiver> Drop for Ah<R> {
    fn drop(&mut self) {
        if self.0.users.fetch_sub(1, Full) == 1 {
            self.0.context.receiver.queue().enqueue(&self.0);
        }
    }
}
