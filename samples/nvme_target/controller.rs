// SPDX-License-Identifier: GPL-2.0

//! A controller: one host's admin queue, its properties, and its I/O queues.

use crate::{
    command::Status,
    queue::Queue, //
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
};
use rdma::cm::Link;

pub(crate) const MAX_IO_QUEUES: u16 = 8;
pub(crate) const MAX_QUEUE_SIZE: u16 = 128;
pub(crate) const ADMIN_QUEUE_SIZE: u16 = 32;

/// NVMe 1.3.
pub(crate) const VERSION: u32 = 0x0001_0300;

const CAPABILITIES_AT: u32 = 0x00;
const VERSION_AT: u32 = 0x08;
const CONFIGURATION_AT: u32 = 0x14;
const STATUS_AT: u32 = 0x1c;

/// The size of a queue, which is contiguous; ready within 7.5 s; the NVM command set.
const CAPABILITIES: u64 = (MAX_QUEUE_SIZE as u64 - 1) | (1 << 16) | (15 << 24) | (1 << 37);

const ENABLE: u32 = 1;
const SHUT_DOWN: u32 = 3 << 14;
const READY: u64 = 1;
const SHUTDOWN_COMPLETE: u64 = 2 << 2;

/// Its id and its name.
pub(crate) type Host = KVec<u8>;

#[derive(Default)]
struct State {
    configuration: u32,
    io_queues: [Option<Link<Queue>>; MAX_IO_QUEUES as usize],
}

impl State {
    fn is_ready(&self) -> bool {
        self.configuration & (ENABLE | SHUT_DOWN) == ENABLE
    }
}

#[pin_data]
pub(crate) struct Controller {
    pub(crate) id: u16,
    pub(crate) is_for_discovery: bool,
    pub(crate) host: Host,
    #[pin]
    state: Mutex<State>,
}

impl Controller {
    pub(crate) fn new(id: u16, is_for_discovery: bool, host: Host) -> Result<Arc<Self>> {
        let this = pin_init!(Self {
            id,
            is_for_discovery,
            host,
            state <- new_mutex!(State::default()),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.state.lock().is_ready()
    }

    pub(crate) fn property(&self, offset: u32, is_wide: bool) -> Result<u64, Status> {
        let configuration = self.state.lock().configuration;
        let status = |bits, status| if configuration & bits != 0 { status } else { 0 };
        match (offset, is_wide) {
            (CAPABILITIES_AT, true) => Ok(CAPABILITIES),
            (VERSION_AT, false) => Ok(VERSION.into()),
            (CONFIGURATION_AT, false) => Ok(configuration.into()),
            (STATUS_AT, false) => Ok(status(ENABLE, READY) | status(SHUT_DOWN, SHUTDOWN_COMPLETE)),
            _ => Err(Status::INVALID_FIELD),
        }
    }

    pub(crate) fn set_property(
        &self,
        offset: u32,
        is_wide: bool,
        value: u32,
    ) -> Result<u64, Status> {
        if (offset, is_wide) != (CONFIGURATION_AT, false) {
            return Err(Status::INVALID_FIELD);
        }
        self.configure(value);
        Ok(0)
    }

    /// A reset or a shutdown ends the I/O queues.
    pub(crate) fn configure(&self, configuration: u32) {
        let mut state = self.state.lock();
        state.configuration = configuration;
        if !state.is_ready() {
            state.io_queues.iter().flatten().for_each(Link::close);
        }
    }

    /// `id` must be that of an I/O queue.
    pub(crate) fn add_queue(&self, id: u16, link: &Link<Queue>) -> Result<(), Status> {
        let mut state = self.state.lock();
        let (is_ready, place) = (state.is_ready(), &mut state.io_queues[usize::from(id) - 1]);
        if !is_ready || place.is_some() {
            return Err(Status::OUT_OF_SEQUENCE);
        }
        *place = Some(link.clone());
        Ok(())
    }

    /// `id` must have been added.
    pub(crate) fn remove_queue(&self, id: u16) {
        self.state.lock().io_queues[usize::from(id) - 1] = None;
    }
}
