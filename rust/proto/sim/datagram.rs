// SPDX-License-Identifier: GPL-2.0

//! What hosts send each other.

use rdma_proto::{
    ib::Fingerprint,
    wire::{
        Gid,
        Kind,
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
    sync::Arc, //
};

/// Names a host.
pub type Address = usize;

/// A datagram, parsed once from the bytes that were sent.
#[derive(Clone)]
pub struct Datagram {
    /// Tells it from all that differ.
    pub fingerprint: Fingerprint,
    /// What it says.
    pub packet: Arc<Packet>,
    /// Its bytes.
    pub mad: Arc<Mad>,
    /// Its sender.
    pub from: Address,
    /// The LID that a LAP came from. That of other messages makes no difference.
    pub(crate) slid: u32,
}

impl Datagram {
    /// Reads what the host `from` has sent with the LID `slid`.
    pub fn new(mad: &Mad, from: Address, slid: u32) -> Self {
        let packet = Packet::parse(mad).expect("what the core sends, it can read");
        let fields = ..packet.message.kind().private_data().start;
        assert_eq!(packet.emit()[fields], mad[fields]);
        let slid = if packet.message.kind() == Kind::Lap {
            slid
        } else {
            0
        };
        let gid = Gid((from as u128).to_be_bytes());
        Self {
            fingerprint: Fingerprint::of(mad, (slid, gid), 0x5ec2_e75e_c2e7_5ec3),
            packet: Arc::new(packet),
            mad: Arc::new(*mad),
            from,
            slid,
        }
    }

    /// Returns the kind of its message.
    pub fn kind(&self) -> Kind {
        self.packet.message.kind()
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
