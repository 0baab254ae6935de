// SPDX-License-Identifier: GPL-2.0

//! Choosing the attributes of an id's QP. Context: any.

use super::{
    step::errno,
    Id, //
};
use crate::route::{
    Route,
    Routes, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    bindings::*,
    proto::{
        ib::{
            InitAttrs,
            LapState,
            RtrAttrs,
            RtsAttrs, //
        },
        time::TimeCode, //
    },
    verbs::{
        AltPath,
        Attr,
        QpAttr,
        QpState, //
    },
};

impl Id {
    /// Adds to a move to `state` what the QP needs for it. Returns the route whose GID entry may be
    /// lent.
    ///
    /// On RoCE an index alone could come to name another address, so the entry is lent where only
    /// the consumer's own calls can drop the route: not a migration, nor the removal of another
    /// device.
    pub(crate) fn qp_attr(
        self: &Arc<Self>,
        state: QpState,
        attr: &mut QpAttr,
    ) -> Result<Option<Arc<Route>>> {
        let mut inner = self.inner.lock();
        self.catch_up(&mut inner);
        let connection = inner.machine.connection();
        let routes = inner.routes.as_ref().ok_or(EINVAL)?;
        let chosen = match state {
            QpState::Init => connection
                .init_attrs()
                .map(|it| init(attr, it, inner.can_flush, &routes.primary)),
            QpState::Rtr => connection
                .rtr_attrs()
                .map(|it| rtr(attr, it, routes, inner.flow_label)),
            QpState::Rts if connection.lap_state() == LapState::Uninit => {
                connection.rts_attrs().map(|it| rts(attr, it, routes))
            }
            QpState::Rts => {
                let route = alternate_for_qp(routes).ok_or(EINVAL)?;
                connection
                    .rearm_ack_timeout()
                    .map(|it| *attr = rearm(route, it))
            }
            _ => return Err(EINVAL),
        };
        let port = routes.primary.port().hardware();
        let lasts = port.is_roce()
            && routes.alternate.is_none()
            && port.device().key() == self.handle.device();
        chosen.map_err(errno)?;
        Ok(lasts.then(|| routes.primary.clone()))
    }
}

/// A QP can only migrate between LIDs, so on RoCE an alternate path serves the manager alone.
fn alternate_for_qp(routes: &Routes) -> Option<&Route> {
    let route: &Route = routes.proposed.as_ref().or(routes.alternate.as_ref())?;
    (route.to.dlid() != 0).then_some(route)
}

fn alt_path(route: &Route, timeout: TimeCode) -> AltPath<'_> {
    AltPath {
        to: &route.to,
        pkey_index: route.pkey_index,
        timeout: timeout.get(),
    }
}

fn init(attr: &mut QpAttr, init: InitAttrs, can_flush: bool, route: &Route) {
    let mut access = IB_ACCESS_REMOTE_WRITE;
    if init.serves_reads {
        access |= IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_ATOMIC;
        if can_flush {
            access |= IB_ACCESS_FLUSH_GLOBAL | IB_ACCESS_FLUSH_PERSISTENT;
        }
    }
    attr.set(Attr::AccessFlags(access as c_int));
    attr.set(Attr::PkeyIndex(route.pkey_index));
    attr.set(Attr::Port(route.port().hardware().number()));
}

fn rtr(attr: &mut QpAttr, rtr: RtrAttrs, routes: &Routes, flow_label: u32) {
    attr.set(Attr::PathMtu(rtr.mtu.into()));
    attr.set(Attr::DestQpn(rtr.remote_qpn.get()));
    attr.set(Attr::RqPsn(rtr.receive_psn.get()));
    // Zero and the permissive LID both mean "unknown".
    let data_lid = (routes.primary.data_lid).filter(|lid| (1..=0xfffe).contains(lid));
    attr.set_av(&routes.primary.to, data_lid, flow_label);
    if let Some(reads) = rtr.responder_resources {
        attr.set(Attr::MaxDestRdAtomic(reads));
        attr.set(Attr::MinRnrTimer(0));
    }
    if let Some((route, timeout)) = alternate_for_qp(routes).zip(rtr.alternate_ack_timeout) {
        attr.set_alt_path(&alt_path(route, timeout));
    }
}

fn rts(attr: &mut QpAttr, rts: RtsAttrs, routes: &Routes) {
    attr.set(Attr::SqPsn(rts.send_psn.get()));
    if let Some(ack_timeout) = rts.ack_timeout {
        attr.set(Attr::Timeout(ack_timeout.get()));
    }
    if let Some(it) = rts.requester {
        attr.set(Attr::RetryCnt(it.retry_count));
        attr.set(Attr::RnrRetry(it.rnr_retry_count));
        attr.set(Attr::MaxRdAtomic(it.initiator_depth));
    }
    if alternate_for_qp(routes).is_some() {
        attr.rearm();
    }
}

/// The QP is in RTS already, so not even the state is in the mask.
fn rearm(route: &Route, timeout: TimeCode) -> QpAttr {
    let mut attr = QpAttr::within(QpState::Rts);
    attr.set_alt_path(&alt_path(route, timeout));
    attr.rearm();
    attr
}
