// SPDX-License-Identifier: GPL-2.0

//! The attributes of a QP. Context: any.

use crate::{
    ah::{
        self,
        AhAttr, //
    },
    bindings::{
        self,
        ib_qp_attr,
        ib_qp_attr_mask, //
    },
    device::Device,
    gid::GidEntry,
    proto::uapi::{
        shared,
        Plain, //
    },
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*, //
};

/// The state of a QP.
///
/// # Examples
///
/// ```
/// use rdma::verbs::QpState;
///
/// fn can_receive(state: QpState) -> bool {
///     !matches!(state, QpState::Reset | QpState::Init | QpState::Err)
/// }
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[doc(alias = "ib_qp_state")]
#[expect(missing_docs)]
pub enum QpState {
    Reset = bindings::IB_QPS_RESET,
    Init = bindings::IB_QPS_INIT,
    Rtr = bindings::IB_QPS_RTR,
    Rts = bindings::IB_QPS_RTS,
    Sqd = bindings::IB_QPS_SQD,
    Sqe = bindings::IB_QPS_SQE,
    Err = bindings::IB_QPS_ERR,
}

impl QpState {
    /// Reads a C state. A number that names none stands for `Reset`.
    #[inline]
    pub fn from_raw(raw: bindings::ib_qp_state) -> Self {
        let all = [
            Self::Init,
            Self::Rtr,
            Self::Rts,
            Self::Sqd,
            Self::Sqe,
            Self::Err,
        ];
        all.into_iter()
            .find(|&it| it as u32 == raw)
            .unwrap_or(Self::Reset)
    }

    /// Reads the state that a consumer's attributes are to be for. They need have nothing else.
    ///
    /// # Safety
    ///
    /// `attr` must be valid, and its `qp_state` initialised.
    pub unsafe fn wanted_by(attr: *const ib_qp_attr) -> Self {
        // SAFETY: That field is valid for reads.
        Self::from_raw(unsafe { (*attr).qp_state })
    }
}

/// A `struct ib_qp_attr` and its mask.
///
/// Its addresses name their GID entries without holding them. So those are never followed, and the
/// core goes by their indices.
///
/// # Examples
///
/// ```
/// use rdma::verbs::{Attr, QpAttr, QpState};
///
/// let attr = QpAttr::to(QpState::Init).with(Attr::Port(1));
/// assert_eq!(attr.port_num(), Some(1));
/// ```
pub struct QpAttr {
    raw: ib_qp_attr,
    mask: ib_qp_attr_mask,
}

/// The way along an alternate path.
///
/// # Examples
///
/// ```
/// use rdma::{ah::AhAttr, verbs::{AltPath, QpAttr}};
///
/// fn arm(attr: &mut QpAttr, to: &AhAttr) {
///     attr.set_alt_path(&AltPath { to, pkey_index: 0, timeout: 14 });
///     attr.rearm();
/// }
/// ```
pub struct AltPath<'a> {
    /// Where it leads.
    pub to: &'a AhAttr,
    /// Where its partition key is in the port's table.
    pub pkey_index: u16,
    /// Its ACK timeout.
    pub timeout: u8,
}

