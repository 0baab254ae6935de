// SPDX-License-Identifier: GPL-2.0

//! What a queue is to NVMe: which commands it takes, and the Fabrics commands that set it up.

use crate::{
    admin::Admin,
    command::{
        number,
        Answer,
        Command,
        Status, //
    },
    controller::{
        Controller,
        Host, //
    },
    disk::Io,
    queue::Queue,
    subsystem::{
        Seat,
        DISCOVERY_NQN, //
    },
    watchdog::Watchdog, //
};
use core::net::SocketAddr;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::cm::Link;

const SET_PROPERTY: u8 = 0;
const CONNECT: u8 = 1;
const GET_PROPERTY: u8 = 4;

const CONNECT_SIZE: usize = 1024;
const ANY_CONTROLLER: u16 = 0xffff;

/// From a request to its Connect. Until then it holds a seat for nothing.
const CONNECT_TIME_MS: u32 = 30_000;

/// A discovery controller may get no keep-alive time. It has this long then.
const DISCOVERY_TIME_MS: u32 = 120_000;

/// What a command turns out to be.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    Io(Io),
    Connect,
    Property,
    Admin,
}

pub(crate) struct Session {
    pub(crate) id: u16,
    pub(crate) size: u16,
    local: SocketAddr,
    pub(crate) watchdog: Watchdog,
    /// Set by the Connect.
    controller: Option<Arc<Controller>>,
    admin: Admin,
    pub(crate) seat: Seat,
}

/// `offset` is that of the field, in the data or else in the command.
fn invalid_parameter(offset: u64, is_in_data: bool) -> Answer {
    Answer {
        status: Some(Status::INVALID_CONNECT_PARAMETER),
        result: offset | (u64::from(is_in_data) << 16),
    }
}

fn name_at(data: &[u8], offset: usize) -> &[u8] {
    let mut parts = data[offset..][..256].split(|&byte| byte == 0);
    parts.next().unwrap_or_default()
}

impl Session {
    pub(crate) fn new(seat: Seat, local: SocketAddr, id: u16, size: u16) -> Result<Self> {
        let mut watchdog = Watchdog::new()?;
        watchdog.set(CONNECT_TIME_MS);
        Ok(Self {
            id,
            size,
            local,
            watchdog,
            controller: None,
            admin: Admin::default(),
            seat,
        })
    }

    /// Returns what a command is, and how long its data must be. Nothing has changed yet.
    pub(crate) fn check(&self, command: &Command) -> Result<(Action, usize), Status> {
        let fabrics = (command.opcode() == Command::FABRICS).then(|| command.fabrics_type());
        match (&self.controller, fabrics, self.id) {
            (Some(_), None, 1..) => {
                let (io, len) = self.seat.subsystem.disk.check(command)?;
                Ok((Action::Io(io), len))
            }
            (None, Some(CONNECT), _) => Ok((Action::Connect, CONNECT_SIZE)),
            (None, ..) | (_, Some(CONNECT), _) => Err(Status::OUT_OF_SEQUENCE),
            (_, Some(GET_PROPERTY | SET_PROPERTY), 0) => Ok((Action::Property, 0)),
            (_, Some(_), _) => Err(Status::INVALID_OPCODE),
            (Some(it), None, 0) if !it.is_ready() => Err(Status::OUT_OF_SEQUENCE),
            (Some(_), None, 0) => Ok((Action::Admin, Admin::check(command)?)),
        }
    }

