// SPDX-License-Identifier: GPL-2.0

//! An open file: making and destroying its handles, and fetching their events.

use crate::{
    abi::{
        self,
        CmId, //
    },
    commands::Handle,
    module_parameters,
    numbers::Number,
    requests::Sink,
    syscalls::errno,
    table::{
        Removed,
        Room,
        Table, //
    },
};
use kernel::{
    new_mutex,
    prelude::*,
    static_lock_class,
    sync::{
        aref::ARef,
        poll::PollCondVarBox,
        Arc,
        Mutex, //
    },
};
use rdma::{
    os::{
        memcg::MemCgroup,
        net::Net, //
    },
    proto::ucm::{
        abi::ioctl::{
            FEATURE_LISTEN_MASK,
            FEATURE_PATH_MIG,
            FEATURE_SEND_APR,
            FEATURE_SEND_LAP,
            FEATURE_SEND_MRA, //
        },
        Call,
        Outcome,
        Reply, //
    },
};

/// Its handles hold it, until [`File::shut_down`] destroys them.
#[pin_data]
pub(crate) struct File {
    /// The opener's. Only addresses in it can be used.
    pub(crate) net: ARef<Net>,
    /// The opener's. It pays for the handles, whoever makes them.
    pub(crate) memcg: MemCgroup,
    #[pin]
    pub(crate) table: Mutex<Table>,
    /// Signalled when an event can be fetched, and when the device goes.
    pub(crate) changed: PollCondVarBox,
}

/// What a handle is made of, but for its id.
pub(crate) struct Parts {
    pub(crate) number: u32,
    pub(crate) handle: Arc<Handle>,
    pub(crate) sink: Arc<Sink>,
    pub(crate) room: Room,
}

impl File {
    /// Creates a file of the calling process, with no device yet.
    pub(crate) fn new(net: ARef<Net>) -> Result<Arc<Self>> {
        Arc::pin_init(
            try_pin_init!(Self {
                net,
                memcg: MemCgroup::current(),
                table <- new_mutex!(Table::default(), "ib_ucm::table"),
                changed: PollCondVarBox::new(c"ib_ucm::changed", static_lock_class!())?,
            }),
            GFP_KERNEL_ACCOUNT,
        )
    }

    /// Carries out a command of either interface.
    pub(crate) fn execute(
        self: &Arc<Self>,
        call: &Call,
        reply: &dyn Reply,
        may_wait: bool,
    ) -> Result {
        match call {
            Call::Query => self.query(reply),
            Call::Create(cookie) => self.create(*cookie, reply),
            Call::Destroy(id) => self.destroy(*id, reply),
            Call::Fetch { new_cookie } => self.fetch(*new_cookie, reply, may_wait),
            Call::On { id, action } => {
                let handle = self.table.lock().handle(*id)?;
                let action = action.as_ref().map_err(|&refusal| errno(refusal))?;
                handle.perform(self, *id, action, reply)
            }
        }
    }

    /// Wakes all who wait, destroys every handle, and makes later commands fail.
    pub(crate) fn shut_down(&self) {
        let removed = self.table.lock().clear();
        self.changed.notify_all();
        destroy_ids(removed);
    }

    /// Allocates what a new handle needs, at the opener's expense.
    pub(crate) fn allocate(self: &Arc<Self>) -> Result<Parts> {
        self.memcg.charge(|flags| {
            let (number, handle) = (Number::take(flags)?, Handle::new(flags)?);
            Ok(Parts {
                number: number.get(),
                sink: Arc::new(Sink::new(self.clone(), number), flags)?,
                room: Room::new(handle.clone(), flags)?,
                handle,
            })
        })
    }

    fn query(&self, reply: &dyn Reply) -> Result {
        self.table.lock().device()?;
        let outcome = Outcome::Query {
            features: if abi::is_extended() {
                FEATURE_LISTEN_MASK
                    | FEATURE_PATH_MIG
                    | FEATURE_SEND_MRA
                    | FEATURE_SEND_LAP
                    | FEATURE_SEND_APR
            } else {
                0
            },
            max_handles: module_parameters::max_handles.value(),
            max_requests: module_parameters::max_requests.value(),
        };
        reply.send(outcome).map_err(errno)
    }

    #[inline(never)]
    fn create(self: &Arc<Self>, cookie: u64, reply: &dyn Reply) -> Result {
        let id = self.add_handle()?;
        // Publish last, so that there is nothing to take back from another thread.
        if let Err(refusal) = reply.send(Outcome::Created(id)) {
            let mut removed = Removed::new();
            self.table.lock().evict(id, &mut removed);
            destroy_ids(removed);
            return Err(errno(refusal));
        }
        self.table.lock().announce(id, cookie)
    }

    /// Keeps no hold on the device outside the table, as the caller may now stall in a page fault.
    fn add_handle(self: &Arc<Self>) -> Result<u32> {
        let device = {
            let table = self.table.lock();
            table.check_room().and_then(|()| table.device())?
        };
        let parts = self.allocate()?;
        let id = CmId::new(&device, parts.sink)?;
        // Declared after the id, so that a failure unlocks them before it destroys that.
        let mut vacancy = parts.handle.vacancy();
        let mut table = self.table.lock();
        table.check_room()?;
        vacancy.fill(id, 0);
        table.insert(parts.number, parts.room);
        Ok(parts.number)
    }

    fn destroy(&self, id: u32, reply: &dyn Reply) -> Result {
        let mut removed = Removed::new();
        let reported = self.table.lock().remove(id, &mut removed)?;
        destroy_ids(removed);
        reply.send(Outcome::Destroyed(reported)).map_err(errno)
    }

    /// Copies the oldest event out with no lock held, and takes it only if that worked.
    #[inline(never)]
    fn fetch(&self, new_cookie: Option<u64>, reply: &dyn Reply, may_wait: bool) -> Result {
        let mut table = self.table.lock();
        loop {
            table.device.as_ref().ok_or(ENODEV)?;
            if let Some((ticket, delivery)) = &table.peek() {
                drop(table);
                reply.send(Outcome::Fetched(delivery)).map_err(errno)?;
                table = self.table.lock();
                if table.consume(*ticket, new_cookie).is_some() {
                    return Ok(());
                }
            } else if !may_wait {
                return Err(EAGAIN);
            } else if self.changed.wait_interruptible_freezable(&mut table) {
                return Err(ERESTARTSYS);
            }
        }
    }
}

fn destroy_ids(removed: Removed) {
    for slot in removed.values() {
        slot.handle.destroy();
    }
}
