// SPDX-License-Identifier: GPL-2.0

//! The commands on one id. Context: may sleep.

use crate::{
    context::{
        Context,
        Id, //
    },
    groups,
    mailbox::{
        News,
        Record,
        Subject, //
    },
    params,
    queries,
    slot::Backlog,
    sysctl::MAX_BACKLOG, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed, //
        Arc,
    }, //
};
use rdma::{
    os::memcg::{
        self,
        MemCgroup, //
    },
    path::PathRec,
    proto::{
        cma::Address,
        ucma::{
            Action,
            Offer,
            Setting,
            Write, //
        },
        wire::RejectReason, //
    },
    rdma_cm::{
        EventType,
        EXTENSIONS, //
    },
    user::Caller,
    verbs, //
};

impl Context {
    #[inline(never)]
    pub(crate) fn perform(
        self: &Arc<Self>,
        action: &Action<'_>,
        write: &Write<'_, Caller>,
    ) -> Result {
        match *action {
            Action::Bind(ref local) => self.call(|id| id.bind_addr(local)),
            Action::ResolveAddr {
                ref local,
                ref remote,
                timeout_ms,
            } => self.ask(|id| id.resolve_addr(Some(local), remote, timeout_ms as c_ulong)),
            Action::ResolveService(ref wanted) => self.ask(|id| id.resolve_ib_service(wanted)),
            Action::ResolveRoute(timeout_ms) => {
                self.ask(|id| id.resolve_route(timeout_ms as c_ulong))
            }
            Action::Listen(backlog) => self.call(|id| self.listen(id, backlog)),
            Action::Connect(ref offer) => self.ask(|id| {
                // The Q_Key is the listener's to choose.
                id.connect(&params::from_user(offer, false))
            }),
            Action::Accept(uid, ref offer) => self.call(|id| self.accept(id, uid, offer)),
            Action::Confirm => self.call(|id| id.lock_handler().confirm()),
            Action::Reject { reason, data } => {
                self.call(|id| id.reject(data, RejectReason(reason.into())))
            }
            Action::Disconnect => self.call(|id| self.disconnect(id)),
            Action::Notify(event) => self.call(|id| id.notify(verbs::EventType(event))),
            Action::InitQpAttr(state) => queries::qp_attr(self, state, write),
            Action::Query(query) => queries::answer(self, query, write),
            Action::Set(ref setting) => self.set(setting),
            Action::Join {
                uid,
                ref group,
                join_state,
            } => groups::join(self, uid, group, join_state, write),
            Action::Post {
                event,
                status,
                argument,
            } => self.call(|_| {
                let mut room = Record::room(Subject::Id, memcg::flags())?;
                room.delivery.set_kind(event, status as i32);
                room.delivery.set_argument(argument);
                self.post(|slot, ticket| {
                    (slot.uid != 0)
                        .then(|| slot.mailbox.push(ticket, room))
                        .ok_or(EINVAL)
                })
            }),
        }
    }

    /// Makes a call that one event answers unless it fails, and first leaves room for that.
    fn ask(&self, call: impl FnOnce(&mut Id) -> Result) -> Result {
        self.call(|id| {
            let room = Record::room(Subject::Id, memcg::flags())?;
            let reserved =
                self.change(|slot| Ok((slot.uid != 0).then(|| slot.mailbox.reserve(room))))?;
            call(id).inspect_err(|_| {
                let _may_be_destroyed =
                    self.change(|slot| Ok(reserved.and_then(|()| slot.mailbox.take_spare())));
            })
        })
    }

    fn listen(&self, id: &Id, wanted: u32) -> Result {
        let most = MAX_BACKLOG.load(Relaxed).unsigned_abs();
        let left = if wanted == 0 { most } else { wanted.min(most) };
        // First, since a request may come at once.
        self.change_rare(|it| match it.backlog {
            Some(_) => Err(EINVAL),
            None => Ok(it.backlog.replace(Backlog {
                left,
                payer: MemCgroup::paying(),
            })),
        })?;
        id.listen(left as c_int).inspect_err(|_| {
            let _may_be_destroyed = self.change_rare(|it| Ok(it.backlog.take()));
        })
    }

    #[inline(never)]
    fn accept(&self, id: &mut Id, uid: u64, offer: &Offer<'_>) -> Result {
        // Nothing answers the offer of a datagram service, and only that has a Q_Key.
        let is_answered = uid != 0 && !self.is_for_datagrams;
        let is_native =
            self.is_for_datagrams && matches!(id.whereabouts().ends.local, Address::Ib(_));
        let room = is_answered
            .then(|| Record::room(Subject::Id, memcg::flags()))
            .transpose()?;
        // The answer waits for the handler mutex, and so finds the cookie.
        let held = id.lock_handler();
        held.accept(&params::from_user(offer, is_native))?;
        let _may_be_destroyed = self.change(|slot| {
            slot.uid = uid;
            Ok(room.map(|room| slot.mailbox.reserve(room)))
        });
        Ok(())
    }

    fn disconnect(self: &Arc<Self>, id: &Id) -> Result {
        id.disconnect()?;
        if !EXTENSIONS.exist() {
            return Ok(());
        }
        // Our manager has withdrawn the request. librdmacm would report its failure to confirm the
        // reply, which a handler may be posting just now.
        drop(id.lock_handler());
        if let Ok(Some(ticket)) = self.change(|slot| Ok(slot.mailbox.unread_reply())) {
            let _may_be_destroyed = self.discard(|slot| Ok(slot.mailbox.discard(ticket)));
        }
        Ok(())
    }

    #[inline(never)]
    fn set(self: &Arc<Self>, setting: &Setting) -> Result {
        match *setting {
            Setting::Tos(tos) => self.call(|id| {
                id.set_service_type(tos);
                Ok(())
            }),
            Setting::ReuseAddr(reuse) => self.call(|id| id.set_reuseaddr(reuse)),
            Setting::AfOnly(only) => self.call(|id| id.set_afonly(only)),
            Setting::AckTimeout(timeout) => self.call(|id| id.set_ack_timeout(timeout)),
            Setting::CmTimeout(it) => {
                self.call(|id| id.set_cm_timeout(it.response_timeout, it.retries))
            }
            Setting::PeerTimeout(seconds) => self.call(|id| id.set_peer_timeout(seconds)),
            Setting::Freebind(on) => self.call(|id| id.set_freebind(on)),
            Setting::Path(path) => self.ask(|id| {
                let path = PathRec::unpack(path.path_rec, &id.port()?);
                id.set_ib_path(path)?;
                // The manager reports nothing, but the program waits for it as for any route.
                // The mutex keeps this behind the event for the address.
                let _held = id.lock_handler();
                let news = News {
                    kind: EventType::RouteResolved as u32,
                    status: 0,
                    detail: None,
                };
                let _may_be_unwanted = self.post(|slot, ticket| slot.post(ticket, &news));
                Ok(())
            }),
            Setting::AltPath(path) => self.call(|id| {
                let path = path.map(|it| id.port().map(|port| PathRec::unpack(it.path_rec, &port)));
                id.set_alt_path(path.transpose()?)
            }),
        }
    }
}
