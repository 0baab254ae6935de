// SPDX-License-Identifier: GPL-2.0

//! The files in debugfs.

use crate::{
    abi::{
        with_fabric,
        Device, //
    },
    packet::{
        Packet,
        MAD_SIZE, //
    },
    tap::Rule,
    topology::{
        Port,
        DEVICES, //
    },
};
use kernel::{
    debugfs::{
        BinaryReader,
        BinaryWriter,
        Reader, //
    },
    fs::file::Offset,
    prelude::*,
    uaccess::{
        UserSliceReader,
        UserSliceWriter, //
    },
};

/// Owns the devices, and takes one command in each write.
pub(crate) struct Control {
    devices: KVec<Device>,
}

impl Control {
    /// Context: may sleep.
    pub(crate) fn new(module: &'static ThisModule) -> Result<Self> {
        let mut devices = KVec::new();
        for index in 0..DEVICES {
            devices.push(Device::register(module, index)?, GFP_KERNEL)?;
        }
        Ok(Self { devices })
    }

    fn set_cable(&self, lid: u16, plugged: bool) -> Result {
        let port = Port::with_lid(lid).ok_or(ENODEV)?;
        let device = self.devices.get(usize::from(port.device)).ok_or(ENODEV)?;
        with_fabric(|fabric| fabric.links.set_cable(port, plugged));
        device.announce(port, plugged);
        Ok(())
    }

    fn run(&self, command: &str) -> Result {
        let mut words = command.split_ascii_whitespace();
        let verb = words.next().ok_or(EINVAL)?;
        let mut number = || words.next().and_then(|it| it.parse().ok()).ok_or(EINVAL);
        match verb {
            "pull" | "plug" => self.set_cable(number()?, verb == "plug"),
            "drop" | "withhold" => {
                let rule = Rule {
                    attribute: number()?,
                    count: number()?,
                };
                with_fabric(|fabric| match verb {
                    "drop" => fabric.links.tap.to_drop.set(rule),
                    _ => fabric.links.tap.to_withhold.set(rule),
                })
            }
            "release" => with_fabric(|fabric| {
                let any = !fabric.links.tap.withheld.is_empty();
                fabric.links.release();
                any.then_some(()).ok_or(ENOENT)
            }),
            _ => Err(EINVAL),
        }
    }
}

impl Drop for Control {
    /// The MAD layer waits for every send before it lets a device go.
    fn drop(&mut self) {
        with_fabric(|fabric| {
            fabric.links.tap.to_withhold.clear();
            fabric.links.release();
        });
    }
}

impl Reader for Control {
    fn read_from_slice(&self, reader: &mut UserSliceReader) -> Result {
        let mut buffer = [0; 64];
        let command = buffer.get_mut(..reader.len()).ok_or(EINVAL)?;
        reader.read_slice(command)?;
        self.run(core::str::from_utf8(command).or(Err(EINVAL))?)
    }
}

/// A read takes the oldest MAD from the log, and a write puts one on the wire.
///
/// Before the MAD come three native `u16`: source LID, destination LID, and whether it was lost.
pub(crate) struct Mads;

const RECORD_SIZE: usize = 3 * size_of::<u16>() + MAD_SIZE;

impl BinaryWriter for Mads {
    fn write_to_slice(&self, writer: &mut UserSliceWriter, _: &mut Offset) -> Result<usize> {
        if writer.len() < RECORD_SIZE {
            return Err(EINVAL);
        }
        let Some(record) = with_fabric(|fabric| fabric.links.tap.next_record()) else {
            return Ok(0);
        };
        writer.write(&[record.slid, record.dlid, record.lost.into()])?;
        writer.write_slice(&record.mad)?;
        Ok(RECORD_SIZE)
    }
}

impl BinaryReader for Mads {
    fn read_from_slice(&self, reader: &mut UserSliceReader, _: &mut Offset) -> Result<usize> {
        if reader.len() != RECORD_SIZE {
            return Err(EINVAL);
        }
        let [slid, dlid, _]: [u16; 3] = reader.read()?;
        let packet = Packet::from_mad(slid, dlid, &reader.read()?)?;
        with_fabric(|fabric| fabric.links.inject(packet))?;
        Ok(RECORD_SIZE)
    }
}
