// SPDX-License-Identifier: GPL-2.0

//! The system calls on an open file: each decodes a command, and hands it to the one [`File`].
//!
//! [`File`]: crate::file::File

use crate::{
    file::errno,
    node::Opened, //
};
use kernel::{
    fs::{
        self,
        file::flags::O_NONBLOCK,
        LocalFile, //
    },
    ioctl::{
        _IO,
        _IOC_NR, //
    },
    prelude::*,
    sync::poll::PollTable,
    uaccess::{
        UserPtr,
        UserSlice, //
    },
};
use rdma::{
    os::cdev::{
        self,
        DeviceNumber,
        Readiness, //
    },
    proto::ucm::{
        abi::ioctl::MAGIC,
        ioctl::Ioctl,
        write::Write,
        Memory,
        Refusal, //
    },
};

/// The memory of the calling process.
struct Caller;

impl Caller {
    fn slice(address: u64, len: usize) -> Result<UserSlice, Refusal> {
        let address = address.try_into().map_err(|_| Refusal::Fault)?;
        Ok(UserSlice::new(UserPtr::from_addr(address), len))
    }
}

impl Memory for Caller {
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Refusal> {
        let mut reader = Self::slice(address, bytes.len())?.reader();
        reader.read_slice(bytes).map_err(|_| Refusal::Fault)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Refusal> {
        let mut writer = Self::slice(address, bytes.len())?.writer();
        writer.write_slice(bytes).map_err(|_| Refusal::Fault)
    }
}

fn address(pointer: UserPtr) -> u64 {
    pointer.as_const_ptr().addr() as u64
}

fn may_wait(file: &LocalFile) -> bool {
    file.flags() & O_NONBLOCK == 0
}

#[vtable]
impl cdev::Operations for Opened {
    fn open(device: DeviceNumber) -> Result<Self> {
        Self::new(device)
    }

    fn write(&self, file: &LocalFile, bytes: UserPtr, count: usize) -> Result {
        // A privileged program could be handed the file as its output, and be made to write to it.
        if !cdev::is_opener(file) {
            return Err(EACCES);
        }
        let mut write = Write::new(&Caller, address(bytes), count).map_err(errno)?;
        let call = write.decode().map_err(errno)?;
        self.file().execute(&call, &write, may_wait(file))
    }

    fn ioctl(&self, file: &LocalFile, request: u32, argument: UserPtr) -> Result {
        let number = _IOC_NR(request);
        if request != _IO(MAGIC, number) {
            return Err(ENOTTY);
        }
        let mut ioctl = Ioctl::new(&Caller, address(argument));
        let call = ioctl.decode(number).map_err(errno)?;
        self.file().execute(&call, &ioctl, may_wait(file))
    }

    fn poll(&self, file: &fs::File, poll: &PollTable<'_>) -> Readiness {
        self.file().poll(file, poll)
    }
}
