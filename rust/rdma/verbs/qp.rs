// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

use super::{
    QpAttr,
    QpState, //
};
use crate::{
    bindings::{
        self,
        ib_qp, //
    },
    device::{
        Device,
        Port, //
    },
    proto::ib::{
        Transport,
        MAX_MTU, //
    },
};
use core::{
    ops::Deref,
    ptr, //
};
use kernel::{
    container_of,
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::aref::ARef,
    types::Opaque, //
};

/// The kind of a QP.
///
/// # Examples
///
/// ```
/// use rdma::verbs::QpType;
///
/// fn has_connections(kind: QpType) -> bool {
///     kind != QpType::UD
/// }
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
#[doc(alias = "ib_qp_type")]
pub struct QpType(pub bindings::ib_qp_type);

#[expect(missing_docs)]
impl QpType {
    /// A listener of this type takes requests of every type.
    pub const ANY: Self = Self(0);
    pub const RC: Self = Self(bindings::IB_QPT_RC);
    pub const UC: Self = Self(bindings::IB_QPT_UC);
    pub const UD: Self = Self(bindings::IB_QPT_UD);
    pub const XRC_INI: Self = Self(bindings::IB_QPT_XRC_INI);
    pub const XRC_TGT: Self = Self(bindings::IB_QPT_XRC_TGT);
}

impl From<Transport> for QpType {
    fn from(transport: Transport) -> Self {
        match transport {
            Transport::Rc => Self::RC,
            Transport::Uc => Self::UC,
            Transport::XrcInitiator => Self::XRC_INI,
            Transport::XrcTarget => Self::XRC_TGT,
        }
    }
}

/// What an adapter has reported of a QP.
///
/// # Examples
///
/// ```
/// use rdma::verbs::EventType;
///
/// fn is_for_the_manager(event: EventType) -> bool {
///     matches!(event, EventType::COMM_EST | EventType::PATH_MIG)
/// }
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
#[doc(alias = "ib_event_type")]
pub struct EventType(pub bindings::ib_event_type);

impl EventType {
    /// Data has come before the connection was established.
    pub const COMM_EST: Self = Self(bindings::IB_EVENT_COMM_EST);
    /// The QP has moved to its alternate path.
    pub const PATH_MIG: Self = Self(bindings::IB_EVENT_PATH_MIG);

    /// Returns whether the QP has failed.
    ///
    /// Context: any.
    pub fn is_fatal(self) -> bool {
        matches!(
            self.0,
            bindings::IB_EVENT_QP_FATAL
                | bindings::IB_EVENT_QP_REQ_ERR
                | bindings::IB_EVENT_QP_ACCESS_ERR
        )
    }
}

/// A QP, whoever owns it.
///
/// # Invariants
///
/// It is not destroyed, and its device is registered, while it is borrowed.
///
/// # Examples
///
/// ```
/// use kernel::prelude::*;
/// use rdma::verbs::{Qp, QpAttr, QpState};
///
/// fn flush(qp: &Qp) -> Result {
///     qp.modify(&QpAttr::to(QpState::Err))
/// }
/// ```
#[repr(transparent)]
#[doc(alias = "ib_qp")]
pub struct Qp(Opaque<ib_qp>);

// SAFETY: The verbs of its safe methods are thread-safe, and the fields that they read are fixed.
unsafe impl Sync for Qp {}

