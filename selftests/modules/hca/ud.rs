// SPDX-License-Identifier: GPL-2.0

//! The unreliable datagram transport, which QP1 uses too.

use crate::{
    cq::{
        Arrival,
        Status, //
    },
    fabric::Links,
    packet::{
        Datagram,
        Grh,
        Packet,
        Transport,
        GRH_SIZE, //
    },
    qp::{
        Kind,
        Qp,
        State, //
    },
    topology::{
        carrier_of,
        is_omni_path,
        Gid, //
    },
};
use kernel::prelude::*;

/// A work request that has this bit in its Q_Key uses that of its QP.
const CONTROLLED_QKEY: u32 = 1 << 31;

pub(crate) struct Destination {
    pub(crate) dlid: u16,
    pub(crate) sl: u8,
    /// Asks for a global route header.
    pub(crate) dgid: Option<Gid>,
    pub(crate) qpn: u32,
    pub(crate) qkey: u32,
    /// Only QP1 heeds it.
    pub(crate) pkey_index: u16,
}

fn grh(sgid: Gid, dgid: Gid) -> Grh {
    let mut header = [0; GRH_SIZE];
    header[0] = 6 << 4;
    header[8..24].copy_from_slice(&sgid);
    header[24..].copy_from_slice(&dgid);
    header
}

impl Qp {
    pub(crate) fn send_datagrams(&mut self, links: &mut Links) {
        while !self.sends.is_empty() {
            let packet = self.oldest_datagram();
            let mut completion = self.retire_send(Status::Success);
            if let Some(packet) = packet {
                links.tap.withhold_if_chosen(&packet, &mut completion);
                links.transmit(packet);
            }
            links.complete(completion);
        }
    }

    fn oldest_datagram(&self) -> Option<Packet> {
        let request = self.sends.first()?;
        let to = request.destination.as_ref()?;
        let path = self.attributes.path;
        let pkey_index = match self.shape.kind {
            Kind::Gsi => to.pkey_index,
            Kind::Ud | Kind::Rc => path.pkey_index,
        };
        Some(Packet {
            slid: path.port.lid(),
            dlid: to.dlid,
            pkey: path.port.pkey(pkey_index).ok()?,
            qpn: to.qpn,
            transport: Transport::Datagram(Datagram {
                source_qpn: self.number,
                qkey: match to.qkey & CONTROLLED_QKEY {
                    0 => to.qkey,
                    _ => self.attributes.qkey,
                },
                sl: to.sl,
                grh: to.dgid.map(|dgid| grh(path.port.gid(), dgid)),
            }),
            payload: request.buffer.read().ok()?,
        })
    }

    /// Takes a copy if it is attached to the packet's group, as the sender may be too.
    pub(crate) fn receive_multicast(&mut self, packet: &Packet, links: &mut Links) {
        let Transport::Datagram(header @ Datagram { grh: Some(grh), .. }) = packet.transport else {
            return;
        };
        if matches!(self.attributes.state, State::Rtr | State::Rts)
            && self.groups.iter().any(|it| *it == grh[24..])
            && links.groups.reach(packet.dlid, self.attributes.path.port)
        {
            self.receive_datagram(packet, header, links);
        }
    }

    pub(crate) fn set_attached(&mut self, mgid: Gid, attached: bool) -> Result {
        let others = self.groups.iter().filter(|it| **it != mgid).count();
        match (attached, others == self.groups.len()) {
            (true, true) => self.groups.push(mgid, GFP_ATOMIC)?,
            (true, false) => (),
            (false, true) => return Err(EINVAL),
            (false, false) => self.groups.retain(|it| *it != mgid),
        }
        Ok(())
    }

    pub(crate) fn receive_datagram(
        &mut self,
        packet: &Packet,
        mut header: Datagram,
        links: &mut Links,
    ) {
        let path = self.attributes.path;
        let Some(pkey_index) = path.port.pkey_index(packet.pkey) else {
            return;
        };
        if is_omni_path() {
            header.grh = Some(grh(carrier_of(packet.slid), path.port.gid()));
        }
        let in_partition = self.shape.kind == Kind::Gsi || pkey_index == path.pkey_index;
        if in_partition && header.qkey == self.attributes.qkey {
            let arrival = Arrival {
                len: 0,
                slid: packet.slid,
                pkey_index,
                datagram: Some(header),
            };
            let grh = header.grh.unwrap_or([0; GRH_SIZE]);
            self.fill_receive(&[&grh, &packet.payload], arrival, links);
        }
    }
}
