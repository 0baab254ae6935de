// SPDX-License-Identifier: GPL-2.0

//! The consumer's calls that make and end a connection. Context: may sleep, unless stated.

use crate::{
    abi::{
        HandlerLock,
        IbId,
        IwId,
        Lower,
        QpEvent,
        QpType, //
    },
    event::Terms,
    id::Id,
    port::Seat, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    diagnosis::{
        Cause,
        Step, //
    },
    proto::{
        cma::{
            Call,
            Depths,
            RequestData,
            State, //
        },
        wire::RejectReason, //
    }, //
};

/// What has been said about read depths.
#[derive(Default)]
pub(crate) struct Negotiation {
    pub(crate) own: Depths,
    pub(crate) peer: Depths,
    pub(crate) agreed: Option<Depths>,
}

impl Id {
    pub(crate) fn connect(
        self: &Arc<Self>,
        _held: &HandlerLock<'_>,
        terms: Option<Terms<'_>>,
    ) -> Result {
        self.attempt(Call::Connect, |_| {
            let seat = self.seat().ok_or(EINVAL)?;
            let (port, given) = (seat.hardware(), terms.is_some());
            let mut terms = terms.unwrap_or_default();
            let managed = self.speak_for_qp(&mut terms)?;
            if managed {
                terms.depths = terms.depths.within(port.device().read_depths());
            }
            if !given && (!managed || port.speaks_ib_cm()) {
                return Err(EINVAL);
            }
            self.inner.lock().depths.own = terms.depths;
            // The handler mutex keeps the answer out until the lower id is in its place.
            let sent = if port.speaks_ib_cm() {
                self.lower
                    .fill(|| self.connect_ib(&seat, terms).map(Lower::Ib))
            } else if port.speaks_iw_cm() {
                self.lower.fill(|| self.connect_iw(&seat, &terms))
            } else {
                Err(ENOSYS)
            };
            sent.inspect_err(|&error| self.note_failed_connect(error))
        })
    }

    fn connect_ib(self: &Arc<Self>, seat: &Seat, terms: Terms<'_>) -> Result<IbId> {
        let ends = self.addressing().ends;
        let data = RequestData::new(&ends, terms.private_data).ok_or(EINVAL)?;
        let terms = Terms {
            private_data: data.bytes(),
            ..terms
        };
        let service_id = self.handle.space().service_id(&ends.remote);
        let paths = self.handle.paths().ok_or(EINVAL)?;
        let lower = IbId::create(seat.hardware().device(), self)?;
        let source = seat.source.as_deref();
        match self.handle.qp_type() {
            QpType::UD => lower.find_service(service_id, paths.primary, source, &terms)?,
            qp_type => {
                self.initialise_qp_if_deferred()?;
                lower.request(
                    service_id,
                    paths,
                    source,
                    qp_type,
                    self.handle.psn(),
                    &terms,
                )?;
            }
        }
        Ok(lower)
    }

    fn connect_iw(self: &Arc<Self>, seat: &Seat, terms: &Terms<'_>) -> Result<Lower> {
        let (ends, tos) = (self.addressing().ends, self.options().tos);
        let lower = Lower::Iw(IwId::create(seat.hardware().device(), self, &ends, tos)?);
        self.ready_qp(&lower, terms.depths)?;
        if let Lower::Iw(iw) = &lower {
            iw.connect(terms)?;
        }
        Ok(lower)
    }

    /// Accepts a request with `terms`, or without them confirms a reply. A failure rejects either.
    pub(crate) fn accept(&self, _held: &HandlerLock<'_>, terms: Option<Terms<'_>>) -> Result {
        if self.state() != State::Connect {
            return Err(EINVAL);
        }
        let lower = self.lower.borrow().ok_or(EINVAL)?;
        let accepted = match (&*lower, terms) {
            (Lower::Ib(ib), _) if self.handle.qp_type() == QpType::UD => {
                self.offer_service(ib, terms)
            }
            (Lower::Ib(ib), None) => self.confirm(&lower, ib).map(drop),
            (Lower::Iw(_), None) => Err(EINVAL),
            (_, Some(terms)) => self.reply(&lower, terms),
        };
        accepted.inspect_err(|&error| {
            self.note(Cause::Failed(Step::Accept, error));
            self.give_up();
        })
    }

