// SPDX-License-Identifier: GPL-2.0

//! The network: whatever has been sent may arrive at any later time, any number of times or never.

use rdma_proto::{
    ib::Fingerprint,
    wire::{
        Gid,
        Mad,
        Message,
        Packet, //
    },
};
use std::{
    fmt,
    hash::{
        Hash,
        Hasher, //
    },
    sync::Arc,
};

/// A datagram, parsed once from the bytes that were sent.
#[derive(Clone)]
pub(crate) struct Datagram {
    pub(super) fingerprint: Fingerprint,
    pub(super) packet: Arc<Packet>,
    /// The LID that a LAP came from. That of other messages makes no difference.
    pub(super) slid: u32,
}

impl Datagram {
    pub(super) fn new(mad: &Mad, slid: u32) -> Self {
        let packet = Packet::parse(mad).expect("what the core sends, it can read");
        let is_lap = matches!(packet.message, Message::Lap(_));
        let slid = if is_lap { slid } else { 0 };
        Self {
            fingerprint: Fingerprint::of(mad, (slid, Gid::default()), 0x5ec2_e75e_c2e7_5ec3),
            packet: Arc::new(packet),
            slid,
        }
    }
}

impl PartialEq for Datagram {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl Hash for Datagram {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.fingerprint.hash(hasher);
    }
}

impl fmt::Debug for Datagram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Packet { tid, message, .. } = &*self.packet;
        write!(f, "{:?} {:#x}", message.kind(), tid.0)?;
        match message {
            Message::Rej(rej) => write!(f, " {:?} {:?}", rej.subject, rej.reason),
            Message::Apr(apr) => write!(f, " {:?}", apr.status),
            _ => Ok(()),
        }
    }
}

/// All that has been sent to one host, in an order that does not depend on the run.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(super) struct Channel(Arc<Vec<Datagram>>);

impl Channel {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Datagram> {
        self.0.iter()
    }

    /// Returns whether the datagram is new.
    pub(super) fn add(&mut self, datagram: &Datagram) -> bool {
        let place = (self.0).binary_search_by_key(&datagram.fingerprint, |it| it.fingerprint);
        if let Err(index) = place {
            Arc::make_mut(&mut self.0).insert(index, datagram.clone());
        }
        place.is_err()
    }

    pub(super) fn discard(&mut self, unwanted: impl Fn(&Datagram) -> bool) {
        if self.iter().any(&unwanted) {
            Arc::make_mut(&mut self.0).retain(|it| !unwanted(it));
        }
    }
}
