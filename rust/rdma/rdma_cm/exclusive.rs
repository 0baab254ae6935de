// SPDX-License-Identifier: GPL-2.0

//! The calls that the C manager survives only while no other is made on the id.

use super::{
    ConnParam,
    Handler,
    Id, //
};
use crate::{
    addr::Sockaddr,
    bindings,
    device::{
        Device,
        Port, //
    },
    ib_cm::ece_to_raw,
    path::PathRec,
    proto::ucma::abi::IbService,
    verbs::{
        QpAttr,
        QpState, //
    },
};
use core::ptr::{
    self,
    NonNull, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            atomic_load,
            Relaxed,
            Release, //
        },
        rcu, //
    }, //
};

/// Context: may sleep.
impl<H: Handler> Id<H> {
    /// Returns the id's port, or `EINVAL` while it has none.
    pub fn port(&mut self) -> Result<Port> {
        let _rcu = rcu::read_lock();
        let (raw, device) = (
            self.as_raw(),
            NonNull::new(self.raw_device()?).ok_or(EINVAL)?,
        );
        // SAFETY: The id is live, and the managers store the field whole.
        let number = unsafe { atomic_load(&raw mut (*raw).port_num, Relaxed) };
        // SAFETY: A listener may be letting go of its device, but that is freed only after RCU.
        unsafe { bindings::ib_device_try_get(device.as_ptr()) }
            .then_some(())
            .ok_or(EINVAL)?;
        // SAFETY: This is the reference just taken, and `Device` is transparent.
        let device = unsafe { ARef::<Device>::from_raw(device.cast()) };
        device.port(number).ok_or(EINVAL)
    }

    /// Takes a path that was found by other means, in place of [`Id::resolve_route`].
    pub fn set_ib_path(&mut self, mut path: PathRec) -> Result {
        self.raw_device()?;
        // SAFETY: The id is live and has a device, and the path is copied.
        to_result(unsafe { bindings::rdma_set_ib_path(self.as_raw(), path.as_raw()) })
    }

    /// Starts to look for a service, on a bound id.
    pub fn resolve_ib_service(&mut self, wanted: &IbService) -> Result {
        let mut raw = bindings::rdma_ucm_ib_service {
            service_id: wanted.service_id,
            service_name: wanted.service_name,
            flags: wanted.flags,
            reserved: 0,
        };
        // SAFETY: The id is live, and the question is copied.
        to_result(unsafe { bindings::rdma_resolve_ib_service(self.as_raw(), &mut raw) })
    }

    /// Asks for a connection, once the route is known.
    #[doc(alias = "rdma_connect_ece")]
    pub fn connect(&mut self, param: &ConnParam<'_>) -> Result {
        self.raw_device()?;
        let (mut raw, mut ece) = (Default::default(), ece_to_raw(param.ece));
        param.write_to(&mut raw)?;
        // SAFETY: The id is live, and the data is borrowed.
        to_result(unsafe { bindings::rdma_connect_ece(self.as_raw(), &mut raw, &mut ece) })?;
        self.extra.store(true, Release);
        Ok(())
    }

    /// Returns what a QP of the caller's own needs to enter `state`.
    #[inline(always)]
    pub fn init_qp_attr(&mut self, state: QpState) -> Result<QpAttr> {
        self.port()?;
        // SAFETY: The id is live and has a port, and both outputs are writable.
        QpAttr::filled(state, |attr, mask| unsafe {
            bindings::rdma_init_qp_attr(self.as_raw(), attr, mask)
        })
    }

    /// Starts to join a group. The events of that have `cookie`.
    pub fn join_multicast(
        &mut self,
        group: &mut Sockaddr,
        join_state: u8,
        cookie: usize,
    ) -> Result {
        self.port()?;
        let cookie = ptr::without_provenance_mut(cookie);
        // SAFETY: The id is live and has a port, the address is whole, and the cookie is not
        // followed.
        to_result(unsafe {
            bindings::rdma_join_multicast(self.as_raw(), group.as_raw(), join_state, cookie)
        })
    }

    /// Leaves a group. Of several joins of one, our manager ends that which was given this very
    /// `group`, and the C one the latest.
    pub fn leave_multicast(&mut self, group: &mut Sockaddr) {
        // SAFETY: The id is live, and the address is whole.
        unsafe { bindings::rdma_leave_multicast(self.as_raw(), group.as_raw()) }
    }
}
