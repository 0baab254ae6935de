// SPDX-License-Identifier: GPL-2.0

//! Telling a daemon that has just started which ports to take over. Context: may sleep.
//!
//! It reads nothing while its request is being handled. So only the first datagrams are sent then,
//! and a work item sends the others as the daemon makes room.

use super::complain;
use crate::manager::{
    Manager,
    HANDOVER, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    workqueue::WorkItem, //
};
use rdma::netlink::{
    self,
    Destination, //
};

impl WorkItem<HANDOVER> for Manager {
    type Pointer = Arc<Self>;

    fn run(manager: Arc<Self>) {
        let mapper = &manager.mapper;
        loop {
            let _sending = mapper.handing_over.lock();
            let mut inner = mapper.inner.lock();
            let Some(handover) = inner.handover else {
                return;
            };
            let next = inner.next_datagram(handover);
            drop(inner);
            let to = Destination::SlowSocket(handover.daemon.port);
            let rest =
                next.and_then(|(datagram, rest)| netlink::send(to, &datagram).map(|()| rest));
            let mut inner = mapper.inner.lock();
            // Another daemon may have begun meanwhile.
            if inner.handover == Some(handover) {
                inner.handover = rest.unwrap_or_else(|error| {
                    complain(fmt!("was not sent all mappings: {error:?}"));
                    None
                });
            }
        }
    }
}
