// SPDX-License-Identifier: GPL-2.0

//! Queue pairs and their attributes: `include/rdma/ib_verbs.h`.

use super::{
    fields::{
        load,
        store, //
    },
    Handle,
    Lower, //
};
use crate::qp::QpState;
use core::{
    marker::PhantomData,
    mem::ManuallyDrop,
    ops::{
        Deref,
        DerefMut, //
    },
    ptr,
};
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::MutexGuard,
};
use rdma::{
    bindings::{
        self,
        ib_qp,
        ib_qp_attr, //
    },
    device::Port,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct QpType(pub(super) bindings::ib_qp_type);

impl QpType {
    /// A listener of this type takes requests of every type.
    pub(crate) const ANY: Self = Self(0);
    pub(crate) const RC: Self = Self(bindings::IB_QPT_RC);
    pub(crate) const UD: Self = Self(bindings::IB_QPT_UD);
    pub(crate) const XRC_INITIATOR: Self = Self(bindings::IB_QPT_XRC_INI);
    pub(crate) const XRC_TARGET: Self = Self(bindings::IB_QPT_XRC_TGT);
}

/// A state to move a QP to.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum QpStage {
    Init = bindings::IB_QPS_INIT,
    Rtr = bindings::IB_QPS_RTR,
    Rts = bindings::IB_QPS_RTS,
    Error = bindings::IB_QPS_ERR,
}

/// Tells QPs apart.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct QpKey(usize);

/// # Invariants
///
/// The QP is valid for `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Qp<'a>(*mut ib_qp, PhantomData<&'a ()>);

/// Context: any, unless stated.
impl Qp<'_> {
    pub(crate) fn key(self) -> QpKey {
        QpKey(self.0.addr())
    }

    pub(crate) fn number(self) -> u32 {
        // SAFETY: The QP is valid, and the field is fixed at its creation.
        unsafe { (*self.0).qp_num }
    }

    pub(crate) fn has_srq(self) -> bool {
        // SAFETY: The QP is valid, and the field is fixed at its creation.
        !unsafe { (*self.0).srq }.is_null()
    }

    /// Context: may sleep.
    pub(crate) fn modify(
        self,
        to: QpStage,
        fill: impl FnOnce(&mut QpAttrs<'_>) -> Result,
    ) -> Result {
        let (mut raw, mask) = QpAttrs::gather(to, fill)?;
        // SAFETY: The QP is valid, and the field is fixed at its creation.
        let device = unsafe { (*self.0).device };
        // SAFETY: A device outlasts its QPs.
        let first = unsafe { bindings::rdma_start_port(device) };
        // SAFETY: As above.
        let last = unsafe { bindings::rdma_end_port(device) };
        if mask & bindings::IB_QP_PORT != 0 && !(first..=last).contains(&raw.port_num) {
            return Err(EINVAL);
        }
        // The lower manager only lends these, and lets go of them when a message ends the
        // connection or changes its path. Without them the core takes its own, by their indices.
        raw.ah_attr.grh.sgid_attr = ptr::null();
        raw.alt_ah_attr.grh.sgid_attr = ptr::null();
        // SAFETY: The QP is valid, the port is one of its device's, and there are no pointers.
        match to_result(unsafe { bindings::ib_modify_qp(self.0, &mut raw, mask as c_int) }) {
            // The address has been removed, for which the core has this errno otherwise.
            Err(kernel::error::code::ENODATA) => Err(ENODEV),
            result => result,
        }
    }
}

/// A consumer's description of a QP.
///
/// # Invariants
///
/// `pd` and all that `attrs` points to are valid for `'a`.
pub(crate) struct QpRecipe<'a> {
    pub(super) pd: *mut bindings::ib_pd,
    pub(super) attrs: &'a mut bindings::ib_qp_init_attr,
}

/// Dropping it destroys the QP, and may sleep.
///
/// # Invariants
///
/// It owns the QP.
pub(crate) struct NewQp(*mut ib_qp);

