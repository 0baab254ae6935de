// SPDX-License-Identifier: GPL-2.0

//! Bringing a port's QP1 back, on a provider that fails it when a packet has no route.

use crate::{
    peer::Peer,
    port::{
        Port,
        REVIVE, //
    },
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
    workqueue::WorkItem, //
};
use rdma::{
    os::{
        net::may_log,
        workqueue::{
            self,
            Timer,
            WorkQueue, //
        },
    },
    proto::time::Millis, //
};

/// How soon a failed QP1 is looked at again while its sends are being flushed.
const FLUSH_TIME: Millis = Millis(2);

#[derive(Default)]
pub(crate) struct Revival {
    /// Whether QP1 may have failed since it was last looked at.
    suspect: bool,
    closed: bool,
}

impl Port {
    /// Returns whether nothing is to be posted until QP1 has been looked at.
    ///
    /// Context: any.
    pub(crate) fn is_paused(&self) -> bool {
        self.paused.load(Relaxed)
    }

    /// Has QP1 brought back if it has failed.
    ///
    /// Context: any.
    pub(crate) fn suspect_qp(self: &Arc<Self>) {
        if self.hardware.routes_each_packet() {
            self.look_at_qp(Millis(0));
        }
    }

    fn look_at_qp(self: &Arc<Self>, delay: Millis) {
        let mut revival = self.revival.lock();
        if !revival.closed && !core::mem::replace(&mut revival.suspect, true) {
            self.paused.store(true, Relaxed);
            workqueue::arm::<_, REVIVE>(self, delay.0);
        }
    }

    /// Leaves QP1 as it is from now on.
    ///
    /// Context: may sleep.
    pub(crate) fn close_revival(self: &Arc<Self>) {
        self.revival.lock().closed = true;
        workqueue::disarm::<_, REVIVE>(self);
        workqueue::flush::<_, REVIVE>(self);
    }
}

impl Timer<REVIVE> for Port {
    fn queue(&self) -> &WorkQueue {
        &self.manager.timers
    }
}

impl WorkItem<REVIVE> for Port {
    type Pointer = Arc<Self>;

    fn run(port: Arc<Self>) {
        port.revival.lock().suspect = false;
        let (revived, name) = (
            port.qp().and_then(|qp| qp.revive()),
            port.hardware.device().name(),
        );
        match revived {
            Ok(true) if may_log() => pr_info!("{name}: QP1 had failed, and works again\n"),
            Ok(_) | Err(EINVAL) => (),
            Err(EAGAIN) => port.look_at_qp(FLUSH_TIME),
            Err(error) => pr_err!("{name}: QP1 has failed, and cannot be reset: {error:?}\n"),
        }
        let revival = port.revival.lock();
        port.paused.store(revival.suspect, Relaxed);
        drop(revival);
        Peer::resume_all(&port);
    }
}
