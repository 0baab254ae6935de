// SPDX-License-Identifier: GPL-2.0

//! What the consumer's calls do.

use super::{
    connection::Wait,
    params::*,
    step::{
        IfUnsent,
        Report, //
    },
    Adapter,
    Connection,
    LapState,
    Notice,
    Path,
    Purpose,
    Refusal,
    State,
    Step,
    Transport,
    Trigger, //
};
use crate::{
    pacing::Timing,
    time::{
        Instant,
        Millis,
        TimeCode, //
    },
    wire::*, //
};

/// The most patience that a destroyed id has for its DREP, whatever the peer's REQ asked for.
const ORPHAN_TIMING: Timing = Timing {
    interval: Millis(4608),
    retries: 15,
};

/// Asks for about 69 s.
const PREPARED_MRA: MraParam = MraParam {
    service_timeout: TimeCode::new(24),
    on_repeat_only: true,
    private_data: Bytes([0; 222]),
};

/// A call by the consumer.
#[derive(Clone, Copy, Debug)]
pub enum Command<'a> {
    /// Listen on a service id.
    Listen(ServiceId),
    /// Send a REQ.
    SendReq(&'a ReqParam, Adapter),
    /// Send a REP.
    SendRep(&'a RepParam),
    /// Send an RTU.
    SendRtu(&'a Bytes<224>),
    /// Send a REJ.
    SendRej(&'a RejParam),
    /// Send a DREQ.
    SendDreq(&'a Bytes<220>),
    /// Send a DREP.
    SendDrep(&'a Bytes<224>),
    /// Answer repeats of the pending REQ, REP or LAP with an MRA. Sends nothing.
    PrepareMra,
    /// Send an MRA, and answer repeats with it.
    SendMra(&'a MraParam),
    /// Send a LAP.
    SendLap(&'a LapParam),
    /// Send an APR.
    SendApr(&'a AprParam),
    /// Send a SIDR_REQ.
    SendSidrReq(&'a SidrReqParam, Adapter),
    /// Send a SIDR_REP.
    SendSidrRep(&'a SidrRepParam),
    /// Data has arrived, so do not wait for the RTU. Sends nothing.
    Establish,
    /// The QP has moved to the alternate path. Sends nothing.
    Migrate,
    /// Replace the REQ's timing, from the next message on. Sends nothing.
    SetTimeout(Timeout),
    /// Close the mailbox, and tell the peer whatever it is still owed.
    Destroy {
        /// Leave a new connection request unanswered, so that the peer sends it again.
        drop_request: bool,
        /// Let a DREQ wait for its turn, and go on resending it until it is answered.
        linger: bool,
    },
}

type Plan = Result<Step, Refusal>;

impl Connection {
    pub(super) fn plan_command(&self, command: Command<'_>, last_sent: &Mad, now: Instant) -> Plan {
        match command {
            Command::Listen(service_id) => Ok(Step::to(Self {
                service_id,
                ..self.opened(Trigger::Listen)?
            })),
            Command::SendReq(params, adapter) => self.connect(params, adapter, now),
            Command::SendRep(params) => self.accept(params, now),
            Command::SendRtu(data) => self.confirm(data, now),
            Command::SendRej(params) => self.reject(params, now),
            Command::SendDreq(data) => self.disconnect(data, Purpose::Request, now),
            Command::SendDrep(data) => self.confirm_disconnect(data, now),
            Command::PrepareMra => self.delay(&PREPARED_MRA, now),
            Command::SendMra(params) => self.delay(params, now),
            Command::SendLap(params) => self.load(params, now),
            Command::SendApr(params) => self.answer_load(params),
            Command::SendSidrReq(params, adapter) => self.resolve(params, adapter, now),
            Command::SendSidrRep(params) => self.answer_resolve(params, now),
            Command::Establish => self.establish(now),
            Command::Migrate => self.migrate(),
            Command::SetTimeout(timeout) => self.set_timeout(timeout),
            Command::Destroy {
                drop_request,
                linger,
            } => {
                let purpose = match linger {
                    true => Purpose::Request,
                    false => Purpose::First,
                };
                let mut step = self.farewell(drop_request, purpose, last_sent, now)?;
                if !linger {
                    step.next = step.next.abandoned();
                }
                step.closes = true;
                Ok(step)
            }
        }
    }

    fn connect(&self, params: &ReqParam, adapter: Adapter, now: Instant) -> Plan {
        let ReqParam { offer, primary, .. } = params;
        let mut next = Self {
            timing: Timing {
                interval: primary.packet_life.millis()
                    + primary.packet_life.millis()
                    + params.remote_response_timeout.millis(),
                retries: params.max_cm_retries,
            },
            adapter,
            service_id: params.service_id,
            transport: params.transport,
            qpn: offer.qpn,
            receive_psn: offer.starting_psn,
            connected_actively: true,
            pkey: primary.pkey,
            mtu: primary.mtu,
            responder_resources: offer.responder_resources,
            initiator_depth: offer.initiator_depth,
            retry_count: params.retry_count,
            ack_timeout: primary.round_trip(),
            alternate_ack_timeout: params.alternate.as_ref().map(Path::round_trip),
            ..self.opened(Trigger::SendReq)?
        };
        next.tid = next.own_tid();
        let packet = Packet {
            modifier: offer.ece.options,
            ..Packet::new(next.tid, next.req(params)?)
        };
        Ok(Step::to(next)
            .sending(&packet, Purpose::Request)
            .awaiting_answer(now)
            .or_else(IfUnsent::Cancel))
    }

    fn req(&self, params: &ReqParam) -> Result<Req, Refusal> {
        let ReqParam { offer, primary, .. } = params;
        let (transport, extended_transport) =
            params.transport.request_codes().ok_or(Refusal::Invalid)?;
        let alternate = match &params.alternate {
            // A REQ has one partition key and one MTU for both paths.
            Some(path) if (path.pkey, path.mtu) != (primary.pkey, primary.mtu) => {
                return Err(Refusal::Invalid)
            }
            Some(path) => path.describe(self.adapter.ack_delay, None),
            None => PathBlock::default(),
        };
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
            primary: primary.describe(self.adapter.ack_delay, params.inbound_lid),
            alternate,
            private_data: params.private_data,
            ..Req::default()
        };
        // An XRC initiator receives nothing, and its peer sends nothing.
        if params.transport != Transport::XrcInitiator {
            req.responder_resources = offer.responder_resources;
            req.retry_count = params.retry_count;
            req.rnr_retry_count = offer.rnr_retry_count;
            req.srq = offer.srq;
        }
        Ok(req)
    }

    fn accept(&self, params: &RepParam, now: Instant) -> Plan {
        let offer = &params.offer;
        let next = Self {
            qpn: offer.qpn,
            receive_psn: offer.starting_psn,
            responder_resources: offer.responder_resources,
            initiator_depth: offer.initiator_depth,
            ..self.after(Trigger::SendRep, now)?
        };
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
            private_data: params.private_data,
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
            ..Packet::new(self.tid, rep)
        };
        Ok(Step::to(next)
            .sending(&packet, Purpose::First)
            .awaiting_answer(now)
            .or_else(IfUnsent::Cancel))
    }

    fn confirm(&self, data: &Bytes<224>, now: Instant) -> Plan {
        Ok(Step::to(self.after(Trigger::SendRtu, now)?)
            .sending(&self.rtu(data), Purpose::First)
            .or_else(IfUnsent::Cancel))
    }

    pub(super) fn rtu(&self, data: &Bytes<224>) -> Packet {
        let rtu = Rtu {
            local_id: self.local_id,
            remote_id: self.peer.id,
            private_data: *data,
        };
        Packet::new(self.own_tid(), rtu)
    }

    fn reject(&self, params: &RejParam, now: Instant) -> Plan {
        let next = self.after(Trigger::SendRej, now)?;
        let (subject, local_id) = if self.state == State::ReqRcvd {
            // The peer has not been told our id.
            (Subject::REQ, CommId(0))
        } else if self.state == State::MraReqSent {
            (Subject::REQ, self.local_id)
        } else if matches!(self.state, State::RepRcvd | State::MraRepSent) {
            (Subject::REP, self.local_id)
        } else {
            (Subject::OTHER, self.local_id)
        };
        let rej = params.message(subject, local_id, self.peer.id);
        Ok(Step::to(next).sending(&Packet::new(self.tid, rej), Purpose::First))
    }

    fn disconnect(&self, data: &Bytes<220>, purpose: Purpose, now: Instant) -> Plan {
        let dreq = Dreq {
            local_id: self.local_id,
            remote_id: self.peer.id,
            remote_qpn: self.peer.qpn,
            private_data: *data,
        };
        Ok(Step::to(self.after(Trigger::SendDreq, now)?)
            .sending(&Packet::new(self.own_tid(), dreq), purpose)
            .awaiting_answer(now)
            .or_else(IfUnsent::GiveUp))
    }

    pub(super) fn confirm_disconnect(&self, data: &Bytes<224>, now: Instant) -> Plan {
        let drep = Drep {
            local_id: self.local_id,
            remote_id: self.peer.id,
            private_data: *data,
        };
        Ok(Step::to(self.after(Trigger::SendDrep, now)?)
            .sending(&Packet::new(self.tid, drep), Purpose::First))
    }

    fn resolve(&self, params: &SidrReqParam, adapter: Adapter, now: Instant) -> Plan {
        let next = Self {
            timing: params.timing,
            adapter,
            service_id: params.service_id,
            ..self.opened(Trigger::SendSidrReq)?
        };
        let req = SidrReq {
            request_id: self.local_id,
            pkey: params.pkey,
            service_id: params.service_id,
            private_data: params.private_data,
        };
        let packet = Packet::new(next.own_tid(), req);
        let step = Step::to(next).or_else(IfUnsent::Cancel);
        Ok(if params.timing.interval == Millis(0) {
            // With no timeout to free it, a slot could be held for ever.
            step.sending(&packet, Purpose::First)
        } else {
            step.sending(&packet, Purpose::Request).awaiting_answer(now)
        })
    }

    fn answer_resolve(&self, params: &SidrRepParam, now: Instant) -> Plan {
        let packet = params.packet(self.tid, self.peer.id, self.service_id);
        Ok(Step::to(self.after(Trigger::SendSidrRep, now)?)
            .sending(&packet, Purpose::First)
            .or_else(IfUnsent::Cancel))
    }

    fn establish(&self, now: Instant) -> Plan {
        if self.state == State::Established {
            return Err(Refusal::AlreadyEstablished);
        }
        Ok(Step::to(self.after(Trigger::Establish, now)?)
            .reporting(Report::Notice(Notice::UserEstablished)))
    }

    fn set_timeout(&self, timeout: Timeout) -> Plan {
        if !self.state.is_paired() {
            return Err(Refusal::WrongState);
        }
        let timing = Timing {
            interval: timeout.response.millis() + self.ack_timeout.millis(),
            retries: timeout.retries,
        };
        Ok(Step::to(Self { timing, ..*self }))
    }

    fn delay(&self, params: &MraParam, now: Instant) -> Plan {
        let (subject, next) = if self.lap_state == LapState::Rcvd {
            let lap_state = LapState::MraSent;
            (Subject::OTHER, Self { lap_state, ..*self })
        } else if self.state == State::ReqRcvd {
            (Subject::REQ, self.after(Trigger::PrepareMra, now)?)
        } else {
            (Subject::REP, self.after(Trigger::PrepareMra, now)?)
        };
        let mra = Mra {
            local_id: self.local_id,
            remote_id: self.peer.id,
            subject,
            service_timeout: params.service_timeout,
            private_data: params.private_data,
        };
        let mut step = Step::to(next).sending(&Packet::new(self.tid, mra), Purpose::First);
        step.withheld = params.on_repeat_only;
        Ok(step.or_else(IfUnsent::Cancel))
    }

    /// Plans the last word of an id that is being destroyed. A DREQ gets `purpose`.
    fn farewell(
        &self,
        drop_request: bool,
        purpose: Purpose,
        last_sent: &Mad,
        now: Instant,
    ) -> Plan {
        use State::*;

        let silence = Ok(Step::to(self.abandoned()));
        let orphan = Self {
            timing: Timing {
                interval: self.timing.interval.min(ORPHAN_TIMING.interval),
                retries: self.timing.retries.min(ORPHAN_TIMING.retries),
            },
            ..*self
        };
        match self.state {
            Idle | Listen | Timewait | SidrReqSent => silence,
            ReqRcvd if drop_request => silence,
            // The QP may be shared with other processes, which go on using it.
            Established if self.transport == Transport::XrcTarget => silence,
            // We do not know the peer's id, so it must find its end by our adapter.
            ReqSent | MraReqRcvd => {
                let guid = self.adapter.guid.0.to_be_bytes();
                self.reject(&RejParam::new(RejectReason::TIMEOUT, &guid), now)
            }
            ReqRcvd | MraReqSent | RepSent | MraRepRcvd | RepRcvd | MraRepSent => {
                self.reject(&RejParam::new(RejectReason::CONSUMER_DEFINED, &[]), now)
            }
            Established => orphan.disconnect(&Bytes::default(), purpose, now),
            DreqSent if self.wait == Wait::Slot => Ok(Step::to(orphan)
                .sending_mad(*last_sent, purpose)
                .awaiting_answer(now)),
            DreqSent if orphan.timing == self.timing && !self.awaits_slot() => Ok(Step::to(*self)),
            DreqSent => Ok(Step::to(orphan).awaiting_answer(now)),
            DreqRcvd => self.confirm_disconnect(&Bytes::default(), now),
            SidrReqRcvd => self.answer_resolve(&SidrRepParam::failure(SidrStatus::REJECT), now),
        }
    }
}
