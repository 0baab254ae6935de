// SPDX-License-Identifier: GPL-2.0

//! The pages that Identify and Get Log Page return. Fields that are left out are zero.

use crate::{
    admin::MAX_EVENT_REQUESTS,
    command::{
        Status,
        COMMAND_SIZE,
        MAX_IN_CAPSULE,
        MAX_TRANSFER,
        RESPONSE_SIZE, //
    },
    controller::{
        Controller,
        ADMIN_QUEUE_SIZE,
        MAX_QUEUE_SIZE,
        VERSION, //
    },
    disk::{
        ALL_NAMESPACES,
        BLOCK_SHIFT,
        NAMESPACE, //
    },
    subsystem::{
        Subsystem,
        DISCOVERY_NQN, //
    }, //
};
use core::{
    fmt::{
        self,
        Write, //
    },
    net::SocketAddr, //
};

/// Of every page of Identify.
pub(crate) const SIZE: usize = 4096;

const FIRMWARE: &str = "1.0";

/// The subsystem, the controller, and the address that the host has reached it at.
pub(crate) type About<'a> = (&'a Subsystem, &'a Controller, SocketAddr);

/// The part of a page that the host has asked for.
pub(crate) struct Page<'a> {
    window: &'a mut [u8],
    start: u64,
    /// Where text goes next.
    cursor: usize,
}

impl<'a> Page<'a> {
    pub(crate) fn new(window: &'a mut [u8], start: u64) -> Self {
        Self {
            window,
            start,
            cursor: 0,
        }
    }

    fn bytes(&mut self, offset: usize, bytes: &[u8]) {
        for (at, &byte) in (offset as u64..).zip(bytes) {
            let place = at
                .checked_sub(self.start)
                .and_then(|it| self.window.get_mut(it as usize));
            place.map(|it| *it = byte).unwrap_or_default();
        }
    }

    fn number(&mut self, offset: usize, size: usize, value: impl Into<u64>) {
        self.bytes(offset, &value.into().to_le_bytes()[..size]);
    }

    /// Pads with spaces.
    fn text(&mut self, offset: usize, size: usize, text: impl fmt::Display) {
        (offset..offset + size).for_each(|at| self.bytes(at, b" "));
        self.cursor = offset;
        let _cannot_fail = write!(self, "{text}");
    }
}

impl Write for Page<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.bytes(self.cursor, text.as_bytes());
        self.cursor += text.len();
        Ok(())
    }
}

pub(crate) fn identify(
    mut page: Page<'_>,
    which: u8,
    namespace: u32,
    about: About<'_>,
) -> Result<u64, Status> {
    const OF_NAMESPACE: u8 = 0;
    const OF_CONTROLLER: u8 = 1;
    const ACTIVE_NAMESPACES: u8 = 2;
    const NAMESPACE_IDENTIFIERS: u8 = 3;
    const OF_NAMESPACE_FOR_COMMAND_SET: u8 = 5;
    const OF_CONTROLLER_FOR_COMMAND_SET: u8 = 6;

    let (subsystem, controller, _) = about;
    match (which, namespace) {
        (OF_CONTROLLER, _) => of_controller(&mut page, subsystem, controller),
        _ if controller.is_for_discovery => return Err(Status::INVALID_FIELD),
        (OF_NAMESPACE, NAMESPACE) => {
            // Its size, its capacity, and how much is in use.
            [0, 8, 16]
                .into_iter()
                .for_each(|at| page.number(at, 8, subsystem.disk.blocks()));
            page.number(30, 1, 1u8); // Several controllers share it.
            page.number(130, 1, BLOCK_SHIFT);
        }
        (ACTIVE_NAMESPACES, 0) => page.number(0, 4, NAMESPACE),
        (NAMESPACE_IDENTIFIERS, NAMESPACE) => {
            // A UUID of version 8, which is for those that are made in a way of one's own.
            let uuid = subsystem.identity() & !(0xf << 76 | 3 << 62) | (8 << 76) | (2 << 62);
            page.bytes(0, &[3, 16]);
            page.bytes(4, &uuid.to_be_bytes());
        }
        (ACTIVE_NAMESPACES, ..0xffff_fffe) | (OF_NAMESPACE_FOR_COMMAND_SET, NAMESPACE) => (),
        (OF_CONTROLLER_FOR_COMMAND_SET, _) | (OF_NAMESPACE, ALL_NAMESPACES) => (),
        (..=NAMESPACE_IDENTIFIERS | OF_NAMESPACE_FOR_COMMAND_SET, _) => {
            return Err(Status::INVALID_NAMESPACE)
        }
        _ => return Err(Status::INVALID_FIELD),
    }
    Ok(0)
}

