// SPDX-License-Identifier: GPL-2.0

//! Whose an id is, and so who may see it.

use super::{
    Name,
    Row, //
};
use crate::{
    bindings,
    os::net::Net, //
};
use kernel::{
    bindings::kuid_t,
    fs::LocalFile,
    prelude::*,
    seq_file::SeqFile,
    task::{
        Kuid,
        Pid, //
    },
};

const ROOT: u32 = 0;

/// Enough for the longest symbol and its module.
const SYMBOL_SIZE: usize = 600;

/// A process or a module, as it was when it made an id. It keeps neither alive.
#[derive(Clone, Copy)]
pub struct Owner {
    uid: u32,
    /// Zero for a module.
    pid: Pid,
    net: u64,
    /// Only for show, since a later namespace may get the same.
    net_inode: u32,
    name: Name<20>,
}

/// An [`Owner`] without its namespace, for an id that has that anyway.
#[derive(Clone, Copy)]
pub struct Creator {
    uid: u32,
    pid: Pid,
    name: Name<20>,
}

/// Context: any.
impl Creator {
    /// Returns it, at work in `net`.
    pub fn in_net(self, net: &Net) -> Owner {
        Owner {
            uid: self.uid,
            pid: self.pid,
            net: net.cookie(),
            net_inode: net.inode(),
            name: self.name,
        }
    }

    /// Returns whether it is a process rather than a module.
    pub fn is_process(&self) -> bool {
        self.pid != 0
    }

    /// Returns a module.
    pub fn module(name: &[u8]) -> Self {
        Self {
            uid: ROOT,
            pid: 0,
            name: Name::new(name),
        }
    }

    /// Returns the calling process.
    ///
    /// Context: may sleep.
    pub fn process() -> Self {
        let mut name = Name::new(&[]);
        // SAFETY: The name is writable for its length.
        unsafe { bindings::current_process_name(name.0.as_mut_ptr(), name.0.len()) };
        Self {
            uid: Kuid::current_euid().into_raw().val,
            pid: current!().tgid(),
            name,
        }
    }
}

impl Owner {
    /// Returns the calling process, at work in `net`.
    ///
    /// Context: may sleep.
    pub fn process(net: &Net) -> Self {
        Creator::process().in_net(net)
    }

    /// Returns a module, at work in `net`.
    ///
    /// Context: any.
    pub fn module(name: &[u8], net: &Net) -> Self {
        Creator::module(name).in_net(net)
    }

    /// Returns the module that has its code at `address`, in the first namespace.
    ///
    /// Context: any.
    pub fn of_code(address: usize) -> Self {
        let mut text = Name([0; SYMBOL_SIZE]);
        // SAFETY: The text is writable for its length, and the address is only looked up.
        unsafe {
            bindings::describe_code(text.0.as_mut_ptr(), SYMBOL_SIZE, address as *const c_void)
        };
        // It reads "symbol [module]".
        let module = text.bytes().split(|byte| b"[]".contains(byte)).nth(1);
        Self::module(module.unwrap_or(b"kernel"), Net::initial())
    }

    /// Returns whether it is a process.
    ///
    /// Context: any.
    pub fn is_process(&self) -> bool {
        self.pid != 0
    }

    /// A program that is run again is the same owner.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (self.uid, self.net, self.name) == (other.uid, other.net, other.name)
    }

    /// Starts a row for something of this owner's, unless the opener of `file` may not see it.
    ///
    /// Users see their own in their namespace, and root everyone's. In the first namespace root
    /// also sees into the others.
    ///
    /// Context: may sleep.
    pub fn row<'a>(&self, file: &LocalFile, out: &'a SeqFile) -> Option<Row<'a>> {
        let (reader, net) = (file.cred().euid().into_raw().val, Net::current().ok()?);
        let visible = match reader {
            ROOT => self.net == net.cookie() || net.key() == Net::initial().key(),
            _ => (self.uid, self.net) == (reader, net.cookie()),
        };
        let row = visible.then(|| Row::new(out))?;
        row.number("netns", self.net_inode);
        if !self.is_process() {
            row.text("module", self.name);
            return Some(row);
        }
        row.text("process", self.name);
        let uid = Kuid::from_raw(kuid_t { val: self.uid });
        row.number("uid", uid.into_uid_in_current_ns());
        // SAFETY: There are no requirements.
        if unsafe { bindings::current_is_in_init_pid_ns() } {
            row.number("pid", self.pid.unsigned_abs());
        }
        Some(row)
    }
}
