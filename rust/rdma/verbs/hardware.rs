// SPDX-License-Identifier: GPL-2.0

//! All that a connection has of its adapter.

use super::{
    cq::CompletionQueue,
    members::Membership,
    pd::ProtectionDomain,
    region::MemoryRegion,
    shape::Shape,
    shared::SharedQueue,
    Observer,
    Receives,
    SharedReceives, //
};
use crate::{
    bindings,
    device::Port, //
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::Arc, //
};

enum Domain {
    Own(ProtectionDomain, CompletionQueue),
    Shared(Membership),
}

/// Dropping it may sleep.
///
/// # Invariants
///
/// Once `qp` is set it is valid, until this is about to be dropped.
pub(super) struct Hardware {
    qp: *mut bindings::ib_qp,
    /// One for each room if there are any, in the order of their keys.
    pub(super) regions: KVVec<MemoryRegion>,
    domain: Domain,
    pub(super) local_key: u32,
    pub(super) port: Port,
    pub(super) observer: Arc<dyn Observer>,
}

// SAFETY: Any thread may use and destroy these objects.
unsafe impl Send for Hardware {}
// SAFETY: Drivers lock their queues, and a region is changed only by whoever has its room.
unsafe impl Sync for Hardware {}

impl Hardware {
    /// Makes all but the QP.
    ///
    /// Context: may sleep.
    #[inline(never)]
    pub(super) fn new(
        port: Port,
        shape: &Shape,
        shared: &Arc<SharedReceives>,
        observer: Arc<dyn Observer>,
    ) -> Result<Self> {
        let (device, capacity) = (port.device(), &shape.plan.capacity);
        let entries = shape.completions();
        let domain = match shape.plan.receives {
            Receives::Shared(_) => Domain::Shared(Membership::new(shared, device, entries)?),
            _ => Domain::Own(
                ProtectionDomain::new(device, shared.owner)?,
                CompletionQueue::new(device, entries, None)?,
            ),
        };
        let count = shape.rooms * usize::from(capacity.regions);
        let mut regions = KVVec::<MemoryRegion>::with_capacity(count, GFP_KERNEL)?;
        for _ in 0..count {
            let region = MemoryRegion::new(domain.pd(), capacity.pages)?;
            let place = regions.partition_point(|it| it.number() < region.number());
            regions.insert_within_capacity(place, region)?;
        }
        Ok(Self {
            qp: ptr::null_mut(),
            regions,
            local_key: domain.pd().local_key(),
            domain,
            port,
            observer,
        })
    }

    /// Context: may sleep.
    ///
    /// # Safety
    ///
    /// `create_qp` must return a new QP made of its arguments. The caller must destroy that after
    /// the last call of a method, and before it drops this.
    pub(super) unsafe fn add_qp(
        &mut self,
        mut attrs: bindings::ib_qp_init_attr,
        create_qp: impl FnOnce(
            *mut bindings::ib_pd,
            &mut bindings::ib_qp_init_attr,
        ) -> Result<*mut bindings::ib_qp>,
    ) -> Result {
        (attrs.send_cq, attrs.recv_cq) = (self.domain.cq(), self.domain.cq());
        attrs.srq = self.shared().map_or(ptr::null_mut(), SharedQueue::as_raw);
        self.qp = create_qp(self.domain.pd().as_raw(), &mut attrs)?;
        Ok(())
    }

    /// Context: any.
    pub(super) fn qp(&self) -> *mut bindings::ib_qp {
        self.qp
    }

    /// Context: any.
    pub(super) fn shared(&self) -> Option<&SharedQueue> {
        match &self.domain {
            Domain::Own(..) => None,
            Domain::Shared(membership) => Some(membership.queue()),
        }
    }

    /// Moves the QP to the error state, and waits until its last completion has been handled.
    ///
    /// Context: may sleep; not in a completion's callback.
    pub(super) fn drain(&self, shape: &Shape) {
        // SAFETY: The QP is valid by the invariant, and each of its queues has a place to spare.
        unsafe { bindings::ib_drain_sq(self.qp) };
        if self.shared().is_none() {
            // SAFETY: The same.
            return unsafe { bindings::ib_drain_rq(self.qp) };
        }
        // `ib_drain_rq` would poll the CQ beside its worker, and wait a minute for siw, which stops
        // at once and does not say so.
        if !shape.is_siw {
            // SAFETY: The QP is valid by the invariant.
            unsafe { bindings::ib_wait_for_last_wqe(self.qp) };
        }
        // Both queues have one CQ, so this comes behind the last receive.
        // SAFETY: The QP is valid, and the first drain has freed the place that it took.
        unsafe { bindings::ib_drain_sq(self.qp) };
    }
}

impl Domain {
    fn pd(&self) -> &ProtectionDomain {
        match self {
            Self::Own(pd, _) => pd,
            Self::Shared(membership) => &membership.queue().pd,
        }
    }

    fn cq(&self) -> *mut bindings::ib_cq {
        match self {
            Self::Own(_, cq) => cq.as_raw(),
            Self::Shared(membership) => membership.cq(),
        }
    }
}
