// SPDX-License-Identifier: GPL-2.0

//! The operations of an iWARP device.
//!
//! A provider trusts its caller to keep to an order: a request, for one, must be answered only once.
//! A call that does not suit the id's [`Role`] therefore fails before it gets there.

use super::handle::Role;
use crate::{
    id::Id, //
};
use core::ptr::NonNull;
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    interrupt::local_interrupt_disable,
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
    time::{
        delay::fsleep,
        Delta,
        Instant,
        Monotonic, //
    },
};
use rdma::{
    bindings,
    device::Device,
    os::wait,
    proto::iw::mapper::{
        Name,
        Question, //
    },
};

/// How long a call waits for the number of its QP to be given up by another.
const QP_PATIENCE: Delta = Delta::from_secs(1);

/// Anything but zero is a failure, after which no event must be waited for.
fn outcome(returned: c_int) -> Result {
    match returned {
        1.. => Err(EIO),
        _ => to_result(returned),
    }
}

/// A consumer's parameters. They go to the provider as they are, and it may change them.
pub(crate) struct Params<'a>(pub(super) &'a mut bindings::iw_cm_conn_param);

impl Params<'_> {
    /// Context: any.
    pub(crate) fn qpn(&self) -> u32 {
        self.0.qpn
    }
}

/// An iWARP device, which this keeps registered.
///
/// # Invariants
///
/// The device has the `iw_` operations.
#[derive(Clone)]
pub(crate) struct Provider(ARef<Device>);

impl Provider {
    /// Context: any.
    pub(super) fn new(device: &Device) -> Result<Self> {
        // SAFETY: The device is valid.
        let is_iwarp = unsafe { bindings::iw_is_provider(device.as_raw()) };
        // INVARIANT: Every iWARP device has them.
        is_iwarp.then(|| Self(device.into())).ok_or(EINVAL)
    }

    pub(super) fn as_raw(&self) -> *mut bindings::ib_device {
        self.0.as_raw()
    }

    pub(super) fn driver(&self) -> bindings::rdma_driver_id {
        self.0.driver()
    }

    /// Returns how the device is introduced to the port mapper, unless its name is too long.
    ///
    /// Context: any.
    pub(crate) fn registration(&self) -> Result<Question> {
        let raw = self.as_raw();
        // SAFETY: The device is valid. A rename at this moment can only garble the copy.
        let device = unsafe { (&raw const (*raw).name).read_volatile() };
        // SAFETY: The device is valid, and the field is fixed at registration.
        let interface = unsafe { (*raw).iw_ifname };
        Ok(Question::Register {
            device: Name::new(&device).ok_or(EINVAL)?,
            interface: Name::new(&interface).ok_or(EINVAL)?,
        })
    }

    /// Returns whether the device uses the host's TCP stack, and so needs no other ports.
    ///
    /// Context: any.
    pub(crate) fn shares_host_ports(&self) -> bool {
        // SAFETY: The device is valid, and the field is fixed at registration.
        let flags = unsafe { (*self.as_raw()).iw_driver_flags };
        flags & bindings::IW_F_NO_PORT_MAP != 0
    }

    /// Returns whether the device is known to end a request for which the upcall gave an error.
    ///
    /// irdma and qedr do not look at the result. Taking a request and rejecting it suits any device.
    ///
    /// Context: any.
    pub(crate) fn drops_refused_requests(&self) -> bool {
        matches!(
            self.driver(),
            bindings::RDMA_DRIVER_SIW | bindings::RDMA_DRIVER_CXGB4 | bindings::RDMA_DRIVER_ERDMA
        )
    }

    /// Takes a reference to a QP, which user space may be destroying.
    ///
    /// Context: may sleep.
    pub(crate) fn find_qp(&self, number: u32) -> Result<Qp> {
        let start = Instant::<Monotonic>::now();
        loop {
            match self.try_find_qp(number) {
                Some(found) => return found,
                // A new QP can get the number before the old one's destruction has returned.
                None if start.elapsed() < QP_PATIENCE => fsleep(wait::POLL),
                None => return Err(EINVAL),
            }
        }
    }

    /// Returns `None` while a QP of that number is being destroyed.
    fn try_find_qp(&self, number: u32) -> Option<Result<Qp>> {
        let device = self.as_raw();
        // The provider's lookup takes no reference, and not every QP is tracked. So leave as little
        // as can be between the steps.
        let _uninterrupted = local_interrupt_disable();
        // SAFETY: The device is registered, so it has its tracker.
        let pin = from_err_ptr(unsafe {
            bindings::rdma_restrack_get_byid(device, bindings::RDMA_RESTRACK_QP, number)
        });
        // SAFETY: As above.
        if pin.is_err() && unsafe { bindings::iw_qp_is_going(device, number) } {
            return None;
        }
        // SAFETY: The device has the operation by the invariant.
        let raw = NonNull::new(unsafe { bindings::iw_get_qp(device, number as c_int) });
        // SAFETY: The destruction of a tracked QP waits for the pin before it reaches the provider.
        // One that took its number over too early to be tracked can only be trusted to stay.
        let qp = raw.map(|raw| unsafe { Qp::new(self, raw) });
        if let Ok(pin) = pin {
            // SAFETY: This is the reference that was taken above.
            unsafe { bindings::rdma_restrack_put(pin) };
        }
        Some(qp.ok_or(EINVAL))
    }

