// SPDX-License-Identifier: GPL-2.0

//! Passing the events of `ib_cm` on to the consumer. Context: may sleep.

use crate::{
    abi::HandlerLock,
    connect,
    destroy::DestroyToken,
    dispatch::{
        self,
        report_if, //
    },
    event::{
        Destination,
        Detail,
        Event, //
    },
    failures,
    id::Id,
    kill,
    lower::{
        self,
        Running, //
    },
    migration,
    mtu,
    pending::Pending,
    qp_attr,
    request,
    story, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    ah::AhAttr,
    diagnosis::Cause,
    ib_cm::{
        self,
        SidrRepEvent, //
    },
    proto::{
        cma::{
            Happening,
            Machine,
            State, //
        },
        ib::{
            Loss,
            Notice, //
        },
        wire::SidrStatus, //
    },
    rdma_cm::{
        ConnParam,
        EventType, //
    }, //
};

impl ib_cm::Handler for Id {
    const CAN_TRY: bool = true;

    fn try_event(self: &Arc<Self>, event: &ib_cm::Event<'_>) -> Option<()> {
        use ib_cm::Event::*;

        // Moving a QP sleeps.
        let is_simple =
            matches!(event, Rep(..) | Rtu(_) | Dreq(_) | Drep(_)) && !self.handle.may_have_qp();
        (is_simple && dispatch::at_once(self, |held| take_event(self, held, event))).then_some(())
    }

    fn event(self: &Arc<Self>, running: &ib_cm::Running<'_>, event: &ib_cm::Event<'_>) {
        // An MRA is no news to a consumer, and need not wait for its mutex.
        if matches!(event, ib_cm::Event::Mra(..)) {
            return story::note_acknowledgment(self);
        }
        let token = take_event(self, &self.handle.lock_handler(), event);
        if let Some(token) = token {
            token.finish_within(Running::Ib(running));
        }
    }

    /// Service ids are not per namespace, so one lower listener serves all who share one.
    fn shared_request(new: &ib_cm::NewId<'_, Self>, request: &ib_cm::Request<'_>) -> Result {
        request::take_ib_request(new, request)
    }
}

#[inline(never)]
fn take_event(
    id: &Arc<Id>,
    held: &HandlerLock<'_>,
    event: &ib_cm::Event<'_>,
) -> Option<DestroyToken> {
    if let ib_cm::Event::Notice(Notice::TimewaitExit, _) = event {
        let noted = id.qp();
        let end = id.with_pending(Pending::take_end);
        drop(noted);
        let end = end.map(|outcome| match outcome {
            Ok(()) => Event::plain(EventType::Disconnected),
            Err(error) => Event::failure(EventType::Disconnected, error),
        });
        if let token @ Some(_) =
            end.and_then(|it| report_if(id, held, Happening::Disconnected, &it))
        {
            return token;
        }
    } else if id.state() != State::Connect {
        if let ib_cm::Event::Dreq(_) = event {
            kill::answer_crossing_dreq(id);
        }
        return None;
    }
    if let ib_cm::Event::SidrRep(rep, data) = event {
        return take_sidr_rep(id, held, rep, *data);
    }
    let acted = act_on(id, event);
    let (happening, event) = acted.as_ref()?;
    report_if(id, held, *happening, event)
}

