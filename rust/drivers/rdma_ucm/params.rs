// SPDX-License-Identifier: GPL-2.0

//! What the two ends say of themselves, between a program's structures and the manager's.
//!
//! Context: any.

use rdma::{
    proto::{
        cma::Depths,
        ib::Ece,
        uapi::{
            shared::AhAttr,
            Plain, //
        },
        ucma::{
            abi,
            Detail,
            Offer, //
        },
    },
    rdma_cm::ConnParam, //
};

/// Only an id that has a native address may choose its Q_Key.
pub(crate) fn from_user(offer: &Offer, is_native: bool) -> ConnParam<'_> {
    let given = &offer.param;
    ConnParam {
        private_data: &given.private_data[..given.private_data_len.into()],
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
        ece: Ece {
            vendor_id: offer.ece.vendor_id,
            options: offer.ece.attr_mod,
        },
    }
}

/// `destination` is given for an id that is for datagrams.
pub(crate) fn to_user(said: &ConnParam<'_>, destination: Option<AhAttr>) -> Detail {
    let ece = abi::Ece {
        vendor_id: said.ece.vendor_id,
        attr_mod: said.ece.options,
    };
    // It has come with a length byte.
    let (private_data, private_data_len) =
        (Plain::get(said.private_data), said.private_data.len() as u8);
    match destination {
        Some(ah_attr) => {
            let param = abi::UdParam {
                qp_num: said.qpn,
                qkey: said.qkey,
                ah_attr,
                private_data,
                private_data_len,
                ..Plain::ZERO
            };
            Detail::Datagram(param, ece)
        }
        None => {
            let param = abi::ConnParam {
                qp_num: said.qpn,
                private_data,
                private_data_len,
                srq: said.srq,
                responder_resources: said.depths.responder,
                initiator_depth: said.depths.initiator,
                flow_control: said.flow_control,
                retry_count: said.retry_count,
                rnr_retry_count: said.rnr_retry_count,
                ..Plain::ZERO
            };
            Detail::Connection(param, ece)
        }
    }
}
