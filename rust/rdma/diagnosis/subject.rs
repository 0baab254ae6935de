// SPDX-License-Identifier: GPL-2.0

//! What a row of a listing, a failure or an event is about. Context: any.

use super::{
    owner::Numbers,
    Attr,
    Endpoint,
    Message,
    Name,
    Owner, //
};
use kernel::prelude::*;
use rdma_proto::report::state_number;

/// All that decides who may see it, and that a filter can ask for.
#[derive(Clone, Copy)]
pub struct Subject {
    /// Whose it is.
    pub owner: Owner,
    /// This end.
    pub local: Endpoint,
    /// The other end.
    pub remote: Endpoint,
    /// Its RDMA device.
    pub device: Option<Name<64>>,
    /// The index of its net device, or zero.
    pub interface: i32,
    /// The numbers of its state, and of that of `rdma_cm`.
    pub(super) states: [Option<u8>; 2],
}

impl Subject {
    /// Returns one with no device and no state.
    pub fn new(owner: Owner, local: Endpoint, remote: Endpoint) -> Self {
        Self {
            owner,
            local,
            remote,
            device: None,
            interface: 0,
            states: [None; 2],
        }
    }

    /// Gives it a state, and that of `rdma_cm`, by their [`names`](super::names).
    pub fn set_states(&mut self, state: &CStr, cm_state: Option<&CStr>) {
        let number = |name: &CStr| state_number(name.to_bytes()).map(|it| it as u8);
        self.states = [number(state), cm_state.and_then(number)];
    }

    pub(super) fn is_listener(&self) -> bool {
        self.states[0].map(u32::from) == state_number(b"LISTEN")
    }

    pub(super) fn write(&self, message: &Message, numbers: Numbers) {
        self.owner.write(message, numbers);
        put_endpoint(message, Attr::Local, self.local);
        put_endpoint(message, Attr::Remote, self.remote);
        if let Some(name) = &self.device {
            message.text(Attr::Device, name);
        }
        for (attr, state) in [Attr::State, Attr::CmState].into_iter().zip(self.states) {
            state.inspect(|&it| message.number(attr, it));
        }
    }
}

/// Adds an endpoint to a message.
pub fn put_endpoint(message: &Message, attr: Attr, endpoint: Endpoint) {
    message.nest(attr, || endpoint.write(|part, it| message.put(part, it)));
}
