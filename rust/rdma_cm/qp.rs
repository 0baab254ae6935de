// SPDX-License-Identifier: GPL-2.0

//! Moving an id's QP through its states. Context: may sleep, unless stated.

use crate::{
    abi::{
        Lower,
        NewQp,
        Qp,
        QpAttr,
        QpAttrs,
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

#[derive(Clone, Copy, Default, PartialEq)]
enum Progress {
    Reset,
    /// On the port with this number.
    Init(u32),
    /// It has been given an alternate path, and may have migrated since.
    Armed,
    /// Further on, or not known.
    #[default]
    Other,
}

impl Progress {
    fn in_rts(armed: bool) -> Self {
        match armed {
            true => Self::Armed,
            false => Self::Other,
        }
    }
}

/// What is known of the id's QP.
#[derive(Default)]
pub(crate) struct QpState(Progress);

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
        let mut slot = self.handle.lock_qp();
        self.handle.show_qpn(qp.number());
        slot.put(new, QpState(progress));
        Ok(())
    }

    /// One that the consumer has freed counts too.
    pub(crate) fn has_qp(&self) -> bool {
        self.handle.lock_qp().is_filled()
    }

    /// Puts the id's QP in `terms`, and returns whether there is one. It must not have been freed.
    pub(crate) fn speak_for_qp(&self, terms: &mut Terms<'_>) -> Result<bool> {
        let mut slot = self.handle.lock_qp();
        let filled = slot.is_filled();
        if filled {
            let found = slot.visit(|qp, _| (qp.number(), qp.has_srq().into()));
            (terms.qpn, terms.srq) = found.ok_or(EINVAL)?;
        }
        self.handle.show_qpn(terms.qpn);
        Ok(filled)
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
    ///
    /// Returns `None` if the consumer has freed it.
    fn change_live_qp(
        &self,
        change: impl FnOnce(Qp<'_>, Progress) -> Result<Progress>,
    ) -> Option<Result> {
        let mut slot = self.handle.lock_qp();
        if !slot.is_filled() {
            return Some(Ok(()));
        }
        slot.visit(|qp, state| {
            let changed = change(qp, state.0);
            state.0 = changed.unwrap_or_default();
            changed.map(drop)
        })
    }

    fn change_qp(&self, change: impl FnOnce(Qp<'_>, Progress) -> Result<Progress>) -> Result {
        self.change_live_qp(change).ok_or(EINVAL)?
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
            let mut armed = false;
            if let Lower::Ib(_) = lower {
                qp.modify(QpStage::Rts, |attrs| {
                    self.fill_qp_attrs(Some(lower), attrs)?;
                    attrs.amend(QpAttr::ReadsIssued(depths.initiator));
                    armed = attrs.arm_a_path();
                    Ok(())
                })?;
            }
            Ok(Progress::in_rts(armed))
        })
    }

    /// Gives the QP the alternate path that the lower manager has now.
    pub(crate) fn rearm_qp(&self, lower: &Lower) -> Result {
        self.change_qp(|qp, _| {
            qp.modify(QpStage::Rts, |attrs| attrs.fill_from(lower))
                .map(|()| Progress::Armed)
        })
    }

    /// Returns whether the QP has moved to the alternate path that it was given, but only once.
    pub(crate) fn take_migration(&self) -> bool {
        let mut lock = self.handle.lock_qp();
        // A destroy asks too, and by then the consumer may have freed a QP that was never seen.
        if lock.last_state().0 != Progress::Armed {
            return false;
        }
        let migrated = lock.visit(|qp, state| {
            let migrated = state.0 == Progress::Armed && qp.has_migrated();
            if migrated {
                state.0 = Progress::Other;
            }
            migrated
        });
        migrated == Some(true)
    }

    /// Moves the QP to the error state. One that is in RESET or freed has nothing to flush.
    pub(crate) fn flush_qp(&self) -> Result {
        let flushed = self.change_live_qp(|qp, progress| match progress {
            Progress::Reset => Ok(progress),
            _ => qp
                .modify(QpStage::Error, |_| Ok(()))
                .map(|()| Progress::Other),
        });
        flushed.unwrap_or(Ok(()))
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
        // The id holds its own source for as long as it lasts.
        attrs.lend_only(seat.source.as_deref());
        // A passive QP reaches RTR before the lower manager has been told the PSN.
        attrs.amend(QpAttr::ReceivePsn(self.handle.psn().get()));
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
