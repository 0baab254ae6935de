// SPDX-License-Identifier: GPL-2.0

//! Finding the way back to the sender of a datagram.

use crate::{
    port::Port,
    route::Course, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    ah::AhAttr,
    mad::RecvMad,
    proto::{
        ib::Purpose,
        wire::Mad, //
    }, //
};

/// What the searches for one sender have found during a batch.
///
/// On RoCE a search can take a second. A batch has only datagrams that came
/// before a search ended, so no result is older than the datagram that it is used for.
#[derive(Default)]
pub(crate) struct WayBack {
    found: Option<AhAttr>,
    timed_out: bool,
}

impl WayBack {
    /// Context: any.
    pub(crate) fn has_timed_out(&self) -> bool {
        self.timed_out
    }

    /// Finds the way back to the sender of `mad`. Fails with `EHOSTDOWN` after a timeout.
    ///
    /// Context: may sleep.
    pub(crate) fn find(&mut self, port: &Port, mad: &RecvMad) -> Result<AhAttr> {
        if self.timed_out {
            return Err(EHOSTDOWN);
        }
        AhAttr::to_sender(port.hardware(), mad).inspect_err(|&it| self.timed_out = it == ETIMEDOUT)
    }

    /// As [`WayBack::find`], but good only for its source, its MAC address and its hop limit.
    ///
    /// Context: may sleep.
    pub(crate) fn roughly(&mut self, port: &Port, mad: &RecvMad) -> Result<&AhAttr> {
        if self.found.is_none() || !port.hardware().is_roce() {
            self.found = Some(self.find(port, mad)?);
        }
        self.found.as_ref().ok_or(EINVAL)
    }

    /// Sends `answer` to where `received` came from. A failure counts as a lost packet.
    ///
    /// Context: may sleep.
    pub(crate) fn answer(
        &mut self,
        port: &Arc<Port>,
        received: &RecvMad,
        answer: &Mad,
        purpose: Purpose,
    ) {
        let send = |to| {
            let course = Course {
                to,
                pkey_index: received.pkey_index(),
                data_lid: None,
            };
            course.alone(port, None)?.send_unasked(answer, purpose)
        };
        let _ = self.find(port, received).and_then(send);
    }
}
