// SPDX-License-Identifier: GPL-2.0

//! Moving an id's QP through its states. Context: may sleep, unless stated.

use crate::{
    abi::{
        Lower,
        NewQp,
        Qp,
        QpAttr,
        QpAttrs,
        QpKey,
        QpRecipe,
        QpStage,
        QpType, //
    },
    event::Terms,
    id::Id,
    options::InitTime, //
};
use kernel::prelude::*;
use rdma::{
    bindings::RDMA_UDP_QKEY,
    device::Port,
    proto::cma::{
        Depths,
        PortSpace, //
    },
    sa::GroupRec,
};

const DEFAULT_PKEY: u16 = 0xffff;

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Reset,
    /// On the port with this number.
    Init(u32),
    /// Further on, or not known.
    Other,
}

/// What is known of the QP that `rdma_create_qp` made. A consumer may put in another, or none.
#[derive(Default)]
pub(crate) struct QpState(Option<(QpKey, Progress)>);

impl QpState {
    fn progress(&self, qp: Qp<'_>) -> Progress {
        match self.0 {
            Some((key, progress)) if key == qp.key() => progress,
            _ => Progress::Other,
        }
    }
}

impl Id {
    pub(crate) fn create_qp(&self, recipe: QpRecipe<'_>) -> Result {
        let seat = self.seat().ok_or(EINVAL)?;
        let new = NewQp::create(seat.hardware(), recipe)?;
        let qp = new.borrow();
        let progress = if self.handle.qp_type() == QpType::UD {
            self.initialise(qp)?;
            qp.modify(QpStage::Rtr, |_| Ok(()))?;
            qp.modify(QpStage::Rts, |attrs| {
                attrs.set(QpAttr::SendPsn(0));
                Ok(())
            })?;
            Progress::Other
        } else if self.options().init_time == InitTime::OnCreate {
            self.initialise(qp)?
        } else {
            Progress::Reset
        };
        let mut state = self.handle.lock_qp();
        state.0 = Some((qp.key(), progress));
        self.handle.show_qpn(qp.number());
        state.put(new);
        Ok(())
    }

    pub(crate) fn has_qp(&self) -> bool {
        self.handle.lock_qp().qp().is_some()
    }

    /// Puts the id's QP in `terms`, and returns whether there is one.
    pub(crate) fn speak_for_qp(&self, terms: &mut Terms<'_>) -> bool {
        let state = self.handle.lock_qp();
        let qp = state.qp();
        if let Some(qp) = qp {
            (terms.qpn, terms.srq) = (qp.number(), qp.has_srq().into());
        }
        self.handle.show_qpn(terms.qpn);
        qp.is_some()
    }

    fn initialise(&self, qp: Qp<'_>) -> Result<Progress> {
        self.initialise_for(self.lower.borrow().as_deref(), qp)
    }

    fn initialise_for(&self, lower: Option<&Lower>, qp: Qp<'_>) -> Result<Progress> {
        let mut port = 0;
        qp.modify(QpStage::Init, |attrs| {
            self.fill_qp_attrs(lower, attrs)?;
            port = attrs.port();
            Ok(())
        })?;
        Ok(Progress::Init(port))
    }

