// SPDX-License-Identifier: GPL-2.0

//! Filling in a C consumer's `struct ib_qp_attr`. Context: any.
//!
//! Only the fields of the returned mask are written, since the consumer may have set others, and
//! nothing but the state is read, since it need not have set any.

use crate::{
    exchange::errno,
    id::Id,
    route::{
        Route,
        Routes, //
    },
};
use kernel::prelude::*;
use rdma::{
    bindings::*,
    proto::{
        ib::{
            InitAttrs,
            LapState,
            RtrAttrs,
            RtsAttrs, //
        },
        time::TimeCode,
    },
};

/// # Invariants
///
/// `raw` is valid for writes.
struct Attrs {
    raw: *mut ib_qp_attr,
    mask: ib_qp_attr_mask,
}

macro_rules! set {
    ($attrs:expr, $bit:expr, $($field:ident = $value:expr),+) => {{
        $attrs.mask |= $bit;
        $(
            let (raw, value) = ($attrs.raw, $value);
            // SAFETY: Valid for writes by the invariant.
            unsafe { (*raw).$field = value };
        )+
    }};
}

/// Fills in the attributes for the state that `raw` names, and returns their mask.
///
/// # Safety
///
/// `raw` must be valid for writes, and its `qp_state` initialised.
pub(super) unsafe fn fill(id: &Id, raw: *mut ib_qp_attr) -> Result<c_int> {
    // INVARIANT: The caller's promise.
    let mut attrs = Attrs {
        raw,
        mask: IB_QP_STATE,
    };
    let inner = id.inner.lock();
    let connection = inner.machine.connection();
    let routes = inner.routes.as_ref().ok_or(EINVAL)?;
    // SAFETY: The caller's promise.
    match unsafe { (*raw).qp_state } {
        IB_QPS_INIT => attrs.init(
            connection.init_attrs().map_err(errno)?,
            inner.can_flush,
            &routes.primary,
        ),
        IB_QPS_RTR => attrs.rtr(connection.rtr_attrs().map_err(errno)?, id, routes),
        IB_QPS_RTS if connection.lap_state() == LapState::Uninit => {
            attrs.rts(connection.rts_attrs().map_err(errno)?, routes)
        }
        IB_QPS_RTS => {
            let timeout = connection.rearm_ack_timeout().map_err(errno)?;
            attrs.rearm(alternate_for_qp(routes).ok_or(EINVAL)?, timeout)
        }
        _ => return Err(EINVAL),
    }
    Ok(attrs.mask as c_int)
}

/// A QP can only migrate between LIDs, so on RoCE an alternate path serves the manager alone.
fn alternate_for_qp(routes: &Routes) -> Option<&Route> {
    (routes.proposed.as_deref())
        .or(routes.alternate.as_deref())
        .filter(|route| route.to.dlid() != 0)
}

/// The consumer uses this after the id is unlocked, so it borrows no GID entry.
fn address_vector(route: &Route) -> rdma_ah_attr {
    let mut raw = route.to.to_raw();
    raw.grh.sgid_attr = core::ptr::null();
    raw
}

/// On RoCE an index alone could come to name another address, so the entry is lent where only the
/// consumer's own calls can drop the route: not a migration, nor the removal of another device.
fn primary_vector(id: &Id, routes: &Routes) -> rdma_ah_attr {
    let (route, port) = (&routes.primary, &routes.primary.port.hardware);
    match port.is_roce() && routes.alternate.is_none() && port.device().key() == id.device.key {
        true => route.to.to_raw(),
        false => address_vector(route),
    }
}

impl Attrs {
    fn init(&mut self, init: InitAttrs, can_flush: bool, route: &Route) {
        let mut access = IB_ACCESS_REMOTE_WRITE;
        if init.serves_reads {
            access |= IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_ATOMIC;
            if can_flush {
                access |= IB_ACCESS_FLUSH_GLOBAL | IB_ACCESS_FLUSH_PERSISTENT;
            }
        }
        set!(self, IB_QP_ACCESS_FLAGS, qp_access_flags = access as c_int);
        set!(self, IB_QP_PKEY_INDEX, pkey_index = route.pkey_index);
        set!(self, IB_QP_PORT, port_num = route.port.hardware.number());
    }

    fn rtr(&mut self, rtr: RtrAttrs, id: &Id, routes: &Routes) {
        let mut to = primary_vector(id, routes);
        // Zero and the permissive LID both mean "unknown".
        if let Some(lid @ 1..=0xfffe) = routes.primary.data_lid {
            if to.type_ == RDMA_AH_ATTR_TYPE_IB {
                to.__bindgen_anon_1.ib.dlid = lid;
            }
        }
        set!(self, IB_QP_AV, ah_attr = to);
        set!(self, IB_QP_PATH_MTU, path_mtu = rtr.mtu.into());
        set!(self, IB_QP_DEST_QPN, dest_qp_num = rtr.remote_qpn.get());
        set!(self, IB_QP_RQ_PSN, rq_psn = rtr.receive_psn.get());
        if let Some(reads) = rtr.responder_resources {
            set!(self, IB_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic = reads);
            set!(self, IB_QP_MIN_RNR_TIMER, min_rnr_timer = 0);
        }
        if let Some((route, timeout)) = alternate_for_qp(routes).zip(rtr.alternate_ack_timeout) {
            self.alternate(route, timeout);
        }
    }

    fn alternate(&mut self, route: &Route, timeout: TimeCode) {
        set!(
            self,
            IB_QP_ALT_PATH,
            alt_ah_attr = address_vector(route),
            alt_port_num = route.port.hardware.number(),
            alt_pkey_index = route.pkey_index,
            alt_timeout = timeout.get()
        );
    }

    /// The QP is in RTS already, so not even the state is in the mask.
    fn rearm(&mut self, route: &Route, timeout: TimeCode) {
        self.mask = 0;
        self.alternate(route, timeout);
        set!(self, IB_QP_PATH_MIG_STATE, path_mig_state = IB_MIG_REARM);
    }

    fn rts(&mut self, rts: RtsAttrs, routes: &Routes) {
        set!(self, IB_QP_SQ_PSN, sq_psn = rts.send_psn.get());
        if let Some(ack_timeout) = rts.ack_timeout {
            set!(self, IB_QP_TIMEOUT, timeout = ack_timeout.get());
        }
        if let Some(it) = rts.requester {
            set!(self, IB_QP_RETRY_CNT, retry_cnt = it.retry_count);
            set!(self, IB_QP_RNR_RETRY, rnr_retry = it.rnr_retry_count);
            set!(
                self,
                IB_QP_MAX_QP_RD_ATOMIC,
                max_rd_atomic = it.initiator_depth
            );
        }
        if alternate_for_qp(routes).is_some() {
            set!(self, IB_QP_PATH_MIG_STATE, path_mig_state = IB_MIG_REARM);
        }
    }
}
