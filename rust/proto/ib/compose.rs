// SPDX-License-Identifier: GPL-2.0

//! The bytes of a step's datagram, written straight to where they are wanted.

use super::{
    params::*,
    step::Content,
    stray,
    Command,
    Connection,
    Input,
    Machine,
    Purpose,
    State,
    Step,
    Transport, //
};
use crate::{
    time::TimeCode,
    wire::*, //
};

/// What an MRA asks for unless the consumer says: about 69 s.
const SERVICE_TIMEOUT: TimeCode = TimeCode::new(24);

impl Machine {
    /// Writes the datagram of `step`, which has been planned for `input` and not yet committed.
    ///
    /// `kept` is what the last step that [keeps](Step::keeps) has left. Returns `None` if the step
    /// has no datagram, or needs that and it is missing.
    pub fn compose(
        &self,
        step: &Step,
        input: &Input<'_>,
        kept: Option<&Mad>,
        mad: &mut Mad,
    ) -> Option<()> {
        let (outgoing, next) = (step.outgoing?, &step.next);
        if outgoing.content == Content::Kept {
            *mad = *kept?;
            return Some(());
        }
        mad.fill(0);
        match (outgoing.content, input) {
            (Content::Plain, _) => next.write_plain(outgoing.kind, &[], mad),
            (_, Input::Command(Command::SendReq(params, _))) => next.write_req(params, mad),
            (_, Input::Command(Command::SendRep(params))) => next.write_rep(params, mad),
            (_, Input::Command(command)) => self.connection.write_rare(next, command, mad),
            (_, Input::Received(packet) | Input::Proposed(packet, _))
                if outgoing.purpose == Purpose::Echo =>
            {
                next.write_reply(packet, mad)
            }
            _ => None,
        }
    }
}

/// Each of these is the connection that the message leads to, unless stated.
impl Connection {
    /// Writes a message that says nothing but what the connection knows, and `data`.
    fn write_plain(&self, kind: Kind, data: &[u8], mad: &mut Mad) -> Option<()> {
        let (local_id, remote_id, remote_qpn) = (self.local_id, self.peer.id, self.peer.qpn);
        match kind {
            Kind::Rtu => Packet::new(
                self.own_tid(),
                Rtu {
                    local_id,
                    remote_id,
                },
            )
            .write(data, mad),
            Kind::Dreq => Packet::new(
                self.own_tid(),
                Dreq {
                    local_id,
                    remote_id,
                    remote_qpn,
                },
            )
            .write(data, mad),
            Kind::Drep => Packet::new(
                self.tid,
                Drep {
                    local_id,
                    remote_id,
                },
            )
            .write(data, mad),
            Kind::Mra => self.mra(SERVICE_TIMEOUT).write(data, mad),
            _ => return None,
        }
        Some(())
    }

    #[inline(always)]
    fn mra(&self, service_timeout: TimeCode) -> Packet {
        let mra = Mra {
            local_id: self.local_id,
            remote_id: self.peer.id,
            subject: match self.state {
                State::MraReqSent => Subject::REQ,
                State::MraRepSent => Subject::REP,
                _ => Subject::OTHER,
            },
            service_timeout,
        };
        Packet::new(self.tid, mra)
    }

    fn write_req(&self, params: &ReqParam<&[u8]>, mad: &mut Mad) -> Option<()> {
        let (ReqParam { offer, primary, .. }, ack_delay) = (params, self.adapter.ack_delay);
        let (transport, extended_transport) = params.transport.request_codes()?;
        let mut req = Req {
            local_id: self.local_id,
            vendor_id: offer.ece.vendor_id,
            service_id: params.service_id,
            ca_guid: self.adapter.guid,
            qpn: offer.qpn,
            initiator_depth: offer.initiator_depth,
            remote_response_timeout: params.remote_response_timeout,
            transport,
            flow_control: offer.flow_control,
            starting_psn: offer.starting_psn,
            local_response_timeout: params.local_response_timeout,
            pkey: primary.pkey,
            mtu: primary.mtu,
            max_cm_retries: params.max_cm_retries,
            extended_transport,
            primary: primary.describe(ack_delay, params.inbound_lid),
            alternate: (params.alternate.as_ref())
                .map_or_else(PathBlock::default, |it| it.describe(ack_delay, None)),
            ..Req::default()
        };
        // An XRC initiator receives nothing, and its peer sends nothing.
        if params.transport != Transport::XrcInitiator {
            req.responder_resources = offer.responder_resources;
            req.retry_count = params.retry_count;
            req.rnr_retry_count = offer.rnr_retry_count;
            req.srq = offer.srq;
        }
        let packet = Packet {
            modifier: offer.ece.options,
            mark: self.req_mark(),
            ..Packet::new(self.tid, req)
        };
        packet.write(params.private_data, mad);
        Some(())
    }

