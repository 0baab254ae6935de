// SPDX-License-Identifier: GPL-2.0

//! What arriving messages do to an id that exists.

use super::{
    connection::Wait,
    step::Report,
    Connection,
    LapState,
    Machine,
    Peer,
    Purpose,
    Refusal,
    State,
    Step,
    Trigger, //
};
use crate::{
    time::{
        Instant,
        TimeCode, //
    },
    wire::*,
};

/// How to find the id that a message is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressee {
    /// The message names our id.
    Local(CommId),
    /// The sender does not know our id; look for the one paired with this adapter and id.
    PairedWith(Guid, CommId),
    /// Only a listener can take it.
    Listener,
}

impl Addressee {
    /// Returns whom `message` is for.
    pub fn of(message: &Message) -> Self {
        match message {
            Message::Req(req) => Self::PairedWith(req.ca_guid, req.local_id),
            Message::Rej(rej) if rej.reason == RejectReason::TIMEOUT => {
                let guid = rej.info.0.first_chunk().copied().unwrap_or_default();
                Self::PairedWith(Guid(u64::from_be_bytes(guid)), rej.local_id)
            }
            Message::SidrReq(_) => Self::Listener,
            Message::SidrRep(SidrRep { request_id: id, .. })
            | Message::Mra(Mra { remote_id: id, .. })
            | Message::Rej(Rej { remote_id: id, .. })
            | Message::Rep(Rep { remote_id: id, .. })
            | Message::Rtu(Rtu { remote_id: id, .. })
            | Message::Dreq(Dreq { remote_id: id, .. })
            | Message::Drep(Drep { remote_id: id, .. })
            | Message::Lap(Lap { remote_id: id, .. })
            | Message::Apr(Apr { remote_id: id, .. }) => Self::Local(*id),
        }
    }
}

type Plan = Result<Step, Refusal>;

/// Plans a move that the consumer hears of through the message itself.
fn reported(next: Connection) -> Plan {
    Ok(Step::to(next).reporting(Report::Message))
}

impl<M> Machine<M> {
    pub(super) fn plan_received(
        &self,
        packet: &Packet,
        usable: Result<(), AprStatus>,
        now: Instant,
    ) -> Plan {
        let connection = &self.connection;
        if !connection.is_addressed_by(&packet.message) || connection.has_outlived(packet.tid) {
            return Err(Refusal::Stray);
        }
        let mut step = match &packet.message {
            Message::Req(_) if connection.state == State::MraReqSent => {
                self.echo(Kind::Mra).ok_or(Refusal::Duplicate)
            }
            Message::Req(_) => Err(Refusal::Duplicate),
            Message::Mra(mra) => connection.on_mra(packet.tid, mra, now),
            Message::Rej(rej) => connection.on_rej(rej, now),
            Message::Rep(rep) => self.on_rep(rep, now),
            Message::Rtu(_) => connection
                .after(Trigger::RecvRtu, now)
                .map_or(Err(Refusal::Duplicate), reported),
            Message::Dreq(dreq) => self.on_dreq(packet.tid, dreq, now),
            Message::Drep(_) => reported(connection.after(Trigger::RecvDrep, now)?),
            Message::SidrRep(_) => reported(connection.after(Trigger::RecvSidrRep, now)?),
            Message::Lap(lap) => self.on_lap(packet.tid, lap, usable),
            Message::Apr(apr) => connection.on_apr(packet.tid, apr),
            Message::SidrReq(_) => Err(Refusal::WrongState),
        }?;
        if step.next.wait != connection.wait && packet.message.kind() != Kind::Mra {
            // The clock of a request that waits for a slot says nothing of the peer.
            let running = connection.schedule().filter(|it| !it.is_queued());
            step.answers = running.map(|schedule| schedule.flight());
        }
        Ok(step)
    }

    fn on_rep(&self, rep: &Rep, now: Instant) -> Plan {
        let connection = &self.connection;
        let Ok(next) = connection.after(Trigger::RecvRep, now) else {
            return self.answer_repeated_rep().ok_or(Refusal::Duplicate);
        };
        // Only now do we know how long the peer's adapter takes to acknowledge.
        let with_delay = |round_trip: TimeCode| round_trip.plus(rep.target_ack_delay);
        reported(Connection {
            peer: Peer {
                guid: rep.ca_guid,
                id: rep.local_id,
                qpn: next.transport.peer_qpn(rep),
            },
            send_psn: rep.starting_psn,
            responder_resources: rep.initiator_depth,
            initiator_depth: rep.responder_resources,
            rnr_retry_count: rep.rnr_retry_count,
            peer_ack_delay: rep.target_ack_delay,
            ack_timeout: with_delay(next.ack_timeout),
            alternate_ack_timeout: next.alternate_ack_timeout.map(with_delay),
            ..next
        })
    }

