// SPDX-License-Identifier: GPL-2.0

//! The id of a lower manager, `ib_cm` or `iw_cm`.

use crate::abi::{
    trace::Point,
    Handle, //
};
use kernel::prelude::*;
use rdma::{
    diagnosis::{
        names,
        WireInfo, //
    },
    ib_cm, iw_cm,
    proto::{
        cma::Depths,
        ib::{
            Offer,
            State, //
        },
        wire::{
            Psn,
            Qpn, //
        },
    },
    rdma_cm::ConnParam,
    verbs::{
        QpAttr,
        QpState, //
    },
};

/// A QP's retry counts have three bits.
pub(crate) const MAX_QP_RETRIES: u8 = 7;

/// Dropping it destroys the lower id, which waits for its callback, and may sleep.
pub(crate) enum Lower<H> {
    Ib(ib_cm::Id<H>),
    Iw(iw_cm::Id<H>),
}

/// The callback of a lower id, while it runs.
#[derive(Clone, Copy)]
pub(crate) enum Running<'a> {
    Ib(&'a ib_cm::Running<'a>),
    Iw(&'a iw_cm::Running<'a>),
}

impl Running<'_> {
    /// Returns the error for a request that there is no memory for. Only our `ib_cm` tells that
    /// from a full backlog, once the request has been dropped.
    ///
    /// Context: any.
    pub(crate) fn out_of_memory(self) -> Error {
        match self {
            Self::Ib(_) if ib_cm::EXTENSIONS.exist() => ENOBUFS,
            _ => ENOMEM,
        }
    }
}

/// Context: any, unless stated.
impl<H: ib_cm::Handler + iw_cm::Handler> Lower<H> {
    /// Takes an id that we have made for the consumer of `handle`. We list it ourselves.
    ///
    /// Context: may sleep.
    pub(crate) fn hidden(id: ib_cm::Id<H>, handle: &Handle) -> Result<ib_cm::Id<H>> {
        if handle.is_nowait() {
            id.set_nowait();
        }
        id.set_listing(ib_cm::Listing::Hidden).map(|()| id)
    }

    pub(crate) fn as_ib(&self) -> Option<&ib_cm::Id<H>> {
        match self {
            Self::Ib(id) => Some(id),
            Self::Iw(_) => None,
        }
    }

    #[inline(always)]
    pub(crate) fn init_qp_attr(&self, state: QpState) -> Result<QpAttr> {
        match self {
            Self::Ib(id) => id.init_qp_attr(state),
            Self::Iw(id) => id.init_qp_attr(state),
        }
    }

    /// The C `iw_cm` does not say.
    pub(crate) fn state_name(&self) -> Option<&'static CStr> {
        match self {
            Self::Ib(id) => Some(names::ib_state(ib_cm::state_to_raw(id.state()))),
            Self::Iw(id) => id.state_name().ok(),
        }
    }

    /// Only our `ib_cm` says.
    pub(crate) fn info(&self) -> Option<WireInfo> {
        self.as_ib()?.info().ok()
    }

    /// Leaves the id to its manager, which destroys it once its callback has returned `errno`.
    ///
    /// Context: may sleep.
    pub(crate) fn surrender(self, running: Running<'_>, errno: c_int) {
        // The id of another callback comes back, and is destroyed here.
        match (self, running) {
            (Self::Ib(id), Running::Ib(running)) => drop(running.surrender(id, errno)),
            (Self::Iw(id), Running::Iw(running)) => drop(running.surrender(id, errno)),
            _ => (),
        }
    }
}

/// Returns what a REQ or a REP is to say of the QP.
///
/// Context: any.
pub(crate) fn offer(param: &ConnParam<'_>, starting_psn: Psn) -> Offer {
    Offer {
        qpn: Qpn::new(param.qpn),
        starting_psn,
        initiator_depth: param.depths.initiator,
        responder_resources: param.depths.responder,
        flow_control: param.flow_control & 1 != 0,
        rnr_retry_count: param.rnr_retry_count.min(MAX_QP_RETRIES),
        srq: param.srq != 0,
        ece: param.ece,
    }
}

/// Returns what the consumer is told of the peer's REQ or REP.
///
/// Context: any.
pub(crate) fn conn_param<'a>(offer: &Offer, private_data: &'a [u8]) -> ConnParam<'a> {
    ConnParam {
        private_data,
        depths: Depths {
            initiator: offer.initiator_depth,
            responder: offer.responder_resources,
        },
        flow_control: offer.flow_control.into(),
        rnr_retry_count: offer.rnr_retry_count,
        srq: offer.srq.into(),
        qpn: offer.qpn.get(),
        ece: offer.ece,
        ..ConnParam::default()
    }
}

/// Context: any.
pub(crate) fn iw_param<'a>(param: &ConnParam<'a>) -> iw_cm::ConnParam<'a> {
    iw_cm::ConnParam {
        qpn: param.qpn,
        depths: param.depths,
        private_data: param.private_data,
    }
}

/// Has a repeat of the message that is being handled answered with an MRA.
///
/// Context: any.
pub(crate) fn prepare_mra<H: ib_cm::Handler>(id: &ib_cm::Id<H>, traced: &Handle) {
    traced.trace(Point::PrepareMra);
    let _may_have_been_answered = id.prepare_mra();
}

/// Starts a disconnection, or completes the peer's. In any other state nothing is left to do.
///
/// An error means that an established connection has ended without its DREQ.
///
/// Context: atomic.
pub(crate) fn disconnect<H: ib_cm::Handler>(id: &ib_cm::Id<H>, traced: &Handle) -> Result {
    let was_established = id.state() == State::Established;
    traced.trace(Point::Disconnect);
    let sent = id.send_dreq(&[]);
    if sent.is_ok() {
        traced.trace(Point::SentDreq);
    } else if id.send_drep(&[]).is_ok() {
        traced.trace(Point::SentDrep);
    }
    if was_established {
        sent
    } else {
        Ok(())
    }
}
