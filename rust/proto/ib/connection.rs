// SPDX-License-Identifier: GPL-2.0

//! What an id knows about its connection.

use super::{
    kinship::Kinship,
    lap::Laps,
    LapState,
    Refusal,
    State,
    Trigger, //
};
use crate::{
    cma::Depths,
    pacing::{
        Flight,
        Schedule,
        Timing, //
    },
    time::{
        Instant,
        TimeCode, //
    },
    wire::*, //
};

/// The largest MTU code: 10 KiB, on Omni-Path.
pub const MAX_MTU: u8 = 7;

/// The kind of QP at the local end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Transport {
    /// Reliable connected.
    #[default]
    Rc,
    /// Unreliable connected.
    Uc,
    /// The sending half of an extended reliable connection: the active end.
    XrcInitiator,
    /// The receiving half of an extended reliable connection: the passive end.
    XrcTarget,
}

impl Transport {
    /// Returns the kind of QP that `req` asks its receiver for, or why no QP could serve it.
    pub fn requested_by(req: &Req) -> Result<Self, RejectReason> {
        if !(1..=MAX_MTU).contains(&req.mtu) {
            return Err(RejectReason::INVALID_MTU);
        }
        match (req.transport, req.extended_transport) {
            (0, _) => Ok(Self::Rc),
            (1, _) => Ok(Self::Uc),
            (3, 1) => Ok(Self::XrcTarget),
            _ => Err(RejectReason::INVALID_TRANSPORT_TYPE),
        }
    }

    /// Returns the `transport` and `extended_transport` of a REQ, if this end can send one.
    pub(super) fn request_codes(self) -> Option<(u8, u8)> {
        match self {
            Self::Rc => Some((0, 0)),
            Self::Uc => Some((1, 0)),
            Self::XrcInitiator => Some((3, 1)),
            Self::XrcTarget => None,
        }
    }

    /// Returns the peer's QP as `rep` names it to this end.
    pub fn peer_qpn(self, rep: &Rep) -> Qpn {
        match self {
            Self::XrcInitiator => rep.xrc_qpn,
            Self::Rc | Self::Uc | Self::XrcTarget => rep.qpn,
        }
    }
}

/// What messages say about the local adapter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Adapter {
    /// Its unique id.
    pub guid: Guid,
    /// How long it may take to acknowledge a packet.
    pub ack_delay: TimeCode,
    /// The high half of the transaction ids that this end makes up.
    pub tid_prefix: u32,
}

/// The other end of a connection.
///
/// No two live connections may share its adapter and id (a duplicate), or its adapter and QP (a
/// stale connection).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Peer {
    /// Its adapter.
    pub guid: Guid,
    /// Its id; zero until it is known.
    pub id: CommId,
    /// Its QP.
    pub qpn: Qpn,
}

impl Peer {
    /// Returns the sender of `req`.
    pub fn requesting(req: &Req) -> Self {
        Self {
            guid: req.ca_guid,
            id: req.local_id,
            qpn: req.qpn,
        }
    }
}

/// What an id is waiting for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Wait {
    #[default]
    Nothing,
    /// A slot in the peer's window, to send the stored request for the first time.
    Slot,
    /// The answer to the stored message.
    Answer(Schedule),
    /// The end of timewait.
    Drain(Instant),
}

/// The last message of an id, which a timeout or a peer that repeats itself calls for again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Last {
    pub(super) kind: Kind,
    /// Whether the host keeps its bytes. Otherwise the connection has all that it says.
    pub(super) kept: bool,
}

/// The part of an id that a step replaces whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Connection {
    pub(super) state: State,
    pub(super) lap_state: LapState,
    pub(super) laps: Laps,
    pub(super) wait: Wait,
    pub(super) last: Option<Last>,
    pub(super) timing: Timing,
    pub(super) adapter: Adapter,
    pub(super) local_id: CommId,
    /// How often the id has been used, which tells the answers to one request from the next one's.
    pub(super) uses: u32,
    pub(super) peer: Peer,
    /// Whether this end sent the REQ.
    pub(super) connected_actively: bool,
    /// Only the active end learns it.
    pub(super) peer_ack_delay: TimeCode,
    pub(super) service_id: ServiceId,
    /// The transaction that our next answer belongs to.
    pub(super) tid: Tid,
    pub(super) transport: Transport,
    pub(super) qpn: Qpn,
    pub(super) send_psn: Psn,
    pub(super) receive_psn: Psn,
    pub(super) pkey: u16,
    pub(super) mtu: u8,
    pub(super) kinship: Kinship,
    pub(super) responder_resources: u8,
    pub(super) initiator_depth: u8,
    pub(super) retry_count: u8,
    pub(super) rnr_retry_count: u8,
    pub(super) ack_timeout: TimeCode,
    /// Present exactly when there is an alternate path.
    pub(super) alternate_ack_timeout: Option<TimeCode>,
}