#[inline(never)]
fn act_on<'a>(id: &Id, event: &ib_cm::Event<'a>) -> Option<(Happening, Event<'a>)> {
    use {ib_cm::Event as Ib, Notice::*};

    let connection = |kind, status, param| Event::new(kind, status, Detail::Connection(param));
    Some(match *event {
        Ib::Rep(ref rep, data) => take_rep(id, lower::conn_param(&rep.offer, data)),
        Ib::Rtu(_) | Ib::Notice(UserEstablished, _) => {
            let param = ConnParam {
                depths: id.read_depths().unwrap_or_default(),
                ..ConnParam::default()
            };
            (
                Happening::Progress,
                connection(EventType::Established, 0, param),
            )
        }
        Ib::Rej(reason, _, private_data) => {
            let _may_be_unusable = id.qp().flush();
            let param = ConnParam {
                private_data,
                ..ConnParam::default()
            };
            (
                Happening::Ended,
                connection(EventType::Rejected, reason.0.into(), param),
            )
        }
        Ib::Notice(ReqTimedOut | RepTimedOut | SidrReqTimedOut, _) => (
            Happening::Ended,
            Event::failure(EventType::Unreachable, ETIMEDOUT),
        ),
        Ib::Dreq(_) | Ib::Drep(_) | Ib::Lost(Loss::Killed) => (
            Happening::Disconnected,
            Event::plain(EventType::Disconnected),
        ),
        Ib::Lost(Loss::Forgotten) => {
            failures::note(id, Cause::Lost(Loss::Forgotten));
            (
                Happening::Disconnected,
                Event::plain(EventType::Disconnected),
            )
        }
        Ib::Lost(Loss::Silence) => (
            Happening::TimedOut,
            Event::failure(EventType::Disconnected, ETIMEDOUT),
        ),
        Ib::Notice(DreqTimedOut, _) => (
            Happening::Disconnected,
            Event::failure(EventType::Disconnected, ETIMEDOUT),
        ),
        Ib::Notice(TimewaitExit, _) => (
            Happening::TimewaitExit,
            Event::plain(EventType::TimewaitExit),
        ),
        Ib::Lap(..) => (Happening::Progress, migration::take_lap(id)?),
        Ib::Apr(status, ..) => (Happening::Progress, migration::take_apr(id, status)?),
        Ib::Notice(LapTimedOut, _) => (Happening::Progress, migration::take_timeout(id)?),
        Ib::SidrRep(..) | Ib::Mra(..) => return None,
    })
}

fn take_rep<'a>(id: &Id, mut param: ConnParam<'a>) -> (Happening, Event<'a>) {
    id.with_depths(|it| it.peer = param.depths);
    let confirmed = id.lower().ok_or(EINVAL).and_then(|lower| {
        // Our `ib_cm` takes no reply to a request that has been withdrawn.
        if !ib_cm::EXTENSIONS.exist() && id.step(|it| it.is_withdrawn()) {
            return Err(ECONNABORTED);
        }
        let ib = lower.as_ib().ok_or(EINVAL)?;
        lower::prepare_mra(ib, &id.handle);
        mtu::follow_reply(id, ib);
        let managed = id.has_qp();
        managed.then(|| connect::send_rtu(id, &lower)).transpose()
    });
    let (happening, kind, status) = match confirmed {
        Ok(None) => {
            id.with_depths(|it| it.agreed = Some(param.depths));
            (Happening::Progress, EventType::ConnectResponse, 0)
        }
        Ok(Some(depths)) => {
            param.depths = depths;
            (Happening::Progress, EventType::Established, 0)
        }
        Err(error) => {
            connect::give_up(id);
            (Happening::Ended, EventType::ConnectError, error.to_errno())
        }
    };
    (
        happening,
        Event::new(kind, status, Detail::Connection(param)),
    )
}

#[inline(never)]
fn take_sidr_rep(
    id: &Arc<Id>,
    held: &HandlerLock<'_>,
    rep: &SidrRepEvent<'_>,
    data: &[u8],
) -> Option<DestroyToken> {
    id.step(Machine::confirm);
    let (happening, kind, status, to) =
        match (rep.status == SidrStatus::SUCCESS).then(|| way_to_service(id, rep)) {
            Some(Ok(to)) => (Happening::Progress, EventType::Established, 0, Some(to)),
            Some(Err(error)) => (
                Happening::Ended,
                EventType::AddrError,
                error.to_errno(),
                None,
            ),
            None => (
                Happening::Ended,
                EventType::Unreachable,
                rep.status.0.into(),
                None,
            ),
        };
    report_if(
        id,
        held,
        happening,
        &Event::new(kind, status, Detail::Datagram(data, to.as_ref())),
    )
}

fn way_to_service(id: &Id, rep: &SidrRepEvent<'_>) -> Result<Destination> {
    let qkey = qp_attr::agree_on_qkey(id, rep.qkey)?;
    let (attachment, mut path) = id
        .attachment()
        .zip(id.handle.primary_path())
        .ok_or(EINVAL)?;
    let source = attachment.source.as_deref();
    let way = AhAttr::from_path(attachment.hardware(), &mut path, source)?;
    Ok(Destination {
        way,
        qpn: rep.qpn,
        qkey,
    })
}
