// SPDX-License-Identifier: GPL-2.0

//! Who may speak for an id's peer: the far end of any path that the connection has had.
//!
//! What another host says can still count, after an [inquiry](crate::inquiry).

use crate::{
    abi::parameters,
    exchange::{
        Cargo,
        Failure, //
    },
    id::Id,
    inquiry::Room,
    port::Port,
    route::{
        Route,
        Routes, //
    },
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    ah::AhAttr,
    device::DeviceKey,
    gid::GidRef,
    mad::RecvMad,
    proto::{
        ib::{
            Command,
            Input,
            Peer,
            PeerAddress,
            Sender, //
        },
        wire::{
            Bytes,
            CommId,
            Gid, //
        },
    },
};

/// How many far ends a connection remembers besides those of its present paths.
const MAX_FORMER_ENDS: usize = 8;

/// How many connections are looked into when a new one names their QP from another address.
const MAX_NAMESAKES: usize = 8;

/// An address means something only at one port: two subnets or namespaces can both have it.
#[derive(Clone, Copy, PartialEq)]
struct At<T> {
    port: (DeviceKey, u32),
    address: T,
}

/// Where a datagram came from.
#[derive(Clone, Copy)]
pub(crate) struct Source {
    sender: At<Sender>,
    /// Where it went.
    destination: Option<Gid>,
}

/// The far ends of earlier paths. A peer that was not told of a migration still sends from one.
#[derive(Clone, Copy, Default)]
pub(crate) struct FormerEnds([Option<At<PeerAddress>>; MAX_FORMER_ENDS]);

impl Source {
    fn is(&self, end: At<PeerAddress>) -> bool {
        end.port == self.sender.port && self.sender.address.is(&end.address)
    }
}

impl Route {
    fn far_end(&self) -> At<PeerAddress> {
        self.port.at(self.to.peer())
    }

    /// Returns whether `source` is the far end, and has found the near end moved to `port`.
    fn has_moved_to(&self, port: &Port, source: &Source) -> bool {
        let Some(near) = self.to.source().filter(|_| self.net.is_some()) else {
            return false;
        };
        let net_there = || {
            let entry = GidRef::find(&port.hardware, near.gid(), near.path_kind(), None);
            entry.ok()?.net_device().map(|it| it.net_key())
        };
        source.sender.address.is(&self.to.peer())
            && source.destination == Some(near.gid())
            && net_there() == self.net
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
        (parameters::check_sender() != 0).then(|| Source {
            sender: self.at(mad.sender(&self.hardware)),
            destination: mad.addresses().map(|(_, destination)| destination),
        })
    }

    /// Returns a number for the place that `peer` is at, as seen from this port.
    ///
    /// Containers and virtual adapters can share a GUID, so a QP is known by this as well.
    ///
    /// Context: any.
    pub(crate) fn place_of(&self, peer: PeerAddress) -> u32 {
        let address = match self.hardware.is_roce() {
            _ if parameters::check_sender() == 0 => return 0,
            true => u128::from_be_bytes(peer.gid.0),
            // Omni-Path's adapters report no more of a LID.
            false => u128::from(peer.lid & 0xffff) >> self.hardware.lmc(),
        };
        let words = [(address >> 64) as u64, address as u64, self.serial.into()];
        let mix = |hash: u64, word: u64| {
            (hash.rotate_left(32) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        (words.into_iter().fold(self.manager.secret, mix) >> 32) as u32
    }

    /// Deals with the connections that have the QP of `peer` at other places, now that `new` has it.
    ///
    /// Context: may sleep.
    pub(crate) fn end_namesakes(&self, new: CommId, peer: Peer, source: Option<Source>) {
        let holders = self.manager.holders_of_qp(peer).take(MAX_NAMESAKES);
        for holder in holders.filter(|it| it.local_id != new) {
            holder.end_as_stale(self, source);
        }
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

impl Id {
    /// As [`Id::feed`], for what came to `port`. Our address may have moved there from the route's.
    ///
    /// Context: as for [`Id::feed`].
    pub(crate) fn feed_from(
        self: &Arc<Self>,
        port: &Port,
        input: Input<'_>,
        cargo: &mut Cargo,
    ) -> Result<(), Failure> {
        let result = self.feed(input, cargo);
        let Some(source) = cargo
            .source
            .filter(|_| matches!(result, Err(Failure::Stranger)))
        else {
            return result;
        };
        let route = (self.inner.lock().routes.as_ref()).map(|it| it.primary.clone());
        if !route.is_some_and(|it| it.has_moved_to(port, &source)) {
            return result;
        }
        cargo.source = None;
        self.feed(input, cargo)
    }

    /// Ends the connection, because `source` uses its peer's QP anew and so has forgotten it.
    ///
    /// Context: may sleep.
    pub(crate) fn end_as_stale(self: &Arc<Self>, port: &Port, source: Option<Source>) {
        let mut cargo = Cargo {
            source,
            may_sleep: true,
            ..Cargo::default()
        };
        // One that is not established will come to an end by itself.
        let no_data = Bytes::default();
        let disconnect = Input::Command(Command::Disconnect(&no_data));
        if let Err(Failure::Stranger) = self.feed_from(port, disconnect, &mut cargo) {
            let _ = Room::new().map(|room| self.inquire(room, None));
        }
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