impl Connection {
    /// Returns the state.
    pub fn state(&self) -> State {
        self.state
    }

    /// Returns the state of the alternate path.
    pub fn lap_state(&self) -> LapState {
        self.lap_state
    }

    /// Returns this end's id.
    pub fn local_id(&self) -> CommId {
        self.local_id
    }

    /// Returns what is known of the other end.
    pub fn peer(&self) -> Peer {
        self.peer
    }

    /// Returns the number of the local QP.
    pub fn qpn(&self) -> Qpn {
        self.qpn
    }

    /// Returns the service listened on, asked for or provided.
    pub fn service_id(&self) -> ServiceId {
        self.service_id
    }

    /// Returns whether this end has sent the REQ.
    pub fn has_connected_actively(&self) -> bool {
        self.connected_actively
    }

    /// Returns the kind of QP.
    pub fn transport(&self) -> Transport {
        self.transport
    }

    /// Returns the read depths of this end, as far as they have been agreed.
    pub fn read_depths(&self) -> Depths {
        Depths {
            initiator: self.initiator_depth,
            responder: self.responder_resources,
        }
    }

    /// Returns when [`Input::Timer`](super::Input::Timer) is due.
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        match self.wait {
            Wait::Nothing | Wait::Slot => None,
            Wait::Answer(schedule) => schedule.due(),
            Wait::Drain(until) => Some(until),
        }
    }

    /// Returns the message whose resend is due and can be [put off](super::Input::Postpone).
    pub fn early_resend(&self, now: Instant) -> Option<Flight> {
        let schedule = self.schedule()?;
        schedule.postponed(now).map(|_| schedule.flight())
    }

    pub(super) fn schedule(&self) -> Option<Schedule> {
        match self.wait {
            Wait::Answer(schedule) => Some(schedule),
            Wait::Nothing | Wait::Slot | Wait::Drain(_) => None,
        }
    }

    /// Returns whether a message is being resent until it is answered.
    pub fn awaits_answer(&self) -> bool {
        matches!(self.wait, Wait::Answer(_))
    }

    /// Returns whether a request is waiting for [`Input::Slot`](super::Input::Slot).
    #[inline]
    pub fn awaits_slot(&self) -> bool {
        self.wait == Wait::Slot || self.schedule().is_some_and(|it| it.is_queued())
    }

    /// Returns whether a place in the peer's window, or in the queue for it, is still needed.
    #[inline]
    pub fn needs_slot(&self) -> bool {
        match self.wait {
            Wait::Slot => true,
            Wait::Answer(schedule) => schedule.needs_slot(),
            Wait::Nothing | Wait::Drain(_) => false,
        }
    }

    /// Returns whether the host must still have the datagram that it was told to keep.
    #[inline]
    pub fn needs_kept(&self) -> bool {
        use Kind::*;

        let waits = matches!(self.wait, Wait::Slot | Wait::Answer(_));
        (self.last).is_some_and(|it| {
            it.kept && (waits || !matches!(it.kind, Req | Rep | Dreq | SidrReq | Lap))
        })
    }

    /// Returns whether the last message is of this kind.
    pub(super) fn has_last_sent(&self, kind: Kind) -> bool {
        self.last.is_some_and(|it| it.kind == kind)
    }

    /// Returns an idle connection that keeps only the id.
    pub(super) fn unused(local_id: CommId) -> Self {
        Self {
            local_id,
            ..Self::default()
        }
    }

    /// Moves by the table, ending whatever wait or LAP belonged to the old state.
    pub(super) fn advance(&mut self, trigger: Trigger, now: Instant) -> Result<(), Refusal> {
        self.state = self.state.after(trigger).ok_or(Refusal::WrongState)?;
        self.wait = match self.state {
            State::Timewait => Wait::Drain(now + self.ack_timeout.millis()),
            _ => Wait::Nothing,
        };
        if self.lap_state != LapState::Uninit {
            self.lap_state = LapState::Idle;
        }
        Ok(())
    }

    /// Like [`Connection::advance`] for a trigger that starts afresh, forgetting an earlier life.
    pub(super) fn open(&mut self, trigger: Trigger) -> Result<(), Refusal> {
        *self = Self {
            state: self.state.after(trigger).ok_or(Refusal::WrongState)?,
            uses: self.uses.wrapping_add(1),
            kinship: self.kinship.anew(self.connected_actively),
            ..Self::unused(self.local_id)
        };
        Ok(())
    }

    /// Leaves the table for an id that nobody will hear from again.
    pub(super) fn abandon(&mut self) {
        (self.state, self.wait) = (State::Idle, Wait::Nothing);
    }

    /// Returns the id of a transaction that this end opens.
    pub(super) fn own_tid(&self) -> Tid {
        let low = self.local_id.0 ^ self.uses.wrapping_sub(1).reverse_bits();
        Tid((u64::from(self.adapter.tid_prefix) << 32) | u64::from(low))
    }
}
