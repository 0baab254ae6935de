// SPDX-License-Identifier: GPL-2.0

//! Listeners on an address that any device, or none, may have. Context: may sleep.
//!
//! They follow the devices as a wildcard does. On InfiniBand and RoCE that is all, since a request
//! names its address. An iWARP provider can only listen on an address that is there.

use crate::{
    destroy::destroy,
    failures,
    id::Id,
    index::Serial,
    listen,
    manager::Manager,
    port::{
        Addressing,
        Port, //
    }, //
};
use core::iter;
use kernel::{
    sync::{
        atomic::Relaxed,
        Arc, //
    },
    workqueue::WorkItem, //
};
use rdma::{
    addr,
    diagnosis::{
        Cause,
        Step, //
    },
    os::{
        net::Net,
        workqueue::{
            self,
            Timer,
            WorkQueue, //
        },
    },
    proto::cma::Address, //
};

/// How often the addresses of iWARP devices are looked at, while a listener waits on that.
const PERIOD_MS: u32 = 500;

/// Returns whether `ip_nonlocal_bind` is set for `local`.
pub(crate) fn may_be_nonlocal(id: &Id, local: &Address) -> bool {
    !local.is_wildcard()
        && local
            .ip()
            .is_some_and(|it| id.handle.net().binds_nonlocal(it))
}

/// Returns whether a listener that is bound to a device is to outlive it. A program holds its
/// device.
pub(crate) fn outlives_its_device(id: &Id) -> bool {
    !id.creator().is_process() && may_be_nonlocal(id, &id.ends().local)
}

/// Returns whether `listener` can listen on the device of `port` for now. If that may change, it is
/// looked at again.
pub(crate) fn can_listen_on(listener: &Id, port: &Arc<Port>) -> bool {
    let (manager, net, ends) = (listener.manager(), listener.handle.net(), listener.ends());
    if !port.hardware.cap_iw_cm() || ends.local.is_wildcard() {
        return true;
    }
    if is_tended(listener) && !manager.is_tending.xchg(true, Relaxed) {
        workqueue::arm(manager, PERIOD_MS);
    }
    let link = addr::link_of_address(net, &ends.local, ends.local.link_scope().unwrap_or(0));
    link.is_ok_and(|link| {
        let mut ports = manager
            .ports()
            .filter(|it| it.device_key() == port.device_key());
        ports.any(|it| it.attachment_for(net, &Addressing { ends, link }).is_some())
    })
}

/// siw makes its socket in the namespace of the task that listens, and a worker's is the first.
fn is_tended(listener: &Id) -> bool {
    listener.handle.net().key() == Net::initial().key()
}

fn tend(listener: &Arc<Id>, first_port: &Arc<Port>) {
    let on_device = |it: &Arc<Id>| it.is_on(first_port.device_key());
    let part = listener
        .manager()
        .registry
        .lock()
        .listeners
        .per_device(listener)
        .find(on_device);
    match (part, can_listen_on(listener, first_port)) {
        (Some(part), false) => destroy(&part),
        (None, true) => {
            if let Err(error) = listener
                .payer()
                .charge(|| listen::listen_on_device(listener, first_port))
            {
                failures::note(listener, Cause::Failed(Step::Listen, error));
            }
        }
        _ => (),
    }
}

impl Timer<0> for Manager {
    fn queue(&self) -> &WorkQueue {
        &self.searches
    }
}

impl WorkItem for Manager {
    type Pointer = Arc<Self>;

    fn run(manager: Arc<Self>) {
        manager.is_tending.store(false, Relaxed);
        let next = |from| manager.registry.lock().listeners.wildcard_from(from);
        for listener in iter::successors(next(0), |id| next(id.serial() + 1))
            .filter(|it| !it.ends().local.is_wildcard() && is_tended(it))
        {
            (manager.first_ports().filter(|it| it.hardware.cap_iw_cm()))
                .for_each(|it| tend(&listener, &it));
        }
    }
}
