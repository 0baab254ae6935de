// SPDX-License-Identifier: GPL-2.0

//! Loading a new alternate path into an established connection, and migrating to it.
//!
//! A path is only *proposed* from the LAP to the APR. Unless that says success, the alternate path
//! is then what it was before.

use super::{
    connection::Wait,
    step::{
        IfUnsent,
        Report, //
    },
    stray,
    Connection,
    Machine,
    Notice,
    Path,
    PathKind,
    Purpose,
    Refusal,
    State,
    Step, //
};
use crate::{
    ib::{
        AprParam,
        LapParam, //
    },
    time::{
        Instant,
        TimeCode, //
    },
    wire::*, //
};

/// Where an established connection stands with its alternate path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum LapState {
    /// The paths are still those of the REQ.
    #[default]
    Uninit,
    /// A change has been made or tried, and none is under way.
    Idle,
    /// Awaiting an APR.
    Sent,
    /// As `Sent`; the peer asked for time.
    MraRcvd,
    /// The consumer owes an APR.
    Rcvd,
    /// As `Rcvd`; a repeated LAP gets an MRA.
    MraSent,
}

impl LapState {
    /// Returns whether a path has been proposed and not yet decided on.
    pub fn is_under_way(self) -> bool {
        self.awaits_apr() || self.owes_apr()
    }

    pub(super) fn awaits_apr(self) -> bool {
        matches!(self, Self::Sent | Self::MraRcvd)
    }

    pub(super) fn owes_apr(self) -> bool {
        matches!(self, Self::Rcvd | Self::MraSent)
    }

    /// Returns the most events that the exchange can still raise.
    pub(super) fn events_ahead(self) -> usize {
        match self {
            Self::Sent => 2,
            Self::MraRcvd => 1,
            Self::Uninit | Self::Idle | Self::Rcvd | Self::MraSent => 0,
        }
    }
}

/// What a connection remembers of its LAPs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Laps {
    /// The ACK timeout of the proposed path.
    pub(super) ack_timeout: TimeCode,
    /// How many have been sent. It goes into their transaction ids, to tell their answers apart.
    sent: u32,
    /// The LIDs of the peer's latest. Old peers use one transaction id for all of theirs.
    lids: (u16, u16),
    /// Our answer to that.
    answer: Option<AprStatus>,
    /// The transaction of the one before, of which a late copy must not count as new.
    previous: Option<Tid>,
}

type Plan = Result<Step, Refusal>;

impl Connection {
    /// Returns the path that `lap` proposes, from our side, or why no port could have it.
    pub fn proposed_path(&self, lap: &Lap, on_opa: bool) -> Result<Path, AprStatus> {
        let block = lap.path();
        let extended = on_opa && block.local_gid.opa_lid().is_some();
        let kind = if extended {
            PathKind::Opa
        } else {
            PathKind::Ib
        };
        let path = block.reversed(kind, self.pkey, self.mtu);
        if path.has_unicast_lids() {
            Ok(path)
        } else {
            Err(AprStatus::INVALID_LID)
        }
    }

    /// Returns the ACK timeout of the path that a QP should have as its alternate.
    pub(super) fn offered_ack_timeout(&self) -> Option<TimeCode> {
        let proposed = self
            .lap_state
            .is_under_way()
            .then_some(self.laps.ack_timeout);
        proposed.or(self.alternate_ack_timeout)
    }

    fn require_lap_state(&self, wanted: impl Fn(LapState) -> bool) -> Result<(), Refusal> {
        let fits = self.state == State::Established && wanted(self.lap_state);
        fits.then_some(()).ok_or(Refusal::WrongState)
    }

    fn lap_tid(&self) -> Tid {
        Tid(self.own_tid().0 ^ u64::from(self.laps.sent))
    }

    pub(super) fn load(&self, params: &LapParam, now: Instant) -> Plan {
        self.require_lap_state(|state| !state.is_under_way())?;
        // A LAP names neither, so the peer takes those of the connection.
        if params.path.pkey != self.pkey || params.path.mtu < self.mtu {
            return Err(Refusal::Invalid);
        }
        let mut next = *self;
        next.lap_state = LapState::Sent;
        next.laps.sent = self.laps.sent.wrapping_add(1);
        next.laps.ack_timeout = params.path.round_trip().plus(self.peer_ack_delay);

        let path = params.path.describe_by_lids(self.adapter.ack_delay);
        let lap = Lap {
            local_id: self.local_id,
            remote_id: self.peer.id,
            remote_qpn: self.peer.qpn,
            // The longest there is, as every earlier Linux sent.
            remote_response_timeout: TimeCode::new(31),
            private_data: params.private_data,
            ..Lap::describing(&path)
        };
        Ok(Step::to(next)
            .sending(&Packet::new(next.lap_tid(), lap), Purpose::First)
            .awaiting_answer(now)
            .or_else(IfUnsent::Cancel))
    }

