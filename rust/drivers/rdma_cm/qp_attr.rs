// SPDX-License-Identifier: GPL-2.0

//! Choosing the attributes of an id's QP, and its Q_Key. Context: atomic, unless stated.

use crate::{
    abi::NewQp,
    id::Id,
    lower::Lower,
    options::InitTime,
    qp::{
        ManagedQp,
        Start, //
    },
};
use kernel::prelude::*;
use rdma::{
    bindings::RDMA_UDP_QKEY,
    device::Port,
    proto::cma::PortSpace,
    sa::GroupRec,
    verbs::{
        Attr,
        QpAttr,
        QpState, //
    },
};

const DEFAULT_PKEY: u16 = 0xffff;

/// Context: may sleep.
pub(crate) fn create_qp(id: &Id, create: impl FnOnce(&Port) -> Result<NewQp>) -> Result {
    let new = create(id.attachment().ok_or(EINVAL)?.hardware())?;
    let start = match id.options().init_time {
        _ if id.is_for_datagrams() => Start::Rts,
        InitTime::OnCreate => Start::Init,
        InitTime::OnConnect => Start::Reset,
    };
    ManagedQp::install(&id.handle, new, start, &|state| {
        choose(id, id.lower().as_deref(), state)
    })
}

/// Context: may sleep.
pub(crate) fn set_init_time(id: &Id, time: InitTime) -> Result {
    let qp = id.qp();
    if qp.exists() {
        return Err(EINVAL);
    }
    id.configure(|it, _| it.init_time = time);
    Ok(())
}

/// Returns what the QP needs to enter `state`.
pub(crate) fn choose(id: &Id, lower: Option<&Lower<Id>>, state: QpState) -> Result<QpAttr> {
    let attachment = id.attachment().ok_or(EINVAL)?;
    let port = attachment.hardware();
    let mut chosen = match lower {
        Some(lower) if lower.as_ib().is_none() || !id.is_for_datagrams() => {
            lower.init_qp_attr(state)
        }
        _ => unconnected(id, port, state),
    };
    let attr = chosen.as_mut().map_err(|it| *it)?;
    if let Some(Lower::Iw(_)) = lower {
        attr.set(Attr::Port(port.number()));
    }
    // A passive QP reaches RTR before the lower manager has been told the PSN.
    attr.amend(Attr::RqPsn(id.handle.psn().get()));
    let options = id.options();
    let timers = [
        options.ack_timeout.map(Attr::Timeout),
        options.min_rnr_timer.map(Attr::MinRnrTimer),
    ];
    timers.into_iter().flatten().for_each(|it| attr.amend(it));
    // The active end has its class from its path.
    if let Some(tos) = options
        .tos
        .filter(|_| port.is_roce() && id.step(|it| it.is_passive()))
    {
        let interface = attachment.source.as_ref().and_then(|it| it.net_device());
        attr.amend_class(tos, interface.map_or(0, |it| it.priority_for(tos)));
    }
    chosen
}

#[inline(never)]
fn unconnected(id: &Id, port: &Port, state: QpState) -> Result<QpAttr> {
    let mut attr = QpAttr::to(state).with(Attr::Port(port.number()));
    if port.cap_ib_cm() {
        let pkey = match port.is_roce() {
            true => DEFAULT_PKEY,
            false => id.addressing().link.pkey(),
        };
        attr.set(Attr::PkeyIndex(port.find_pkey(pkey)?));
        if id.is_for_datagrams() {
            return Ok(attr.with(Attr::Qkey(use_default_qkey(id)?)));
        }
    } else if !port.cap_iw_cm() {
        return Err(ENOSYS);
    }
    Ok(attr.with(Attr::AccessFlags(0)))
}

/// Makes the port space's Q_Key the id's, if the space has one, and returns the id's.
pub(crate) fn use_default_qkey(id: &Id) -> Result<u32> {
    let qkey = match id.handle.space() {
        PortSpace::UDP | PortSpace::IB => RDMA_UDP_QKEY,
        PortSpace::IPOIB => {
            let attachment = id.attachment().ok_or(EINVAL)?;
            GroupRec::broadcast(attachment.hardware(), &id.addressing().link)?.qkey()
        }
        _ => return Ok(id.with_qkey(|known| *known)),
    };
    id.with_qkey(|known| *known = qkey);
    Ok(qkey)
}

/// Returns the id's Q_Key, which becomes the port space's if it has none yet.
pub(crate) fn qkey_or_default(id: &Id) -> Result<u32> {
    match id.with_qkey(|known| *known) {
        0 => use_default_qkey(id),
        qkey => Ok(qkey),
    }
}

/// Makes `qkey` the id's, unless it has another: a QP has only one.
pub(crate) fn agree_on_qkey(id: &Id, qkey: u32) -> Result<u32> {
    id.with_qkey(|known| {
        if qkey == 0 || ![0, qkey].contains(known) {
            return Err(EINVAL);
        }
        *known = qkey;
        Ok(qkey)
    })
}
