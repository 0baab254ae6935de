// SPDX-License-Identifier: GPL-2.0

//! An iWARP device and its QPs.

use crate::{
    bindings,
    device::Device,
    os::wait,
    proto::iw::mapper::{
        Name,
        Question, //
    },
    verbs::{
        PinnedQp,
        Qp, //
    },
};
use core::{
    ops::Deref,
    ptr::NonNull, //
};
use kernel::{
    interrupt::local_interrupt_disable,
    prelude::*,
    sync::aref::ARef,
    time::{
        delay::fsleep,
        Delta,
        Instant,
        Monotonic, //
    },
};

/// How long a call waits for the number of its QP to be given up by another.
const QP_PATIENCE: Delta = Delta::from_secs(1);

/// An iWARP device, which this keeps registered.
///
/// # Invariants
///
/// The device has the `iw_` operations.
#[derive(Clone)]
pub struct Provider(ARef<Device>);

impl Deref for Provider {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.0
    }
}

impl Provider {
    /// Fails with `EINVAL` for a device of another transport.
    ///
    /// Context: any.
    pub fn new(device: &Device) -> Result<Self> {
        // SAFETY: The device is valid.
        let is_iwarp = unsafe { bindings::iw_is_provider(device.as_raw()) };
        // INVARIANT: Every iWARP device has them.
        is_iwarp.then(|| Self(device.into())).ok_or(EINVAL)
    }

    /// Returns how the device is introduced to the port mapper, unless its name is too long.
    ///
    /// Context: any.
    pub fn registration(&self) -> Result<Question> {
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
    pub fn shares_host_ports(&self) -> bool {
        // SAFETY: The device is valid, and the field is fixed at registration.
        let flags = unsafe { (*self.as_raw()).iw_driver_flags };
        flags & bindings::IW_F_NO_PORT_MAP != 0
    }

    /// Returns whether the device is known to end a request for which the upcall gave an error.
    ///
    /// irdma and qedr do not look at the result. Taking a request and rejecting it suits any
    /// device.
    ///
    /// Context: any.
    pub fn drops_refused_requests(&self) -> bool {
        matches!(
            self.driver(),
            bindings::RDMA_DRIVER_SIW | bindings::RDMA_DRIVER_CXGB4 | bindings::RDMA_DRIVER_ERDMA
        )
    }

    /// Takes a reference to a QP, which user space may be destroying.
    ///
    /// Context: may sleep.
    pub fn find_qp(&self, number: u32) -> Result<ProviderQp> {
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
    fn try_find_qp(&self, number: u32) -> Option<Result<ProviderQp>> {
        let pin = PinnedQp::find(self, number);
        // The provider's lookup takes no reference, and not every QP is tracked. So leave as little
        // as can be between the steps.
        let _uninterrupted = local_interrupt_disable();
        // SAFETY: The device is registered, so it has its tracker.
        if pin.is_none() && unsafe { bindings::iw_qp_is_going(self.as_raw(), number) } {
            return None;
        }
        // SAFETY: The device has the operation by the invariant.
        let raw = NonNull::new(unsafe { bindings::iw_get_qp(self.as_raw(), number as c_int) });
        // SAFETY: The destruction of a tracked QP waits for the pin before it reaches the provider.
        // One that took its number over too early to be tracked can only be trusted to stay.
        let qp = raw.map(|raw| unsafe { ProviderQp::new(self, raw) });
        Some(qp.ok_or(EINVAL))
    }
}

/// A reference to a QP, whose destruction waits for it. It may be cloned in any context, but
/// dropping it may sleep.
///
/// # Invariants
///
/// `raw` is a QP of `provider`, on which this holds a reference.
pub struct ProviderQp {
    raw: NonNull<bindings::ib_qp>,
    provider: Provider,
}

// SAFETY: Any thread may modify a QP and drop a reference to it.
unsafe impl Send for ProviderQp {}

impl ProviderQp {
    /// # Safety
    ///
    /// `raw` must be a live QP of `provider`.
    unsafe fn new(provider: &Provider, raw: NonNull<bindings::ib_qp>) -> Self {
        // SAFETY: The QP is live, and the provider has the operation by its invariant.
        unsafe { bindings::iw_add_ref(provider.as_raw(), raw.as_ptr()) };
        // INVARIANT: The reference was just taken.
        Self {
            raw,
            provider: provider.clone(),
        }
    }
}

impl Clone for ProviderQp {
    fn clone(&self) -> Self {
        // SAFETY: The QP is live by the invariant.
        unsafe { Self::new(&self.provider, self.raw) }
    }
}

impl Drop for ProviderQp {
    fn drop(&mut self) {
        // SAFETY: The reference is ours by the invariant.
        unsafe { bindings::iw_rem_ref(self.provider.as_raw(), self.raw.as_ptr()) }
    }
}

impl Deref for ProviderQp {
    type Target = Qp;

    fn deref(&self) -> &Qp {
        // SAFETY: Its destruction waits for the reference of the invariant.
        unsafe { Qp::from_raw(self.raw.as_ptr()) }
    }
}
