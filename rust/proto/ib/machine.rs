// SPDX-License-Identifier: GPL-2.0

//! One id: its connection, its last message and its mailbox.

use super::{
    Adapter,
    Command,
    Connection,
    Mailbox,
    Peer,
    Purpose,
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
}

/// The protocol state of one id. `M` owns a received datagram.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine<M> {
    pub(super) connection: Connection,
    /// Kept to be sent again, on a timeout or for a peer that repeats itself.
    pub(super) last_sent: Mad,
    /// The events that the consumer has yet to see.
    pub mailbox: Mailbox<M>,
}

impl<M> Machine<M> {
    /// Creates an idle id.
    pub fn new(local_id: CommId) -> Self {
        Self::with(Connection::unused(local_id))
    }

    /// Creates the id that stands for a new connection request; see [`Transport::requested_by`].
    pub fn for_req(
        local_id: CommId,
        adapter: Adapter,
        tid: Tid,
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
            tid,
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

    fn born_of(request: Trigger, local_id: CommId) -> Connection {
        let unused = Connection::unused(local_id);
        unused.opened(request).unwrap_or(unused)
    }

    fn with(connection: Connection) -> Self {
        Self {
            connection,
            last_sent: [0; MAD_SIZE],
            mailbox: Mailbox::new(connection.state == State::Idle),
        }
    }

    /// Returns what the id knows.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Returns whether the id is destroyed and has nothing left to do on the wire.
    pub fn is_finished(&self) -> bool {
        self.mailbox.is_closed() && self.connection.state == State::Idle
    }

    /// Works out what `input` would do, changing nothing.
    #[inline(always)]
    pub fn plan(&self, input: Input<'_>, now: Instant) -> Result<Step, Refusal> {
        let closed = self.mailbox.is_closed();
        let mut planned = match input {
            Input::Command(_) if closed => Err(Refusal::WrongState),
            Input::Command(command) => self.connection.plan_command(command, &self.last_sent, now),
            Input::Received(packet) => self.plan_received(packet, Ok(()), now),
            Input::Proposed(packet, usable) => self.plan_received(packet, usable, now),
            Input::Timer => self.connection.plan_timer(&self.last_sent, now),
            Input::Postpone => self.connection.plan_postponement(now),
            Input::Slot => self.connection.plan_slot(&self.last_sent, now),
        };
        // Changed in place, since a step is large.
        match &mut planned {
            Ok(step) if closed || step.closes => step.orphan(),
            Ok(step) if !self.has_room_for(step) => planned = Err(Refusal::NoRoom),
            _ => (),
        }
        planned
    }

    /// Only a step that opens an exchange can lack it: every other one uses up no more room than
    /// the state before it had reserved.
    fn has_room_for(&self, step: &Step) -> bool {
        let ahead = step.next.state.events_ahead() + step.next.lap_state.events_ahead();
        usize::from(step.report.is_some()) + ahead <= self.mailbox.room()
    }

    /// Makes a step just planned. If it reports a message, the datagram is taken from `received`.
    pub fn commit(&mut self, step: &Step, received: &mut Option<M>) {
        self.connection = step.next;
        if let Some(outgoing) = &step.outgoing {
            if outgoing.purpose != Purpose::Echo {
                self.last_sent = outgoing.mad;
            }
        }
        if step.closes {
            self.mailbox.close();
        }
        if let Some(event) = step.report.and_then(|report| report.into_event(received)) {
            self.mailbox.push(event);
        }
    }
}