    pub(super) fn answer_load(&self, params: &AprParam) -> Plan {
        self.require_lap_state(LapState::owes_apr)?;
        let apr = Apr {
            local_id: self.local_id,
            remote_id: self.peer.id,
            status: params.status,
            info_len: params.info.len,
            info: params.info.bytes,
            private_data: params.private_data,
        };
        let mut step = self.decided(params.status == AprStatus::SUCCESS);
        step.next.laps.answer = Some(params.status);
        Ok(step.sending(&Packet::new(self.tid, apr), Purpose::First))
    }

    pub(super) fn on_apr(&self, tid: Tid, apr: &Apr) -> Plan {
        self.require_lap_state(|state| state != LapState::Uninit)?;
        if !self.lap_state.awaits_apr() || tid != self.lap_tid() {
            return Err(Refusal::Duplicate);
        }
        Ok(self
            .decided(apr.status == AprStatus::SUCCESS)
            .reporting(Report::Message))
    }

    pub(super) fn on_mra_of_lap(&self, tid: Tid) -> Result<Self, Refusal> {
        self.require_lap_state(LapState::awaits_apr)?;
        if self.lap_state == LapState::MraRcvd || tid != self.lap_tid() {
            return Err(Refusal::Duplicate);
        }
        Ok(Self {
            lap_state: LapState::MraRcvd,
            ..*self
        })
    }

    pub(super) fn on_lap_timeout(&self) -> Step {
        self.decided(false)
            .reporting(Report::Notice(Notice::LapTimedOut))
    }

    fn decided(&self, accepted: bool) -> Step {
        let mut step = Step::to(Self {
            lap_state: LapState::Idle,
            wait: Wait::Nothing,
            ..*self
        });
        if accepted {
            step.next.alternate_ack_timeout = Some(self.laps.ack_timeout);
            step.adopts_proposal = true;
        }
        step
    }

    pub(super) fn migrate(&self) -> Plan {
        self.require_lap_state(|state| !state.is_under_way())?;
        Ok(Step::to(Self {
            lap_state: LapState::Idle,
            ack_timeout: self.alternate_ack_timeout.ok_or(Refusal::WrongState)?,
            alternate_ack_timeout: None,
            laps: Laps {
                answer: None,
                ..self.laps
            },
            ..*self
        }))
    }
}

impl<M> Machine<M> {
    /// `usable` is what the local ports make of the path.
    pub(super) fn on_lap(&self, tid: Tid, lap: &Lap, usable: Result<(), AprStatus>) -> Plan {
        let it = &self.connection;
        it.require_lap_state(|_| true)?;
        let answer = |status| Step::to(*it).sending(&stray::apr(tid, lap, status), Purpose::Echo);
        let lids = (lap.local_lid, lap.remote_lid);
        let is_repeat = (tid, lids) == (it.tid, it.laps.lids);

        if it.lap_state.owes_apr() {
            let mra = self
                .echo(Kind::Mra)
                .filter(|_| is_repeat && it.lap_state == LapState::MraSent);
            return mra.ok_or(Refusal::Duplicate);
        }
        if let Some(status) = it.laps.answer.filter(|_| is_repeat) {
            return Ok(self.echo(Kind::Apr).unwrap_or_else(|| answer(status)));
        }
        if tid != it.tid && Some(tid) == it.laps.previous {
            return Err(Refusal::Duplicate);
        }
        if lap.remote_qpn != it.qpn {
            return Err(Refusal::Path(AprStatus::INVALID_QPN));
        }

        let mut step = Step::to(Connection {
            tid,
            laps: Laps {
                lids,
                answer: None,
                previous: Some(it.tid),
                ..it.laps
            },
            ..*it
        });
        // Of two that cross, that of the end that connected wins. The other end cannot just give
        // way, since its own may have been accepted already: it waits for that answer first.
        if it.lap_state.awaits_apr() {
            if !it.connected_actively {
                return Err(Refusal::WrongState);
            }
            // Its sender will drop the path, so a copy must fare no better once ours is answered.
            step.refuses = Some(AprStatus::REJECT);
            step.next.laps.answer = step.refuses;
            return Ok(step);
        }
        usable.map_err(Refusal::Path)?;
        step.next.lap_state = LapState::Rcvd;
        step.next.laps.ack_timeout = lap.path().round_trip();
        Ok(step.reporting(Report::Message))
    }
}

/// The same facts as in a REQ, at other offsets.
macro_rules! same_path {
    ($($field:ident)*) => {
        impl Lap {
            fn path(&self) -> PathBlock {
                PathBlock { $($field: self.$field,)* }
            }

            fn describing(path: &PathBlock) -> Self {
                Self { $($field: path.$field,)* ..Self::default() }
            }
        }
    };
}

same_path! {
    local_lid remote_lid local_gid remote_gid flow_label rate traffic_class hop_limit sl
    subnet_local ack_timeout
}