    /// Carries out a command that has no data, or fills `data` for the host. After `None` it stays
    /// open.
    pub(crate) fn produce<'a>(
        &mut self,
        command: &Command,
        action: Action,
        data: impl Iterator<Item = &'a mut [u8]>,
    ) -> Option<Answer> {
        let (controller, subsystem) = (self.controller.as_ref()?, &self.seat.subsystem);
        let outcome = match action {
            Action::Io(Io::Read(mut offset)) => {
                for bytes in data {
                    subsystem.disk.read(offset, bytes);
                    offset += bytes.len();
                }
                Ok(0)
            }
            Action::Property => {
                let (offset, is_wide) = (command.dword(11), command.dword(10) & 7 != 0);
                match command.fabrics_type() {
                    GET_PROPERTY => controller.property(offset, is_wide),
                    _ => controller.set_property(offset, is_wide, command.dword(12)),
                }
            }
            Action::Admin => {
                let about = (&**subsystem, &**controller, self.local);
                self.admin
                    .execute(command, about, &mut self.watchdog, data)?
            }
            // RAM has nothing to flush.
            _ => Ok(0),
        };
        Some(outcome.into())
    }

    /// Carries out a command whose data has come from the host, all of it.
    pub(crate) fn consume<'a>(
        &mut self,
        link: &Link<Queue>,
        command: &Command,
        action: Action,
        mut data: impl Iterator<Item = &'a [u8]>,
    ) -> Answer {
        let Action::Io(Io::Write(mut offset)) = action else {
            let data = data.next().unwrap_or_default();
            return self.connect(link, command, data).unwrap_or_else(|it| it);
        };
        for bytes in data {
            self.seat.subsystem.disk.write(offset, bytes);
            offset += bytes.len();
        }
        Answer::default()
    }

    #[inline(never)]
    fn connect(
        &mut self,
        link: &Link<Queue>,
        command: &Command,
        data: &[u8],
    ) -> Result<Answer, Answer> {
        let require = |holds: bool, answer: Answer| holds.then_some(()).ok_or(answer);
        // Two can be under way at once.
        require(self.controller.is_none(), Status::OUT_OF_SEQUENCE.into())?;
        require(
            data.len() == CONNECT_SIZE,
            Status::INVALID_SGL_LENGTH.into(),
        )?;
        require(
            command.field(40, 2) == 0,
            Status::INCOMPATIBLE_FORMAT.into(),
        )?;
        require(
            command.field(42, 2) == self.id.into(),
            invalid_parameter(42, false),
        )?;
        require(
            (1..self.size.into()).contains(&command.field(44, 2)),
            invalid_parameter(44, false),
        )?;
        let (subsystem, wanted) = (&self.seat.subsystem, number(data, 16, 2) as u16);
        let is_for_discovery = name_at(data, 256) == DISCOVERY_NQN && self.id == 0;
        require(
            is_for_discovery || name_at(data, 256) == subsystem.nqn,
            invalid_parameter(256, true),
        )?;
        require(!name_at(data, 512).is_empty(), invalid_parameter(512, true))?;
        let mut host = Host::new();
        for part in [&data[..16], name_at(data, 512)] {
            host.extend_from_slice(part, GFP_KERNEL)
                .or(Err(Status::INTERNAL_ERROR))?;
        }

        let (controller, time) = if self.id == 0 {
            require(wanted == ANY_CONTROLLER, invalid_parameter(16, true))?;
            let added = subsystem.add_controller(|id| Controller::new(id, is_for_discovery, host));
            let time = match command.dword(12) {
                0 if is_for_discovery => DISCOVERY_TIME_MS,
                time => time,
            };
            (added.or(Err(Status::INTERNAL_ERROR))?, time)
        } else {
            let found = subsystem.controller(wanted);
            let found = found.filter(|it| it.host == host && !it.is_for_discovery);
            let controller = found.ok_or(invalid_parameter(16, true))?;
            controller.add_queue(self.id, link)?;
            // It ends with the admin queue.
            (controller, 0)
        };
        self.admin.keep_alive_within(time, &mut self.watchdog);
        self.size = command.field(44, 2) as u16 + 1;
        Ok(Ok(self.controller.insert(controller).id.into()).into())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        match &self.controller {
            Some(controller) if self.id == 0 => {
                self.seat.subsystem.remove_controller(controller.id);
                controller.configure(0);
            }
            Some(controller) => controller.remove_queue(self.id),
            None => (),
        }
    }
}
