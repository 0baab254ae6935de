// SPDX-License-Identifier: GPL-2.0

//! The reliable connected transport, with automatic path migration.
//!
//! A QP has one packet outstanding at a time. An acknowledgment can be lost like any other packet,
//! so after a migration the responder may see a message twice and has to deliver it once.

use crate::{
    cq::{
        Arrival,
        Status, //
    },
    fabric::{
        Links,
        TICK_NS, //
    },
    packet::{
        Opcode,
        Packet,
        Reliable,
        Transport, //
    },
    qp::{
        Event,
        Migration,
        Path,
        Qp,
        State, //
    },
};
use kernel::prelude::*;

const PSN_MASK: u32 = 0xff_ffff;
const ROUND_TRIP_TICKS: u64 = 2;

#[derive(Default)]
pub(crate) struct Connection {
    /// The ticks since the oldest send last went out, if it has.
    waited: Option<u64>,
    retries: u8,
    announced: bool,
}

fn next(psn: u32) -> u32 {
    psn.wrapping_add(1) & PSN_MASK
}

impl Path {
    fn carried(&self, packet: &Packet) -> bool {
        (packet.slid, packet.dlid) == (self.dlid, self.port.lid())
            && self.port.pkey(self.pkey_index) == Ok(packet.pkey)
    }

    /// Time is counted in ticks, so a stalled guest does not make a healthy path time out.
    fn has_timed_out(&self, waited: u64) -> bool {
        self.timeout != 0 && waited > ROUND_TRIP_TICKS && waited * TICK_NS >= 4096 << self.timeout
    }
}

impl Qp {
    pub(crate) fn send_reliably(&mut self, links: &mut Links) {
        if let Some(waited) = &mut self.connection.waited {
            *waited += 1;
            if !self.attributes.path.has_timed_out(*waited) {
                return;
            }
            if self.connection.retries < self.attributes.retry_count {
                self.connection.retries += 1;
            } else if self.attributes.migration == Migration::Armed {
                self.migrate();
            } else {
                links.complete(self.retire_send(Status::RetriesExceeded));
                self.attributes.state = State::Error;
                return;
            }
        }
        if let Some(Ok(payload)) = self.sends.first().map(|send| send.buffer.read()) {
            self.connection.waited = Some(0);
            self.transmit(Opcode::Send, self.attributes.send_psn, payload, links);
        }
    }

    pub(crate) fn receive_reliably(
        &mut self,
        packet: &Packet,
        header: Reliable,
        links: &mut Links,
    ) {
        let Self { attributes, .. } = *self;
        if attributes.path.carried(packet) {
            if attributes.migration == Migration::Rearm && !header.migrated {
                self.attributes.migration = Migration::Armed;
            }
        } else if header.migrated
            && attributes.migration == Migration::Armed
            && attributes.alternate.is_some_and(|it| it.carried(packet))
        {
            self.migrate();
        } else {
            return;
        }

        let outstanding = self.connection.waited.is_some() && header.psn == attributes.send_psn;
        match header.opcode {
            Opcode::Send => self.respond(packet, header.psn, links),
            Opcode::Ack if outstanding => {
                self.attributes.send_psn = next(header.psn);
                self.connection.waited = None;
                self.connection.retries = 0;
                links.complete(self.retire_send(Status::Success));
            }
            Opcode::ReceiverNotReady if outstanding => {
                self.connection.waited = None;
                self.connection.retries = 0;
            }
            Opcode::Ack | Opcode::ReceiverNotReady => {}
        }
    }

    fn respond(&mut self, packet: &Packet, psn: u32, links: &mut Links) {
        let expected = self.attributes.receive_psn;
        if psn != expected && next(psn) != expected {
            return;
        }
        if self.attributes.state == State::Rtr && !self.connection.announced {
            self.connection.announced = true;
            self.raise(Event::CommunicationEstablished);
        }
        let arrival = Arrival {
            slid: packet.slid,
            ..Arrival::default()
        };
        let answer = if psn != expected {
            Opcode::Ack
        } else if self.fill_receive(&[&packet.payload], arrival, links) {
            self.attributes.receive_psn = next(psn);
            Opcode::Ack
        } else {
            Opcode::ReceiverNotReady
        };
        self.transmit(answer, psn, KVec::new(), links);
    }

    fn migrate(&mut self) {
        if let Some(alternate) = self.attributes.alternate.take() {
            self.attributes.path = alternate;
            self.attributes.migration = Migration::Migrated;
            self.connection.retries = 0;
            self.raise(Event::PathMigrated);
        }
    }

    fn transmit(&self, opcode: Opcode, psn: u32, payload: KVec<u8>, links: &mut Links) {
        let path = self.attributes.path;
        links.transmit(Packet {
            slid: path.port.lid(),
            dlid: path.dlid,
            pkey: path.port.pkey(path.pkey_index).unwrap_or(0),
            qpn: self.attributes.remote_qpn,
            transport: Transport::Reliable(Reliable {
                opcode,
                psn,
                migrated: self.attributes.migration == Migration::Migrated,
            }),
            payload,
        });
    }
}