    /// Runs `operation` on an id of this device that has the role `from`.
    ///
    /// Its next role is the first of `to` if that succeeds, and else the second.
    fn call(
        &self,
        id: &Arc<Id>,
        from: Role,
        to: [Role; 2],
        operation: impl FnOnce(*mut bindings::iw_cm_id) -> c_int,
    ) -> Result {
        if id.handle.device() != self.0.key() {
            return Err(EINVAL);
        }
        id.handle.recast(from, || {
            let result = outcome(operation(id.handle.as_raw()));
            (to[usize::from(result.is_err())], result)
        })
    }

    /// Context: may sleep.
    pub(crate) fn listen(&self, id: &Arc<Id>, backlog: i32) -> Result {
        // SAFETY: The id is valid and has the right role, and `self` keeps its device registered.
        let listen = |raw| unsafe { bindings::iw_create_listen(raw, backlog) };
        self.call(id, Role::Unknown, [Role::Listener, Role::Unknown], listen)
    }

    /// Context: may sleep.
    pub(crate) fn stop_listening(&self, id: &Arc<Id>) -> Result {
        // SAFETY: As in `listen`.
        let stop = |raw| unsafe { bindings::iw_destroy_listen(raw) };
        self.call(id, Role::Listener, [Role::Other; 2], stop)
    }

    /// Context: may sleep.
    pub(crate) fn connect(&self, id: &Arc<Id>, params: Params<'_>) -> Result {
        // SAFETY: As in `listen`; the consumer vouches for the parameters.
        let connect = |raw| unsafe { bindings::iw_connect(raw, params.0) };
        self.call(id, Role::Unknown, [Role::Other, Role::Unknown], connect)
    }

    /// Context: may sleep.
    pub(crate) fn accept(&self, id: &Arc<Id>, params: Params<'_>) -> Result {
        // SAFETY: As in `connect`.
        let accept = |raw| unsafe { bindings::iw_accept(raw, params.0) };
        self.call(id, Role::Request, [Role::Other; 2], accept)
    }

    /// No provider keeps the id, so it can serve for another request.
    ///
    /// Context: may sleep.
    pub(crate) fn reject(&self, id: &Arc<Id>, private_data: &[u8]) -> Result {
        let (data, length) = match private_data {
            [] => (core::ptr::null(), 0),
            _ => (private_data.as_ptr(), private_data.len().try_into()?),
        };
        // SAFETY: As in `listen`; the data is readable for its length.
        let reject = |raw| unsafe { bindings::iw_reject(raw, data.cast(), length) };
        self.call(id, Role::Request, [Role::Unknown; 2], reject)
    }
}

/// A reference to a QP, whose destruction waits for it. It may be cloned in any context, but
/// dropping it may sleep.
///
/// # Invariants
///
/// `raw` is a QP of `provider`, on which this holds a reference.
pub(crate) struct Qp {
    raw: NonNull<bindings::ib_qp>,
    provider: Provider,
}

// SAFETY: Any thread may modify a QP and drop a reference to it.
unsafe impl Send for Qp {}

impl Qp {
    /// # Safety
    ///
    /// `raw` must be a live QP of `provider`.
    unsafe fn new(provider: &Provider, raw: NonNull<bindings::ib_qp>) -> Self {
        // SAFETY: The caller's promise.
        unsafe { bindings::iw_add_ref(provider.as_raw(), raw.as_ptr()) };
        // INVARIANT: The reference was just taken.
        Self {
            raw,
            provider: provider.clone(),
        }
    }

    /// Closes the connection in good order, which is what iWARP makes of this state.
    ///
    /// Context: may sleep.
    pub(crate) fn drain(&self) -> Result {
        self.move_to(bindings::IB_QPS_SQD)
    }

    /// Resets the connection.
    ///
    /// Context: may sleep.
    pub(crate) fn abort(&self) -> Result {
        self.move_to(bindings::IB_QPS_ERR)
    }

    fn move_to(&self, qp_state: bindings::ib_qp_state) -> Result {
        let mut attr = bindings::ib_qp_attr {
            qp_state,
            ..Default::default()
        };
        let mask = bindings::IB_QP_STATE as c_int;
        // SAFETY: The QP is live by the invariant, and the attributes are valid.
        to_result(unsafe { bindings::ib_modify_qp(self.raw.as_ptr(), &mut attr, mask) })
    }
}

impl Clone for Qp {
    fn clone(&self) -> Self {
        // SAFETY: The QP is live by the invariant.
        unsafe { Self::new(&self.provider, self.raw) }
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        // SAFETY: The reference is ours by the invariant.
        unsafe { bindings::iw_rem_ref(self.provider.as_raw(), self.raw.as_ptr()) }
    }
}
