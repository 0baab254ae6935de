// SPDX-License-Identifier: GPL-2.0

//! Events as a program reads them.

use super::abi::{
    ConnParam,
    Ece,
    EventResp,
    UdParam, //
};
use crate::uapi::Plain;

/// What an event says beyond its kind and its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// On an id for a connection, what the peer has said.
    Connection(ConnParam, Ece),
    /// On an id for datagrams, that and where to send them.
    Datagram(UdParam, Ece),
}

impl Detail {
    /// It says nothing, for an id of either kind.
    pub const NONE: Self = Self::Connection(Plain::ZERO, Plain::ZERO);
}

/// An event on its way to the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery(pub(super) EventResp);

impl Delivery {
    /// Starts an event of the id or the group that has this cookie and this number.
    pub fn new(uid: u64, id: u32, event: u32, status: i32) -> Self {
        Self(EventResp {
            uid,
            id,
            event,
            status: status as u32,
            ..Plain::ZERO
        })
    }

    /// Adds what the manager has reported.
    pub fn set_detail(&mut self, detail: &Detail) {
        self.0.ece = *match detail {
            Detail::Connection(param, ece) => {
                param.put(&mut self.0.param);
                ece
            }
            Detail::Datagram(param, ece) => {
                param.put(&mut self.0.param);
                ece
            }
        };
    }

    /// Adds what a program has written.
    pub fn set_argument(&mut self, argument: u64) {
        argument.put(&mut self.0.param);
    }
}