macro_rules! attributes {
    ($($name:ident($ty:ty) $bit:ident $field:ident,)*) => {
        /// An attribute that is one number.
        ///
        /// # Examples
        ///
        /// ```
        /// use rdma::verbs::{Attr, QpAttr};
        ///
        /// fn be_patient(attr: &mut QpAttr) {
        ///     attr.amend(Attr::RetryCnt(7));
        /// }
        /// ```
        #[derive(Clone, Copy)]
        pub enum Attr {
            $(#[doc = concat!("`", stringify!($field), "`.")] $name($ty),)*
        }

        impl Attr {
            #[inline(always)]
            fn bit(self) -> ib_qp_attr_mask {
                match self {
                    $(Self::$name(_) => bindings::$bit,)*
                }
            }
        }

        impl QpAttr {
            /// Adds an attribute.
            #[inline(always)]
            pub fn set(&mut self, attr: Attr) {
                match attr {
                    $(Attr::$name(value) => self.raw.$field = value,)*
                }
                self.mask |= attr.bit();
            }

            $(
                #[doc = concat!("Returns `", stringify!($field), "`, if it has been set.")]
                pub fn $field(&self) -> Option<$ty> {
                    self.has(bindings::$bit).then_some(self.raw.$field)
                }
            )*

            /// Copies the attributes to a consumer's structure, and their mask to the result.
            ///
            /// Only the fields of the mask are written, since the consumer may have set others. An
            /// address keeps its GID entry only if that is `lent`.
            ///
            /// # Safety
            ///
            /// `to` must be valid for writes.
            pub unsafe fn write_to(&self, to: *mut ib_qp_attr, lent: Option<&GidEntry>) -> c_int {
                let raw = &self.raw;
                macro_rules! copy {
                    ($copy_bit:ident $copy_field:ident) => {
                        if self.has(bindings::$copy_bit) {
                            // SAFETY: The structure is valid for writes.
                            unsafe { (*to).$copy_field = raw.$copy_field };
                        }
                    };
                }
                $(copy!($bit $field);)*
                copy!(IB_QP_PATH_MIG_STATE path_mig_state);
                if self.has(bindings::IB_QP_AV) {
                    // SAFETY: The structure is valid for writes.
                    unsafe { (*to).ah_attr = lending(raw.ah_attr, lent) };
                }
                if self.has(bindings::IB_QP_ALT_PATH) {
                    // SAFETY: The structure is valid for writes.
                    unsafe { (*to).alt_ah_attr = lending(raw.alt_ah_attr, lent) };
                }
                copy!(IB_QP_ALT_PATH alt_port_num);
                copy!(IB_QP_ALT_PATH alt_pkey_index);
                copy!(IB_QP_ALT_PATH alt_timeout);
                self.mask as c_int
            }
        }
    };
}

attributes! {
    AccessFlags(c_int) IB_QP_ACCESS_FLAGS qp_access_flags,
    PkeyIndex(u16) IB_QP_PKEY_INDEX pkey_index,
    Port(u32) IB_QP_PORT port_num,
    Qkey(u32) IB_QP_QKEY qkey,
    PathMtu(u32) IB_QP_PATH_MTU path_mtu,
    DestQpn(u32) IB_QP_DEST_QPN dest_qp_num,
    SqPsn(u32) IB_QP_SQ_PSN sq_psn,
    RqPsn(u32) IB_QP_RQ_PSN rq_psn,
    Timeout(u8) IB_QP_TIMEOUT timeout,
    RetryCnt(u8) IB_QP_RETRY_CNT retry_cnt,
    RnrRetry(u8) IB_QP_RNR_RETRY rnr_retry,
    MinRnrTimer(u8) IB_QP_MIN_RNR_TIMER min_rnr_timer,
    MaxRdAtomic(u8) IB_QP_MAX_QP_RD_ATOMIC max_rd_atomic,
    MaxDestRdAtomic(u8) IB_QP_MAX_DEST_RD_ATOMIC max_dest_rd_atomic,
}

impl QpAttr {
    /// Returns no attribute at all, for a QP that stays in `state`.
    #[inline(always)]
    pub fn within(state: QpState) -> Self {
        // SAFETY: Zeros suit every field.
        let mut this: Self = unsafe { core::mem::zeroed() };
        this.raw.qp_state = state as u32;
        this
    }

    /// Returns a move to `state`, with no other attribute.
    #[inline(always)]
    pub fn to(state: QpState) -> Self {
        let mut this = Self::within(state);
        this.mask = bindings::IB_QP_STATE;
        this
    }

    /// Has a manager's `fill` choose the attributes for `state`.
    #[inline(always)]
    pub(crate) fn filled(
        state: QpState,
        fill: impl FnOnce(*mut ib_qp_attr, *mut c_int) -> c_int,
    ) -> Result<Self> {
        let (mut this, mut mask) = (Self::within(state), 0);
        to_result(fill(&mut this.raw, &mut mask))?;
        this.mask = mask as u32;
        Ok(this)
    }

    #[inline(always)]
    fn has(&self, bit: ib_qp_attr_mask) -> bool {
        self.mask & bit != 0
    }

    /// Adds an attribute.
    #[inline(always)]
    pub fn with(mut self, attr: Attr) -> Self {
        self.set(attr);
        self
    }

    /// Changes an attribute, if it is among them.
    #[inline(always)]
    pub fn amend(&mut self, attr: Attr) {
        if self.has(attr.bit()) {
            self.set(attr);
        }
    }

    /// Adds the way to the peer, with this flow label. On InfiniBand, `dlid` replaces the LID that
    /// it leads to.
    pub fn set_av(&mut self, to: &AhAttr, dlid: Option<u16>, flow_label: u32) {
        let av = &mut self.raw.ah_attr;
        *av = to.to_raw();
        av.grh.flow_label = flow_label;
        if let Some(dlid) = dlid.filter(|_| av.type_ == bindings::RDMA_AH_ATTR_TYPE_IB) {
            av.__bindgen_anon_1.ib.dlid = dlid;
        }
        self.mask |= bindings::IB_QP_AV;
    }

    /// Changes the traffic class and the service level of the way to the peer, if that is among
    /// them.
    pub fn amend_class(&mut self, traffic_class: u8, sl: u8) {
        if self.has(bindings::IB_QP_AV) {
            (self.raw.ah_attr.grh.traffic_class, self.raw.ah_attr.sl) = (traffic_class, sl);
        }
    }

    /// Adds an alternate path.
    pub fn set_alt_path(&mut self, path: &AltPath<'_>) {
        self.raw.alt_ah_attr = path.to.to_raw();
        self.raw.alt_port_num = path.to.port().number();
        (self.raw.alt_pkey_index, self.raw.alt_timeout) = (path.pkey_index, path.timeout);
        self.mask |= bindings::IB_QP_ALT_PATH;
    }

    /// Has the QP armed to migrate.
    pub fn rearm(&mut self) {
        self.raw.path_mig_state = bindings::IB_MIG_REARM;
        self.mask |= bindings::IB_QP_PATH_MIG_STATE;
    }

    /// Returns whether they arm the QP to migrate.
    pub fn rearms(&self) -> bool {
        self.has(bindings::IB_QP_PATH_MIG_STATE)
    }

    pub(super) fn has_address(&self) -> bool {
        self.has(bindings::IB_QP_AV | bindings::IB_QP_ALT_PATH)
    }

    /// Returns whether they have an alternate path, and it needs no GID entry.
    pub(crate) fn has_local_alt_path(&self) -> bool {
        self.has(bindings::IB_QP_ALT_PATH) && !ah::has_grh(&self.raw.alt_ah_attr)
    }

    /// Returns the numbers of the ports that they name.
    pub(super) fn ports(&self) -> impl Iterator<Item = u32> {
        let alternate = self
            .has(bindings::IB_QP_ALT_PATH)
            .then_some(self.raw.alt_port_num);
        let av = self
            .has(bindings::IB_QP_AV)
            .then_some(self.raw.ah_attr.port_num);
        [self.port_num(), av, alternate].into_iter().flatten()
    }

    /// Returns what `ib_modify_qp` takes. It has no pointer.
    pub(super) fn to_raw(&self) -> (ib_qp_attr, c_int) {
        let raw = ib_qp_attr {
            ah_attr: lending(self.raw.ah_attr, None),
            alt_ah_attr: lending(self.raw.alt_ah_attr, None),
            ..self.raw
        };
        (raw, self.mask as c_int)
    }

    /// Returns them as user space takes them. Whatever the mask does not name is zero.
    #[doc(alias = "ib_copy_qp_attr_to_user")]
    #[inline(always)]
    pub fn to_user(&self, device: &Device) -> shared::QpAttr {
        let (attr, mask) = (&self.raw, self.mask);
        shared::QpAttr {
            qp_attr_mask: mask,
            qkey: attr.qkey,
            qp_state: attr.qp_state,
            path_mtu: attr.path_mtu,
            path_mig_state: attr.path_mig_state,
            rq_psn: attr.rq_psn,
            sq_psn: attr.sq_psn,
            dest_qp_num: attr.dest_qp_num,
            qp_access_flags: attr.qp_access_flags as u32,
            ah_attr: ah::to_user(device, &attr.ah_attr),
            alt_ah_attr: ah::to_user(device, &attr.alt_ah_attr),
            pkey_index: attr.pkey_index,
            alt_pkey_index: attr.alt_pkey_index,
            max_rd_atomic: attr.max_rd_atomic,
            max_dest_rd_atomic: attr.max_dest_rd_atomic,
            min_rnr_timer: attr.min_rnr_timer,
            port_num: attr.port_num as u8,
            timeout: attr.timeout,
            retry_cnt: attr.retry_cnt,
            rnr_retry: attr.rnr_retry,
            alt_port_num: attr.alt_port_num as u8,
            alt_timeout: attr.alt_timeout,
            ..Plain::ZERO
        }
    }
}

/// Returns `av` without its GID entry, unless that is `lent`.
fn lending(mut av: bindings::rdma_ah_attr, lent: Option<&GidEntry>) -> bindings::rdma_ah_attr {
    if av.grh.sgid_attr != GidEntry::as_raw(lent) {
        av.grh.sgid_attr = ptr::null();
    }
    av
}
