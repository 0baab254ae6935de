// SPDX-License-Identifier: GPL-2.0

//! An open file: its system calls, and the commands that bring ids and events in and out.
//!
//! Context: may sleep.

use crate::{
    channel::Channel,
    context::{
        Context,
        Id, //
    },
    groups,
    queries,
    slot::Groups, //
};
use kernel::{
    fs,
    pr_err_once,
    prelude::*,
    sync::{
        poll::PollTable, //
        Arc,
    },
    uaccess::UserPtr, //
};
use rdma::{
    os::{
        cdev::{
            self,
            DeviceNumber,
            OpenFile,
            Readiness, //
        },
        memcg::MemCgroup, //
    },
    proto::{
        cma::PortSpace,
        ucma::{
            self,
            Action,
            Buffer,
            Call,
            Query, //
        }, //
    },
    user::{
        self,
        errno, //
        Caller,
        Space,
    },
    verbs::QpType, //
};

type Write<'a> = ucma::Write<'a, Caller>;

/// Its ids hold the channel, and it holds them until it is dropped.
pub(crate) struct File(Arc<Channel>);

#[vtable]
impl cdev::Operations for File {
    fn open(_: DeviceNumber) -> Result<Self> {
        MemCgroup::current().charge(Channel::new).map(Self)
    }

    fn write(&self, file: &OpenFile<Self>, bytes: UserPtr, count: usize) -> Result {
        file.check_opener().inspect_err(|_| {
            pr_err_once!(
                "process {} writes to a file that was opened with other credentials\n",
                current!().tgid()
            );
        })?;
        let mut write = Write::new(&Caller, user::address(bytes), count).map_err(errno)?;
        let buffer = &mut Buffer::default();
        match write.decode(buffer).map_err(errno)? {
            Call::Create {
                uid,
                space,
                qp_type,
            } => MemCgroup::current()
                .charge(|| self.create(uid, space, QpType(qp_type.into()), &write)),
            Call::Destroy(id) => write
                .send_number(self.0.context(id)?.destroy(&self.0)?)
                .map_err(errno),
            Call::Fetch => self.fetch(&write, user::may_wait(file)),
            Call::Migrate { id, fd } => write
                .send_number(self.migrate(file, id, fd)?)
                .map_err(errno),
            Call::Leave(group) => {
                let context = self
                    .0
                    .context(Groups::numbers().get(group).ok_or(ENOENT)?)?;
                write
                    .send_number(groups::leave(&context, group)?)
                    .map_err(errno)
            }
            Call::On { id, action } => {
                let context = self.0.context(id)?;
                match action {
                    Ok(&Action::InitQpAttr(state)) => queries::qp_attr(&context, state, &write),
                    Ok(&Action::Query(query)) if query != Query::Services => {
                        queries::answer(&context, query, &write)
                    }
                    Ok(action) => MemCgroup::current().charge(|| context.perform(action, &write)),
                    // That the device is gone is said first.
                    Err(refusal) => context.call(|_| Err(errno(refusal))),
                }
            }
        }
    }

    fn poll(&self, file: &fs::File, poll: &PollTable<'_>) -> Readiness {
        self.0.poll(file, poll)
    }
}

impl File {
    #[inline(never)]
    fn create(&self, uid: u64, space: PortSpace, qp_type: QpType, write: &Write<'_>) -> Result {
        let context = Context::new(uid, qp_type)?;
        let id = Id::for_process(space, qp_type, context.clone())?;
        id.set_nowait();
        // Others get at it last, so that there is nothing to take back from another thread.
        write.send_number(context.number).map_err(errno)?;
        *context.lock_new()? = Some(id);
        context.join(&self.0);
        Ok(())
    }

    /// Returns how many of the id's events have been read.
    #[inline(never)]
    fn migrate(&self, file: &OpenFile<Self>, id: u32, fd: u32) -> Result<u32> {
        let migrate = |from: &Self| from.0.context(id)?.migrate(&from.0, &self.0);
        file.with_sibling(fd, migrate)
            .map_err(|it| if it == EBADF { ENOENT } else { it })?
    }

    /// Copies the oldest event out with no lock held, and takes it only if that worked.
    #[inline(never)]
    fn fetch(&self, write: &Write<'_>, may_wait: bool) -> Result {
        loop {
            let (turn, id) = self.0.next(may_wait)?;
            let Some(seen) = &id.peek(&self.0, turn) else {
                continue;
            };
            let delivery = &mut seen.event.delivery();
            delivery.address(seen.uid, seen.number);
            write.send_event(delivery).map_err(errno)?;
            if id.consume(&self.0, seen).is_ok() {
                return Ok(());
            }
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        while let Some(id) = self.0.any() {
            let _is_ours = id.destroy(&self.0);
        }
    }
}