    fn answer_repeated_rep(&self) -> Option<Step> {
        let it = &self.connection;
        if it.state == State::MraRepSent {
            return self.echo(Kind::Mra);
        }
        // A LAP may have taken the RTU's place, and with it its private data.
        let confirmed = it.connected_actively && it.state == State::Established;
        let anew = || Step::to(*it).sending(&it.rtu(&Bytes::default()), Purpose::Echo);
        self.echo(Kind::Rtu).or_else(|| confirmed.then(anew))
    }

    fn on_dreq(&self, tid: Tid, dreq: &Dreq, now: Instant) -> Plan {
        let connection = &self.connection;
        if dreq.remote_qpn != connection.qpn {
            return Err(Refusal::WrongState);
        }
        if connection.state == State::DreqRcvd {
            return Err(Refusal::Duplicate);
        }
        if connection.state == State::Timewait {
            return Ok(self.echo(Kind::Drep).unwrap_or_else(|| {
                Step::to(*connection).sending(&super::stray::drep(tid, dreq), Purpose::Echo)
            }));
        }
        let next = Connection {
            tid,
            ..connection.after(Trigger::RecvDreq, now)?
        };
        if self.mailbox.is_closed() {
            // No consumer is left to answer.
            return next.confirm_disconnect(&Bytes::default(), now);
        }
        let step = reported(next)?;
        Ok(if connection.wait == Wait::Slot {
            // Our consumer has disconnected too and may never send a DREP, so the peer needs to
            // see the DREQ that was held back.
            step.sending_mad(self.last_sent, Purpose::First)
        } else {
            step
        })
    }

    /// Plans to repeat the last message, if it is of the kind that the peer has missed.
    pub(super) fn echo(&self, kind: Kind) -> Option<Step> {
        (Header::parse(&self.last_sent).kind() == Some(kind))
            .then(|| Step::to(self.connection).sending_mad(self.last_sent, Purpose::Echo))
    }
}

impl Connection {
    /// Checks the sender's half of the ids; the receiver's half is how this id was found.
    fn is_addressed_by(&self, message: &Message) -> bool {
        let requesting = matches!(self.state, State::ReqSent | State::MraReqRcvd);
        let sender = match message {
            _ if matches!(self.state, State::Idle | State::Listen) => return false,
            Message::SidrReq(_) | Message::SidrRep(_) => return self.state == State::SidrReqSent,
            _ if matches!(self.state, State::SidrReqSent | State::SidrReqRcvd) => return false,
            // Answers to a REQ come from an id that we do not know yet.
            Message::Rep(_) if requesting => return true,
            Message::Mra(mra) if mra.subject == Subject::REQ => return requesting,
            Message::Rej(rej) if rej.subject == Subject::REQ && requesting => return true,
            Message::Req(Req { local_id, .. })
            | Message::Mra(Mra { local_id, .. })
            | Message::Rej(Rej { local_id, .. })
            | Message::Rep(Rep { local_id, .. })
            | Message::Rtu(Rtu { local_id, .. })
            | Message::Dreq(Dreq { local_id, .. })
            | Message::Drep(Drep { local_id, .. })
            | Message::Lap(Lap { local_id, .. })
            | Message::Apr(Apr { local_id, .. }) => *local_id,
        };
        sender == self.peer.id
    }

    /// Returns whether `tid` is that of an earlier request from this id, and not the one under way.
    fn has_outlived(&self, tid: Tid) -> bool {
        let asking = matches!(
            self.state,
            State::ReqSent | State::MraReqRcvd | State::SidrReqSent
        );
        asking && self.uses != 1 && tid != self.own_tid()
    }

    fn on_mra(&self, tid: Tid, mra: &Mra, now: Instant) -> Plan {
        let service_time = mra.service_timeout.millis() + self.ack_timeout.millis();
        let extended = self.schedule().map(|it| it.extended(service_time, now));
        if matches!(self.state, State::MraReqRcvd | State::MraRepRcvd) {
            // The peer is alive and still thinking, which the consumer has been told once.
            let moved = extended.filter(|&it| Some(it) != self.schedule());
            return Ok(self.keeping_to(moved.ok_or(Refusal::Duplicate)?));
        }
        let next = match mra.subject {
            Subject::REQ => self.after(Trigger::RecvMraOfReq, now)?,
            Subject::REP => self.after(Trigger::RecvMraOfRep, now)?,
            _ => self.on_mra_of_lap(tid)?,
        };
        reported(Self {
            wait: Wait::Answer(extended.ok_or(Refusal::WrongState)?),
            ..next
        })
    }

    fn on_rej(&self, rej: &Rej, now: Instant) -> Plan {
        // A REJ of a REQ is late once a REP has come; and any REJ is, once paths have changed.
        let late_for_req = rej.subject == Subject::REQ
            && rej.reason != RejectReason::TIMEOUT
            && self.state.is_paired();
        let migrated = self.state == State::Established
            && !matches!(self.lap_state, LapState::Uninit | LapState::Sent);
        if late_for_req || migrated {
            return Err(Refusal::WrongState);
        }
        let trigger = if rej.reason == RejectReason::STALE_CONN {
            Trigger::RecvStaleRej
        } else {
            Trigger::RecvRej
        };
        reported(self.after(trigger, now)?)
    }
}
