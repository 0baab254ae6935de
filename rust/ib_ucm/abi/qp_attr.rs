// SPDX-License-Identifier: GPL-2.0

//! The attributes for a QP's transitions, as user space takes them.

use super::{
    CmId,
    Handler, //
};
use kernel::{
    error::to_result,
    prelude::*, //
};
use rdma::{
    bindings,
    proto::ucm::{
        abi::{
            shared::{
                AhAttr,
                GlobalRoute,
                QpAttr, //
            },
            Plain,
        },
        QpState,
    },
};

impl<H: Handler> CmId<H> {
    /// Whatever the mask does not name is zero.
    #[inline(never)]
    pub(crate) fn qp_attributes(&self, state: QpState) -> Result<QpAttr> {
        let mut attr = bindings::ib_qp_attr {
            qp_state: match state {
                QpState::Init => bindings::IB_QPS_INIT,
                QpState::Rtr => bindings::IB_QPS_RTR,
                QpState::Rts => bindings::IB_QPS_RTS,
            },
            ..Default::default()
        };
        let mut mask = 0;
        // SAFETY: The id is live by its invariant, and both outputs are writable.
        to_result(unsafe { bindings::ib_cm_init_qp_attr(self.as_raw(), &mut attr, &mut mask) })?;
        Ok(QpAttr {
            qp_attr_mask: mask as u32,
            qp_state: attr.qp_state,
            path_mtu: attr.path_mtu,
            path_mig_state: attr.path_mig_state,
            rq_psn: attr.rq_psn,
            sq_psn: attr.sq_psn,
            dest_qp_num: attr.dest_qp_num,
            qp_access_flags: attr.qp_access_flags as u32,
            ah_attr: address(&attr.ah_attr),
            alt_ah_attr: address(&attr.alt_ah_attr),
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
        })
    }
}

/// The GID entry that `from` points to is not held, and is not looked at.
fn address(from: &bindings::rdma_ah_attr) -> AhAttr {
    let is_global = u32::from(from.ah_flags) & bindings::IB_AH_GRH != 0;
    let grh = GlobalRoute {
        // SAFETY: Every member of the union is the same 16 bytes.
        dgid: unsafe { from.grh.dgid.raw },
        flow_label: from.grh.flow_label,
        sgid_index: from.grh.sgid_index,
        hop_limit: from.grh.hop_limit,
        traffic_class: from.grh.traffic_class,
        reserved: Plain::ZERO,
    };
    // SAFETY: `from` is a reference.
    let dlid = unsafe { bindings::rdma_ah_get_dlid(from) };
    AhAttr {
        grh: if is_global { grh } else { Plain::ZERO },
        dlid: dlid.try_into().unwrap_or(0),
        sl: from.sl,
        // SAFETY: `from` is a reference.
        src_path_bits: unsafe { bindings::rdma_ah_get_path_bits(from) },
        static_rate: from.static_rate,
        is_global: is_global.into(),
        port_num: from.port_num as u8,
        reserved: Plain::ZERO,
    }
}
