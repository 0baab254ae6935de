// SPDX-License-Identifier: GPL-2.0

//! What the two ends say of themselves, between a program's structures and the manager's.
//!
//! Context: any.

use rdma::{
    proto::{
        cma::Depths,
        ucma::Offer, //
    },
    rdma_cm::ConnParam, //
};

/// Only an id that has a native address may choose its Q_Key.
pub(crate) fn from_user<'a>(given: &Offer<'a>, is_native: bool) -> ConnParam<'a> {
    ConnParam {
        private_data: given.private_data,
        depths: Depths {
            initiator: given.initiator_depth,
            responder: given.responder_resources,
        },
        flow_control: given.flow_control,
        retry_count: given.retry_count,
        rnr_retry_count: given.rnr_retry_count,
        srq: given.srq,
        qpn: given.qp_num,
        qkey: if is_native { given.qkey } else { 0 },
        ece: given.ece,
    }
}

pub(crate) fn to_user<'a>(said: &ConnParam<'a>) -> Offer<'a> {
    Offer {
        qp_num: said.qpn,
        qkey: said.qkey,
        private_data: said.private_data,
        srq: said.srq,
        responder_resources: said.depths.responder,
        initiator_depth: said.depths.initiator,
        flow_control: said.flow_control,
        retry_count: said.retry_count,
        rnr_retry_count: said.rnr_retry_count,
        ece: said.ece,
    }
}
