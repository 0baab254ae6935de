// SPDX-License-Identifier: GPL-2.0

//! The commands on one handle, which run one at a time.

use crate::{
    abi::{
        self,
        CmId,
        Route, //
    },
    file::File,
    requests::Sink,
    syscalls::errno,
};
use kernel::{
    alloc::Flags,
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex,
        MutexGuard, //
    },
};
use rdma::{
    gid::GidRef,
    path::PathRec,
    proto::{
        ib::{
            Connect,
            Path,
            PathKind,
            Services, //
        },
        ucm::{
            policy,
            Action,
            Outcome,
            Reply, //
        },
        wire::ServiceId,
    },
    roce::NextHop,
};

struct Live {
    id: CmId<Sink>,
    /// Zero until the handle is used.
    service_mask: u64,
    /// The C `ib_cm` warns of a second REQ after one that it failed to send.
    spent: bool,
}

/// A handle's id, from its creation until it is destroyed.
#[pin_data]
pub(crate) struct Handle {
    #[pin]
    live: Mutex<Option<Live>>,
}

/// A new handle, locked so that it can be given its id while the table is locked too.
pub(crate) struct Vacancy<'a>(MutexGuard<'a, Option<Live>>);

impl Vacancy<'_> {
    pub(crate) fn fill(&mut self, id: CmId<Sink>, service_mask: u64) {
        *self.0 = Some(Live {
            id,
            service_mask,
            spent: false,
        });
    }
}

impl Handle {
    pub(crate) fn new(flags: Flags) -> Result<Arc<Self>> {
        let handle = pin_init!(Self {
            live <- new_mutex!(None, "ib_ucm::handle"),
        });
        Arc::pin_init(handle, flags)
    }

    pub(crate) fn vacancy(&self) -> Vacancy<'_> {
        Vacancy(self.live.lock())
    }

    /// Waits for a running command and then for a running handler, and destroys the id.
    pub(crate) fn destroy(&self) {
        let live = self.live.lock().take();
        drop(live);
    }

    #[inline(never)]
    pub(crate) fn perform(
        &self,
        file: &File,
        number: u32,
        action: &Action,
        reply: &dyn Reply,
    ) -> Result {
        let mut guard = self.live.lock();
        // Those who were waiting for the handle must not hold up its destruction.
        file.table.lock().check_still_there(number)?;
        let live = Option::as_mut(&mut guard).ok_or(ENOENT)?;
        let id = &live.id;
        match action {
            Action::Describe => {
                let attributes = id.attributes(live.service_mask);
                drop(guard);
                reply.send(Outcome::Attributes(&attributes)).map_err(errno)
            }
            Action::DescribeQp(state) => {
                let attributes = id.qp_attributes(*state)?;
                drop(guard);
                (reply.send(Outcome::QpAttributes(&attributes))).map_err(errno)
            }
            Action::Listen(services) => live.open(services.mask(), |it| it.id.listen(*services)),
            Action::Connect(params) => live.open(u64::MAX, |it| it.connect(params)),
            Action::Resolve(params, path) => live.open(u64::MAX, |it| {
                it.id.resolve(params, it.route(path, params.service_id)?)
            }),
            Action::Accept(params, cookie) => {
                // First, since the answer can come at once. Events that waited for it are free now.
                file.table.lock().set_cookie(number, *cookie)?;
                file.changed.notify_all();
                id.accept(params)
            }
            Action::Confirm(data) => id.confirm(&data.0),
            Action::Disconnect(data) => id.disconnect(&data.0),
            Action::ConfirmDisconnect(data) => id.confirm_disconnect(&data.0),
            Action::Reject(params) => id.reject(params),
            Action::AnswerResolve(params) => id.answer_resolve(params),
            Action::Establish => id.establish(),
            Action::Migrate => id.migrate(),
            Action::Delay(params) => id.delay(params),
            Action::Load(params) => {
                file.table.lock().check_room_for_lap(number)?;
                id.load(
                    live.alternate(&params.path, ServiceId(0))?,
                    &params.private_data.0,
                )
            }
            Action::AnswerLoad(params) => {
                file.table.lock().check_room_for_lap(number)?;
                id.answer_load(params)
            }
        }
    }
}

impl Live {
    /// Starts something on an idle id. Only its own commands end that state, so it stays idle.
    fn open(&mut self, service_mask: u64, start: impl FnOnce(&mut Self) -> Result) -> Result {
        // The C module replaces an id's address before it looks at the state.
        if !self.id.is_idle() {
            return Err(EINVAL);
        }
        let sink = self.id.handler();
        sink.file.table.lock().check_reusable(sink.number())?;
        start(self)?;
        self.service_mask = service_mask;
        Ok(())
    }

    #[inline(never)]
    fn connect(&mut self, params: &Connect) -> Result {
        let alternate = params.alternate.as_ref();
        let alternate = alternate
            .map(|path| self.alternate(path, params.service_id))
            .transpose()?;
        let primary = self.route(&params.primary, params.service_id)?;
        if self.spent {
            return Err(EINVAL);
        }
        let sent = self.id.connect(params, primary, alternate);
        self.spent = sent.is_err() && !abi::is_extended();
        sent
    }

    fn alternate(&self, path: &Path, service_id: ServiceId) -> Result<PathRec> {
        // On RoCE no QP can have an alternate path, and `ib_cm` could not be told its source.
        if self.source(path)?.path_kind() != PathKind::Ib {
            return Err(EINVAL);
        }
        let path = path.starting_at(PathKind::Ib);
        Ok(PathRec::new(&path, service_id, [0; 6]))
    }

    /// Finds where `path` starts, if the file may use that port in that partition.
    fn source(&self, path: &Path) -> Result<GidRef> {
        let net = &self.id.handler().file.net;
        let source = self.id.device().own_address(path.sgid, net);
        // Checked here, since `ib_cm` would say `ENOENT`, which stands for an unknown handle.
        source
            .filter(|it| it.port().find_pkey(path.pkey).is_ok())
            .ok_or(EINVAL)
    }

    /// Checks that the file may reach `service_id` along `path`, and finds what the record omits.
    #[inline(never)]
    fn route(&self, path: &Path, service_id: ServiceId) -> Result<Route> {
        let (device, source) = (self.id.device(), self.source(path)?);
        if policy::is_reserved(Services::only(service_id)) && !device.caller_may_forge() {
            return Err(EPERM);
        }
        let mut path = path.starting_at(source.path_kind());
        let mut dmac = [0; 6];
        if source.path_kind() != PathKind::Ib {
            if !policy::is_one_host(path.dgid) {
                return Err(EINVAL);
            }
            let next_hop = NextHop::of(&path, &source)?;
            dmac = next_hop.mac;
            if path.hop_limit == 0 {
                path.hop_limit = next_hop.hop_limit;
            }
        }
        Ok(Route {
            path: PathRec::new(&path, service_id, dmac),
            source,
        })
    }
}