    fn reply(&self, lower: &Lower, mut terms: Terms<'_>) -> Result {
        let (wanted, device) = (terms.depths, self.device_depths());
        if self.speak_for_qp(&mut terms)? {
            terms.depths = match lower {
                Lower::Ib(_) => wanted.answering(self.inner.lock().depths.peer, device),
                // The provider negotiates. With the first version of MPA, the peer has said nothing.
                Lower::Iw(_) => wanted.within(device),
            };
        }
        self.ready_qp(lower, wanted.serving(terms.depths, device))?;
        match lower {
            Lower::Ib(ib) => {
                self.pass_timeout_down();
                ib.reply(self.handle.psn(), &terms)?;
                self.inner.lock().depths.agreed = Some(terms.depths);
            }
            Lower::Iw(iw) => {
                iw.accept(&terms)?;
                self.inner.lock().depths.own = terms.depths;
            }
        }
        Ok(())
    }

    /// Readies the QP after a reply and sends the RTU. Returns the depths that hold from now on.
    pub(crate) fn confirm(&self, lower: &Lower, ib: &IbId) -> Result<Depths> {
        let (managed, device) = (self.has_qp(), self.device_depths());
        let depths = {
            let said = &self.inner.lock().depths;
            if managed {
                said.own.after_reply(said.peer, device)
            } else {
                said.peer
            }
        };
        self.ready_qp(lower, depths)?;
        self.pass_timeout_down();
        ib.confirm()?;
        self.inner.lock().depths.agreed = Some(depths);
        Ok(depths)
    }

    /// Flushes the QP and tells the peer, after a failure to accept or to confirm.
    pub(crate) fn give_up(&self) {
        let _may_be_unusable = self.flush_qp();
        let _may_be_too_late = self.reject(&[], RejectReason::CONSUMER_DEFINED);
    }

    fn device_depths(&self) -> Depths {
        self.seat().map_or_else(Depths::default, |seat| {
            seat.hardware().device().read_depths()
        })
    }

    fn offer_service(&self, lower: &IbId, terms: Option<Terms<'_>>) -> Result {
        let mut terms = terms.unwrap_or_default();
        self.speak_for_qp(&mut terms)?;
        terms.qkey = match terms.qkey {
            0 => self.use_default_qkey()?,
            qkey => self.agree_on_qkey(qkey)?,
        };
        lower.offer_service(&terms)
    }

    /// Context: atomic on InfiniBand and RoCE; may sleep on iWARP.
    pub(crate) fn reject(&self, data: &[u8], reason: RejectReason) -> Result {
        match &*self.lower.borrow().ok_or(EINVAL)? {
            Lower::Ib(ib) if self.handle.qp_type() == QpType::UD => ib.refuse_service(data),
            Lower::Ib(ib) => ib.reject(reason, data),
            Lower::Iw(iw) => iw.reject(data),
        }
    }

    pub(crate) fn disconnect(&self) -> Result {
        self.follow_migration();
        match &*self.lower.borrow().ok_or(EINVAL)? {
            Lower::Ib(ib) => self.flush_qp().map(|()| {
                // Timewait can be over before the failure has been noted.
                let _noting = self.handle.lock_qp();
                if let Err(error) = ib.disconnect() {
                    self.inner.lock().pending.unsent_dreq = Some(error);
                }
            }),
            Lower::Iw(iw) => iw.disconnect(),
        }
    }

    /// Context: any. Nothing is allocated.
    pub(crate) fn notify(&self, event: QpEvent) -> Result {
        match &*self.lower.borrow().ok_or(EINVAL)? {
            // The consumer would wait for an event that is no longer reported.
            Lower::Ib(_) if self.state() == State::DeviceRemoval => Err(ENODEV),
            Lower::Ib(ib) => ib.notify(event),
            Lower::Iw(_) => Ok(()),
        }
    }

    /// Context: any.
    pub(crate) fn read_depths(&self) -> Result<Depths> {
        self.inner.lock().depths.agreed.ok_or(ENOTCONN)
    }
}
