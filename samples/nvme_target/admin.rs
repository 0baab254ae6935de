// SPDX-License-Identifier: GPL-2.0

//! The admin commands.

use crate::{
    command::{
        Command,
        Status, //
    },
    controller::MAX_IO_QUEUES,
    pages::{
        self,
        About,
        Page, //
    },
    watchdog::Watchdog, //
};
use kernel::prelude::*;

const GET_LOG_PAGE: u8 = 0x02;
const IDENTIFY: u8 = 0x06;
const ABORT: u8 = 0x08;
const SET_FEATURES: u8 = 0x09;
const GET_FEATURES: u8 = 0x0a;
const EVENT_REQUEST: u8 = 0x0c;
const KEEP_ALIVE: u8 = 0x18;

const WRITE_CACHE: u8 = 0x06;
const NUMBER_OF_QUEUES: u8 = 0x07;
const EVENT_CONFIGURATION: u8 = 0x0b;
const KEEP_ALIVE_TIMER: u8 = 0x0f;

pub(crate) const MAX_EVENT_REQUESTS: u8 = 4;
const NOT_ABORTED: u64 = 1;

/// A host's keep-alive is due at half its time, but that may be as little as a second.
const GRACE_MS: u32 = 5000;

#[derive(Default)]
pub(crate) struct Admin {
    /// They are never answered, as nothing ever happens.
    event_requests: u8,
    event_configuration: u32,
    write_cache_is_off: bool,
    keep_alive_ms: u32,
}

impl Admin {
    /// Returns how long the data of a command is.
    pub(crate) fn check(command: &Command) -> Result<usize, Status> {
        match command.opcode() {
            GET_LOG_PAGE => (4 * (command.field(42, 4) + 1))
                .try_into()
                .or(Err(Status::INVALID_FIELD)),
            IDENTIFY => Ok(pages::SIZE),
            ABORT | SET_FEATURES | GET_FEATURES | EVENT_REQUEST | KEEP_ALIVE => Ok(0),
            _ => Err(Status::INVALID_OPCODE),
        }
    }

    /// Zero is for ever.
    pub(crate) fn keep_alive_within(&mut self, milliseconds: u32, watchdog: &mut Watchdog) {
        self.keep_alive_ms = milliseconds;
        watchdog.set(milliseconds.saturating_add(GRACE_MS * u32::from(milliseconds != 0)));
    }

    /// After `None` the command stays open.
    #[inline(never)]
    pub(crate) fn execute<'a>(
        &mut self,
        command: &Command,
        about: About<'_>,
        watchdog: &mut Watchdog,
        mut data: impl Iterator<Item = &'a mut [u8]>,
    ) -> Option<Result<u64, Status>> {
        let (which, value) = (command.dword(10) as u8, command.dword(11));
        // The first segment is large enough for any page. The buffers have served other commands.
        let first = data.next().unwrap_or_default();
        first.fill(0);
        data.for_each(|it| it.fill(0));
        Some(match command.opcode() {
            IDENTIFY => pages::identify(Page::new(first, 0), which, command.namespace(), about),
            GET_LOG_PAGE => pages::log(Page::new(first, command.field(48, 8)), which, about),
            GET_FEATURES => self.feature(which),
            SET_FEATURES => self.set_feature(which, value, watchdog),
            KEEP_ALIVE => self.set_feature(KEEP_ALIVE_TIMER, self.keep_alive_ms, watchdog),
            EVENT_REQUEST if self.event_requests < MAX_EVENT_REQUESTS => {
                self.event_requests += 1;
                return None;
            }
            EVENT_REQUEST => Err(Status::TOO_MANY_EVENT_REQUESTS),
            _ => Ok(NOT_ABORTED),
        })
    }

    fn feature(&self, which: u8) -> Result<u64, Status> {
        match which {
            WRITE_CACHE => Ok((!self.write_cache_is_off).into()),
            // Of submission and of completion queues, less one.
            NUMBER_OF_QUEUES => Ok(u64::from(MAX_IO_QUEUES - 1) * 0x1_0001),
            EVENT_CONFIGURATION => Ok(self.event_configuration.into()),
            KEEP_ALIVE_TIMER => Ok(self.keep_alive_ms.into()),
            _ => Err(Status::INVALID_FIELD),
        }
    }

    fn set_feature(
        &mut self,
        which: u8,
        value: u32,
        watchdog: &mut Watchdog,
    ) -> Result<u64, Status> {
        match which {
            WRITE_CACHE => self.write_cache_is_off = value & 1 == 0,
            EVENT_CONFIGURATION => self.event_configuration = value,
            KEEP_ALIVE_TIMER => self.keep_alive_within(value, watchdog),
            _ => return self.feature(which),
        }
        Ok(0)
    }
}
