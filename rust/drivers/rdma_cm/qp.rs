// SPDX-License-Identifier: GPL-2.0

//! Moving an id's QP through its states. Context: may sleep.

use crate::abi::{
    Handle,
    LockedQp,
    NewQp,
    QpLock, //
};
use kernel::{
    error::code::ENODATA,
    prelude::*, //
};
use rdma::{
    proto::cma::Depths,
    verbs::{
        Attr,
        QpAttr,
        QpState, //
    },
};

/// What is known of an id's QP.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Progress {
    Reset,
    /// On the port with this number, which has eight bits on the wire.
    Init(u8),
    /// It has been given an alternate path, and may have migrated since.
    Armed,
    /// Further on, or not known.
    #[default]
    Other,
}

/// Chooses what a QP needs to enter a state.
pub(crate) type Choose<'a> = &'a dyn Fn(QpState) -> Result<QpAttr>;

/// How far a new QP is taken.
pub(crate) enum Start {
    Reset,
    Init,
    /// A QP for datagrams needs no peer.
    Rts,
}

/// The QP that an id moves for its consumer, if it has one. No other task moves it meanwhile.
pub(crate) struct ManagedQp<'a>(QpLock<'a>);

fn modify(qp: &LockedQp<'_>, attr: &QpAttr) -> Result {
    match qp.modify(attr) {
        // The address has been removed, for which the core has this errno otherwise.
        Err(ENODATA) => Err(ENODEV),
        result => result,
    }
}

fn initialise(qp: &LockedQp<'_>, choose: Choose<'_>) -> Result<Progress> {
    let attr = choose(QpState::Init)?;
    modify(qp, &attr).map(|()| Progress::Init(attr.port_num().unwrap_or(0) as u8))
}

impl<'a> ManagedQp<'a> {
    pub(crate) fn of(handle: &'a Handle) -> Self {
        Self(handle.lock_qp())
    }

    /// Takes a new QP to its `start`, and gives it to the id.
    pub(crate) fn install(
        handle: &Handle,
        mut new: NewQp,
        start: Start,
        choose: Choose<'_>,
    ) -> Result {
        let qp = &new.qp();
        let progress = match start {
            Start::Reset => Progress::Reset,
            Start::Init => initialise(qp, choose)?,
            Start::Rts => {
                initialise(qp, choose)?;
                modify(qp, &QpAttr::to(QpState::Rtr))?;
                modify(qp, &QpAttr::to(QpState::Rts).with(Attr::SqPsn(0)))?;
                Progress::Other
            }
        };
        handle.lock_qp().put(new, progress);
        Ok(())
    }

    /// One that the consumer has freed counts too.
    pub(crate) fn exists(&self) -> bool {
        self.0.is_filled()
    }

    /// Returns its number and whether it has an SRQ, if there is one. It must not have been freed.
    pub(crate) fn identity(&mut self) -> Result<Option<(u32, bool)>> {
        if !self.exists() {
            return Ok(None);
        }
        self.0
            .visit(|qp, _| Some((qp.number(), qp.has_srq())))
            .ok_or(EINVAL)
    }

    /// Runs `change` on the QP, if there is one, and notes where that leaves it.
    ///
    /// Returns `None` if the consumer has freed it.
    fn change(
        &mut self,
        change: impl FnOnce(&LockedQp<'_>, Progress) -> Result<Progress>,
    ) -> Option<Result> {
        if !self.exists() {
            return Some(Ok(()));
        }
        self.0.visit(|qp, progress| {
            let changed = change(qp, *progress);
            *progress = changed.unwrap_or_default();
            changed.map(drop)
        })
    }

    pub(crate) fn initialise_if_deferred(&mut self, choose: Choose<'_>) -> Result {
        let change = |qp: &LockedQp<'_>, progress| match progress {
            Progress::Reset => initialise(qp, choose),
            _ => Ok(progress),
        };
        self.change(change).ok_or(EINVAL)?
    }

    /// Takes it to RTS, or else only to RTR, from where an iWARP provider goes on.
    pub(crate) fn make_ready(
        &mut self,
        choose: Choose<'_>,
        depths: Depths,
        to_rts: bool,
    ) -> Result {
        let change = |qp: &LockedQp<'_>, progress| {
            // What a second INIT would set can go with RTR instead, except for the port.
            let (port, extra) = choose(QpState::Init).map(|init| {
                let access = init.qp_access_flags().map(Attr::AccessFlags);
                (
                    init.port_num().unwrap_or(0) as u8,
                    [access, init.pkey_index().map(Attr::PkeyIndex)],
                )
            })?;
            let to_rtr = |extra: &[Option<Attr>]| {
                let mut attr = choose(QpState::Rtr)?;
                attr.amend(Attr::MaxDestRdAtomic(depths.responder));
                extra.iter().flatten().for_each(|&it| attr.set(it));
                modify(qp, &attr)
            };
            match (progress == Progress::Init(port)).then(|| to_rtr(&extra)) {
                // A driver may refuse the optional attributes, or the consumer has reset the QP.
                Some(result) if result != Err(EINVAL) => result?,
                _ => initialise(qp, choose).and_then(|_| to_rtr(&[]))?,
            }
            if !to_rts {
                return Ok(Progress::Other);
            }
            let mut attr = choose(QpState::Rts)?;
            attr.amend(Attr::MaxRdAtomic(depths.initiator));
            modify(qp, &attr)?;
            Ok(if attr.rearms() {
                Progress::Armed
            } else {
                Progress::Other
            })
        };
        self.change(change).ok_or(EINVAL)?
    }

    /// Gives it the alternate path that the lower manager has now.
    pub(crate) fn rearm(&mut self, choose: Choose<'_>) -> Result {
        let change =
            |qp: &LockedQp<'_>, _| modify(qp, &choose(QpState::Rts)?).map(|()| Progress::Armed);
        self.change(change).ok_or(EINVAL)?
    }

    /// Returns whether it has moved to the alternate path that it was given, but only once.
    pub(crate) fn take_migration(&mut self) -> bool {
        // A destroy asks too, and by then the consumer may have freed a QP that was never seen.
        if self.0.last_progress() != Progress::Armed {
            return false;
        }
        let migrated = self.0.visit(|qp, progress| {
            let migrated = *progress == Progress::Armed && qp.has_migrated();
            if migrated {
                *progress = Progress::Other;
            }
            migrated
        });
        migrated == Some(true)
    }

    /// Moves it to the error state. One that is in RESET or freed has nothing to flush.
    pub(crate) fn flush(&mut self) -> Result {
        let change = |qp: &LockedQp<'_>, progress| match progress {
            Progress::Reset => Ok(progress),
            _ => modify(qp, &QpAttr::to(QpState::Err)).map(|()| Progress::Other),
        };
        self.change(change).unwrap_or(Ok(()))
    }
}