impl NewQp {
    /// Context: may sleep.
    pub(crate) fn create(port: &Port, recipe: QpRecipe<'_>) -> Result<Self> {
        // SAFETY: The domain is valid by the invariant.
        if unsafe { (*recipe.pd).device } != port.device().as_raw() {
            return Err(EINVAL);
        }
        recipe.attrs.port_num = port.number();
        let owner = c"rdma_cm".as_char_ptr();
        // SAFETY: Both are valid by the invariant, and the name is a constant.
        from_err_ptr(unsafe { bindings::ib_create_qp_kernel(recipe.pd, recipe.attrs, owner) })
            .map(Self)
    }

    /// Context: any.
    pub(crate) fn borrow(&self) -> Qp<'_> {
        Qp(self.0, PhantomData)
    }
}

impl Drop for NewQp {
    fn drop(&mut self) {
        // SAFETY: The QP is ours by the invariant.
        unsafe { bindings::ib_destroy_qp_user(self.0, ptr::null_mut()) };
    }
}

/// An id's QP mutex, held. A consumer that destroys the QP by other means must clear the pointer, or
/// make no more use of the id.
pub(crate) struct QpLock<'a> {
    handle: &'a Handle,
    state: MutexGuard<'a, QpState>,
}

impl Handle {
    /// Context: may sleep.
    pub(crate) fn lock_qp(&self) -> QpLock<'_> {
        QpLock {
            handle: self,
            state: self.qp.lock(),
        }
    }
}

/// Context: may sleep.
impl QpLock<'_> {
    pub(crate) fn qp(&self) -> Option<Qp<'_>> {
        let qp = load!(self.handle, id.qp);
        // INVARIANT: By the handle's invariant it is valid for as long as the mutex is held.
        (!qp.is_null() && self.handle.has_consumer()).then_some(Qp(qp, PhantomData))
    }

    pub(crate) fn put(&mut self, qp: NewQp) {
        store!(self.handle, id.qp, ManuallyDrop::new(qp).0);
    }

    /// Only the consumer can tell that it has finished with the QP.
    pub(super) fn destroy(&mut self) {
        *self.state = QpState::default();
        if let Some(qp) = self.qp() {
            // Its last completions and events may still look for it in the id.
            drop(NewQp(qp.0));
            store!(self.handle, id.qp, ptr::null_mut());
        }
    }
}

impl Deref for QpLock<'_> {
    type Target = QpState;

    fn deref(&self) -> &QpState {
        &self.state
    }
}

impl DerefMut for QpLock<'_> {
    fn deref_mut(&mut self) -> &mut QpState {
        &mut self.state
    }
}

#[derive(Clone, Copy)]
pub(crate) enum QpAttr {
    Access(c_int),
    PkeyIndex(u16),
    Port(u32),
    Qkey(u32),
    SendPsn(u32),
    ReceivePsn(u32),
    AckTimeout(u8),
    MinRnrTimer(u8),
    ReadsIssued(u8),
    ReadsServed(u8),
}

/// What a move to INIT sets.
pub(crate) struct InitTerms {
    pub(crate) port: u32,
    pub(crate) access: Option<QpAttr>,
    pub(crate) pkey_index: Option<QpAttr>,
}

/// Attributes being filled in. Context: any.
///
/// Only the fields of the mask are written, since a consumer may have set others.
///
/// # Invariants
///
/// `raw` is valid for reads and writes for `'a`, and the fields of `mask` are initialised.
pub(crate) struct QpAttrs<'a> {
    raw: *mut ib_qp_attr,
    mask: bindings::ib_qp_attr_mask,
    _raw: PhantomData<&'a mut ib_qp_attr>,
}