    /// Runs `change` on the QP, if there is one, and notes where that leaves it.
    fn change_qp(&self, change: impl FnOnce(Qp<'_>, Progress) -> Result<Progress>) -> Result {
        let mut state = self.handle.lock_qp();
        let Some(qp) = state.qp() else {
            return Ok(());
        };
        let (key, changed) = (qp.key(), change(qp, state.progress(qp)));
        state.0 = Some((key, changed.unwrap_or(Progress::Other)));
        changed.map(drop)
    }

    pub(crate) fn initialise_qp_if_deferred(&self) -> Result {
        self.change_qp(|qp, progress| match progress {
            Progress::Reset => self.initialise(qp),
            _ => Ok(progress),
        })
    }

    /// Takes the QP to RTS, or on iWARP to RTR, from where the provider goes on.
    pub(crate) fn ready_qp(&self, lower: &Lower, depths: Depths) -> Result {
        self.change_qp(|qp, progress| {
            // What a second INIT would set can go with RTR instead, except for the port.
            let init = QpAttrs::init_terms(|attrs| self.fill_qp_attrs(Some(lower), attrs))?;
            let to_rtr = |extra: &[Option<QpAttr>]| {
                qp.modify(QpStage::Rtr, |attrs| {
                    self.fill_qp_attrs(Some(lower), attrs)?;
                    attrs.amend(QpAttr::ReadsServed(depths.responder));
                    extra.iter().flatten().for_each(|&attr| attrs.set(attr));
                    Ok(())
                })
            };
            let in_init = progress == Progress::Init(init.port);
            match in_init.then(|| to_rtr(&[init.access, init.pkey_index])) {
                // A driver may refuse the optional attributes, or the consumer has reset the QP.
                Some(result) if result != Err(EINVAL) => result?,
                _ => self
                    .initialise_for(Some(lower), qp)
                    .and_then(|_| to_rtr(&[]))?,
            }
            if let Lower::Ib(_) = lower {
                qp.modify(QpStage::Rts, |attrs| {
                    self.fill_qp_attrs(Some(lower), attrs)?;
                    attrs.amend(QpAttr::ReadsIssued(depths.initiator));
                    Ok(())
                })?;
            }
            Ok(Progress::Other)
        })
    }

    /// Gives the QP the alternate path that the lower manager has now.
    pub(crate) fn rearm_qp(&self, lower: &Lower) -> Result {
        self.change_qp(|qp, progress| {
            qp.modify(QpStage::Rts, |attrs| attrs.fill_from(lower))
                .map(|()| progress)
        })
    }

    /// Moves the QP to the error state. One in RESET cannot go there, and has nothing to flush.
    pub(crate) fn flush_qp(&self) -> Result {
        self.change_qp(|qp, progress| match progress {
            Progress::Reset => Ok(progress),
            _ => qp
                .modify(QpStage::Error, |_| Ok(()))
                .map(|()| Progress::Other),
        })
    }

    /// Fills in the attributes for the state that `attrs` names.
    ///
    /// Context: atomic.
    pub(crate) fn fill_qp_attrs(&self, lower: Option<&Lower>, attrs: &mut QpAttrs<'_>) -> Result {
        let seat = self.seat().ok_or(EINVAL)?;
        let port = seat.hardware();
        let datagram = self.handle.qp_type() == QpType::UD;
        match lower {
            Some(lower @ Lower::Iw(_)) => {
                attrs.fill_from(lower)?;
                attrs.set(QpAttr::Port(port.number()));
            }
            Some(lower) if !datagram => attrs.fill_from(lower)?,
            _ => self.fill_unconnected(port, datagram, attrs)?,
        }
        // A passive QP reaches RTR before the lower manager has been told the PSN.
        attrs.amend(QpAttr::ReceivePsn(self.psn.get()));
        let options = self.options();
        let timers = [
            options.ack_timeout.map(QpAttr::AckTimeout),
            options.min_rnr_timer.map(QpAttr::MinRnrTimer),
        ];
        timers
            .into_iter()
            .flatten()
            .for_each(|timer| attrs.amend(timer));
        Ok(())
    }

    fn fill_unconnected(&self, port: &Port, datagram: bool, attrs: &mut QpAttrs<'_>) -> Result {
        let mut admission = QpAttr::Access(0);
        if port.speaks_ib_cm() {
            let pkey = if port.is_roce() {
                DEFAULT_PKEY
            } else {
                self.addressing().link.pkey()
            };
            attrs.set(QpAttr::PkeyIndex(port.find_pkey(pkey)?));
            if datagram {
                admission = QpAttr::Qkey(self.use_default_qkey()?);
            }
        } else if !port.speaks_iw_cm() {
            return Err(ENOSYS);
        }
        attrs.set(admission);
        attrs.set(QpAttr::Port(port.number()));
        Ok(())
    }

    /// Makes the port space's Q_Key the id's, if the space has one, and returns the id's.
    ///
    /// Context: atomic.
    pub(crate) fn use_default_qkey(&self) -> Result<u32> {
        let qkey = match self.handle.space() {
            PortSpace::UDP | PortSpace::IB => RDMA_UDP_QKEY,
            PortSpace::IPOIB => {
                let seat = self.seat().ok_or(EINVAL)?;
                GroupRec::broadcast(seat.hardware(), &self.addressing().link)?.qkey()
            }
            _ => return Ok(self.inner.lock().qkey),
        };
        self.inner.lock().qkey = qkey;
        Ok(qkey)
    }

    /// Makes `qkey` the id's, unless it has another: a QP has only one.
    ///
    /// Context: any.
    pub(crate) fn agree_on_qkey(&self, qkey: u32) -> Result<u32> {
        let mut inner = self.inner.lock();
        if qkey == 0 || ![0, qkey].contains(&inner.qkey) {
            return Err(EINVAL);
        }
        inner.qkey = qkey;
        Ok(qkey)
    }
}
