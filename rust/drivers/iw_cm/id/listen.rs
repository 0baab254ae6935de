// SPDX-License-Identifier: GPL-2.0

//! Giving a request an id of its own. Context: may sleep, holding the listener's gate.

use crate::{
    abi::{
        End,
        Event, //
    },
    id::{
        this_task,
        Id,
        Inner, //
    },
    order::Ticket,
    sysctl::NO_MEMORY, //
};
use core::net::SocketAddr;
use kernel::{
    sync::SpinLockIrqGuard, //
};
use rdma::{
    diagnosis::{
        names,
        Endpoint, //
    },
    proto::iw::address::narrow,
    trace, //
};

impl Id {
    /// Hands a request over to this listener's consumer, whose context the gate protects.
    #[inline(never)]
    pub(super) fn announce_request(
        &self,
        mut inner: SpinLockIrqGuard<'_, Inner>,
        slot: usize,
        ticket: Ticket,
    ) {
        let (Some(provider), Some(backlog)) = (inner.provider.clone(), &mut inner.backlog) else {
            return;
        };
        let Some((_, request)) = &mut backlog.take(slot, ticket) else {
            return;
        };
        let (stand_in, payer) = (backlog.stand_in(), backlog.payer());
        drop(inner);

        let announcer = Some(this_task());
        let Ok(id) = payer.charge(|| Self::unowned(self.manager.clone(), &provider, announcer))
        else {
            let listener = Endpoint::from(self.handle.address(End::Local).decode());
            NO_MEMORY.note(format_args!(
                "refused a request to {listener}: out of memory"
            ));
            return stand_in.refuse(request.claim(), &provider);
        };
        // This cannot fail: the id is new, and the request is of its device.
        if id.handle.adopt(request.claim()).is_err() {
            return;
        }
        self.pass_on_addresses(&id, request);

        id.attach(provider);
        trace::iw_event(id.serial, names::iw_event(request.kind()));
        id.leave_handler(self.handle.announce(&id, request));
    }

    /// Out of line, so that its copies of addresses are off the stack when the handler runs.
    #[inline(never)]
    fn pass_on_addresses(&self, id: &Self, request: &mut Event) {
        id.handle.set_address(End::MappedLocal, request.local());
        id.handle.set_address(End::MappedRemote, request.remote());
        id.handle
            .set_address(End::Local, self.handle.address(End::Local));
        if let Some((local, remote)) = self.named_ends(request) {
            id.handle.set_address(End::Local, local.into());
            request.set_addresses(local.into(), remote.into());
        }
        id.handle.set_address(End::Remote, request.remote());
    }

    /// Returns the addresses that the two consumers know, if the peer came by the port mapper.
    fn named_ends(&self, request: &Event) -> Option<(SocketAddr, SocketAddr)> {
        let local = narrow(
            self.handle.address(End::Local).parse()?,
            request.local().parse()?,
        );
        let (listener, peer) = (self.handle.address(End::MappedLocal), request.remote());
        let mapper = &self.manager.mapper;
        Some((local, mapper.take_caller(listener.parse()?, peer.parse()?)?))
    }
}