impl QpAttrs<'_> {
    /// Runs `fill` on a consumer's structure, and returns the mask.
    ///
    /// # Safety
    ///
    /// `raw` must be valid for reads and writes, and its `qp_state` initialised.
    pub(super) unsafe fn fill(
        raw: *mut ib_qp_attr,
        fill: impl FnOnce(&mut QpAttrs<'_>) -> Result,
    ) -> Result<u32> {
        let mut attrs = QpAttrs {
            raw,
            mask: bindings::IB_QP_STATE,
            _raw: PhantomData,
        };
        fill(&mut attrs).map(|()| attrs.mask)
    }

    fn gather(
        stage: QpStage,
        fill: impl FnOnce(&mut QpAttrs<'_>) -> Result,
    ) -> Result<(ib_qp_attr, u32)> {
        let mut raw = ib_qp_attr {
            qp_state: stage as u32,
            ..Default::default()
        };
        // SAFETY: It is initialised, and ours.
        let mask = unsafe { Self::fill(&mut raw, fill) }?;
        Ok((raw, mask))
    }

    pub(crate) fn init_terms(fill: impl FnOnce(&mut QpAttrs<'_>) -> Result) -> Result<InitTerms> {
        let (raw, mask) = Self::gather(QpStage::Init, fill)?;
        let given = |attr: QpAttr| (mask & attr.bit() != 0).then_some(attr);
        Ok(InitTerms {
            port: raw.port_num,
            access: given(QpAttr::Access(raw.qp_access_flags)),
            pkey_index: given(QpAttr::PkeyIndex(raw.pkey_index)),
        })
    }

    /// Replaces the attributes with those of the lower manager.
    pub(crate) fn fill_from(&mut self, lower: &Lower) -> Result {
        let mut mask = 0;
        to_result(match lower {
            // SAFETY: The id is valid, and the attributes are by the invariant.
            Lower::Ib(id) => unsafe {
                bindings::ib_cm_init_qp_attr(id.as_raw(), self.raw, &mut mask)
            },
            // SAFETY: As above.
            Lower::Iw(id) => unsafe {
                bindings::iw_cm_init_qp_attr(id.as_raw(), self.raw, &mut mask)
            },
        })?;
        self.mask = mask as u32;
        Ok(())
    }

    /// Returns the port, or zero if it is not among the attributes.
    pub(crate) fn port(&self) -> u32 {
        if self.mask & bindings::IB_QP_PORT == 0 {
            return 0;
        }
        // SAFETY: The field is initialised by the invariant.
        unsafe { (*self.raw).port_num }
    }

    /// Changes an attribute, if it is among them.
    pub(crate) fn amend(&mut self, attr: QpAttr) {
        if self.mask & attr.bit() != 0 {
            self.set(attr);
        }
    }
}

macro_rules! attributes {
    ($($name:ident $bit:ident $field:ident,)*) => {
        impl QpAttr {
            fn bit(self) -> bindings::ib_qp_attr_mask {
                match self {
                    $(Self::$name(_) => bindings::$bit,)*
                }
            }
        }

        impl QpAttrs<'_> {
            pub(crate) fn set(&mut self, attr: QpAttr) {
                match attr {
                    $(
                        // SAFETY: Valid for writes by the invariant.
                        QpAttr::$name(value) => unsafe { (*self.raw).$field = value },
                    )*
                }
                self.mask |= attr.bit();
            }
        }
    };
}

attributes! {
    Access IB_QP_ACCESS_FLAGS qp_access_flags,
    PkeyIndex IB_QP_PKEY_INDEX pkey_index,
    Port IB_QP_PORT port_num,
    Qkey IB_QP_QKEY qkey,
    SendPsn IB_QP_SQ_PSN sq_psn,
    ReceivePsn IB_QP_RQ_PSN rq_psn,
    AckTimeout IB_QP_TIMEOUT timeout,
    MinRnrTimer IB_QP_MIN_RNR_TIMER min_rnr_timer,
    ReadsIssued IB_QP_MAX_QP_RD_ATOMIC max_rd_atomic,
    ReadsServed IB_QP_MAX_DEST_RD_ATOMIC max_dest_rd_atomic,
}
