// SPDX-License-Identifier: GPL-2.0

//! One id: its connection and its mailbox.

use super::{
    kinship::Kinship,
    Adapter,
    Command,
    Connection,
    Loss,
    Mailbox,
    Peer,
    Refusal,
    State,
    Step,
    Transport,
    Trigger, //
};
use crate::{
    pacing::Timing,
    time::Instant,
    wire::*, //
};

/// Something that happens to an id.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// The consumer calls.
    Command(Command<'a>),
    /// A message addressed to the id arrives.
    Received(&'a Packet),
    /// A LAP arrives, and the local ports can have its path or not. Without this they can.
    Proposed(&'a Packet, Result<(), AprStatus>),
    /// [`Connection::deadline`] may have passed.
    Timer,
    /// As `Timer`, but the peer's pace is against a [`Connection::early_resend`].
    Postpone,
    /// The peer's window has room for the request that was held back.
    Slot,
    /// Probes have shown that the connection with this id of the peer's is over.
    Lost(Loss, CommId),
}

/// The protocol state of one id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    pub(super) connection: Connection,
    /// The events that the consumer has yet to see.
    pub mailbox: Mailbox,
}

impl Machine {
    /// Creates an idle id.
    #[inline]
    pub fn new(local_id: CommId) -> Self {
        Self::with(Connection::unused(local_id))
    }

    /// Creates the id that stands for a new connection request; see [`Transport::requested_by`].
    #[inline]
    pub fn for_req(
        local_id: CommId,
        adapter: Adapter,
        packet: &Packet,
        req: &Req,
        transport: Transport,
    ) -> Self {
        Self::with(Connection {
            timing: Timing {
                interval: req.local_response_timeout.millis(),
                retries: req.max_cm_retries,
            },
            adapter,
            peer: Peer::requesting(req),
            service_id: req.service_id,
            tid: packet.tid,
            kinship: Kinship::of_req(packet.mark),
            transport,
            send_psn: req.starting_psn,
            pkey: req.pkey,
            mtu: req.mtu,
            responder_resources: req.initiator_depth,
            initiator_depth: req.responder_resources,
            retry_count: req.retry_count,
            rnr_retry_count: req.rnr_retry_count,
            ack_timeout: req.primary.round_trip(),
            alternate_ack_timeout: req.has_alternate().then(|| req.alternate.round_trip()),
            ..Self::born_of(Trigger::RecvReq, local_id)
        })
    }

    /// Creates the id that stands for a new service id resolution request.
    pub fn for_sidr_req(local_id: CommId, tid: Tid, req: &SidrReq) -> Self {
        Self::with(Connection {
            peer: Peer {
                id: req.request_id,
                ..Peer::default()
            },
            service_id: req.service_id,
            tid,
            ..Self::born_of(Trigger::RecvSidrReq, local_id)
        })
    }

    #[inline(always)]
    fn born_of(request: Trigger, local_id: CommId) -> Connection {
        let mut connection = Connection::unused(local_id);
        let _any_request_can = connection.open(request);
        connection
    }

    #[inline(always)]
    fn with(connection: Connection) -> Self {
        Self {
            connection,
            mailbox: Mailbox::new(connection.state == State::Idle),
        }
    }

    /// Returns what the id knows.
    #[inline]
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Returns whether the id is destroyed and has nothing left to do on the wire.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.mailbox.is_closed() && self.connection.state == State::Idle
    }

    /// Works out what `input` would do, changing nothing.
    #[inline]
    pub fn plan(&self, input: Input<'_>, now: Instant) -> Result<Step, Refusal> {
        let mut step = Step::staying(&self.connection);
        self.plan_into(&mut step, &input, now).map(|()| step)
    }

    /// As [`Machine::plan`], in place: `step` must be [`Step::staying`] at this connection.
    pub fn plan_into(
        &self,
        step: &mut Step,
        input: &Input<'_>,
        now: Instant,
    ) -> Result<(), Refusal> {
        let closed = self.mailbox.is_closed();
        match *input {
            Input::Command(_) if closed => Err(Refusal::WrongState),
            Input::Command(ref command) => step.plan_command(command, now),
            Input::Received(packet) => self.plan_received(step, packet, Ok(()), now),
            Input::Proposed(packet, usable) => self.plan_received(step, packet, usable, now),
            Input::Timer => step.plan_timer(now),
            Input::Postpone => step.plan_postponement(now),
            Input::Slot => step.plan_slot(now),
            Input::Lost(loss, peer) => step.plan_loss(loss, peer, now),
        }?;
        if closed || step.closes {
            step.orphan();
        } else if !self.has_room_for(step) {
            return Err(Refusal::NoRoom);
        }
        Ok(())
    }

    /// Only a step that opens an exchange can lack it: every other one uses up no more room than
    /// the state before it had reserved.
    fn has_room_for(&self, step: &Step) -> bool {
        let ahead = || step.next.state.events_ahead() + step.next.lap_state.events_ahead();
        self.mailbox.is_empty()
            || usize::from(step.report.is_some()) + ahead() <= self.mailbox.room()
    }

    /// Makes a step just planned.
    #[inline]
    pub fn commit(&mut self, step: &Step) {
        self.connection = step.next;
        if step.closes {
            self.mailbox.close();
        }
        if let Some(event) = step.report {
            self.mailbox.push(event);
        }
    }
}