fn of_controller(page: &mut Page<'_>, subsystem: &Subsystem, controller: &Controller) {
    page.text(4, 20, format_args!("{:016x}", subsystem.identity() as u64));
    page.text(24, 40, "Rust NVMe target sample");
    page.text(64, 8, FIRMWARE);
    page.number(76, 1, 3u8); // The subsystem may have several ports and controllers.
    page.number(77, 1, (MAX_TRANSFER / SIZE).ilog2());
    page.number(78, 2, controller.id);
    page.number(80, 4, VERSION);
    page.number(96, 4, 1u8); // The id of a host has 128 bits.
    page.number(259, 1, MAX_EVENT_REQUESTS - 1);
    page.number(260, 1, 3u8); // There is one slot for firmware, which cannot be written.
    page.number(261, 1, 4u8); // A log page can be read from an offset.
    page.number(320, 2, 10u8); // The keep-alive time is in whole seconds.
    page.number(514, 2, MAX_QUEUE_SIZE);
    page.number(536, 4, 1u32 | 1 << 2 | 1 << 20); // SGLs, with keys and with offsets.
    if controller.is_for_discovery {
        page.number(111, 1, 2u8);
        return page.bytes(768, DISCOVERY_NQN);
    }
    page.number(111, 1, 1u8);
    page.number(512, 1, COMMAND_SIZE.ilog2() * 0x11);
    page.number(513, 1, RESPONSE_SIZE.ilog2() * 0x11);
    page.number(516, 4, NAMESPACE);
    page.number(525, 1, 1u8); // Its cache is volatile, so hosts flush.
    page.bytes(768, subsystem.nqn);
    page.number(1792, 4, (COMMAND_SIZE + MAX_IN_CAPSULE) as u64 / 16);
    page.number(1796, 4, RESPONSE_SIZE as u64 / 16);
    page.number(1803, 1, 1u8); // A command has one SGL descriptor.
}

pub(crate) fn log(mut page: Page<'_>, which: u8, about: About<'_>) -> Result<u64, Status> {
    const ERRORS: u8 = 1;
    const HEALTH: u8 = 2;
    const FIRMWARE_SLOTS: u8 = 3;
    const DISCOVERY: u8 = 0x70;

    let (subsystem, controller, local) = about;
    let size = match (which, controller.is_for_discovery) {
        (ERRORS, false) => 64,
        (HEALTH, false) => {
            page.number(1, 2, 293u16); // Kelvin.
            page.number(3, 1, 100u8); // The percentage of spare blocks that is left.
            512
        }
        (FIRMWARE_SLOTS, false) => {
            page.number(0, 1, 1u8);
            page.text(8, 8, FIRMWARE);
            512
        }
        (DISCOVERY, true) => {
            page.number(0, 8, 1u8); // Its generation.
            page.number(8, 8, 1u8); // How many entries follow.
            discovery_entry(&mut page, 1024, subsystem, local);
            2048
        }
        _ => return Err(Status::INVALID_LOG_PAGE),
    };
    (page.start <= size && page.start % 4 == 0)
        .then_some(0)
        .ok_or(Status::INVALID_FIELD)
}

fn discovery_entry(page: &mut Page<'_>, at: usize, subsystem: &Subsystem, local: SocketAddr) {
    // RDMA, the family of the address, and a subsystem with namespaces.
    page.bytes(at, &[1, if local.is_ipv4() { 1 } else { 2 }, 2]);
    page.number(at + 4, 2, 1u8); // The port's id.
    page.number(at + 6, 2, 0xffffu16); // Controllers are made on demand.
    page.number(at + 8, 2, ADMIN_QUEUE_SIZE);
    page.text(at + 32, 32, local.port());
    page.bytes(at + 256, subsystem.nqn);
    page.text(at + 512, 256, local.ip());
    // Reliable connected, any provider, and the IP addresses of `rdma_cm`.
    page.bytes(at + 768, &[1, 1, 1]);
}
