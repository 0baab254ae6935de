// SPDX-License-Identifier: GPL-2.0

//! What travels on a cable. A message is always one packet.

use kernel::prelude::*;

pub(crate) const MTU: usize = 2048;
/// The longest on a connected QP.
pub(crate) const MAX_MESSAGE: usize = 1 << 16;
pub(crate) const MAD_SIZE: usize = 256;
pub(crate) const GRH_SIZE: usize = 40;
pub(crate) const GSI_QPN: u32 = 1;
const GSI_QKEY: u32 = 0x8001_0000;

pub(crate) type Mad = [u8; MAD_SIZE];
pub(crate) type Grh = [u8; GRH_SIZE];

pub(crate) struct Packet {
    pub(crate) slid: u16,
    pub(crate) dlid: u16,
    pub(crate) pkey: u16,
    pub(crate) qpn: u32,
    pub(crate) transport: Transport,
    pub(crate) payload: KVec<u8>,
}

#[derive(Clone, Copy)]
pub(crate) enum Transport {
    Datagram(Datagram),
    Reliable(Reliable),
}

#[derive(Clone, Copy)]
pub(crate) struct Datagram {
    pub(crate) source_qpn: u32,
    pub(crate) qkey: u32,
    pub(crate) sl: u8,
    pub(crate) grh: Option<Grh>,
}

#[derive(Clone, Copy)]
pub(crate) struct Reliable {
    pub(crate) opcode: Opcode,
    pub(crate) psn: u32,
    /// The MigReq bit: the sender has no alternate path armed.
    pub(crate) migrated: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Opcode {
    Send,
    Ack,
    ReceiverNotReady,
}

impl Packet {
    /// Returns a packet from one QP1 to another.
    pub(crate) fn from_mad(slid: u16, dlid: u16, mad: &Mad) -> Result<Self> {
        let mut payload = KVec::new();
        payload.extend_from_slice(mad, GFP_ATOMIC)?;
        Ok(Self {
            slid,
            dlid,
            pkey: crate::topology::DEFAULT_PKEY,
            qpn: GSI_QPN,
            transport: Transport::Datagram(Datagram {
                source_qpn: GSI_QPN,
                qkey: GSI_QKEY,
                sl: 0,
                grh: None,
            }),
            payload,
        })
    }

    pub(crate) fn mad(&self) -> Option<&Mad> {
        let mad = self.payload.as_slice().try_into().ok();
        mad.filter(|_| self.qpn == GSI_QPN)
    }
}

pub(crate) fn attribute(mad: &Mad) -> u16 {
    u16::from_be_bytes([mad[16], mad[17]])
}
