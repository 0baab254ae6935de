// SPDX-License-Identifier: GPL-2.0

//! The commands on one handle, which run one at a time.

use crate::reach::Reach;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex,
        MutexGuard, //
    },
};
use rdma::{
    ib_cm::{
        self,
        Handler,
        Id,
        EXTENSIONS, //
    },
    os::{
        memcg,
        net::Net, //
    },
    proto::{
        ib::*,
        uapi::{
            shared,
            Be, //
        },
        ucm::{
            self,
            abi::v5::AttrIdResp,
            Action, //
        },
        wire::Bytes,
        wire::ServiceId, //
    },
    verbs::{
        EventType,
        QpState, //
    },
};

/// A handle's id, from its creation until it is destroyed.
#[pin_data]
pub(crate) struct Handle<H> {
    #[pin]
    live: Mutex<Option<Live<H>>>,
}

/// A handle that is locked.
pub(crate) struct Locked<'a, H>(MutexGuard<'a, Option<Live<H>>>);

/// A handle that has its id.
pub(crate) struct Live<H> {
    id: Id<H>,
    /// Zero until the handle is used.
    service_mask: u64,
    /// The C `ib_cm` warns of a second REQ after one that it failed to send.
    spent: bool,
}

impl<H> Handle<H> {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let handle = pin_init!(Self {
            live <- new_mutex!(None, "ib_ucm::handle"),
        });
        Arc::pin_init(handle, memcg::flags())
    }

    pub(crate) fn lock(&self) -> Locked<'_, H> {
        Locked(self.live.lock())
    }

    /// Waits for a running command and then for a running handler, and destroys the id.
    pub(crate) fn destroy(&self) {
        let live = self.live.lock().take();
        drop(live);
    }
}

impl<H: Unpin> Locked<'_, H> {
    /// Gives a new handle its id. The table can be locked meanwhile.
    pub(crate) fn fill(&mut self, id: Id<H>, service_mask: u64) {
        *self.0 = Some(Live {
            id,
            service_mask,
            spent: false,
        });
    }

    pub(crate) fn live(&mut self) -> Result<&mut Live<H>> {
        Option::as_mut(&mut self.0).ok_or(ENOENT)
    }
}

impl<H: Handler> Live<H> {
    pub(crate) fn attributes(&self) -> AttrIdResp {
        let [local_id, remote_id] = self.id.comm_ids().map(|it| Be(it.0));
        AttrIdResp {
            service_id: Be(self.id.service_id().0),
            service_mask: Be(self.service_mask),
            local_id,
            remote_id,
        }
    }

    #[inline(never)]
    pub(crate) fn qp_attributes(&self, state: ucm::QpState) -> Result<shared::QpAttr> {
        let state = match state {
            ucm::QpState::Init => QpState::Init,
            ucm::QpState::Rtr => QpState::Rtr,
            ucm::QpState::Rts => QpState::Rts,
        };
        Ok(self.id.init_qp_attr(state)?.to_user(self.id.device()))
    }

    /// Comes before a command that starts something. Only those end that state, so it lasts.
    ///
    /// The C module replaces an id's address before it looks at the state.
    pub(crate) fn check_idle(&self) -> Result {
        (self.id.state() == State::Idle).then_some(()).ok_or(EINVAL)
    }

    /// Carries out a command that has no reply, for a file of `net`.
    pub(crate) fn perform(&mut self, action: &Action, net: &Net) -> Result {
        let id = &self.id;
        let reach = Reach {
            device: id.device(),
            net,
        };
        match action {
            Action::Describe | Action::DescribeQp(_) => Err(EINVAL),
            Action::Listen(services) => id
                .listen(*services)
                .map(|()| self.service_mask = services.mask()),
            Action::SendReq(param) => self
                .send_req(param, net)
                .map(|()| self.service_mask = u64::MAX),
            Action::SendSidrReq(param, path) => {
                send_sidr_req(id, &reach, param, path).map(|()| self.service_mask = u64::MAX)
            }
            Action::SendRep(param, _) => {
                id.send_rep(&param.offer, param.failover_accepted, &param.private_data.0)
            }
            Action::SendRtu(data) => id.send_rtu(&data.0),
            Action::SendDreq(data) => id.send_dreq(&data.0),
            Action::SendDrep(data) => id.send_drep(&data.0),
            // The C module would go on resending, and its destroy would wait for the last try.
            Action::SendRej(_) if awaits_answer(id.state()) && !EXTENSIONS.exist() => {
                Err(EOPNOTSUPP)
            }
            Action::SendRej(param) => {
                id.send_rej(param.reason, param.info.as_slice(), &param.private_data.0)
            }
            Action::SendSidrRep(param) => id.send_sidr_rep(&ib_cm::SidrRepParam {
                status: param.status,
                qpn: param.qpn,
                qkey: param.qkey,
                ece: param.ece,
                info: param.info.as_slice(),
                private_data: &param.private_data.0,
            }),
            Action::Establish => id.notify(EventType::COMM_EST),
            // Not among the features, since the C module manages it for some paths only.
            Action::Migrate if !EXTENSIONS.exist() => Err(EOPNOTSUPP),
            Action::Migrate => id.notify(EventType::PATH_MIG),
            Action::SendMra(param) => id.send_mra(
                param.service_timeout,
                param.on_repeat_only,
                &param.private_data.0,
            ),
            Action::SendLap(param) => id.send_lap(
                &mut reach.alternate(&param.path, ServiceId(0))?,
                &param.private_data.0,
            ),
            Action::SendApr(param) => {
                id.send_apr(param.status, param.info.as_slice(), &param.private_data.0)
            }
        }
    }

    #[inline(never)]
    fn send_req(&mut self, param: &ReqParam<Bytes<92>>, net: &Net) -> Result {
        let reach = Reach {
            device: self.id.device(),
            net,
        };
        let mut alternate = (param.alternate.as_ref())
            .map(|path| reach.alternate(path, param.service_id))
            .transpose()?;
        let (mut primary, source) = reach.route(&param.primary, param.service_id)?;
        if self.spent {
            return Err(EINVAL);
        }
        let sent = self.id.send_req(ib_cm::ReqParam {
            primary: &mut primary,
            alternate: alternate.as_mut(),
            one_way: [None, None],
            source: Some(&source),
            service_id: param.service_id,
            qp_type: param.transport.into(),
            offer: param.offer,
            remote_cm_response_timeout: param.remote_response_timeout,
            local_cm_response_timeout: param.local_response_timeout,
            retry_count: param.retry_count,
            max_cm_retries: param.max_cm_retries,
            private_data: &param.private_data.0,
        });
        self.spent = sent.is_err() && !EXTENSIONS.exist();
        sent
    }
}

#[inline(never)]
fn send_sidr_req<H: Handler>(
    id: &Id<H>,
    reach: &Reach<'_>,
    param: &SidrReqParam<Bytes<216>>,
    path: &Path,
) -> Result {
    let (mut path, source) = reach.route(path, param.service_id)?;
    id.send_sidr_req(ib_cm::SidrReqParam {
        path: &mut path,
        source: Some(&source),
        service_id: param.service_id,
        timing: param.timing,
        private_data: &param.private_data.0,
    })
}

fn awaits_answer(state: State) -> bool {
    use State::*;

    matches!(state, ReqSent | MraReqRcvd | RepSent | MraRepRcvd)
}
