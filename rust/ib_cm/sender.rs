// SPDX-License-Identifier: GPL-2.0

//! Who may speak for an id's peer: the far end of any path that the connection has had.

use crate::{
    abi::parameters,
    port::Port,
    route::{
        Route,
        Routes, //
    },
};
use kernel::prelude::*;
use rdma::{
    ah::AhAttr,
    device::DeviceKey,
    mad::RecvMad,
    proto::ib::{
        PeerAddress,
        Sender, //
    },
};

/// How many far ends a connection remembers besides those of its present paths.
const MAX_FORMER_ENDS: usize = 8;

/// An address means something only at one port: two subnets or namespaces can both have it.
#[derive(Clone, Copy, PartialEq)]
struct At<T> {
    port: (DeviceKey, u32),
    address: T,
}

/// Where a datagram came from.
#[derive(Clone, Copy)]
pub(crate) struct Source(At<Sender>);

/// The far ends of earlier paths. A peer that was not told of a migration still sends from one.
#[derive(Clone, Copy, Default)]
pub(crate) struct FormerEnds([Option<At<PeerAddress>>; MAX_FORMER_ENDS]);

impl Source {
    fn is(&self, end: At<PeerAddress>) -> bool {
        end.port == self.0.port && self.0.address.is(&end.address)
    }
}

impl Route {
    fn far_end(&self) -> At<PeerAddress> {
        self.port.at(self.to.peer())
    }
}

impl Port {
    fn at<T>(&self, address: T) -> At<T> {
        At {
            port: (self.hardware.device().key(), self.hardware.number()),
            address,
        }
    }

    /// Returns the source of `mad`, unless sources are not to be checked.
    ///
    /// Context: any.
    pub(crate) fn source_of(&self, mad: &RecvMad) -> Option<Source> {
        (parameters::check_sender() != 0).then(|| Source(self.at(mad.sender(&self.hardware))))
    }

    /// Lets the sender of a REQ, which `back` leads to, go on speaking for its connection. It need
    /// not be at the end of the `route` that it asks for.
    ///
    /// Context: may sleep.
    pub(crate) fn note_requester(&self, route: &mut Route, mad: &RecvMad, back: &AhAttr) -> Result {
        if self
            .source_of(mad)
            .is_some_and(|it| !it.is(route.far_end()))
        {
            let mut ends = FormerEnds::default();
            ends.0[0] = Some(self.at(back.peer()));
            route.former_ends = Some(KBox::new(ends, GFP_KERNEL)?);
        }
        Ok(())
    }
}

/// Context: any.
impl Routes {
    fn for_each_far_end(&self, mut visit: impl FnMut(At<PeerAddress>)) {
        let all = [
            Some(&self.primary),
            self.alternate.as_ref(),
            self.proposed.as_ref(),
        ];
        for route in all.into_iter().flatten() {
            if let Some(former) = &route.former_ends {
                former.0.iter().flatten().copied().for_each(&mut visit);
            }
            visit(route.far_end());
        }
    }

    /// Returns whether `source` is the peer.
    pub(crate) fn lead_to(&self, source: &Source) -> bool {
        let mut found = false;
        self.for_each_far_end(|end| found |= source.is(end));
        found
    }

    /// Returns what a new alternate route must remember, since it will outlast these.
    pub(crate) fn former_ends(&self) -> FormerEnds {
        let mut kept = FormerEnds::default();
        self.for_each_far_end(|end| {
            if let Some(slot) = kept.0.iter_mut().find(|it| it.is_none_or(|it| it == end)) {
                *slot = Some(end);
            }
        });
        kept
    }
}
