// SPDX-License-Identifier: GPL-2.0

//! Loading a new alternate path into an established connection, and migrating to it.
//!
//! A path is only *proposed* from the LAP to the APR. Unless that says success, the alternate path
//! is then what it was before.

use super::{
    connection::Wait,
    step::{
        Content,
        IfUnsent,
        Plan, //
    }, //
    Connection,
    Notice,
    Path,
    PathKind,
    Purpose,
    Refusal,
    State,
    Step,
};
use crate::{
    ib::{
        AprParam,
        Event, //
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
    pub(super) answer: Option<AprStatus>,
    /// The transaction of the one before, of which a late copy must not count as new.
    previous: Tid,
    has_previous: bool,
}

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

    /// Returns whether [`Command::Migrate`](super::Command::Migrate) would be taken.
    #[inline]
    pub fn can_migrate(&self) -> bool {
        self.has_alternate() && self.require_lap_state(|it| !it.is_under_way()).is_ok()
    }

    fn lap_tid(&self) -> Tid {
        Tid(self.own_tid().0 ^ u64::from(self.laps.sent))
    }

    pub(super) fn lap(&self, path: &Path) -> Packet {
        let lap = Lap {
            local_id: self.local_id,
            remote_id: self.peer.id,
            remote_qpn: self.peer.qpn,
            // The longest there is, as every earlier Linux sent.
            remote_response_timeout: TimeCode::new(31),
            ..Lap::describing(&path.describe_by_lids(self.adapter.ack_delay))
        };
        Packet::new(self.lap_tid(), lap)
    }

    pub(super) fn apr(&self, params: &AprParam<&[u8]>) -> Packet {
        let apr = Apr {
            local_id: self.local_id,
            remote_id: self.peer.id,
            status: params.status,
            info_len: params.info.len,
            info: params.info.bytes,
        };
        Packet::new(self.tid, apr)
    }

    pub(super) fn take_mra_of_lap(&mut self, tid: Tid) -> Plan {
        self.require_lap_state(LapState::awaits_apr)?;
        if self.lap_state == LapState::MraRcvd || tid != self.lap_tid() {
            return Err(Refusal::Duplicate);
        }
        self.lap_state = LapState::MraRcvd;
        Ok(())
    }
}

impl Step {
    pub(super) fn load(&mut self, path: &Path, now: Instant) -> Plan {
        let next = &mut self.next;
        next.require_lap_state(|state| !state.is_under_way())?;
        // A LAP names neither, so the peer takes those of the connection.
        if path.pkey != next.pkey || path.mtu < next.mtu {
            return Err(Refusal::Invalid);
        }
        next.lap_state = LapState::Sent;
        next.laps.sent = next.laps.sent.wrapping_add(1);
        next.laps.ack_timeout = path.round_trip().plus(next.peer_ack_delay);
        self.send(Kind::Lap, Content::New, Purpose::First);
        self.await_answer(now);
        self.if_unsent = IfUnsent::Cancel;
        Ok(())
    }

    pub(super) fn answer_load(&mut self, status: AprStatus) -> Plan {
        self.next.require_lap_state(LapState::owes_apr)?;
        self.decide(status == AprStatus::SUCCESS);
        self.next.laps.answer = Some(status);
        self.send(Kind::Apr, Content::New, Purpose::First);
        Ok(())
    }

    pub(super) fn on_apr(&mut self, tid: Tid, apr: &Apr) -> Plan {
        self.next
            .require_lap_state(|state| state != LapState::Uninit)?;
        if !self.next.lap_state.awaits_apr() || tid != self.next.lap_tid() {
            return Err(Refusal::Duplicate);
        }
        self.decide(apr.status == AprStatus::SUCCESS);
        self.report = Some(Event::Received(Kind::Apr));
        Ok(())
    }

    pub(super) fn on_lap_timeout(&mut self) {
        self.decide(false);
        self.notice(Notice::LapTimedOut);
    }

    fn decide(&mut self, accepted: bool) {
        (self.next.lap_state, self.next.wait) = (LapState::Idle, Wait::Nothing);
        if accepted {
            self.next.alternate_ack_timeout = Some(self.next.laps.ack_timeout);
            self.adopts_proposal = true;
        }
    }

    pub(super) fn migrate(&mut self) -> Plan {
        let next = &mut self.next;
        let timeout = next.alternate_ack_timeout.filter(|_| next.can_migrate());
        (next.ack_timeout, next.alternate_ack_timeout) =
            (timeout.ok_or(Refusal::WrongState)?, None);
        (next.lap_state, next.laps.answer) = (LapState::Idle, None);
        Ok(())
    }

    /// `usable` is what the local ports make of the path.
    #[inline(never)]
    pub(super) fn on_lap(&mut self, tid: Tid, lap: &Lap, usable: Result<(), AprStatus>) -> Plan {
        let it = &mut self.next;
        it.require_lap_state(|_| true)?;
        let lids = (lap.local_lid, lap.remote_lid);
        let is_repeat = (tid, lids) == (it.tid, it.laps.lids);

        if it.lap_state.owes_apr() {
            return match is_repeat && it.lap_state == LapState::MraSent {
                true => self.echo(Kind::Mra),
                false => Err(Refusal::Duplicate),
            };
        }
        if is_repeat && it.laps.answer.is_some() {
            if self.echo(Kind::Apr).is_err() {
                self.send(Kind::Apr, Content::New, Purpose::Echo);
            }
            return Ok(());
        }
        if tid != it.tid && it.laps.has_previous && tid == it.laps.previous {
            return Err(Refusal::Duplicate);
        }
        if lap.remote_qpn != it.qpn {
            return Err(Refusal::Path(AprStatus::INVALID_QPN));
        }

        (it.laps.previous, it.laps.has_previous) = (it.tid, true);
        (it.tid, it.laps.lids, it.laps.answer) = (tid, lids, None);
        // Of two that cross, that of the end that connected wins. The other end cannot just give
        // way, since its own may have been accepted already: it waits for that answer first.
        if it.lap_state.awaits_apr() {
            if !it.connected_actively {
                return Err(Refusal::WrongState);
            }
            // Its sender will drop the path, so a copy must fare no better once ours is answered.
            self.refuses = Some(AprStatus::REJECT);
            it.laps.answer = self.refuses;
            return Ok(());
        }
        usable.map_err(Refusal::Path)?;
        it.lap_state = LapState::Rcvd;
        it.laps.ack_timeout = lap.path().round_trip();
        self.report = Some(Event::Received(Kind::Lap));
        Ok(())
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
