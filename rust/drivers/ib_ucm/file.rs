// SPDX-License-Identifier: GPL-2.0

//! An open file: making and destroying its handles, and fetching their events.

use crate::{
    commands, module_parameters,
    table::{
        Handles,
        Removed,
        SlotReservation,
        Table, //
    },
};
use kernel::{
    fs, new_mutex,
    prelude::*,
    static_lock_class,
    sync::{
        aref::ARef,
        poll::{
            PollCondVarBox,
            PollTable, //
        },
        Arc,
        Mutex, //
    },
};
use rdma::{
    device::Device,
    ib_cm::{
        self,
        Listing, //
    },
    os::{
        cdev::Readiness,
        memcg::{
            self,
            MemCgroup, //
        },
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
        Action,
        Call,
        Event,
        Outcome,
        Reply,
        Request, //
    },
    user::{
        errno,
        Number, //
    },
};

type Handle = commands::Handle<Sink>;

/// Its handles hold it, until [`File::shut_down`] destroys them.
#[pin_data]
pub(crate) struct File {
    /// The opener's. Only addresses in it can be used.
    net: ARef<Net>,
    /// The opener's. It pays for the handles, whoever makes them.
    memcg: MemCgroup,
    #[pin]
    table: Mutex<Table<Arc<Handle>>>,
    /// Signalled when an event can be fetched, and when the device goes.
    changed: PollCondVarBox,
}

/// What a handle is made of, but for its id.
struct Parts {
    number: u32,
    handle: Arc<Handle>,
    sink: Arc<Sink>,
    room: SlotReservation<Arc<Handle>>,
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
                self.perform(*id, &handle, action, reply)
            }
        }
    }

    #[inline(never)]
    fn perform(&self, number: u32, handle: &Handle, action: &Action, reply: &dyn Reply) -> Result {
        let mut locked = handle.lock();
        // Those who were waiting for the handle must not hold up its destruction.
        self.table.lock().check_still_there(number)?;
        let live = locked.live()?;
        match action {
            Action::Describe => {
                let attributes = live.attributes();
                drop(locked);
                return reply.send(Outcome::Attributes(&attributes)).map_err(errno);
            }
            Action::DescribeQp(state) => {
                let attributes = live.qp_attributes(*state)?;
                drop(locked);
                return reply
                    .send(Outcome::QpAttributes(&attributes))
                    .map_err(errno);
            }
            Action::Listen(_) | Action::SendReq(_) | Action::SendSidrReq(..) => {
                live.check_idle()?;
                self.table.lock().check_reusable(number)?;
            }
            Action::SendRep(_, cookie) => {
                // First, since the answer can come at once. Events that waited for it are free now.
                self.table.lock().set_cookie(number, *cookie)?;
                self.changed.notify_all();
            }
            Action::SendLap(_) | Action::SendApr(_) => {
                self.table.lock().check_room_for_lap(number)?
            }
            _ => (),
        }
        self.memcg.charge(|| live.perform(action, &self.net))
    }

    /// Returns the opener's namespace.
    pub(crate) fn net(&self) -> &Net {
        &self.net
    }

    /// Gives the file its device.
    pub(crate) fn attach(&self, device: &Device) {
        self.table.lock().attach(device);
    }

    pub(crate) fn poll(&self, file: &fs::File, poll: &PollTable<'_>) -> Readiness {
        poll.register_wait(file, &self.changed);
        let table = self.table.lock();
        match table.check_device() {
            Err(_) => Readiness::HungUp,
            Ok(()) if table.has_events() => Readiness::Readable,
            Ok(()) => Readiness::Idle,
        }
    }

    /// Queues an event for the handle `number`.
    pub(crate) fn post(&self, number: u32, event: &Event) {
        let push = || self.table.lock().push(number, event);
        if self.memcg.charge(push).is_err() {
            pr_warn!("no memory for an event of a handle that was reused too soon\n");
        }
        self.changed.notify_all();
    }

    /// Makes a handle for a request to `listener`. `EMFILE` and `ENOMEM` mean "not now".
    pub(crate) fn add_request(
        self: &Arc<Self>,
        listener: u32,
        request: impl FnOnce() -> Request,
        adopt: impl FnOnce(Arc<Sink>) -> Result<ib_cm::Id<Sink>>,
    ) -> Result {
        // Look before allocating, so that a flood costs little.
        self.table.lock().check_room_for_request(listener)?;
        let parts = self.allocate()?;
        let request = self.memcg.charge(|| KBox::new(request(), memcg::flags()))?;
        let mut locked = parts.handle.lock();
        let mut table = self.table.lock();
        table.check_room_for_request(listener)?;
        locked.fill(adopt(parts.sink)?, u64::MAX);
        table.insert_request(parts.number, parts.room, listener, request);
        self.changed.notify_all();
        Ok(())
    }

    /// Wakes all who wait, destroys every handle, and makes later commands fail.
    pub(crate) fn shut_down(&self) {
        let removed = self.table.lock().clear();
        self.changed.notify_all();
        destroy_ids(removed);
    }

    /// Allocates what a new handle needs, at the opener's expense.
    fn allocate(self: &Arc<Self>) -> Result<Parts> {
        self.memcg.charge(|| {
            let (number, handle) = (Number::take(())?, Handle::new()?);
            Ok(Parts {
                number: number.get(),
                sink: Arc::new(
                    Sink {
                        file: self.clone(),
                        number,
                    },
                    memcg::flags(),
                )?,
                room: SlotReservation::new(handle.clone())?,
                handle,
            })
        })
    }

    fn query(&self, reply: &dyn Reply) -> Result {
        self.table.lock().device()?;
        let outcome = Outcome::Query {
            features: if ib_cm::EXTENSIONS.exist() {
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
        let id = self.memcg.charge(|| {
            let id = ib_cm::Id::new(&device, parts.sink)?;
            id.set_listing(Listing::AsProcess).map(|()| id)
        })?;
        // Declared after the id, so that a failure unlocks them before it destroys that.
        let mut locked = parts.handle.lock();
        let mut table = self.table.lock();
        table.check_room()?;
        locked.fill(id, 0);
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
            table.check_device()?;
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

fn destroy_ids(removed: Removed<Arc<Handle>>) {
    for slot in removed.values() {
        slot.handle().destroy();
    }
}

/// Where an id's events go. It lasts as long as the id.
pub(crate) struct Sink {
    pub(crate) file: Arc<File>,
    pub(crate) number: Number<Handles>,
}