    fn write_rep(&self, params: &RepParam<&[u8]>, mad: &mut Mad) -> Option<()> {
        let offer = &params.offer;
        let [_, vendor_high, vendor_middle, vendor_low] = offer.ece.vendor_id.to_be_bytes();
        let mut rep = Rep {
            local_id: self.local_id,
            remote_id: self.peer.id,
            vendor_high,
            vendor_middle,
            vendor_low,
            starting_psn: offer.starting_psn,
            responder_resources: offer.responder_resources,
            target_ack_delay: self.adapter.ack_delay,
            failover_accepted: params.failover_accepted,
            rnr_retry_count: offer.rnr_retry_count,
            ca_guid: self.adapter.guid,
            ..Rep::default()
        };
        if self.transport == Transport::XrcTarget {
            rep.xrc_qpn = offer.qpn;
            rep.srq = true;
        } else {
            rep.qpn = offer.qpn;
            rep.initiator_depth = offer.initiator_depth;
            rep.flow_control = offer.flow_control;
            rep.srq = offer.srq;
        }
        let packet = Packet {
            modifier: offer.ece.options,
            mark: self.rep_mark(),
            ..Packet::new(self.tid, rep)
        };
        packet.write(params.private_data, mad);
        Some(())
    }

    /// Writes the message of any other call, which takes this connection to `next`.
    #[inline(never)]
    fn write_rare(&self, next: &Self, command: &Command<'_>, mad: &mut Mad) -> Option<()> {
        let (kind, data) = command.message().unwrap_or((Kind::Rej, &[]));
        let packet = match *command {
            Command::SendRej(params) => self.rej(params),
            Command::SendMra(params) => next.mra(params.service_timeout),
            Command::SendLap(params) => next.lap(&params.path),
            Command::SendApr(params) => next.apr(params),
            Command::SendSidrReq(params, _) => {
                let req = SidrReq {
                    request_id: next.local_id,
                    pkey: params.pkey,
                    service_id: params.service_id,
                };
                Packet::new(next.own_tid(), req)
            }
            Command::SendSidrRep(params) => params.packet(self.tid, self.peer.id, self.service_id),
            Command::Destroy { .. } => self.last_word(),
            _ => return next.write_plain(kind, data, mad),
        };
        packet.write_any(data, mad);
        Some(())
    }

    /// Returns the REJ that ends this connection.
    fn rej(&self, params: &RejParam<&[u8]>) -> Packet {
        let (subject, local_id) = match self.state {
            // The peer has not been told our id.
            State::ReqRcvd => (Subject::REQ, CommId(0)),
            State::MraReqSent => (Subject::REQ, self.local_id),
            State::RepRcvd | State::MraRepSent => (Subject::REP, self.local_id),
            _ => (Subject::OTHER, self.local_id),
        };
        Packet::new(self.tid, params.message(subject, local_id, self.peer.id))
    }

    /// Returns what ends this connection, which is not established, when its id is destroyed.
    #[inline(never)]
    fn last_word(&self) -> Packet {
        match self.state {
            State::SidrReqRcvd => SidrRepParam::failure(SidrStatus::REJECT).packet(
                self.tid,
                self.peer.id,
                self.service_id,
            ),
            // We do not know the peer's id, so it must find its end by our adapter.
            State::ReqSent | State::MraReqRcvd => {
                let guid = self.adapter.guid.0.to_be_bytes();
                self.rej(&RejParam::new(RejectReason::TIMEOUT, &guid))
            }
            _ => self.rej(&RejParam::new(RejectReason::CONSUMER_DEFINED, &[])),
        }
    }

    /// Writes the answer to a repeated message, when the first answer is no longer at hand.
    #[inline(never)]
    fn write_reply(&self, packet: &Packet, mad: &mut Mad) -> Option<()> {
        let reply = match &packet.message {
            Message::Dreq(dreq) => stray::drep(packet.tid, dreq),
            Message::Lap(lap) => stray::apr(packet.tid, lap, self.laps.answer?),
            _ => return None,
        };
        reply.write_any(&[], mad);
        Some(())
    }
}
