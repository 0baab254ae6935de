// SPDX-License-Identifier: GPL-2.0

//! Queue pairs and their attributes: `include/rdma/ib_verbs.h`.

use super::Lower;
use core::{
    marker::PhantomData,
    ptr, //
};
use kernel::{
    error::to_result,
    prelude::*, //
};
use rdma::{
    bindings::{
        self,
        ib_qp,
        ib_qp_attr, //
    },
    gid::GidEntry,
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

/// # Invariants
///
/// The QP is valid for `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Qp<'a>(pub(super) *mut ib_qp, pub(super) PhantomData<&'a ()>);

/// Context: any, unless stated.
impl Qp<'_> {
    pub(crate) fn number(self) -> u32 {
        // SAFETY: The QP is valid, and the field is fixed at its creation.
        unsafe { (*self.0).qp_num }
    }

    pub(crate) fn has_srq(self) -> bool {
        // SAFETY: The QP is valid, and the field is fixed at its creation.
        !unsafe { (*self.0).srq }.is_null()
    }

    /// Returns whether the QP says that it has no alternate path left.
    ///
    /// Context: may sleep.
    pub(crate) fn has_migrated(self) -> bool {
        let (mut attrs, mut init) = (ib_qp_attr::default(), Default::default());
        let mask = bindings::IB_QP_PATH_MIG_STATE as c_int;
        // SAFETY: The QP is valid, and the rest are references.
        let errno = unsafe { bindings::ib_query_qp(self.0, &mut attrs, mask, &mut init) };
        errno == 0 && attrs.path_mig_state == bindings::IB_MIG_MIGRATED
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
        // Nothing here shows that these are held. Without them the core takes its own.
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

    /// Returns whether they arm the QP with an alternate path.
    pub(crate) fn arm_a_path(&self) -> bool {
        self.mask & bindings::IB_QP_PATH_MIG_STATE != 0
    }

    /// Takes out the local GID entries, but for `held`. The core then goes by their indices.
    ///
    /// The lower manager only lends them, and lets go when a message ends the connection or changes
    /// its path.
    pub(crate) fn lend_only(&mut self, held: Option<&GidEntry>) {
        // SAFETY: The structure is valid by the invariant.
        let primary = unsafe { &raw mut (*self.raw).ah_attr.grh.sgid_attr };
        // SAFETY: As above.
        let alternate = unsafe { &raw mut (*self.raw).alt_ah_attr.grh.sgid_attr };
        for (bit, entry) in [
            (bindings::IB_QP_AV, primary),
            (bindings::IB_QP_ALT_PATH, alternate),
        ] {
            // SAFETY: A field of the mask is initialised by the invariant.
            if self.mask & bit != 0 && unsafe { *entry } != GidEntry::as_raw(held) {
                // SAFETY: It is valid for writes by the invariant.
                unsafe { *entry = ptr::null() };
            }
        }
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
