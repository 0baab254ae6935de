// SPDX-License-Identifier: GPL-2.0

//! The system calls on an open file: each decodes a command, and hands it to the one [`File`].
//!
//! [`File`]: crate::file::File

use crate::node::Opened;
use kernel::{
    fs,
    ioctl::{
        _IO,
        _IOC_NR, //
    },
    prelude::*,
    sync::poll::PollTable,
    uaccess::UserPtr, //
};
use rdma::{
    os::cdev::{
        self,
        DeviceNumber,
        OpenFile,
        Readiness, //
    },
    proto::ucm::{
        abi::ioctl::MAGIC,
        ioctl::Ioctl,
        write::Write, //
    },
    user::{
        address,
        errno,
        may_wait,
        Caller, //
    },
};

#[vtable]
impl cdev::Operations for Opened {
    fn open(device: DeviceNumber) -> Result<Self> {
        Self::new(device)
    }

    fn write(&self, file: &OpenFile<Self>, bytes: UserPtr, count: usize) -> Result {
        file.check_opener()?;
        let mut write = Write::new(&Caller, address(bytes), count).map_err(errno)?;
        let call = write.decode();
        let call = call.as_ref().map_err(|&refusal| errno(refusal))?;
        self.file().execute(call, &write, may_wait(file))
    }

    fn ioctl(&self, file: &OpenFile<Self>, request: u32, argument: UserPtr) -> Result {
        let number = _IOC_NR(request);
        if request != _IO(MAGIC, number) {
            return Err(ENOTTY);
        }
        let mut ioctl = Ioctl::new(&Caller, address(argument));
        let call = ioctl.decode(number);
        let call = call.as_ref().map_err(|&refusal| errno(refusal))?;
        self.file().execute(call, &ioctl, may_wait(file))
    }

    fn poll(&self, file: &fs::File, poll: &PollTable<'_>) -> Readiness {
        self.file().poll(file, poll)
    }
}
