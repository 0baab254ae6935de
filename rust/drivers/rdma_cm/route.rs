// SPDX-License-Identifier: GPL-2.0

//! Finding the path to the peer, or a service by its name. Context: may sleep.

use crate::{
    dispatch,
    failures,
    id::Id,
    pending::{
        Question,
        Waiting, //
    },
    port::{
        Addressing,
        DeviceAttachment, //
    },
    story, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    path::{
        PathRec,
        Paths, //
    },
    proto::{
        cma::{
            Address,
            Call,
            IbAddress,
            RoceRoute, //
        },
        ib::PathKind,
        wire::ServiceId, //
    },
    sa::{
        self,
        Asker,
        PathQuestion,
        ServiceQuestion,
        ServiceRec, //
    }, //
};

pub(crate) fn resolve_route(id: &Arc<Id>, timeout_ms: c_ulong) -> Result {
    if timeout_ms == 0 {
        return Err(EINVAL);
    }
    id.attempt(Call::ResolveRoute, |_| {
        let (attachment, addressing) = (id.attachment().ok_or(EINVAL)?, id.addressing());
        let port = attachment.hardware();
        if port.has_sa() {
            let question = PathQuestion {
                link: &addressing.link,
                service_id: id.handle.space().service_id(&addressing.ends.remote),
                local: &addressing.ends.local,
                tos: id.options().tos.unwrap_or(0),
            };
            id.handle.expect_paths()?;
            return ask(id, |sa| {
                sa.find_path(port, &question, timeout_ms, id.clone())
            });
        }
        if port.is_roce() {
            let path = roce_path(id, &attachment, &addressing)?;
            id.watch_peer(&addressing)?;
            id.handle.set_paths(&path, None, [None; 2])?;
        } else if !port.cap_iw_cm() {
            return Err(ENOSYS);
        }
        drop(attachment);
        dispatch::answer(id, Question::Route);
        Ok(())
    })
    .inspect_err(|&error| failures::note_no_path(id, error))
}

fn roce_path(id: &Id, attachment: &DeviceAttachment, addressing: &Addressing) -> Result<PathRec> {
    let Addressing { ends, link } = addressing;
    let interface = id.handle.net().device(link.interface).ok_or(ENODEV)?;
    let options = id.options();
    let tos = options
        .tos
        .unwrap_or_else(|| attachment.port.defaults().tos);
    let route = RoceRoute {
        preferred: attachment.kind,
        labels_flows: attachment.hardware().supports(PathKind::RoceV2),
        device_mtu: interface.mtu(),
        tos,
        priority: interface.priority_for(tos),
        ack_timeout: options.ack_timeout,
    };
    let path = route.path(ends, link).ok_or(EINVAL)?;
    let mut rec = PathRec::new(&path, ServiceId(0), link.destination_mac());
    rec.set_next_hop(path.kind, link.destination_mac());
    Ok(rec)
}

/// Takes a path that the consumer found by other means.
pub(crate) fn set_path(id: &Id, mut rec: PathRec) -> Result {
    id.attempt(Call::SetPath, |_| {
        let (attachment, link) = (id.attachment().ok_or(EINVAL)?, id.addressing().link);
        if attachment.hardware().is_roce() {
            id.handle.net().device(link.interface).ok_or(ENODEV)?;
            rec.set_next_hop(link.roce_kind(attachment.kind), link.destination_mac());
        }
        id.handle.set_paths(&rec, None, [None; 2])
    })
}

pub(crate) fn resolve_service(id: &Arc<Id>, question: &ServiceQuestion) -> Result {
    let attachment = id.attachment().ok_or(EINVAL)?;
    id.attempt(Call::ResolveService, |_| {
        if !attachment.hardware().has_sa() {
            return Err(EOPNOTSUPP);
        }
        ask(id, |sa| {
            sa.find_service(attachment.hardware(), question, id.clone())
        })
    })
}

fn ask(id: &Id, start: impl FnOnce(&sa::Client) -> Result<sa::Query>) -> Result {
    let sa = id.manager().sa.borrow().ok_or(ENODEV)?;
    story::note_question(id);
    id.keep_query(|| start(&sa))
}

fn adopt_services(id: &Id, services: &[ServiceRec]) -> Result {
    let (service_id, gid, pkey) = services.first().ok_or(ENOENT)?.location();
    id.handle.set_services(services)?;
    let mut addressing = id.addressing();
    addressing.ends.remote = Address::Ib(IbAddress {
        gid,
        pkey,
        service_id: service_id.0,
        ..IbAddress::default()
    });
    addressing.link.set_destination_gid(gid);
    addressing.link.set_pkey(pkey);
    id.set_addressing(&addressing);
    Ok(())
}

impl Asker for Id {
    fn paths_found(self: Arc<Self>, paths: Result<&[PathRec]>) {
        let kept = paths
            .and_then(Paths::from_answer)
            .and_then(|it| (self.handle).set_paths(it.primary, None, it.one_way));
        self.post(Waiting::Outcome(Question::Route, kept));
    }

    fn services_found(self: Arc<Self>, services: Result<&[ServiceRec]>) {
        let kept = services.and_then(|it| adopt_services(&self, it));
        self.post(Waiting::Outcome(Question::Service, kept));
    }
}
