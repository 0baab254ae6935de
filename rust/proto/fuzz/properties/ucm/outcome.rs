// SPDX-License-Identifier: GPL-2.0

//! What the driver would answer to a call.

use rdma_proto::{
    ib::Info,
    uapi::{
        shared::QpAttr,
        Plain,
        Refusal, //
    },
    ucm::*, //
};

const DATA: [u8; 148] = [0xda; 148];

/// The data and the information of the one event that there is to fetch.
pub(super) const BUFFERS: [&[u8]; 2] = [&DATA, b"why"];

/// Sends the outcome of `call`, if it has one.
pub(super) fn send(call: &Call, reply: &impl Reply) -> Option<Result<(), Refusal>> {
    let event = Event::Rej(28, Info::new(BUFFERS[1]).unwrap(), DATA);
    let send = |outcome: Outcome<'_>| Some(reply.send(outcome));
    match *call {
        Call::Query => send(Outcome::Query {
            features: u64::MAX,
            max_handles: u32::MAX,
            max_requests: u32::MAX,
        }),
        Call::Create(_) => send(Outcome::Created(u32::MAX)),
        Call::Destroy(_) => send(Outcome::Destroyed(u32::MAX)),
        Call::Fetch { .. } => send(Outcome::Fetched(&Delivery::of_event(1, 2, &event))),
        Call::On { action, .. } => match action.ok()? {
            Action::Describe => send(Outcome::Attributes(&Plain::get(&[0xff; 256]))),
            Action::DescribeQp(state) => send(Outcome::QpAttributes(&QpAttr {
                qp_state: state as u32 + 1,
                ..Plain::get(&[0xff; 256])
            })),
            _ => None,
        },
    }
}
