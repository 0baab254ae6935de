// SPDX-License-Identifier: GPL-2.0

//! Passing the events of `iw_cm` on to the consumer. Context: may sleep.

use crate::{
    destroy::DestroyToken,
    dispatch::report_if,
    event::{
        Detail,
        Event, //
    },
    id::Id,
    lower::{
        Lower,
        Running, //
    },
    request, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    bindings::{
        RDMA_DRIVER_CXGB4,
        RDMA_DRIVER_ERDMA, //
    },
    iw_cm,
    proto::cma::{
        Depths,
        Ends,
        Happening,
        Machine,
        State, //
    },
    rdma_cm::{
        ConnParam,
        EventType, //
    },
};

impl iw_cm::Handler for Id {
    fn event(
        self: &Arc<Self>,
        running: &iw_cm::Running<'_>,
        kind: iw_cm::EventType,
        event: &iw_cm::Event<'_>,
    ) {
        if let Some(token) = take_event(self, kind, event) {
            token.finish_within(Running::Iw(running));
        }
    }

    fn request(
        self: &Arc<Self>,
        new: &iw_cm::NewId<'_, Self>,
        request: &iw_cm::Event<'_>,
    ) -> Result {
        request::take_iw_request(self, new, request)
    }
}

/// The depths go to the consumer as the provider gave them.
fn take_event(
    id: &Arc<Id>,
    kind: iw_cm::EventType,
    event: &iw_cm::Event<'_>,
) -> Option<DestroyToken> {
    let held = id.handle.lock_handler();
    if id.state() != State::Connect {
        return None;
    }
    let kind = match kind {
        iw_cm::EventType::Established => EventType::Established,
        iw_cm::EventType::Close => EventType::Disconnected,
        iw_cm::EventType::ConnectReply => {
            adopt_ends(id, &event.ends);
            reply_kind(event.status)
        }
    };
    let mut param = ConnParam {
        private_data: event.private_data,
        ..ConnParam::default()
    };
    let mut happening = Happening::Ended;
    if kind == EventType::Established {
        if !id.step(Machine::confirm) {
            // A provider cannot take a request back, but can close what has come of it.
            if let Some(Lower::Iw(iw)) = id.lower().as_deref() {
                let _may_be_closed = iw.disconnect();
            }
            return None;
        }
        let agreed = agreed_depths(id, event.depths);
        id.with_depths(|it| it.agreed = Some(agreed));
        (param.depths, happening) = (event.depths, Happening::Progress);
    }
    report_if(
        id,
        &held,
        happening,
        &Event::new(kind, event.status, Detail::Connection(param)),
    )
}

fn adopt_ends(id: &Id, ends: &Ends) {
    let mut addressing = id.addressing();
    for (known, given) in [
        (&mut addressing.ends.local, ends.local),
        (&mut addressing.ends.remote, ends.remote),
    ] {
        if given.ip().is_some() {
            *known = given;
        }
    }
    id.set_addressing(&addressing);
}

/// Providers disagree on what the depths of an establishment mean.
fn agreed_depths(id: &Id, reported: Depths) -> Depths {
    match id
        .attachment()
        .map(|attachment| attachment.hardware().device().driver())
    {
        Some(RDMA_DRIVER_CXGB4) => reported,
        // It does not report them.
        Some(RDMA_DRIVER_ERDMA) => id.with_depths(|it| it.own),
        _ => reported.swapped(),
    }
}

fn reply_kind(status: c_int) -> EventType {
    let is = |error: Error| status == error.to_errno();
    if status == 0 {
        EventType::Established
    } else if is(ECONNREFUSED) || is(ECONNRESET) {
        EventType::Rejected
    } else if is(ETIMEDOUT) {
        EventType::Unreachable
    } else {
        EventType::ConnectError
    }
}
