// SPDX-License-Identifier: GPL-2.0

//! Events as a program reads them.

use super::{
    abi::{
        ConnParam,
        Ece,
        EventResp,
        UdParam, //
    },
    Offer,
    DATA_AT, //
};
use crate::uapi::{
    shared::AhAttr,
    Plain, //
};

/// Where the fields of an [`EventResp`] are.
const ID_AT: usize = 8;
const EVENT_AT: usize = 12;
const STATUS_AT: usize = 16;
const PARAM_AT: usize = 20;
const ECE_AT: usize = EventResp::SIZE - Ece::SIZE;

/// An event on its way to the caller. It is filled in place, since it is large.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(align(8))]
pub struct Delivery(pub(super) [u8; EventResp::SIZE]);

impl Delivery {
    /// All zeros.
    pub const BLANK: Self = Self(Plain::ZERO);

    /// Gives it the cookie and the number of its id or group.
    #[inline]
    pub fn address(&mut self, uid: u64, id: u32) {
        uid.put(&mut self.0);
        id.put(&mut self.0[ID_AT..]);
    }

    /// Gives it its `enum rdma_cm_event_type`, and its status.
    #[inline]
    pub fn set_kind(&mut self, event: u32, status: i32) {
        event.put(&mut self.0[EVENT_AT..]);
        (status as u32).put(&mut self.0[STATUS_AT..]);
    }

    /// Returns its `enum rdma_cm_event_type`.
    #[inline]
    pub fn kind(&self) -> u32 {
        u32::get(&self.0[EVENT_AT..])
    }

    /// Adds what the peer has said, and on an id for datagrams where to send them.
    pub fn set_detail(&mut self, said: &Offer<'_>, destination: Option<&AhAttr>) {
        // It has come with a length byte.
        let private_data_len = said.private_data.len() as u8;
        let (qp_num, param) = (said.qp_num, &mut self.0[PARAM_AT..]);
        let data_at = match destination {
            Some(&ah_attr) => {
                UdParam {
                    qp_num,
                    qkey: said.qkey,
                    ah_attr,
                    private_data_len,
                    ..Plain::ZERO
                }
                .put(param);
                DATA_AT + AhAttr::SIZE
            }
            None => {
                ConnParam {
                    qp_num,
                    private_data_len,
                    srq: said.srq,
                    responder_resources: said.responder_resources,
                    initiator_depth: said.initiator_depth,
                    flow_control: said.flow_control,
                    retry_count: said.retry_count,
                    rnr_retry_count: said.rnr_retry_count,
                    ..Plain::ZERO
                }
                .put(param);
                DATA_AT
            }
        };
        let len = private_data_len.into();
        param[data_at..][..len].copy_from_slice(&said.private_data[..len]);
        Ece {
            vendor_id: said.ece.vendor_id,
            attr_mod: said.ece.options,
        }
        .put(&mut self.0[ECE_AT..]);
    }

    /// Adds what a program has written.
    #[inline]
    pub fn set_argument(&mut self, argument: u64) {
        argument.put(&mut self.0[PARAM_AT..]);
    }
}
