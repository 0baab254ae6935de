// SPDX-License-Identifier: GPL-2.0

//! What arriving messages do to an id that exists.

use super::{
    connection::Wait,
    step::{
        Content,
        Plan, //
    }, //
    Connection,
    LapState,
    Machine,
    Peer,
    Purpose,
    Refusal,
    State,
    Step,
    Trigger,
};
use crate::{
    ib::Event,
    time::{
        Instant,
        TimeCode, //
    },
    wire::*, //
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
    #[inline]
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

impl Machine {
    pub(super) fn plan_received(
        &self,
        step: &mut Step,
        packet: &Packet,
        usable: Result<(), AprStatus>,
        now: Instant,
    ) -> Plan {
        let (connection, kind) = (&self.connection, packet.message.kind());
        if !connection.is_addressed_by(&packet.message) || connection.has_outlived(packet.tid) {
            return Err(Refusal::Stray);
        }
        match &packet.message {
            Message::Req(_) if connection.state == State::MraReqSent => step.echo(Kind::Mra),
            Message::Req(_) => Err(Refusal::Duplicate),
            Message::Mra(mra) => step.on_mra(packet.tid, mra, now),
            Message::Rej(rej) => step.on_rej(rej, now),
            Message::Rep(rep) => step.on_rep(rep, packet.mark, now),
            Message::Rtu(_) => (step.take(kind, Trigger::RecvRtu, now)).or(Err(Refusal::Duplicate)),
            Message::Dreq(dreq) => step.on_dreq(packet.tid, dreq, self.mailbox.is_closed(), now),
            Message::Drep(_) if packet.tid == Connection::GOODBYE => Err(Refusal::Duplicate),
            Message::Drep(_) => step.take(kind, Trigger::RecvDrep, now),
            Message::SidrRep(_) => step.take(kind, Trigger::RecvSidrRep, now),
            Message::Lap(lap) => step.on_lap(packet.tid, lap, usable),
            Message::Apr(apr) => step.on_apr(packet.tid, apr),
            Message::SidrReq(_) => Err(Refusal::WrongState),
        }?;
        // The clock of a request that waits for a slot says nothing of the peer.
        if let (Wait::Answer(schedule), Wait::Nothing | Wait::Drain(_)) =
            (&connection.wait, &step.next.wait)
        {
            step.answers = (!schedule.is_queued()).then(|| schedule.flight());
        }
        Ok(())
    }
}

impl Step {
    /// Plans a move that the consumer hears of through the message itself.
    fn take(&mut self, kind: Kind, trigger: Trigger, now: Instant) -> Plan {
        self.next.advance(trigger, now)?;
        self.report = Some(Event::Received(kind));
        Ok(())
    }

    fn on_rep(&mut self, rep: &Rep, mark: u16, now: Instant) -> Plan {
        if self.take(Kind::Rep, Trigger::RecvRep, now).is_err() {
            return self.answer_repeated_rep();
        }
        let next = &mut self.next;
        next.peer = Peer {
            guid: rep.ca_guid,
            id: rep.local_id,
            qpn: next.transport.peer_qpn(rep),
        };
        (next.send_psn, next.rnr_retry_count) = (rep.starting_psn, rep.rnr_retry_count);
        next.take_rep_mark(mark);
        next.responder_resources = rep.initiator_depth;
        next.initiator_depth = rep.responder_resources;
        // Only now do we know how long the peer's adapter takes to acknowledge.
        let with_delay = |round_trip: TimeCode| round_trip.plus(rep.target_ack_delay);
        next.peer_ack_delay = rep.target_ack_delay;
        next.ack_timeout = with_delay(next.ack_timeout);
        next.alternate_ack_timeout = next.alternate_ack_timeout.map(with_delay);
        Ok(())
    }

    fn answer_repeated_rep(&mut self) -> Plan {
        if self.next.state == State::MraRepSent {
            return self.echo(Kind::Mra);
        }
        // A LAP may have taken the RTU's place, and with it its private data.
        let confirmed = self.next.connected_actively && self.next.state == State::Established;
        match self.echo(Kind::Rtu) {
            Err(_) if confirmed => self.send(Kind::Rtu, Content::Plain, Purpose::Echo),
            echoed => echoed?,
        }
        Ok(())
    }

    fn on_dreq(&mut self, tid: Tid, dreq: &Dreq, destroyed: bool, now: Instant) -> Plan {
        if dreq.remote_qpn != self.next.qpn {
            return Err(Refusal::WrongState);
        }
        if self.next.state == State::DreqRcvd {
            return Err(Refusal::Duplicate);
        }
        if self.next.state == State::Timewait {
            if self.echo(Kind::Drep).is_err() {
                self.send(Kind::Drep, Content::New, Purpose::Echo);
            }
            return Ok(());
        }
        let held_back = self.next.wait == Wait::Slot;
        self.take(Kind::Dreq, Trigger::RecvDreq, now)?;
        self.next.tid = tid;
        if destroyed {
            // No consumer is left to answer.
            return self.confirm_disconnect(&[], now);
        }
        if held_back {
            // Our consumer has disconnected too and may never send a DREP, so the peer needs to
            // see the DREQ that was held back.
            self.repeat(Purpose::First);
        }
        Ok(())
    }

    #[inline(never)]
    fn on_mra(&mut self, tid: Tid, mra: &Mra, now: Instant) -> Plan {
        let next = &mut self.next;
        let service_time = mra.service_timeout.millis() + next.ack_timeout.millis();
        let extended = next.schedule().map(|it| it.extended(service_time, now));
        if matches!(next.state, State::MraReqRcvd | State::MraRepRcvd) {
            // The peer is alive and still thinking, which the consumer has been told once.
            let moved = extended.filter(|&it| Some(it) != next.schedule());
            next.wait = Wait::Answer(moved.ok_or(Refusal::Duplicate)?);
            return Ok(());
        }
        match mra.subject {
            Subject::REQ => next.advance(Trigger::RecvMraOfReq, now)?,
            Subject::REP => next.advance(Trigger::RecvMraOfRep, now)?,
            _ => next.take_mra_of_lap(tid)?,
        }
        next.wait = Wait::Answer(extended.ok_or(Refusal::WrongState)?);
        self.report = Some(Event::Received(Kind::Mra));
        Ok(())
    }

    fn on_rej(&mut self, rej: &Rej, now: Instant) -> Plan {
        let it = &self.next;
        // A REJ of a REQ is late once a REP has come; and any REJ is, once paths have changed.
        let late_for_req = rej.subject == Subject::REQ
            && rej.reason != RejectReason::TIMEOUT
            && it.state.is_paired();
        let migrated = it.state == State::Established
            && !matches!(it.lap_state, LapState::Uninit | LapState::Sent);
        if late_for_req || migrated {
            return Err(Refusal::WrongState);
        }
        let trigger = if rej.reason == RejectReason::STALE_CONN {
            Trigger::RecvStaleRej
        } else {
            Trigger::RecvRej
        };
        self.take(Kind::Rej, trigger, now)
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
}
