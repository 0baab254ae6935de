// SPDX-License-Identifier: GPL-2.0

//! Who may speak for an id's peer: the far end of any path that the connection has had.
//!
//! What another host says can still count, after an inquiry. Context: any.

use crate::abi::parameters;
use kernel::prelude::*;
use rdma::{
    device::{
        DeviceKey,
        Port, //
    },
    mad::RecvMad,
    os::memcg,
    proto::{
        ib::{
            PeerAddress,
            Sender, //
        },
        wire::Gid, //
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

fn at<T>(port: &Port, address: T) -> At<T> {
    At {
        port: (port.device().key(), port.number()),
        address,
    }
}

/// The far end of a path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FarEnd(At<PeerAddress>);

impl FarEnd {
    pub(crate) fn new(port: &Port, peer: PeerAddress) -> Self {
        Self(at(port, peer))
    }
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
pub(crate) struct FormerEnds([Option<FarEnd>; MAX_FORMER_ENDS]);

impl FormerEnds {
    /// Context: may sleep.
    #[inline(never)]
    pub(crate) fn new() -> Result<KBox<Self>> {
        Ok(KBox::new(Self::default(), memcg::flags())?)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = FarEnd> + '_ {
        self.0.iter().flatten().copied()
    }

    /// Adds an end, if it is new and there is room.
    pub(crate) fn add(&mut self, end: FarEnd) {
        if let Some(slot) = self.0.iter_mut().find(|it| it.is_none_or(|it| it == end)) {
            *slot = Some(end);
        }
    }
}

impl Source {
    #[inline]
    pub(crate) fn new(port: &Port, mad: &RecvMad) -> Self {
        let addresses = mad.addresses();
        Self {
            sender: at(port, mad.sender(port, addresses)),
            destination: addresses.map(|(_, destination)| destination),
        }
    }

    /// Returns the source of `mad`, unless sources are not to be checked.
    pub(crate) fn of(port: &Port, mad: &RecvMad) -> Option<Self> {
        (parameters::check_sender() != 0).then(|| Self::new(port, mad))
    }

    pub(crate) fn is(&self, FarEnd(end): FarEnd) -> bool {
        end.port == self.sender.port && self.sender.address.is(&end.address)
    }

    /// Returns whether the datagram went from `far` to `near`, at whichever port.
    pub(crate) fn went(&self, far: &PeerAddress, near: Gid) -> bool {
        self.sender.address.is(far) && self.destination == Some(near)
    }
}
