// SPDX-License-Identifier: GPL-2.0

//! Everything that the adapters and the switch hold, and the passing of time.

use crate::{
    abi::{
        CqHandle,
        QpHandle, //
    },
    cq::{
        Completion,
        Cq, //
    },
    groups::{
        Groups,
        MLIDS, //
    },
    packet::{
        Packet,
        Transport,
        GSI_QPN, //
    },
    qp::{
        Event,
        Kind,
        Qp,
        State, //
    },
    sa,
    tap::Tap,
    topology::{
        Port,
        DEVICES,
        PORTS,
        SM_LID, //
    },
};
use core::mem;
use kernel::prelude::*;

/// A packet takes one tick to arrive. This also bounds the load that traffic puts on a guest.
pub(crate) const TICK_NS: u64 = 2_000_000;

const QPNS: core::ops::RangeInclusive<u32> = 0x40..=0xff_fffe;

/// A handler to call.
pub(crate) enum Notice {
    Qp(QpHandle, Event),
    Cq(CqHandle),
}

/// What a QP reaches: the cables on one side and the completion queues on the other.
pub(crate) struct Links {
    pulled: [[bool; PORTS as usize]; DEVICES as usize],
    in_flight: KVec<Packet>,
    cqs: KVec<Cq>,
    pub(crate) groups: Groups,
    pub(crate) tap: Tap,
}

impl Links {
    pub(crate) fn is_up(&self, port: Port) -> bool {
        !self.pulled[usize::from(port.device)][usize::from(port.number - 1)]
    }

    pub(crate) fn set_cable(&mut self, port: Port, plugged: bool) {
        self.pulled[usize::from(port.device)][usize::from(port.number - 1)] = !plugged;
        if !plugged {
            self.groups.expel(port);
        }
    }

    fn can_carry(&self, packet: &Packet) -> bool {
        let reachable = |lid| lid == SM_LID || Port::with_lid(lid).is_some_and(|it| self.is_up(it));
        reachable(packet.slid) && (reachable(packet.dlid) || MLIDS.contains(&packet.dlid))
    }

    pub(crate) fn transmit(&mut self, packet: Packet) {
        if self.tap.passes(&packet, self.can_carry(&packet)) {
            let _lost_without_memory = self.inject(packet);
        }
    }

    /// Sends a packet past the tap.
    pub(crate) fn inject(&mut self, packet: Packet) -> Result {
        Ok(self.in_flight.push(packet, GFP_ATOMIC)?)
    }

    pub(crate) fn add_cq(&mut self, cq: Cq) -> Result {
        Ok(self.cqs.push(cq, GFP_ATOMIC)?)
    }

    pub(crate) fn remove_cq(&mut self, handle: CqHandle) {
        self.cqs.retain(|cq| cq.handle != handle);
    }

    pub(crate) fn cq(&mut self, handle: CqHandle) -> Option<&mut Cq> {
        self.cqs.iter_mut().find(|cq| cq.handle == handle)
    }

    pub(crate) fn complete(&mut self, completion: Option<Completion>) {
        if let Some((completion, cq)) = completion.and_then(|it| Some((it, self.cq(it.cq)?))) {
            cq.push(completion);
        }
    }

    /// Hands over the completions that were withheld.
    pub(crate) fn release(&mut self) {
        for completion in mem::take(&mut self.tap.withheld) {
            self.complete(Some(completion));
        }
    }

    /// Discards the completions of a QP.
    pub(crate) fn forget(&mut self, qp: QpHandle) {
        self.tap.withheld.retain(|completion| completion.qp != qp);
        self.cqs.iter_mut().for_each(|cq| cq.forget(qp));
    }
}

pub(crate) struct Fabric {
    qps: KVec<Qp>,
    next_qpn: u32,
    pub(crate) links: Links,
}

impl Fabric {
    pub(crate) const fn new() -> Self {
        Self {
            qps: KVec::new(),
            next_qpn: *QPNS.start(),
            links: Links {
                pulled: [[false; PORTS as usize]; DEVICES as usize],
                in_flight: KVec::new(),
                cqs: KVec::new(),
                groups: Groups::new(),
                tap: Tap::new(),
            },
        }
    }

    /// Returns the number that the QP was given. None is used twice.
    pub(crate) fn add_qp(&mut self, mut qp: Qp) -> Result<u32> {
        let number = match qp.shape.kind {
            Kind::Gsi => GSI_QPN,
            Kind::Ud | Kind::Rc if QPNS.contains(&self.next_qpn) => {
                self.next_qpn += 1;
                self.next_qpn - 1
            }
            Kind::Ud | Kind::Rc => return Err(ENOSPC),
        };
        qp.number = number;
        self.qps.push(qp, GFP_ATOMIC)?;
        Ok(number)
    }

    pub(crate) fn remove_qp(&mut self, handle: QpHandle) {
        self.qps.retain(|qp| qp.shape.handle != handle);
        self.links.forget(handle);
    }

    pub(crate) fn qp(&mut self, handle: QpHandle) -> Result<(&mut Qp, &mut Links)> {
        let qp = self.qps.iter_mut().find(|qp| qp.shape.handle == handle);
        Ok((qp.ok_or(EINVAL)?, &mut self.links))
    }

    /// Returns whether another tick is needed.
    pub(crate) fn is_busy(&self) -> bool {
        !self.links.in_flight.is_empty()
            || self.links.cqs.iter().any(|cq| cq.interrupt_due)
            || self.qps.iter().any(Qp::is_busy)
    }

    pub(crate) fn tick(&mut self) {
        for packet in mem::take(&mut self.links.in_flight) {
            if self.links.can_carry(&packet) {
                self.deliver(&packet);
            }
        }
        self.qps.iter_mut().for_each(|qp| qp.tick(&mut self.links));
    }

    pub(crate) fn next_notice(&mut self) -> Option<Notice> {
        let event = |qp: &mut Qp| Some(Notice::Qp(qp.shape.handle, qp.events.remove(0).ok()?));
        let due = |cq: &mut Cq| mem::take(&mut cq.interrupt_due).then_some(Notice::Cq(cq.handle));
        let first = self.qps.iter_mut().find_map(event);
        first.or_else(|| self.links.cqs.iter_mut().find_map(due))
    }

    fn deliver(&mut self, packet: &Packet) {
        let links = &mut self.links;
        if MLIDS.contains(&packet.dlid) {
            return (self.qps.iter_mut()).for_each(|qp| qp.receive_multicast(packet, links));
        }
        let Some(port) = Port::with_lid(packet.dlid) else {
            let answer = packet.mad().and_then(|mad| sa::answer(mad, links));
            if let Some(Ok(reply)) = answer.map(|mad| Packet::from_mad(SM_LID, packet.slid, &mad)) {
                links.transmit(reply);
            }
            return;
        };
        let ready = |qp: &&mut Qp| matches!(qp.attributes.state, State::Rtr | State::Rts);
        for qp in self
            .qps
            .iter_mut()
            .filter(|qp| qp.number == packet.qpn)
            .filter(ready)
        {
            let own = qp.attributes.path.port;
            match (qp.shape.kind, packet.transport) {
                (Kind::Rc, Transport::Reliable(header)) => {
                    qp.receive_reliably(packet, header, links)
                }
                (Kind::Gsi | Kind::Ud, Transport::Datagram(header)) if own == port => {
                    qp.receive_datagram(packet, header, links)
                }
                _ => {}
            }
        }
    }
}