/// Context: any, unless stated.
impl Qp {
    /// Borrows a C QP.
    ///
    /// # Safety
    ///
    /// The QP must not be destroyed, nor its device unregistered, during `'a`.
    pub unsafe fn from_raw<'a>(raw: *mut ib_qp) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller upholds the invariant.
        unsafe { &*raw.cast() }
    }

    /// Returns the C QP.
    pub fn as_raw(&self) -> *mut ib_qp {
        self.0.get()
    }

    /// Returns its number.
    pub fn number(&self) -> u32 {
        // SAFETY: The QP is valid, and the field is fixed at its creation.
        unsafe { (*self.as_raw()).qp_num }
    }

    /// Returns whether it has a shared receive queue.
    pub fn has_srq(&self) -> bool {
        // SAFETY: The QP is valid, and the field is fixed at its creation.
        !unsafe { (*self.as_raw()).srq }.is_null()
    }

    /// Returns its device.
    pub fn device(&self) -> &Device {
        // SAFETY: The QP is valid, and the field is fixed at its creation.
        let device = unsafe { (*self.as_raw()).device };
        // SAFETY: The device is registered by the invariant.
        unsafe { Device::from_raw(device) }
    }

    /// Sets attributes, and moves it if they name a state. An address among them gives `EINVAL`.
    ///
    /// Context: may sleep.
    #[doc(alias = "ib_modify_qp")]
    pub fn modify(&self, attr: &QpAttr) -> Result {
        if attr.has_address() {
            return Err(EINVAL);
        }
        // SAFETY: There is no address.
        unsafe { self.modify_with_addresses(attr) }
    }

    /// Sets any attributes, and moves it if they name a state.
    ///
    /// Context: may sleep.
    ///
    /// # Safety
    ///
    /// No two tasks may give one QP an address at once: the core swaps its GID entries unlocked.
    pub unsafe fn modify_with_addresses(&self, attr: &QpAttr) -> Result {
        let ports = self.device().port_numbers();
        let mtu_is_known = attr
            .path_mtu()
            .is_none_or(|it| (1..=MAX_MTU.into()).contains(&it));
        if !mtu_is_known || !attr.ports().all(|port| ports.contains(&port)) {
            return Err(EINVAL);
        }
        let (mut raw, mask) = attr.to_raw();
        // SAFETY: The QP is valid, what drivers index by is in range, and there is no pointer.
        to_result(unsafe { bindings::ib_modify_qp(self.as_raw(), &mut raw, mask) })
    }

    fn query(
        &self,
        mask: bindings::ib_qp_attr_mask,
    ) -> Result<(bindings::ib_qp_attr, bindings::ib_qp_init_attr)> {
        let (mut attr, mut init) = Default::default();
        // SAFETY: The QP is valid, and both structures are writable.
        to_result(unsafe {
            bindings::ib_query_qp(self.as_raw(), &mut attr, mask as c_int, &mut init)
        })?;
        Ok((attr, init))
    }

    /// Returns its state, and how many receives it has room for.
    ///
    /// Context: may sleep.
    pub fn state_and_room(&self) -> Result<(QpState, u32)> {
        let (attr, init) = self.query(bindings::IB_QP_STATE | bindings::IB_QP_CAP)?;
        Ok((QpState::from_raw(attr.qp_state), init.cap.max_recv_wr))
    }

    /// Returns whether it says that it is in the error state.
    ///
    /// Context: may sleep.
    pub fn has_failed(&self) -> bool {
        (self.query(bindings::IB_QP_STATE)).is_ok_and(|it| it.0.qp_state == bindings::IB_QPS_ERR)
    }

    /// Returns whether it says that it has no alternate path left.
    ///
    /// Context: may sleep.
    pub fn has_migrated(&self) -> bool {
        (self.query(bindings::IB_QP_PATH_MIG_STATE))
            .is_ok_and(|(attr, _)| attr.path_mig_state == bindings::IB_MIG_MIGRATED)
    }
}

/// A QP that dropping destroys. That waits for every [`PinnedQp`], and may sleep.
///
/// # Invariants
///
/// It owns `raw`, which is on `_device`.
///
/// # Examples
///
/// ```
/// use rdma::verbs::OwnedQp;
///
/// /// Dropping it destroys it.
/// fn keep_if_sound(qp: OwnedQp) -> Option<OwnedQp> {
///     (!qp.has_failed()).then_some(qp)
/// }
/// ```
pub struct OwnedQp {
    raw: *mut ib_qp,
    _device: ARef<Device>,
}

