// SPDX-License-Identifier: GPL-2.0

//! What comes up from `rdma_cm`: events for an id, and requests for a listener.
//!
//! It takes only spinlocks, and only a request needs memory.

use crate::{
    context::Context,
    mailbox::{
        News,
        Record,
        Subject, //
    },
    params,
    sysctl::{
        BACKLOG_FULL,
        NO_MEMORY, //
    }, //
};
use kernel::{
    pr_warn_once,
    prelude::*,
    sync::{
        atomic::Relaxed, //
        Arc,
    }, //
};
use rdma::{
    os::memcg,
    proto::{
        uapi::Plain,
        ucma::Offer, //
    },
    rdma_cm::{
        ConnParam,
        Event,
        EventType,
        Handler,
        NewId,
        Running, //
        EXTENSIONS,
    }, //
};

impl Handler for Context {
    fn event(self: &Arc<Self>, _: &Running<'_>, event: &Event<'_>) {
        let destination = self.is_for_datagrams.then_some(&event.destination);
        let says_more = event.param != ConnParam::default() || event.cookie.is_some();
        let said = says_more.then(|| params::to_user(&event.param));
        let news = News {
            kind: event.kind as u32,
            status: event.status,
            detail: said.as_ref().map(|it| (it, destination)),
        };
        // With `ENOENT`, the program does not know the id or the group yet, or no longer.
        let posted = self.post(|slot, ticket| match event.cookie {
            Some(group) => slot
                .post_to_group(group as u32, ticket, &news)
                .ok_or(ENOENT),
            None => slot.post(ticket, &news),
        });
        if posted == Err(ENOMEM) {
            pr_warn_once!(
                "no room for event {}, which no call has asked for\n",
                news.kind
            );
        }
        if event.kind == EventType::DeviceRemoval {
            self.lose_device();
        }
    }

    fn request(self: &Arc<Self>, new: &NewId<'_>, request: &ConnParam<'_>) -> Result {
        // After either of the first two a REQ gets no answer, and so comes again.
        self.take_request(new, &params::to_user(request))
            .map_err(|error| match error {
                EMFILE => {
                    BACKLOG_FULL.add(1, Relaxed);
                    ENOMEM
                }
                ENOMEM => {
                    NO_MEMORY.add(1, Relaxed);
                    if EXTENSIONS.exist() {
                        ENOBUFS
                    } else {
                        ENOMEM
                    }
                }
                _listener_is_gone => ECONNREFUSED,
            })
    }
}

impl Context {
    /// Fails with `EMFILE` if the backlog is full.
    fn take_request(self: &Arc<Self>, new: &NewId<'_>, said: &Offer<'_>) -> Result {
        // Look before allocating, so that a flood costs little.
        let payer = self.change(|slot| Ok(slot.backlog_with_room()?.payer.clone()))?;
        let (context, mut room) = payer.charge(|| {
            let context = Self::new(0, new.qp_type())?;
            Record::room(Subject::Request(context.clone()), memcg::flags())
                .map(|room| (context, room))
        })?;
        room.fill(&News {
            kind: EventType::ConnectRequest as u32,
            status: 0,
            detail: Some((said, self.is_for_datagrams.then_some(&Plain::ZERO))),
        });
        let mut id = context.lock_new()?;
        self.post(|slot, ticket| {
            let backlog = slot.backlog_with_room()?;
            *id = Some(new.adopt(context.clone())?);
            backlog.left -= 1;
            slot.mailbox.push(ticket, room);
            Ok(())
        })
    }
}
