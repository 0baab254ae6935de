// SPDX-License-Identifier: GPL-2.0

//! Passing the lower managers' events on to the consumer. Context: may sleep.

use crate::{
    abi::Lower,
    destroy::Doom,
    event::{
        Destination,
        Detail,
        Event,
        Kind,
        Terms, //
    },
    id::Id,
    migration::PathEvent, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    ah::AhAttr,
    bindings::{
        RDMA_DRIVER_CXGB4,
        RDMA_DRIVER_ERDMA, //
    },
    gid::GidEntry,
    proto::cma::{
        Depths,
        Ends,
        Happening,
        State, //
    },
};

pub(crate) enum IbEvent<'a> {
    /// A request or a reply was never answered.
    TimedOut,
    Reply(Terms<'a>),
    Established,
    /// With the reason and the private data.
    Rejected(c_int, &'a [u8]),
    /// It fails if the peer never answered.
    Disconnected(Result),
    TimewaitExit,
    Path(PathEvent),
    /// With the local address that the answer came to.
    ServiceFound(Terms<'a>, Option<&'a GidEntry>),
    /// With the status and the private data.
    ServiceRefused(c_int, &'a [u8]),
}

pub(crate) enum IwEvent {
    /// With the addresses that the provider used.
    Reply(Ends),
    Established,
    Closed,
}

impl Id {
    pub(crate) fn take_ib_event(self: &Arc<Self>, event: IbEvent<'_>) -> Option<Doom> {
        let held = self.handle.lock_handler();
        if self.state() != State::Connect && !matches!(event, IbEvent::TimewaitExit) {
            return None;
        }
        let report = |event| {
            let (happening, event) = self.act_on(event)?;
            self.report_if(&held, happening, &event)
        };
        let unsent_dreq = match event {
            IbEvent::TimewaitExit => {
                let _noted = self.handle.lock_qp();
                self.inner.lock().pending.unsent_dreq.take()
            }
            _ => None,
        };
        let doom = unsent_dreq.and_then(|error| report(IbEvent::Disconnected(Err(error))));
        doom.or_else(|| report(event))
    }

    fn act_on<'a>(&self, event: IbEvent<'a>) -> Option<(Happening, Event<'a>)> {
        Some(match event {
            IbEvent::Path(event) => (Happening::Progress, self.take_path_event(event)?),
            IbEvent::TimedOut => (
                Happening::Ended,
                Event::failure(Kind::Unreachable, ETIMEDOUT),
            ),
            IbEvent::Reply(terms) => self.take_reply(terms),
            IbEvent::Established => {
                let terms = Terms {
                    depths: self.read_depths().unwrap_or_default(),
                    ..Terms::default()
                };
                (
                    Happening::Progress,
                    Event::new(Kind::Established, 0, Detail::Connection(terms)),
                )
            }
            IbEvent::Rejected(reason, private_data) => {
                let _may_be_unusable = self.flush_qp();
                let terms = Terms {
                    private_data,
                    ..Terms::default()
                };
                (
                    Happening::Ended,
                    Event::new(Kind::Rejected, reason, Detail::Connection(terms)),
                )
            }
            IbEvent::Disconnected(result) => {
                let status = result.err().map_or(0, Error::to_errno);
                (
                    Happening::Disconnected,
                    Event::new(Kind::Disconnected, status, Detail::None),
                )
            }
            IbEvent::TimewaitExit => (Happening::TimewaitExit, Event::plain(Kind::TimewaitExit)),
            IbEvent::ServiceFound(terms, source) => {
                let (happening, kind, status, to) = match self.way_to_service(&terms, source) {
                    Ok(to) => (Happening::Progress, Kind::Established, 0, Some(to)),
                    Err(error) => (Happening::Ended, Kind::AddrError, error.to_errno(), None),
                };
                (
                    happening,
                    Event::new(kind, status, Detail::Datagram(terms.private_data, to)),
                )
            }
            IbEvent::ServiceRefused(status, data) => (
                Happening::Ended,
                Event::new(Kind::Unreachable, status, Detail::Datagram(data, None)),
            ),
        })
    }

    fn take_reply<'a>(&self, mut terms: Terms<'a>) -> (Happening, Event<'a>) {
        self.inner.lock().depths.peer = terms.depths;
        let confirmed = match self.lower.borrow().as_deref() {
            Some(lower @ Lower::Ib(ib)) => {
                ib.ask_for_patience();
                self.has_qp().then(|| self.confirm(lower, ib))
            }
            _ => Some(Err(EINVAL)),
        };
        let (happening, kind, status) = match confirmed {
            None => {
                self.inner.lock().depths.agreed = Some(terms.depths);
                (Happening::Progress, Kind::ConnectResponse, 0)
            }
            Some(Ok(depths)) => {
                terms.depths = depths;
                (Happening::Progress, Kind::Established, 0)
            }
            Some(Err(error)) => {
                self.give_up();
                (Happening::Ended, Kind::ConnectError, error.to_errno())
            }
        };
        (
            happening,
            Event::new(kind, status, Detail::Connection(terms)),
        )
    }

    fn way_to_service(&self, terms: &Terms<'_>, source: Option<&GidEntry>) -> Result<Destination> {
        let qkey = self.agree_on_qkey(terms.qkey)?;
        let (seat, mut paths) = self.seat().zip(self.handle.paths()).ok_or(EINVAL)?;
        Ok(Destination {
            way: AhAttr::from_path(seat.hardware(), &mut paths.primary, source)?,
            qpn: terms.qpn,
            qkey,
        })
    }

    /// The depths in `terms` go to the consumer as the provider gave them.
    pub(crate) fn take_iw_event(
        self: &Arc<Self>,
        event: IwEvent,
        status: c_int,
        mut terms: Terms<'_>,
    ) -> Option<Doom> {
        let held = self.handle.lock_handler();
        if self.state() != State::Connect {
            return None;
        }
        let kind = match event {
            IwEvent::Established => Kind::Established,
            IwEvent::Closed => Kind::Disconnected,
            IwEvent::Reply(ends) => {
                self.adopt_ends(&ends);
                iw_reply_kind(status)
            }
        };
        let happening = if matches!(kind, Kind::Established) {
            let agreed = self.iw_depths(terms.depths);
            self.inner.lock().depths.agreed = Some(agreed);
            Happening::Progress
        } else {
            terms.depths = Depths::default();
            Happening::Ended
        };
        self.report_if(
            &held,
            happening,
            &Event::new(kind, status, Detail::Connection(terms)),
        )
    }

    fn adopt_ends(&self, ends: &Ends) {
        let mut addressing = self.addressing();
        for (known, given) in [
            (&mut addressing.ends.local, ends.local),
            (&mut addressing.ends.remote, ends.remote),
        ] {
            if given.ip().is_some() {
                *known = given;
            }
        }
        self.set_addressing(&addressing);
    }

    /// Providers disagree on what the depths of an establishment mean.
    fn iw_depths(&self, reported: Depths) -> Depths {
        match self.seat().map(|seat| seat.hardware().device().driver()) {
            Some(RDMA_DRIVER_CXGB4) => reported,
            // It does not report them.
            Some(RDMA_DRIVER_ERDMA) => self.inner.lock().depths.own,
            _ => reported.swapped(),
        }
    }
}

fn iw_reply_kind(status: c_int) -> Kind {
    let is = |error: Error| status == error.to_errno();
    if status == 0 {
        Kind::Established
    } else if is(ECONNREFUSED) || is(ECONNRESET) {
        Kind::Rejected
    } else if is(ETIMEDOUT) {
        Kind::Unreachable
    } else {
        Kind::ConnectError
    }
}