impl OwnedQp {
    /// Creates a QP on `port`, and lists it under `owner`.
    ///
    /// Context: may sleep.
    ///
    /// # Safety
    ///
    /// `pd` and all that `attr` points to must be valid for as long as the QP is.
    pub unsafe fn create(
        port: &Port,
        pd: *mut bindings::ib_pd,
        attr: &mut bindings::ib_qp_init_attr,
        owner: &'static CStr,
    ) -> Result<Self> {
        // SAFETY: The domain is valid, and the field is fixed at its creation.
        if unsafe { (*pd).device } != port.device().as_raw() {
            return Err(EINVAL);
        }
        attr.port_num = port.number();
        // SAFETY: The domain and the attributes are valid, and the name lasts.
        let raw = unsafe { bindings::ib_create_qp_kernel(pd, attr, owner.as_char_ptr()) };
        Ok(Self {
            raw: from_err_ptr(raw)?,
            _device: port.device().into(),
        })
    }

    /// Takes a QP over.
    ///
    /// Context: any.
    ///
    /// # Safety
    ///
    /// Nobody else may use or destroy it from now on.
    pub unsafe fn adopt(qp: &Qp) -> Self {
        Self {
            raw: qp.as_raw(),
            _device: qp.device().into(),
        }
    }

    /// Leaves the QP to the caller.
    ///
    /// Context: any.
    pub fn into_raw(mut self) -> *mut ib_qp {
        core::mem::replace(&mut self.raw, ptr::null_mut())
    }

    /// Lists it under another name.
    ///
    /// Context: any.
    pub fn rename(&mut self, owner: &'static CStr) {
        // SAFETY: The QP is ours.
        let entry = unsafe { &raw mut (*self.raw).res };
        // SAFETY: The entry is valid. A reader gets either name, and both last.
        unsafe { bindings::rdma_restrack_set_name(entry, owner.as_char_ptr()) };
    }
}

impl Deref for OwnedQp {
    type Target = Qp;

    fn deref(&self) -> &Qp {
        // SAFETY: The QP is ours, and its device is held, by the invariant.
        unsafe { Qp::from_raw(self.raw) }
    }
}

impl Drop for OwnedQp {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: The QP is ours by the invariant, unless `into_raw` has just given it away.
            unsafe { bindings::ib_destroy_qp_user(self.raw, ptr::null_mut()) };
        }
    }
}

/// Somebody else's QP, whose destruction waits until this is dropped. Context: atomic.
///
/// # Invariants
///
/// It owns a reference to the QP's entry in the core's resource tracking.
///
/// # Examples
///
/// ```
/// use rdma::{device::Device, verbs::PinnedQp};
///
/// fn has_srq(device: &Device, number: u32) -> Option<bool> {
///     PinnedQp::find(device, number).map(|it| it.has_srq())
/// }
/// ```
pub struct PinnedQp<'a> {
    entry: *mut bindings::rdma_restrack_entry,
    _device: &'a Device,
}

impl<'a> PinnedQp<'a> {
    /// Finds a QP by its number.
    ///
    /// The core leaves a QP out if it has no memory for it, or the number's last user is still
    /// going.
    pub fn find(device: &'a Device, number: u32) -> Option<Self> {
        // SAFETY: The device is registered, so it has its tracker.
        let entry = unsafe {
            bindings::rdma_restrack_get_byid(device.as_raw(), bindings::RDMA_RESTRACK_QP, number)
        };
        // INVARIANT: A lookup that succeeds takes a reference.
        Some(Self {
            entry: from_err_ptr(entry).ok()?,
            _device: device,
        })
    }

    /// Returns whether it is listed under this very string, not just one that reads alike.
    pub fn is_named(&self, owner: &'static CStr) -> bool {
        // SAFETY: The entry is held by the invariant.
        owner.as_char_ptr() == unsafe { bindings::rdma_restrack_kern_name(self.entry) }
    }
}

impl Deref for PinnedQp<'_> {
    type Target = Qp;

    fn deref(&self) -> &Qp {
        // SAFETY: An entry of this kind is within a QP.
        let raw = unsafe { container_of!(self.entry, ib_qp, res) };
        // SAFETY: Its destruction waits for the reference of the invariant, and the device is
        // borrowed.
        unsafe { Qp::from_raw(raw) }
    }
}

impl Drop for PinnedQp<'_> {
    fn drop(&mut self) {
        // SAFETY: This puts the reference of the invariant.
        unsafe { bindings::rdma_restrack_put(self.entry) };
    }
}
