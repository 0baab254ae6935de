// SPDX-License-Identifier: GPL-2.0

//! What the consumer's calls do.

use super::{
    connection::Wait,
    params::*,
    step::{
        Content,
        IfUnsent,
        Plan, //
    }, //
    Adapter,
    LapState,
    Notice,
    Path,
    Purpose,
    Refusal,
    State,
    Step,
    Transport,
    Trigger,
};
use crate::{
    pacing::Timing,
    time::{
        Instant,
        Millis, //
    },
    wire::*, //
};

/// The most patience that a destroyed id has for its DREP, whatever the peer's REQ asked for.
const ORPHAN_TIMING: Timing = Timing {
    interval: Millis(4608),
    retries: 15,
};

/// A call by the consumer.
#[derive(Clone, Copy, Debug)]
pub enum Command<'a> {
    /// Listen on a service id.
    Listen(ServiceId),
    /// Send a REQ.
    SendReq(&'a ReqParam<&'a [u8]>, Adapter),
    /// Send a REP.
    SendRep(&'a RepParam<&'a [u8]>),
    /// Send an RTU.
    SendRtu(&'a [u8]),
    /// Send a REJ.
    SendRej(&'a RejParam<&'a [u8]>),
    /// Send a DREQ.
    SendDreq(&'a [u8]),
    /// Send a DREP.
    SendDrep(&'a [u8]),
    /// Answer repeats of the pending REQ, REP or LAP with an MRA. Sends nothing.
    PrepareMra,
    /// Send an MRA, and answer repeats with it.
    SendMra(&'a MraParam<&'a [u8]>),
    /// Send a LAP.
    SendLap(&'a LapParam<&'a [u8]>),
    /// Send an APR.
    SendApr(&'a AprParam<&'a [u8]>),
    /// Send a SIDR_REQ.
    SendSidrReq(&'a SidrReqParam<&'a [u8]>, Adapter),
    /// Send a SIDR_REP.
    SendSidrRep(&'a SidrRepParam<&'a [u8]>),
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

impl<'a> Command<'a> {
    /// Returns the message that the call sends, and the consumer's data for that.
    pub(super) fn message(&self) -> Option<(Kind, &'a [u8])> {
        Some(match *self {
            Self::SendReq(it, _) => (Kind::Req, it.private_data),
            Self::SendRep(it) => (Kind::Rep, it.private_data),
            Self::SendRtu(data) => (Kind::Rtu, data),
            Self::SendRej(it) => (Kind::Rej, it.private_data),
            Self::SendDreq(data) => (Kind::Dreq, data),
            Self::SendDrep(data) => (Kind::Drep, data),
            Self::SendMra(it) => (Kind::Mra, it.private_data),
            Self::SendLap(it) => (Kind::Lap, it.private_data),
            Self::SendApr(it) => (Kind::Apr, it.private_data),
            Self::SendSidrReq(it, _) => (Kind::SidrReq, it.private_data),
            Self::SendSidrRep(it) => (Kind::SidrRep, it.private_data),
            _ => return None,
        })
    }
}

/// For a message that says nothing but the ids and this.
fn content(private_data: &[u8]) -> Content {
    match private_data.iter().all(|&byte| byte == 0) {
        true => Content::Plain,
        false => Content::New,
    }
}

impl Step {
    pub(super) fn plan_command(&mut self, command: &Command<'_>, now: Instant) -> Plan {
        if (command.message())
            .is_some_and(|(kind, data)| kind.private_data().start + data.len() > MAD_SIZE)
        {
            return Err(Refusal::Invalid);
        }
        match *command {
            Command::Listen(service_id) => {
                self.next.open(Trigger::Listen)?;
                self.next.service_id = service_id;
                Ok(())
            }
            Command::SendReq(params, adapter) => self.connect(params, adapter, now),
            Command::SendRep(params) => self.accept(&params.offer, now),
            Command::SendRtu(data) => self.confirm(data, now),
            Command::SendRej(_) => self.reject(now),
            Command::SendDreq(data) => self.disconnect(data, Purpose::Request, now),
            Command::SendDrep(data) => self.confirm_disconnect(data, now),
            Command::PrepareMra => self.delay(Content::Plain, true, now),
            Command::SendMra(params) => self.delay(Content::New, params.on_repeat_only, now),
            Command::SendLap(params) => self.load(&params.path, now),
            Command::SendApr(params) => self.answer_load(params.status),
            Command::SendSidrReq(params, adapter) => self.resolve(params, adapter, now),
            Command::SendSidrRep(_) => self.answer_resolve(now),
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
                self.farewell(drop_request, purpose, now)?;
                if !linger {
                    self.next.abandon();
                }
                self.closes = true;
                Ok(())
            }
        }
    }

    fn connect(&mut self, params: &ReqParam<&[u8]>, adapter: Adapter, now: Instant) -> Plan {
        let (ReqParam { offer, primary, .. }, next) = (params, &mut self.next);
        next.open(Trigger::SendReq)?;
        // A REQ has one partition key and one MTU for both paths.
        let differs = |path: &Path| (path.pkey, path.mtu) != (primary.pkey, primary.mtu);
        if params.transport.request_codes().is_none()
            || params.alternate.as_ref().is_some_and(differs)
        {
            return Err(Refusal::Invalid);
        }
        next.timing = Timing {
            interval: primary.packet_life.millis()
                + primary.packet_life.millis()
                + params.remote_response_timeout.millis(),
            retries: params.max_cm_retries,
        };
        (next.adapter, next.service_id) = (adapter, params.service_id);
        (next.transport, next.connected_actively) = (params.transport, true);
        (next.pkey, next.mtu, next.retry_count) = (primary.pkey, primary.mtu, params.retry_count);
        next.ack_timeout = primary.round_trip();
        next.alternate_ack_timeout = params.alternate.as_ref().map(Path::round_trip);
        next.tid = next.own_tid();
        self.offer(offer, Kind::Req, Purpose::Request, now);
        Ok(())
    }

    fn accept(&mut self, offer: &Offer, now: Instant) -> Plan {
        self.next.advance(Trigger::SendRep, now)?;
        self.offer(offer, Kind::Rep, Purpose::First, now);
        Ok(())
    }

    fn offer(&mut self, offer: &Offer, kind: Kind, purpose: Purpose, now: Instant) {
        (self.next.qpn, self.next.receive_psn) = (offer.qpn, offer.starting_psn);
        self.next.responder_resources = offer.responder_resources;
        self.next.initiator_depth = offer.initiator_depth;
        self.send(kind, Content::New, purpose);
        self.await_answer(now);
        self.if_unsent = IfUnsent::Cancel;
    }

    fn confirm(&mut self, data: &[u8], now: Instant) -> Plan {
        self.next.advance(Trigger::SendRtu, now)?;
        self.send(Kind::Rtu, content(data), Purpose::First);
        self.if_unsent = IfUnsent::Cancel;
        Ok(())
    }

    fn reject(&mut self, now: Instant) -> Plan {
        self.next.advance(Trigger::SendRej, now)?;
        self.send(Kind::Rej, Content::New, Purpose::First);
        Ok(())
    }

    fn disconnect(&mut self, data: &[u8], purpose: Purpose, now: Instant) -> Plan {
        self.next.advance(Trigger::SendDreq, now)?;
        self.send(Kind::Dreq, content(data), purpose);
        self.await_answer(now);
        self.if_unsent = IfUnsent::GiveUp;
        Ok(())
    }

    pub(super) fn confirm_disconnect(&mut self, data: &[u8], now: Instant) -> Plan {
        self.next.advance(Trigger::SendDrep, now)?;
        self.send(Kind::Drep, content(data), Purpose::First);
        Ok(())
    }

    fn resolve(&mut self, params: &SidrReqParam<&[u8]>, adapter: Adapter, now: Instant) -> Plan {
        self.next.open(Trigger::SendSidrReq)?;
        (self.next.timing, self.next.adapter) = (params.timing, adapter);
        self.next.service_id = params.service_id;
        self.if_unsent = IfUnsent::Cancel;
        if params.timing.interval == Millis(0) {
            // With no timeout to free it, a slot could be held for ever.
            self.send(Kind::SidrReq, Content::New, Purpose::First);
        } else {
            self.send(Kind::SidrReq, Content::New, Purpose::Request);
            self.await_answer(now);
        }
        Ok(())
    }

    fn answer_resolve(&mut self, now: Instant) -> Plan {
        self.next.advance(Trigger::SendSidrRep, now)?;
        self.send(Kind::SidrRep, Content::New, Purpose::First);
        self.if_unsent = IfUnsent::Cancel;
        Ok(())
    }

    fn establish(&mut self, now: Instant) -> Plan {
        if self.next.state == State::Established {
            return Err(Refusal::AlreadyEstablished);
        }
        self.next.advance(Trigger::Establish, now)?;
        self.notice(Notice::UserEstablished);
        Ok(())
    }

    fn set_timeout(&mut self, timeout: Timeout) -> Plan {
        if !self.next.state.is_paired() {
            return Err(Refusal::WrongState);
        }
        self.next.timing = Timing {
            interval: timeout.response.millis() + self.next.ack_timeout.millis(),
            retries: timeout.retries,
        };
        Ok(())
    }

    fn delay(&mut self, content: Content, on_repeat_only: bool, now: Instant) -> Plan {
        match self.next.lap_state {
            LapState::Rcvd => self.next.lap_state = LapState::MraSent,
            _ => self.next.advance(Trigger::PrepareMra, now)?,
        }
        self.send(Kind::Mra, content, Purpose::First);
        (self.withheld, self.if_unsent) = (on_repeat_only, IfUnsent::Cancel);
        Ok(())
    }

    /// Plans the last word of an id that is being destroyed. A DREQ gets `purpose`.
    fn farewell(&mut self, drop_request: bool, purpose: Purpose, now: Instant) -> Plan {
        use State::*;

        let (asked_for, next) = (self.next.timing, &mut self.next);
        next.timing = Timing {
            interval: asked_for.interval.min(ORPHAN_TIMING.interval),
            retries: asked_for.retries.min(ORPHAN_TIMING.retries),
        };
        match next.state {
            Idle | Listen | Timewait | SidrReqSent => next.abandon(),
            ReqRcvd if drop_request => next.abandon(),
            // The QP may be shared with other processes, which go on using it.
            Established if next.transport == Transport::XrcTarget => next.abandon(),
            ReqSent | MraReqRcvd | ReqRcvd | MraReqSent | RepSent | MraRepRcvd | RepRcvd
            | MraRepSent => self.reject(now)?,
            Established => self.disconnect(&[], purpose, now)?,
            DreqSent if next.wait == Wait::Slot => {
                self.repeat(purpose);
                self.await_answer(now);
            }
            DreqSent if next.timing == asked_for && !next.awaits_slot() => (),
            DreqSent => self.await_answer(now),
            DreqRcvd => self.confirm_disconnect(&[], now)?,
            SidrReqRcvd => self.answer_resolve(now)?,
        }
        Ok(())
    }
}
