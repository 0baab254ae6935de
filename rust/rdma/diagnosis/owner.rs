// SPDX-License-Identifier: GPL-2.0

//! Whose an id is, and so who may see it.

use super::{
    Attr,
    Message,
    Name, //
};
use crate::{
    bindings,
    os::{
        genetlink::Socket,
        net::Net, //
    }, //
};
use kernel::{
    bindings::kuid_t,
    fmt,
    prelude::*,
    sync::aref::ARef,
    task::{
        Kuid,
        Pid, //
    },
};

const ROOT: u32 = 0;

/// They stand in as the owner of a request that was refused, and of an id that was destroyed.
const MANAGERS: [&[u8]; 3] = [b"ib_cm", b"iw_cm", b"rdma_cm"];

/// How much of the name of a process the kernel keeps.
const COMM_SIZE: usize = 15;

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
    ///
    /// Context: any.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.uid, self.net, self.name) == (other.uid, other.net, other.name)
    }

    /// Returns its namespace, unless that has ended.
    ///
    /// Context: any.
    pub fn net(&self) -> Option<ARef<Net>> {
        Net::with_cookie(self.net)
    }

    pub(super) fn account(&self) -> AccountKey {
        AccountKey {
            uid: self.uid,
            net: self.net,
            is_unowned: !self.is_process() && MANAGERS.contains(&self.name.bytes()),
        }
    }

    /// Returns whether it has all that is given.
    pub(super) fn fits(
        &self,
        name: Option<&Name<64>>,
        pid: Option<u64>,
        netns: Option<u64>,
    ) -> bool {
        // The kernel cuts the name of a process short, and has no dash in that of a module.
        let (room, dash) = if self.is_process() {
            (COMM_SIZE, b'-')
        } else {
            (self.name.0.len(), b'_')
        };
        let is_named = |name: &Name<64>| {
            let typed = name.bytes().iter().take(room);
            typed.map(|&it| if it == b'-' { dash } else { it }).eq(self
                .name
                .bytes()
                .iter()
                .copied())
        };
        name.is_none_or(is_named)
            && pid.is_none_or(|it| self.is_process() && it == self.pid as u64)
            && netns.is_none_or(|it| it == self.net_inode.into())
    }

    pub(super) fn write(&self, message: &Message, numbers: Numbers) {
        message.number(Attr::Netns, self.net_inode);
        if !self.is_process() {
            return message.text(Attr::Module, &self.name);
        }
        message.text(Attr::Process, &self.name);
        let (uid, has_pid) = match numbers {
            Numbers::None => return,
            Numbers::Initial => (self.uid, true),
            Numbers::Callers { has_pid } => (
                Kuid::from_raw(kuid_t { val: self.uid }).into_uid_in_current_ns(),
                has_pid,
            ),
        };
        message.number(Attr::Uid, uid);
        if has_pid {
            message.number(Attr::Pid, self.pid.unsigned_abs());
        }
    }
}

/// As the tool shows it.
impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_process() {
            true => f.write_fmt(fmt!("{}({})", self.name, self.pid)),
            false => f.write_fmt(fmt!("[{}]", self.name)),
        }
    }
}

/// A user in a namespace.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct AccountKey {
    uid: u32,
    /// The namespace's cookie.
    pub(super) net: u64,
    /// Anybody can cause what has no owner, so that is kept apart from root's own.
    is_unowned: bool,
}

impl AccountKey {
    /// Returns those that are never given to another.
    pub(super) fn lasting() -> [Self; 2] {
        let unowned = Self {
            is_unowned: true,
            ..Self::first()
        };
        [Self::first(), unowned]
    }

    /// Returns whether both are of one user, who is not root.
    pub(super) fn is_of_plain_user(&self, other: &Self) -> bool {
        self.uid == other.uid && self.uid != ROOT
    }

    fn first() -> Self {
        Self {
            uid: ROOT,
            net: Net::initial().cookie(),
            is_unowned: false,
        }
    }
}

/// Which numbers of a process a message has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Numbers {
    None,
    /// The uid and the pid, as the first namespaces have them.
    Initial,
    /// The uid, as the calling task's namespace has it.
    Callers {
        has_pid: bool,
    },
}

/// Who reads: the owner of a socket, in the socket's namespace.
///
/// Users see their own in their namespace, and root everyone's. In the first namespace root also
/// sees into the others.
pub struct Viewer {
    key: AccountKey,
    in_first_pid_ns: bool,
    in_first_user_ns: bool,
}

/// Context: any.
impl Viewer {
    pub(super) fn of_socket(socket: &Socket) -> Self {
        Self {
            key: AccountKey {
                uid: socket.uid(),
                net: socket.net_cookie(),
                is_unowned: false,
            },
            in_first_pid_ns: false,
            in_first_user_ns: false,
        }
    }

    /// For a socket that the calling task is using.
    pub(super) fn of_caller(socket: &Socket) -> Self {
        Self {
            // SAFETY: There are no requirements.
            in_first_pid_ns: unsafe { bindings::current_is_in_init_pid_ns() },
            // SAFETY: There are no requirements.
            in_first_user_ns: unsafe { bindings::current_is_in_init_user_ns() },
            ..Self::of_socket(socket)
        }
    }

    /// Returns its namespace.
    pub fn net(&self) -> Option<ARef<Net>> {
        Net::with_cookie(self.key.net)
    }

    /// Returns whether it may see what is `owner`'s.
    pub fn may_see(&self, owner: &Owner) -> bool {
        self.sees(owner.account())
    }

    pub(super) fn sees(&self, key: AccountKey) -> bool {
        self.key == key || (self.key.uid, self.key.net) == (ROOT, key.net) || self.sees_all()
    }

    pub(super) fn sees_all(&self) -> bool {
        self.key == AccountKey::first()
    }

    pub(super) fn sees_pids(&self) -> bool {
        self.in_first_pid_ns
    }

    pub(super) fn numbers(&self) -> Numbers {
        Numbers::Callers {
            has_pid: self.in_first_pid_ns,
        }
    }

    /// A broadcast is written in another task than the reader's.
    pub(super) fn broadcast_numbers(&self) -> Numbers {
        match self.in_first_pid_ns && self.in_first_user_ns {
            true => Numbers::Initial,
            false => Numbers::None,
        }
    }
}
